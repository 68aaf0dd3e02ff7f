"""Weighted statistics and kernel solves. A row of weight 0 is padding, and changes nothing."""

import functools

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

from tcoh.arrays import matmul

Rows = Float[Array, "frame feature"]
Pairs = Float[Array, "frame frame"]
Beliefs = Float[Array, "frame classes"]
Weights = Float[Array, " frame"]

TINY = 1e-9
PENALTY = 0.1  # Of every ridge regression, for a frame of weight 1.

# On a CPU, a batched LAPACK call blocks one thread while others do its work. As many such calls as there are
# threads wait for each other for ever, so under `vmap` these take one matrix at a time.
eigh = sequential_vmap(lambda matrix: tuple(jnp.linalg.eigh(matrix)))
solve_lower = sequential_vmap(functools.partial(jax.scipy.linalg.solve_triangular, lower=True))
_cholesky = sequential_vmap(functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False))
_cho_solve = sequential_vmap(lambda factor, targets: jax.scipy.linalg.cho_solve((factor, True), targets))


def mean(rows: Array, weights: Weights) -> Array:
    return matmul(weights, rows) / (weights.sum() + TINY)


def squares(rows: Array) -> Array:
    """The squared length of each row."""
    return (rows**2).sum(axis=-1)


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


def ridge_factor(kernel: Pairs, weights: Weights) -> Pairs:
    """The lower Cholesky factor of W^½ · kernel · W^½ + PENALTY · I."""
    roots = jnp.sqrt(weights)
    penalised = roots[:, None] * kernel * roots + PENALTY * jnp.eye(len(kernel))
    return _cholesky(penalised)


def ridge_solve(factor: Pairs, weights: Weights, targets: Beliefs) -> Beliefs:
    """(kernel + PENALTY / W)⁻¹ · targets, from `ridge_factor`."""
    roots = jnp.sqrt(weights)[:, None]
    return roots * _cho_solve(factor, roots * targets)
