"""The seam between a strategy and a learner: what one hands over, and what the other is."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tcoh.core.arrays import Features

State = Any  # A pytree of arrays.
Outputs = Float[Array, "time classes"]


class Targets(NamedTuple):
    """What a strategy asks of a learner, for each frame of a flow.

    Attributes:
        desired: The outputs to move toward.
        weights: From 0 to 1, or a mask. Nothing is learned from a frame of weight 0.
        undecided: Marks frames that have no desired output, and that a learner may decide for itself. One
            that cannot do so learns nothing from them.
    """

    desired: Outputs
    weights: Float[Array, " time"] | Bool[Array, " time"] | float = 1.0
    undecided: Bool[Array, " time"] | bool = False

    def arrays(self) -> tuple[Outputs, Float[Array, " time"], Bool[Array, " time"]]:
        """The fields with a row for each frame. An undecided frame has weight 0, and that desires zeros."""
        undecided = jnp.broadcast_to(self.undecided, len(self.desired)).astype(bool)
        weights = jnp.where(undecided, 0.0, jnp.clip(self.weights, 0.0, 1.0))
        return jnp.where(weights[:, None] > 0, self.desired, 0), weights, undecided

    def blended(self, outputs: Outputs) -> Outputs:
        """Desired outputs for an update that takes no weights. Each frame's error is scaled by its weight."""
        desired, weights, _ = self.arrays()
        return weights[:, None] * desired + (1 - weights[:, None]) * outputs


class Support(NamedTuple):
    """The labelled frames, for a strategy that names `support`. Padding has the label -1."""

    features: Features
    labels: Int[Array | np.ndarray, " labelled"]


Strategy = Callable[..., Targets | Outputs]


@dataclasses.dataclass(frozen=True)
class TakesTargets:
    """Declares an update whose third argument is `Targets`. An array stands for targets of weight 1."""

    update: Callable[..., State]

    def __call__(self, state: State, features: Features, desired: Targets | Outputs, **context: Any) -> State:
        targets = desired if isinstance(desired, Targets) else Targets(desired)
        return self.update(state, features, targets, **context)


def _unchanged(state: State, frames: Any) -> Features:
    return frames


def _no_evidence(state: State, features: Features) -> dict[str, Array]:
    return {}


class Learner(NamedTuple):
    """Pure functions over a pytree state.

    Attributes:
        predict: `(state, features) -> outputs`, one row of class probabilities for each frame on its own.
        update: `(state, features, desired) -> state`, one move toward the desired outputs. They come as
            `Targets` if it is a `TakesTargets`, and otherwise as `Targets.blended`. It may name
            further arguments, such as `videos`, to get them from the loop's `context`.
        encode: `(state, frames) -> features`, the frozen part of the model. `update` never changes what it
            returns, so a frame is encoded once however many runs and iterations use it.
        iterations: Updates on each batch, each with fresh desired outputs.
        evidence: `(state, features) -> {name: array}`, further facts about each frame of a flow. A strategy
            asks for one by naming it as an argument.
        forward: `(state, features) -> features`, work that `predict` and `update` would otherwise both do.
            Each must accept its result as well as the plain features.
        traceable: With False the loop runs in Python, so the functions and the state need not be JAX.
    """

    predict: Callable[[State, Features], Any]
    update: Callable[..., State]
    encode: Callable[[State, Any], Features] = _unchanged
    iterations: int = 1
    evidence: Callable[[State, Features], dict[str, Array]] = _no_evidence
    forward: Callable[[State, Features], Features] = _unchanged
    traceable: bool = True


def has_error(desired: Outputs, outputs: Outputs) -> Bool[Array, " time"]:
    """Marks the frames whose output is not as desired. XLA may round two copies of it differently."""
    return ~jnp.isclose(desired, outputs, rtol=1e-4, atol=0).all(axis=1)
