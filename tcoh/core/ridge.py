"""Weighted kernel ridge regression. A row of weight 0 is padding, and changes nothing."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, ArrayLike, Float

PENALTY = 0.1  # For a frame of weight 1.

# On a CPU, a batched LAPACK call blocks one thread while others do its work. As many such calls as there are
# threads wait for each other for ever, so under `vmap` these take one matrix at a time.
_cholesky = sequential_vmap(functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False))
_cho_solve = sequential_vmap(lambda factor, targets: jax.scipy.linalg.cho_solve((factor, True), targets))
_solve_lower = sequential_vmap(functools.partial(jax.scipy.linalg.solve_triangular, lower=True))


class Ridge(NamedTuple):
    """The lower Cholesky factor of W^½ · kernel · W^½ + penalty · I, and the diagonal of W^½."""

    factor: Float[Array, "support support"]
    roots: Float[Array, "support 1"]

    def coefficients(self, targets: Float[ArrayLike, "support classes"]) -> Float[Array, "support classes"]:
        """(kernel + penalty / W)⁻¹ · targets"""
        return self.roots * _cho_solve(self.factor, self.roots * targets)

    def explained(self, across: Float[ArrayLike, "support frame"]) -> Float[Array, "support frame"]:
        """E, where Eᵀ · E is the frames' covariance that the supports explain in a Gaussian process."""
        return _solve_lower(self.factor, self.roots * across)


@jax.jit
def ridge(
    kernel: Float[ArrayLike, "support support"],
    weights: Float[ArrayLike, " support"],
    penalty: float = PENALTY,
) -> Ridge:
    roots = jnp.sqrt(weights)[:, None]
    return Ridge(_cholesky(roots * kernel * roots.T + penalty * jnp.eye(len(roots))), roots)
