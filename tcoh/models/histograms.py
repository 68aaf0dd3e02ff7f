"""Fixed image features that need no training: histograms of oriented gradients, blind to mirroring."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "time map row column"]

_ORIENTATIONS = 8
_CELLS = 10
_MIRRORED_ORIENTATIONS = (_ORIENTATIONS // 2 - np.arange(_ORIENTATIONS)) % _ORIENTATIONS
_ASYMMETRY_WEIGHT = 0.7


def gradient_histograms(images: Float[Array, "time side side"]) -> Float[Array, "time 900"]:
    """Describes grey frames in 0..1 by 10×10 cells of 8 signed orientations and a mean brightness.

    A frame of one flat grey gets zeros.
    """
    chex.assert_rank(images, 3)
    edges = _edge_histograms(images)
    brightness = _pool(images[:, None], _CELLS) / _CELLS
    features = jnp.hstack([_fold(edges, edges[:, _MIRRORED_ORIENTATIONS]), _fold(brightness, brightness)])
    return features * edges.any(axis=(1, 2, 3))[:, None]


def _edge_histograms(images: Float[Array, "time side side"]) -> Maps:
    """The square roots of the pooled gradients in each direction, scaled to length 1."""
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1)), mode="edge")
    across = (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2])[:, None]
    down = (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1])[:, None]
    angles = (2 * np.pi * np.arange(_ORIENTATIONS) / _ORIENTATIONS)[:, None, None]
    along = jnp.maximum(across * np.cos(angles) + down * np.sin(angles), 0)
    energy = along**4 * jax.lax.rsqrt(across**2 + down**2 + 1e-12) ** 3  # Magnitude × cos⁴ of the angle.
    pooled = _pool(energy, _CELLS)
    return jnp.sqrt(pooled / (pooled.sum(axis=(1, 2, 3), keepdims=True) + 1e-12))


def _pool(maps: Maps, cells: int) -> Maps:
    """Gaussian means on a square grid."""
    side = maps.shape[-1]
    centres = (np.arange(cells) + 0.5) * side / cells - 0.5
    window = np.exp(-0.5 * ((np.arange(side) - centres[:, None]) / (0.44 * side / cells)) ** 2)
    window /= window.sum(axis=1, keepdims=True)
    return jnp.einsum("tmyx,iy,jx->tmij", maps, window, window, precision=jax.lax.Precision.HIGHEST)


def _fold(maps: Maps, mirrored_maps: Maps) -> Float[Array, "time feature"]:
    """The sum and the absolute difference of each left cell and its mirror image on the right."""
    half = maps.shape[-1] // 2
    left, right = maps[..., :half], mirrored_maps[..., ::-1][..., :half]
    folded = jnp.concatenate([left + right, _ASYMMETRY_WEIGHT * jnp.abs(left - right)], axis=1)
    return folded.reshape(len(maps), -1)
