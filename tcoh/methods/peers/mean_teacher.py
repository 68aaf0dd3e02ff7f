"""Mean Teacher (Tarvainen and Valpola, "Mean teachers are better role models"), one flow at a time."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from tcoh.methods.backprop import Variables, class_probabilities
from tcoh.methods.peers.common import shuffled_minibatches
from tcoh.methods.peers.start import Images, Labels, jitter, smoothed_cross_entropy, training_logits
from tcoh.seam import Learner


class MeanTeacherState(NamedTuple):
    """Two copies of the model's variables, Adam's state for the student, and the next step's key."""

    student: Variables
    teacher: Variables
    optimizer_state: optax.OptState
    key: PRNGKeyArray


def mean_teacher(
    model: nn.Module,
    variables: Variables,
    key: PRNGKeyArray,
    images: Images,
    labels: Labels,
    *,
    learning_rate: float = 0.003,
    consistency: float = 1.0,
    decay: float = 0.99,
    passes: int = 4,
    minibatch: int = 40,
    replay: int = 20,
    label_smoothing: float = 0.1,
    shift: int = 2,
    flip: bool = True,
    lighting: float = 0.2,
) -> tuple[Learner, MeanTeacherState]:
    """Trains a student to agree with a teacher, its own moving average. The teacher makes the predictions.

    A step takes `minibatch` frames of the flow and `replay` labelled frames. Its loss is the cross-entropy of
    the labelled frames, plus `consistency` times the squared distance between the student's and the teacher's
    probabilities for two views of each frame. Then teacher ← `decay` · teacher + (1 − `decay`) · student.
    `shift`, `flip` and `lighting` go to `jitter`.
    """
    images, labels = jnp.asarray(images), jnp.asarray(labels)
    optimizer = optax.adam(learning_rate)
    view = functools.partial(jitter, shift=shift, flip=flip, lighting=lighting)

    def learn(state: MeanTeacherState, unlabelled: Images) -> MeanTeacherState:
        key, replay_key, student_key, teacher_key = jax.random.split(state.key, 4)
        rows = jax.random.randint(replay_key, (replay,), 0, len(labels))
        frames = jnp.concatenate([images[rows], unlabelled])
        targets = jax.nn.softmax(training_logits(model, state.teacher, view(teacher_key, frames))[0])
        views = view(student_key, frames)

        def loss(params: Any) -> tuple[Array, Variables]:
            logits, statistics = training_logits(model, {**state.student, "params": params}, views)
            supervised = smoothed_cross_entropy(logits[:replay], labels[rows], label_smoothing)
            disagreement = jnp.square(jax.nn.softmax(logits) - targets).sum(axis=1).mean()
            return supervised + consistency * disagreement, statistics

        gradients, statistics = jax.grad(loss, has_aux=True)(state.student["params"])
        changes, optimizer_state = optimizer.update(gradients, state.optimizer_state)
        params = optax.apply_updates(state.student["params"], changes)
        student = {**state.student, **statistics, "params": params}
        teacher: Any = optax.incremental_update(student, state.teacher, 1 - decay)
        return MeanTeacherState(student, teacher, optimizer_state, key)

    def predict(state: MeanTeacherState, frames: Images) -> Array:
        return class_probabilities(model, state.teacher, frames)

    def update(state: MeanTeacherState, frames: Images, _desired: Array) -> MeanTeacherState:
        def step(state: MeanTeacherState, rows: Array) -> tuple[MeanTeacherState, None]:
            return learn(state, jnp.asarray(frames)[rows]), None

        key, order_key = jax.random.split(state.key)
        minibatches = shuffled_minibatches(order_key, len(frames), minibatch, passes)
        return jax.lax.scan(step, state._replace(key=key), minibatches)[0]

    start = MeanTeacherState(dict(variables), dict(variables), optimizer.init(variables["params"]), key)
    return Learner(predict, update), start
