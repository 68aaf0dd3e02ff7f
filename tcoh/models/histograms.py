"""Fixed image features that need no training: histograms of gradients and colours, blind to mirroring."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "time map row column"]

_ORIENTATIONS = 8
_MIRRORED_ORIENTATIONS = (_ORIENTATIONS // 2 - np.arange(_ORIENTATIONS)) % _ORIENTATIONS
_CELLS = 10
_ASYMMETRY_WEIGHT = 0.7
_CONTRAST_FLOOR = 0.002  # Keeps the noise in a flat frame from being scaled up.

_COLOUR_CELLS = 6
_COLOUR_LEVELS = 5
_HISTOGRAM_WEIGHT = 1.5
_MIDDLE = 0.38  # The standard deviation of the window on the middle of a colour frame, in half sides.

_PRECISION = jax.lax.Precision.HIGHEST


def gradient_histograms(images: Float[Array, "time side side"]) -> Float[Array, "time 900"]:
    """Describes grey frames in 0..1 by 10×10 cells of 8 signed orientations and a mean brightness."""
    chex.assert_rank(images, 3)
    return _grey_features(images, np.ones((_CELLS, _CELLS)))


def colour_histograms(images: Float[Array, "time side side 3"]) -> Float[Array, "time 1097"]:
    """Describes RGB frames in 0..1 as `gradient_histograms` does, plus a map and a histogram of colour.

    The middle of the frame counts most. A still background is as slow as the object in front of it, so time
    alone cannot teach a model to ignore it.
    """
    chex.assert_shape(images, (None, None, None, 3))
    red, green, blue = jnp.moveaxis(images, -1, 0)
    grey = _grey_features(0.299 * red + 0.587 * green + 0.114 * blue, _middle(_CELLS))
    opponents = _pool(jnp.stack([red - green, (red + green) / 2 - blue], axis=1), _COLOUR_CELLS)
    opponents *= _middle(_COLOUR_CELLS) / _COLOUR_CELLS
    counts = colour_counts(images, _middle(images.shape[1]) ** 2)
    return jnp.hstack([grey, _fold(opponents, opponents), _HISTOGRAM_WEIGHT * counts])


def _grey_features(images: Float[Array, "time side side"], weights: np.ndarray) -> Float[Array, "time 900"]:
    edges = weights * _edge_histograms(images)
    brightness = weights * _pool(images[:, None] - 0.5, _CELLS) / _CELLS
    return jnp.hstack([_fold(edges, edges[:, _MIRRORED_ORIENTATIONS]), _fold(brightness, brightness)])


def _edge_histograms(images: Float[Array, "time side side"]) -> Maps:
    """The square roots of the pooled gradients in each direction, scaled to a length of at most 1."""
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1)), mode="edge")
    across = (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2])[:, None]
    down = (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1])[:, None]
    angles = (2 * np.pi * np.arange(_ORIENTATIONS) / _ORIENTATIONS)[:, None, None]
    along = jnp.maximum(across * np.cos(angles) + down * np.sin(angles), 0)
    energy = along**4 * jax.lax.rsqrt(across**2 + down**2 + 1e-12) ** 3  # Magnitude × cos⁴ of the angle.
    pooled = _pool(energy, _CELLS)
    return jnp.sqrt(pooled / (pooled.sum(axis=(1, 2, 3), keepdims=True) + _CONTRAST_FLOOR * _CELLS**2))


def colour_counts(images: Float[Array, "time side side 3"], weights: np.ndarray) -> Float[Array, "time 125"]:
    """The square roots of an RGB histogram. A pixel's weight is shared between the colours around it."""
    channels = jnp.moveaxis(images, 3, 0).reshape(3, len(images), 1, -1)  # Pixels are last, for speed.
    levels = np.arange(_COLOUR_LEVELS)[:, None]
    red, green, blue = jnp.maximum(1 - jnp.abs(channels * (_COLOUR_LEVELS - 1) - levels), 0)
    pairs = (red[:, :, None] * green[:, None]).reshape(len(images), _COLOUR_LEVELS**2, -1)
    weighted = blue * (weights / weights.sum()).ravel()
    counts = jnp.einsum("tap,tbp->tab", pairs, weighted, precision=_PRECISION)
    return jnp.sqrt(counts.reshape(len(images), -1))


def _middle(cells: int) -> Float[np.ndarray, "row column"]:
    """A Gaussian window whose mean square is 1."""
    offsets = (2 * np.arange(cells) + 1) / cells - 1
    window = np.exp(-0.5 * (offsets[:, None] ** 2 + offsets**2) / _MIDDLE**2)
    return window / np.sqrt((window**2).mean())


def _pool(maps: Maps, cells: int) -> Maps:
    """Gaussian means on a square grid."""
    side = maps.shape[-1]
    centres = (np.arange(cells) + 0.5) * side / cells - 0.5
    window = np.exp(-0.5 * ((np.arange(side) - centres[:, None]) / (0.44 * side / cells)) ** 2)
    window /= window.sum(axis=1, keepdims=True)
    return jnp.einsum("tmyx,iy,jx->tmij", maps, window, window, precision=_PRECISION)


def _fold(maps: Maps, mirrored_maps: Maps) -> Float[Array, "time feature"]:
    """The sum and the absolute difference of each left cell and its mirror image on the right."""
    half = maps.shape[-1] // 2
    left, right = maps[..., :half], mirrored_maps[..., ::-1][..., :half]
    folded = jnp.concatenate([left + right, _ASYMMETRY_WEIGHT * jnp.abs(left - right)], axis=1)
    return folded.reshape(len(maps), -1)
