"""The heavy steps. Their sizes follow the footage, so they run in NumPy, which compiles nothing.

A matrix of all pairs can take 170 MB, so a caller that has done with one can let them `overwrite` it.
"""

import jax
import numpy as np
from jaxtyping import Array, Float

from tcoh.methods.sst_p.lapack import invert_in_place, solve_in_place
from tcoh.strategies.smoothing import filtered, smoothed

Rows = Float[np.ndarray, "frame feature"]
Pairs = Float[np.ndarray, "frame frame"]
Beliefs = Float[np.ndarray, "frame classes"]

_STEP = 256
_FLOOR = 0.02


def padded(rows: np.ndarray, value: float = 0) -> np.ndarray:
    """Adds rows, up to the next multiple of 256, so that JAX compiles few shapes."""
    padding = [(0, -len(rows) % _STEP)] + [(0, 0)] * (rows.ndim - 1)
    return np.pad(rows.astype(np.float32, copy=False), padding, constant_values=value)


def leads(scores: Beliefs) -> Float[np.ndarray, " frame"]:
    """How far each frame's best class is ahead of the next."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return best - second


def pairwise(rows: Rows, others: Rows | None = None) -> Pairs:
    """The squared distance from each row to each of the `others`, which by default are the rows again."""
    left = np.ascontiguousarray(rows, np.float32)
    right = left if others is None else np.asarray(others, np.float32)
    distances = left @ right.T  # Half the work when the two are one array.
    distances *= -2
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    return np.maximum(distances, 0, out=distances)


def as_kernel(distances: Pairs, bandwidth: float | np.ndarray) -> Pairs:
    """Overwrites the distances with exp(−distance / bandwidth)."""
    distances /= -bandwidth
    return np.exp(distances, out=distances)


def principal_axes(rows: Rows, most: int) -> tuple[Float[np.ndarray, " axis"], Rows]:
    """The largest eigenvalues of rowsᵀ · rows, and their vectors. Those that are zero are left out."""
    rows, is_tall = np.asarray(rows, np.float32), len(rows) >= rows.shape[1]
    values, vectors = np.linalg.eigh(rows.T @ rows if is_tall else rows @ rows.T)
    kept = np.flatnonzero(values > 1e-5 * values.max() + 1e-12)[::-1][:most]
    values, vectors = values[kept], vectors.T[kept]
    return values, vectors if is_tall else vectors @ rows / np.sqrt(values)[:, None]


def ridge_solve(
    kernel: Pairs, penalties: float | np.ndarray, targets: np.ndarray, *, overwrite: bool = False
) -> np.ndarray:
    """(kernel + diag(penalties))⁻¹ · targets, for a sum that is positive definite."""
    return solve_in_place(_penalised(kernel, penalties, overwrite), targets)


def inverse(kernel: Pairs, penalty: float, *, overwrite: bool = False) -> Pairs:
    """(kernel + penalty · I)⁻¹, for a sum that is positive definite."""
    return invert_in_place(_penalised(kernel, penalty, overwrite))


def along_time(beliefs: Beliefs, cuts: Float[np.ndarray, " frame"]) -> Beliefs:
    """Forward-backward, where the class is drawn afresh before each frame with that frame's chance."""
    return np.asarray(_along_time(padded(beliefs, 1), padded(1 - cuts)))[: len(beliefs)]


def _penalised(kernel: Pairs, penalties: float | np.ndarray, overwrite: bool) -> Pairs:
    kernel = np.array(kernel, np.float32, order="C", copy=None if overwrite else True)
    kernel[np.diag_indices_from(kernel)] += penalties
    return kernel


@jax.jit
def _along_time(beliefs: Array, stay: Array) -> Array:
    return smoothed(filtered(beliefs, stay=stay, floor=_FLOOR), stay=stay)
