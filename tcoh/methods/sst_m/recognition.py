"""Comparisons of raw keys: known things from unknown ones, and old labels that a new one replaces."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from tcoh.arrays import map_frames, squared_distances
from tcoh.methods.sst_m.metric import Keys
from tcoh.methods.sst_m.state import EMPTY, LABELLED, Memory, is_blank

_SHARE_OF_REACH = 0.65
_TWINS = 0.15  # Of `key_reach`.


def recognise(
    memory: Memory, keys: Keys, farthest: float = jnp.inf, labelled_only: Bool[Array, " time"] | bool = False
) -> Float[Array, " time"]:
    """From 0 to 1: how surely each frame shows something that has a class.

    It is ½ where the nearest entry with a class lies at 0.65 of `key_reach`, or at `farthest` if nearer.
    Raw keys are compared, as the slow features drop the very directions in which a stranger differs.
    The frames marked `labelled_only` are compared with the labelled entries alone.
    """
    entries = memory.entries
    has_class = (entries.kinds != EMPTY) & (entries.values.max(axis=1) > 0.5)
    has_class &= (entries.kinds == LABELLED) | ~jnp.reshape(labelled_only, (-1, 1))
    nearest = jnp.where(has_class, squared_distances(keys, entries.keys), jnp.inf).min(axis=1)
    limit = jnp.minimum(_SHARE_OF_REACH * memory.metric.key_reach, farthest)
    return jax.nn.sigmoid(10 * (1 - nearest / limit))


@jax.jit
def overruled(
    memory: Memory, keys: Keys, labels: Int[Array, " time"], key_reach: Array
) -> Bool[Array, " entry"]:
    """Marks the labelled entries that have a twin with another label among the given frames."""
    entries = memory.entries

    def has_twin(rows: Array) -> Array:
        twins = (squared_distances(entries.keys[rows], keys) < _TWINS * key_reach) & ~is_blank(keys)
        return (twins & (entries.values[rows].argmax(axis=1)[:, None] != labels)).any(axis=1)

    return (entries.kinds == LABELLED) & map_frames(has_twin, jnp.arange(len(entries.keys)))
