"""The seam between the tuning loop and a model's update rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

State = Any  # A pytree of arrays.
Features = Any  # A pytree of arrays whose first axis is time.


def _unchanged(state: State, frames: Any) -> Features:
    return frames


def _no_evidence(state: State, features: Features) -> dict[str, Array]:
    return {}


class Learner(NamedTuple):
    """Pure functions over a pytree state.

    Attributes:
        predict: `(state, features) -> outputs`, one row of class probabilities for each frame on its own.
        update: `(state, features, desired) -> state`, one move toward the desired outputs.
        encode: `(state, frames) -> features`, the frozen part of the model. `update` never changes what it
            returns, so a frame is encoded once however many runs and iterations use it.
        iterations: Updates on each batch, each with fresh desired outputs.
        evidence: `(state, features) -> {name: array}`, further facts about each frame of a flow. A strategy
            asks for one by naming it as an argument.
        forward: `(state, features) -> features`, work that `predict` and `update` would otherwise both do.
            Each must accept its result as well as the plain features.
    """

    predict: Callable[[State, Features], Array]
    update: Callable[[State, Features, Array], State]
    encode: Callable[[State, Any], Features] = _unchanged
    iterations: int = 1
    evidence: Callable[[State, Features], dict[str, Array]] = _no_evidence
    forward: Callable[[State, Features], Features] = _unchanged


def teaches(desired: Array, outputs: Array) -> Array:
    """Marks the frames whose desired output is not their own. XLA may round two copies of it differently."""
    return ~jnp.isclose(desired, outputs, rtol=1e-4, atol=0).all(axis=1)


def map_frames(function: Callable[[Features], Any], frames: Features, chunk: int = 250) -> Any:
    """Applies a frame-by-frame function to `chunk` frames at a time, which bounds its working memory."""
    count = len(jax.tree.leaves(frames)[0])
    if count <= chunk:
        return function(frames)
    chunks = -(-count // chunk)
    rows = np.minimum(np.arange(chunks * chunk), count - 1).reshape(chunks, chunk)
    results = jax.lax.map(lambda some: function(take_frames(frames, some)), jnp.asarray(rows))
    return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[:count], results)


def take_frames(features: Features, rows: Any) -> Features:
    """Indexes the time axis of every array."""
    return jax.tree.map(lambda part: jnp.asarray(part)[rows], features)
