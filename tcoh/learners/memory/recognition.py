"""Tells known things from unknown ones."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tcoh.learners.memory.metric import Keys, squared_distances
from tcoh.learners.memory.state import EMPTY, Memory

_SHARE_OF_REACH = 0.65


def recognise(memory: Memory, keys: Keys, farthest: float = jnp.inf) -> Float[Array, " time"]:
    """From 0 to 1: how surely each frame shows something that has a class.

    It is ½ where the nearest entry with a class lies at 0.65 of `key_reach`, or at `farthest` if nearer.
    Raw keys are compared, as the slow features drop the very directions in which a stranger differs.
    """
    entries = memory.entries
    has_class = (entries.kinds != EMPTY) & (entries.values.sum(axis=1) > 0.5)
    nearest = jnp.where(has_class, squared_distances(keys, entries.keys), jnp.inf).min(axis=1)
    limit = jnp.minimum(_SHARE_OF_REACH * memory.metric.key_reach, farthest)
    return jax.nn.sigmoid(10 * (1 - nearest / limit))
