"""ROID (Marsden, Döbler and Yang, 2024, "Universal test-time adaptation through weight ensembling, ...")."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tcoh.core.arrays import unit
from tcoh.core.seam import Learner, Outputs, TakesTargets, Targets
from tcoh.methods.backprop import class_probabilities
from tcoh.methods.peers.common import entropy, norms_only
from tcoh.methods.peers.start import Frames, Labels, jitter, look
from tcoh.methods.trainer import Loss, Variables, descend

_TEMPERATURE, _TENDENCY_DECAY, _CLIP = 1 / 3, 0.9, 0.99


class RoidState(NamedTuple):
    """The network, its `params` at the start, SGD's state, its recent mean output, and a random key."""

    variables: Variables
    source: Any
    optimizer_state: optax.OptState
    tendency: Float[Array, " classes"]
    key: PRNGKeyArray


def frame_weights(logits: Outputs, tendency: Float[Array, " classes"]) -> Float[Array, " time"]:
    """exp(3 · diversity · certainty), each scaled to 0..1, or 0 below the mean diversity."""

    def scaled(values: Array) -> Array:
        return (values - values.min()) / (jnp.ptp(values) + 1e-12)

    diversity = scaled(1 - (unit(jax.nn.softmax(logits)) * unit(tendency)).sum(axis=1))
    return jnp.exp(diversity * scaled(-entropy(logits)) / _TEMPERATURE) * (diversity >= diversity.mean())


def soft_likelihood_ratio(logits: Outputs) -> Float[Array, " time"]:
    """−Σ p log(p / (1 − p)). Unlike the entropy's, its gradient is strongest for confident frames."""
    shares = jnp.minimum(jax.nn.softmax(logits), _CLIP)
    return -(shares * jnp.log(shares / (1 - shares) + 1e-5)).sum(axis=1)


def roid(
    model: nn.Module,
    variables: Variables,
    key: PRNGKeyArray,
    images: Frames,
    labels: Labels,
    *,
    learning_rate: float = 0.01,
    decay: float = 0.99,
    minibatch: int = 64,
    passes: int = 4,
) -> tuple[Learner, RoidState]:
    """Tunes the batch norms on diverse and certain frames, and makes two views of each agree.

    After each step, weights ← `decay` · weights + (1 − `decay`) · the start's. Frames are shuffled first.
    """
    del images, labels
    optimizer = norms_only(optax.sgd(learning_rate, momentum=0.9), variables)

    def learn(state: RoidState, frames: Frames) -> RoidState:
        key, view_key = jax.random.split(state.key)
        view = jitter(view_key, frames, shift=2, flip=True, lighting=0.2, dropout=0.2)

        def loss(variables: Variables) -> Loss:
            (_, logits), statistics = look(model, variables, frames)
            other, outputs = look(model, variables, view)[0][1], jax.nn.softmax(logits)
            consistency = optax.softmax_cross_entropy(other, outputs)
            consistency += optax.softmax_cross_entropy(logits, jax.nn.softmax(other))
            weights = jax.lax.stop_gradient(frame_weights(logits, state.tendency))
            value = (weights * (soft_likelihood_ratio(logits) + consistency / 2)).mean()
            return Loss(value, statistics, outputs.mean(axis=0))

        moved, optimizer_state, recent = descend(optimizer, loss, state.variables, state.optimizer_state)
        params = optax.incremental_update(moved["params"], state.source, decay)
        tendency = _TENDENCY_DECAY * state.tendency + (1 - _TENDENCY_DECAY) * recent
        return RoidState({**moved, "params": params}, state.source, optimizer_state, tendency, key)

    def predict(state: RoidState, frames: Frames) -> Array:
        return class_probabilities(model, state.variables, frames)

    @TakesTargets
    def update(state: RoidState, frames: Frames, targets: Targets) -> RoidState:
        real: Bool[Array, " time"] = targets.arrays()[2]
        count = jnp.maximum(real.sum(), 1)

        def one_pass(_: int, state: RoidState) -> RoidState:
            key, order_key = jax.random.split(state.key)
            order = jnp.argsort(jax.random.uniform(order_key, real.shape) + ~real)

            def step(number: Array, state: RoidState) -> RoidState:
                rows = order[(number * minibatch + jnp.arange(minibatch)) % count]
                return learn(state, jnp.asarray(frames)[rows])

            return jax.lax.fori_loop(0, -(-real.sum() // minibatch), step, state._replace(key=key))

        return jax.lax.fori_loop(0, passes, one_pass, state)

    params, classes = variables["params"], len(variables["params"]["head"]["bias"])
    start = RoidState(
        dict(variables), params, optimizer.init(params), jnp.full(classes, 1 / classes, float), key
    )
    return Learner(predict, update), start
