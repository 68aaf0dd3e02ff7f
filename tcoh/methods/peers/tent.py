"""TENT (Wang et al., "Tent: fully test-time adaptation by entropy minimization")."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from tcoh.methods.backprop import Variables, class_probabilities
from tcoh.methods.peers.common import entropy, shuffled_minibatches
from tcoh.methods.peers.start import Images, Labels, training_logits
from tcoh.seam import Learner


class TentState(NamedTuple):
    """The model's variables, Adam's state for the batch-norm scales and biases, and a random key."""

    variables: Variables
    optimizer_state: optax.OptState
    key: PRNGKeyArray


def tent(
    model: nn.Module,
    variables: Variables,
    key: PRNGKeyArray,
    images: Images,
    labels: Labels,
    *,
    learning_rate: float = 0.003,
    minibatch: int = 250,
    passes: int = 1,
) -> tuple[Learner, TentState]:
    """Lowers the entropy of the outputs by tuning only the batch-norm scales and biases.

    Each step normalises a minibatch by its own statistics. Frames are shuffled first, since a minibatch of
    consecutive frames shows few classes. `predict` uses the running means of those statistics.
    """
    del images, labels
    optimizer = optax.adam(learning_rate)

    def predict(state: TentState, frames: Images) -> Array:
        return class_probabilities(model, state.variables, frames)

    def update(state: TentState, frames: Images, _desired: Array) -> TentState:
        def step(state: TentState, rows: Array) -> tuple[TentState, None]:
            def loss(affine: dict[Any, Array]) -> tuple[Array, Variables]:
                current = _with_params(state.variables, affine)
                logits, statistics = training_logits(model, current, jnp.asarray(frames)[rows])
                return entropy(logits).mean(), statistics

            affine = _batch_norm_params(state.variables)
            gradients, statistics = jax.grad(loss, has_aux=True)(affine)
            changes, optimizer_state = optimizer.update(gradients, state.optimizer_state)
            moved = _with_params({**state.variables, **statistics}, optax.apply_updates(affine, changes))
            return TentState(moved, optimizer_state, state.key), None

        key, order_key = jax.random.split(state.key)
        minibatches = shuffled_minibatches(order_key, len(frames), minibatch, passes)
        return jax.lax.scan(step, state._replace(key=key), minibatches)[0]

    start = TentState(dict(variables), optimizer.init(_batch_norm_params(variables)), key)
    return Learner(predict, update), start


def _batch_norm_params(variables: Variables) -> dict[Any, Array]:
    """The parameters of every layer that keeps batch statistics, by path."""
    layers = {path[:-1] for path in flatten_dict(variables["batch_stats"])}
    return {path: value for path, value in flatten_dict(variables["params"]).items() if path[:-1] in layers}


def _with_params(variables: Variables, replaced: Any) -> Variables:
    return {**variables, "params": unflatten_dict({**flatten_dict(variables["params"]), **replaced})}
