"""Control over which operations XLA fuses on a CPU."""

import functools
from collections.abc import Callable

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array


def unfused(function: Callable[..., Array]) -> Callable[..., Array]:
    """Decorates a function of arrays, so that it is fused with nothing before or after it.

    A gather of whole rows is vectorised only on its own. Fused with a transposition or a reshape, it moves a
    number at a time, several times slower. An `optimization_barrier` alone does not prevent that.
    """
    compiled = jax.jit(function)

    def called(*arguments: Array) -> Array:
        result = compiled(*jax.lax.optimization_barrier(arguments))
        return jax.lax.optimization_barrier(set_xla_metadata(result, inlineable="false"))

    @functools.wraps(function)
    def chosen(*arguments: Array) -> Array:
        return jax.lax.platform_dependent(*arguments, cpu=called, default=function)

    return chosen
