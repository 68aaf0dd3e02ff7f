"""The heavy steps. Their sizes follow the footage, so each pads its input, and few shapes are compiled."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tcoh.arrays import matmul, squared_distances
from tcoh.strategies.smoothing import filtered, smoothed

Rows = Float[np.ndarray, "frame feature"]
Pairs = Float[np.ndarray, "frame frame"]
Beliefs = Float[np.ndarray, "frame classes"]

_STEP = 256
_FLOOR = 0.02


def padded(rows: np.ndarray, value: float = 0) -> np.ndarray:
    """Adds rows, up to the next multiple of 256."""
    padding = [(0, -len(rows) % _STEP)] + [(0, 0)] * (rows.ndim - 1)
    return np.pad(rows.astype(np.float32, copy=False), padding, constant_values=value)


def leads(scores: Beliefs) -> Float[np.ndarray, " frame"]:
    """How far each frame's best class is ahead of the next."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return best - second


def pairwise(rows: Rows, others: Rows | None = None) -> Pairs:
    """The squared distance from each row to each of the `others`, which by default are the rows again."""
    left = jnp.asarray(padded(rows))
    right, count = (left, len(rows)) if others is None else (padded(others), len(others))
    return np.asarray(squared_distances(left, right))[: len(rows), :count]


def principal_axes(rows: Rows, most: int) -> tuple[Float[np.ndarray, " axis"], Rows]:
    """The largest eigenvalues of rowsᵀ · rows, and their vectors. Those that are zero are left out."""
    values, vectors = map(np.asarray, _principal_axes(padded(rows)))
    kept = np.flatnonzero(values > 1e-5 * values.max() + 1e-12)[::-1][:most]
    return values[kept], vectors[kept]


def ridge_solve(kernel: Pairs, penalties: float | np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(kernel + diag(penalties))⁻¹ · targets, for a sum that is positive definite."""
    return np.asarray(_solve(_padded_sum(kernel, penalties), padded(targets)))[: len(kernel)]


def inverse(kernel: Pairs, penalty: float) -> Pairs:
    """(kernel + penalty · I)⁻¹, for a sum that is positive definite."""
    whole = _padded_sum(kernel, penalty)
    return np.asarray(_solve(whole, np.eye(len(whole), dtype=np.float32)))[: len(kernel), : len(kernel)]


def along_time(beliefs: Beliefs, cuts: Float[np.ndarray, " frame"]) -> Beliefs:
    """Forward-backward, where the class is drawn afresh before each frame with that frame's chance."""
    return np.asarray(_along_time(padded(beliefs, 1), padded(1 - cuts)))[: len(beliefs)]


@jax.jit
def _principal_axes(rows: Array) -> tuple[Array, Array]:
    if len(rows) >= rows.shape[1]:
        values, vectors = jnp.linalg.eigh(matmul(rows.T, rows))
        return values, vectors.T
    values, mixtures = jnp.linalg.eigh(matmul(rows, rows.T))
    return values, matmul(mixtures.T, rows) * jax.lax.rsqrt(jnp.maximum(values, 1e-20))[:, None]


def _padded_sum(kernel: Pairs, penalties: float | np.ndarray) -> Pairs:
    whole = np.pad(kernel, (0, -len(kernel) % _STEP))
    whole[np.diag_indices_from(whole)] += padded(np.broadcast_to(penalties, len(kernel)), 1)
    return whole


@jax.jit
def _solve(matrix: Array, targets: Array) -> Array:
    return jax.scipy.linalg.cho_solve((jax.lax.linalg.cholesky(matrix), True), targets)


@jax.jit
def _along_time(beliefs: Array, stay: Array) -> Array:
    return smoothed(filtered(beliefs, stay=stay, floor=_FLOOR), stay=stay)
