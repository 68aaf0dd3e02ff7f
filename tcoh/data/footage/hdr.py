"""Brings HDR video, which many phones record by default, to the range and primaries of ordinary footage.

FFmpeg's scaler can do this too, but spends seconds on a look-up table for each video.
"""

import numpy as np
from av.video.reformatter import ColorTrc

from tcoh.data.footage.source import Pixels

_WHITE_NITS = 203  # HDR's reference white. Brighter highlights are clipped.
_DISPLAY_GAMMA = 2.4
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_SIGNAL = np.arange(256) / 255


def _hlg_nits(pixels: Pixels) -> np.ndarray:
    """Hybrid log-gamma, as shown on a 1,000-nit display."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    scene = np.where(_SIGNAL <= 0.5, _SIGNAL**2 / 3, (np.exp((_SIGNAL - c) / a) + b) / 12)[pixels]
    return 1000 * scene * (scene @ _BT2020_LUMINANCE)[..., None] ** 0.2


def _pq_nits(pixels: Pixels) -> np.ndarray:
    """The perceptual quantiser of HDR10."""
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
    power = _SIGNAL ** (1 / m2)
    return (10_000 * (np.maximum(power - c1, 0) / (c2 - c3 * power)) ** (1 / m1))[pixels]


def to_standard_range(pixels: Pixels, transfer: int) -> Pixels:
    """Converts BT.2100 RGB to BT.709. Pixels with any other transfer curve are returned as they are."""
    if transfer not in (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084):
        return pixels
    nits = _hlg_nits(pixels) if transfer == ColorTrc.ARIB_STD_B67 else _pq_nits(pixels)
    light = (nits @ _BT2020_TO_BT709.T / _WHITE_NITS).clip(0, 1)
    return (255 * light ** (1 / _DISPLAY_GAMMA)).round().astype(np.uint8)
