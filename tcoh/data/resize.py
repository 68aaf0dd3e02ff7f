"""Box-mean resizing to the benchmarks' frame size."""

import numpy as np
from jaxtyping import Float, Shaped

FRAME_SIZE = 32


def box_mean(
    images: Shaped[np.ndarray, "*batch height width"], size: int = FRAME_SIZE
) -> Float[np.ndarray, "*batch size size"]:
    """Makes each new pixel the mean of the area it covers, as float32, without rounding."""
    height, width = images.shape[-2:]
    if height == width == size:
        return images.astype(np.float32)
    return _overlaps(height, size) @ images.astype(np.float32) @ _overlaps(width, size).T


def to_frames(pixels: Shaped[np.ndarray, "*batch height width"]) -> Float[np.ndarray, "*batch 32 32"]:
    """Turns grey images in 0..255 into benchmark frames in 0..1."""
    return np.minimum(box_mean(pixels) / 255, 1)  # Rounding can lift white just above 1.


def reduction_note(height: int, width: int, original_size: int) -> str:
    """What a description adds when the source's images are not of the published size."""
    return "" if height == width == original_size else f" (from a reduced {width}×{height} copy)"


def _overlaps(old_size: int, new_size: int) -> Float[np.ndarray, "new old"]:
    """The share of each new pixel that each old pixel covers."""
    old_edges = np.arange(old_size + 1) * new_size
    new_edges = np.arange(new_size + 1)[:, None] * old_size
    lengths = np.minimum(old_edges[1:], new_edges[1:]) - np.maximum(old_edges[:-1], new_edges[:-1])
    return (np.maximum(lengths, 0) / old_size).astype(np.float32)
