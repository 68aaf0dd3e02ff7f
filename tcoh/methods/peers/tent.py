"""TENT (Wang et al., "Tent: fully test-time adaptation by entropy minimization")."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from tcoh.core.seam import Learner, TakesTargets, Targets
from tcoh.methods.backprop import class_probabilities
from tcoh.methods.peers.common import entropy, norms_only, shuffled_minibatches
from tcoh.methods.peers.start import Frames, Labels, look
from tcoh.methods.trainer import Loss, Variables, train


class TentState(NamedTuple):
    """The model's variables, Adam's state for the batch-norm scales and biases, and a random key."""

    variables: Variables
    optimizer_state: optax.OptState
    key: PRNGKeyArray


def tent(
    model: nn.Module,
    variables: Variables,
    key: PRNGKeyArray,
    images: Frames,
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
    optimizer = norms_only(optax.adam(learning_rate), variables)

    def predict(state: TentState, frames: Frames) -> Array:
        return class_probabilities(model, state.variables, frames)

    @TakesTargets
    def update(state: TentState, frames: Frames, _: Targets) -> TentState:
        def loss(variables: Variables, rows: Array) -> Loss:
            (_, logits), statistics = look(model, variables, jnp.asarray(frames)[rows])
            return Loss(entropy(logits).mean(), statistics)

        key, order_key = jax.random.split(state.key)
        minibatches = shuffled_minibatches(order_key, len(frames), minibatch, passes)
        return TentState(*train(optimizer, loss, state.variables, minibatches, state.optimizer_state), key)

    return Learner(predict, update), TentState(dict(variables), optimizer.init(variables["params"]), key)
