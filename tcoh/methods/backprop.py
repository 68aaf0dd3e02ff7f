"""Backpropagation: tunes any Flax module toward desired outputs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from tcoh.seam import Features, Learner, map_frames, take_frames

Variables = Mapping[str, Any]


class BackpropState(NamedTuple):
    """The module's variables, and the optimizer's state for their `params`, and any key for dropout."""

    variables: Variables
    optimizer_state: optax.OptState
    key: PRNGKeyArray | None


def backprop(
    module: nn.Module,
    variables: Variables,
    optimizer: optax.GradientTransformation,
    *,
    minibatch: int = 100,
    iterations: int = 1,
    softmax: bool = True,
    key: PRNGKeyArray | None = None,
) -> tuple[Learner, BackpropState]:
    """Wraps a module as a learner that descends the mean loss to the desired outputs.

    A frame whose desired output equals its output has no gradient. Only `params` change: other collections,
    such as batch-norm statistics, are carried as they are.

    Args:
        module: `module.apply(variables, frames)` must give logits, in inference mode. For a module that needs
            more arguments, wrap it in one that passes them.
        variables: All of its collections.
        optimizer: Any optax optimizer whose update needs only the gradients and the parameters.
        minibatch: The most frames in one optimizer step. An update is one pass over the flow. Each step takes
            evenly spaced frames, since neighbours in time are nearly the same.
        iterations: Passes over each flow, each with fresh desired outputs.
        softmax: With True the loss is cross-entropy. With False the module gives the class probabilities
            themselves, the loss is half the squared error, and predictions are clipped to 0..1.
        key: Feeds the module's `dropout` stream during updates.
    """

    def predict(state: BackpropState, frames: Features) -> Array:
        if softmax:
            return class_probabilities(module, state.variables, frames)
        return map_frames(lambda some: module.apply(state.variables, some), frames).clip(0, 1)

    def update(state: BackpropState, frames: Features, desired: Array) -> BackpropState:
        count = len(desired)
        steps = -(-count // minibatch)
        dealt = jnp.arange(steps * -(-count // steps)).reshape(-1, steps).T

        def step(state: BackpropState, rows: Array) -> tuple[BackpropState, None]:
            some_frames, targets = take_frames((frames, desired), jnp.minimum(rows, count - 1))
            key, dropout_key = (None, None) if state.key is None else jax.random.split(state.key)
            rngs = None if dropout_key is None else {"dropout": dropout_key}

            def loss(params: Any) -> Array:
                outputs: Any = module.apply({**state.variables, "params": params}, some_frames, rngs=rngs)
                if softmax:
                    return optax.softmax_cross_entropy(outputs, targets).mean(where=rows < count)
                return optax.l2_loss(outputs, targets).sum(axis=1).mean(where=rows < count)

            params = state.variables["params"]
            changes, optimizer_state = optimizer.update(jax.grad(loss)(params), state.optimizer_state, params)
            moved = {**state.variables, "params": optax.apply_updates(params, changes)}
            return BackpropState(moved, optimizer_state, key), None

        return jax.lax.scan(step, state, dealt)[0]

    start = BackpropState(dict(variables), optimizer.init(variables["params"]), key)
    return Learner(predict, update, iterations=iterations), start


def class_probabilities(module: nn.Module, variables: Variables, frames: Features) -> Array:
    """The softmax of the module's logits, for each frame on its own."""
    return jax.nn.softmax(map_frames(lambda some: module.apply(variables, some), frames))
