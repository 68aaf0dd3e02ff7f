"""Two ways to remove lighting from images. Neither has anything to learn."""

import jax
import jax.numpy as jnp
import numpy as np

from tcoh.models.layers import Maps

_CONTRAST_FLOOR = 0.02
_WINDOW = 2  # A standard deviation, in pixels.


def normalise_globally(maps: Maps) -> Maps:
    """Removes each frame's brightness and contrast."""
    centred = maps - maps.mean(axis=(1, 2, 3), keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(axis=(1, 2, 3), keepdims=True) + _CONTRAST_FLOOR**2)


def normalise_locally(maps: Maps) -> Maps:
    """Removes the brightness and contrast of a Gaussian window around each pixel."""
    window = np.exp(-0.5 * ((np.arange(32) - np.arange(32)[:, None]) / _WINDOW) ** 2)
    window /= window.sum(axis=1, keepdims=True)

    def blur(maps: Maps) -> Maps:
        return jnp.einsum("tyxc,iy,jx->tijc", maps, window, window, precision=jax.lax.Precision.HIGHEST)

    centred = maps - blur(maps)
    return centred * jax.lax.rsqrt(blur(centred**2) + _CONTRAST_FLOOR**2)
