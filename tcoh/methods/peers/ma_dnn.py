"""MA-DNN's memory loss (Chen, Zhu and Gong, 2018), one flow at a time."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from tcoh.methods.backprop import Variables, class_probabilities
from tcoh.methods.ma_dnn.memory import ClassMemory, memory_loss, write_memory
from tcoh.methods.peers.common import shuffled_minibatches
from tcoh.methods.peers.start import Images, Labels, jitter, smoothed_cross_entropy
from tcoh.models.cnn import SmallCNN
from tcoh.seam import Learner


class MemoryLossState(NamedTuple):
    """The network, its moving average, the memory, Adam's state, and the next step's key."""

    variables: Variables
    average: Variables
    memory: ClassMemory
    optimizer_state: optax.OptState
    key: PRNGKeyArray


def ma_dnn(
    model: SmallCNN,
    variables: Variables,
    key: PRNGKeyArray,
    images: Images,
    labels: Labels,
    *,
    learning_rate: float = 0.003,
    weight: float = 0.3,
    temperature: float = 4.0,
    decay: float = 0.99,
    passes: int = 4,
    minibatch: int = 40,
    replay: int = 20,
    label_smoothing: float = 0.1,
    shift: int = 2,
    flip: bool = True,
    lighting: float = 0.2,
) -> tuple[Learner, MemoryLossState]:
    """Lowers the cross-entropy of `replay` labelled frames, plus `weight` times the memory loss of those and
    of `minibatch` frames of the flow.

    The memory starts from the whole labelled batch. The weights, averaged with `decay`, make the predictions.
    `shift`, `flip` and `lighting` go to `jitter`.
    """
    images, labels = jnp.asarray(images), jnp.asarray(labels)
    optimizer = optax.adam(learning_rate)

    def look(variables: Variables, frames: Images) -> Any:
        def both(net: SmallCNN) -> tuple[Array, Array]:
            features = net.embedding(frames, train=True)
            return features, net.head(features)

        return model.apply(variables, method=both, mutable=["batch_stats"])

    def learn(state: MemoryLossState, unlabelled: Images) -> MemoryLossState:
        key, replay_key, view_key = jax.random.split(state.key, 3)
        rows = jax.random.randint(replay_key, (replay,), 0, len(labels))
        frames = jnp.concatenate([images[rows], unlabelled])
        views = jitter(view_key, frames, shift=shift, flip=flip, lighting=lighting)
        marked = jnp.pad(labels[rows], (0, len(unlabelled)), constant_values=-1)

        def loss(params: Any) -> tuple[Array, Any]:
            (features, logits), statistics = look({**state.variables, "params": params}, views)
            memory = write_memory(state.memory, features, jax.nn.softmax(logits), marked)
            entropy, divergence = memory_loss(memory, features, logits, marked, temperature=temperature)
            supervised = smoothed_cross_entropy(logits[:replay], labels[rows], label_smoothing)
            return supervised + weight * (entropy + divergence).mean(), (statistics, memory)

        gradients, (statistics, memory) = jax.grad(loss, has_aux=True)(state.variables["params"])
        changes, optimizer_state = optimizer.update(gradients, state.optimizer_state)
        moved = {**statistics, "params": optax.apply_updates(state.variables["params"], changes)}
        average: Any = optax.incremental_update(moved, state.average, 1 - decay)
        return MemoryLossState(moved, average, memory, optimizer_state, key)

    def predict(state: MemoryLossState, frames: Images) -> Array:
        return class_probabilities(model, state.average, frames)

    def update(state: MemoryLossState, frames: Images, _desired: Array) -> MemoryLossState:
        def step(state: MemoryLossState, rows: Array) -> tuple[MemoryLossState, None]:
            return learn(state, jnp.asarray(frames)[rows]), None

        key, order_key = jax.random.split(state.key)
        return jax.lax.scan(
            step, state._replace(key=key), shuffled_minibatches(order_key, len(frames), minibatch, passes)
        )[0]

    (features, logits), _ = jax.jit(look)(variables, images)
    memory = write_memory(
        ClassMemory.empty(logits.shape[1], features.shape[1]),
        features,
        jax.nn.softmax(logits),
        labels,
        rate=1,
    )
    start = MemoryLossState(
        dict(variables), dict(variables), memory, optimizer.init(variables["params"]), key
    )
    return Learner(predict, update), start
