"""Weighted statistics. A row of weight 0 is padding, and changes nothing."""

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

from tcoh.core.arrays import matmul

Rows = Float[Array, "frame feature"]
Pairs = Float[Array, "frame frame"]
Beliefs = Float[Array, "frame classes"]
Weights = Float[Array, " frame"]

TINY = 1e-9

# One matrix at a time under `vmap`, for the reason that tcoh/core/ridge.py gives.
eigh = sequential_vmap(lambda matrix: tuple(jnp.linalg.eigh(matrix)))


def mean(rows: Array, weights: Weights) -> Array:
    return matmul(weights, rows) / (weights.sum() + TINY)


def squares(rows: Array) -> Array:
    """The squared length of each row."""
    return (rows**2).sum(axis=-1)


def correlation(first: Array, second: Array, weights: Weights) -> Array:
    """Of two sets of rows whose means are 0, over all their columns."""
    spreads = mean(squares(first), weights) * mean(squares(second), weights)
    return mean((first * second).sum(axis=1), weights) / (jnp.sqrt(spreads) + TINY)


def median(values: Array, mask: Array) -> Array:
    """Along the last axis, of the values that `mask` marks. It is 0 if there are none."""
    ordered = jnp.sort(jnp.where(mask, values, jnp.inf), axis=-1)
    middle = jnp.take_along_axis(ordered, mask.sum(axis=-1, keepdims=True) // 2, axis=-1, mode="clip")
    return jnp.where(mask.any(axis=-1), middle[..., 0], 0)


@jax.jit
def steps_of(rows: Rows) -> Weights:
    """The squared distance from each row to the one before. The first row's has no meaning."""
    return squares(rows - jnp.roll(rows, 1, axis=0))


def ramp(values: Array, low: Array | float, high: Array | float) -> Array:
    """Exactly 0 up to `low`, and exactly 1 from `high` on."""
    return jnp.clip((values - low) / (high - low + TINY), 0, 1)


def principal_axes(rows: Rows, most: int) -> tuple[Float[Array, " axis"], Float[Array, "axis feature"]]:
    """The largest eigenvalues of rowsᵀ · rows, and their vectors. An eigenvalue of 0 gets zeros."""
    is_tall = len(rows) >= rows.shape[1]
    values, vectors = eigh(matmul(rows.T, rows) if is_tall else matmul(rows, rows.T))
    values, vectors = values[::-1][:most], vectors.T[::-1][:most]
    real = values > 1e-5 * values[0] + TINY
    axes = vectors if is_tall else matmul(vectors, rows) / jnp.sqrt(jnp.where(real, values, 1))[:, None]
    return jnp.where(real, values, 0), jnp.where(real[:, None], axes, 0)
