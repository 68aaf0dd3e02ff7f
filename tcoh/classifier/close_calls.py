"""Finds the frames whose label 8-bit arithmetic might have changed. They are encoded again in floats."""

import numpy as np

LEAD = 0.15  # Of the likeliest class over the next. docs/performance.md has what it costs and catches.


def close_calls(beliefs: np.ndarray) -> np.ndarray:
    """The numbers of those rows."""
    second, best = np.sort(beliefs, axis=1)[:, -2:].T
    return np.flatnonzero(best - second < LEAD)
