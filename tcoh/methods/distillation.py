"""Teaches a small network what a large one believes (docs/methods/distillation.md)."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map
from jaxtyping import Array, Bool, Float, Int

from tcoh.core.arrays import matmul, squared_distances
from tcoh.core.loop import tune
from tcoh.core.ridge import ridge
from tcoh.core.seam import Learner, Outputs, Targets
from tcoh.methods.backprop import BackpropState, backprop
from tcoh.methods.sst_p.algebra import TINY, Rows, Weights, mean, median, principal_axes, squares, steps_of
from tcoh.methods.sst_p.classifier import probabilities
from tcoh.models.student import AXES, DAMPED_AXES, TailClassifier, Whitening

ANCHORS, MINIBATCH = 64, 32
_LEARNING_RATE = 0.003  # As a share of each array's own size.
_SMALLEST_SIZE = 0.05
_LEAD = 0.2  # By which the likeliest class must be ahead, at a familiar frame.
_FAMILIAR, _STRANGE = 0.65, 1.2  # Squared distances to the nearest lesson. At the second, no lead is enough.
_STEPS = 2.0  # The weight of the steps in time in the whitening, where the changes of light have 1.


@jax.jit
def desired_outputs(beliefs: Outputs, points: Rows, anchors: Rows) -> Float[Array, "time output"]:
    """Half of a row is the frame's class. The rest says which `anchors` the teacher finds it like.

    That keeps the student's features as general as the teacher's, so a later class can be told apart too.
    """
    distances = squared_distances(points, anchors)
    return jnp.hstack([beliefs, jax.nn.softmax(-8 * distances / (distances.mean() + TINY))]) / 2


def tail_learner(tail: Mapping[str, Any], outputs: int, steps: Array | int) -> tuple[Learner, BackpropState]:
    """Tunes the pretrained `tail` for that many steps, under a new head. Its depthwise kernels stay."""
    head = {
        "kernel": jnp.zeros((len(tail[max(tail, key=_number)]["bias"]), outputs)),
        "bias": jnp.zeros(outputs),
    }
    params = {"tail": tail, "head": head}

    def rate(step: Array) -> Array:
        return _LEARNING_RATE * jnp.minimum(10 * (step + 1) / steps, jnp.cos(jnp.pi / 2 * step / steps) ** 2)

    moves = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.scale_by_adam(),
        optax.scale_by_param_block_rms(_SMALLEST_SIZE),
        optax.scale_by_learning_rate(rate),
    )
    frozen = path_aware_map(lambda path, _: "depthwise" in path and path[-1] != "bias", params)
    optimizer = optax.selective_transform(moves, freeze_mask=frozen)
    return backprop(TailClassifier(outputs), {"params": params}, optimizer, minibatch=MINIBATCH)


def _number(layer: str) -> int:
    return int(layer.removeprefix("layer_"))


@jax.jit
def trained(state: BackpropState, maps: Array, desired: Array, steps: Array | int) -> BackpropState:
    """Some of the `steps`: one for each minibatch of the trunk's `maps`, toward the `desired` outputs."""
    learner, _ = tail_learner(state.variables["params"]["tail"], desired.shape[-1], steps)
    return tune(learner, lambda _, labels: Targets(labels), state, maps, labels=desired).state


@jax.jit
def fit_readout(
    views: dict[str, Rows],
    varied: dict[str, Rows],
    origins: Int[Array, " variation"],
    follows: Bool[Array, " frame"],
    weights: Weights,
) -> dict[str, Any]:
    """The student's `whitening` and `axes`. What changes with the light, or in a moment, is damped.

    Args:
        views: The student's, of each frame.
        varied: The same, of some frames in another light and framing.
        origins: Which frames those are.
        follows: Whether each frame comes just after the one before.
        weights: 0 for padding.
    """
    params: dict[str, Array] = {}
    for name, part in views.items():
        sizes, changes = steps_of(part), varied[name] - part[origins]
        steps = (part - jnp.roll(part, 1, axis=0)) * (follows & (sizes <= 2.5 * median(sizes, follows)))[
            :, None
        ]
        scatter = jnp.vstack(
            [changes, steps * jnp.sqrt(_STEPS * squares(changes).sum() / (squares(steps).sum() + TINY))]
        )
        variances, axes = principal_axes(scatter, DAMPED_AXES)
        shares = 1 - (1 + variances * part.shape[1] / (squares(scatter).sum() + TINY)) ** -0.5
        params |= {f"{name}_centre": mean(part, weights), f"{name}_axes": axes, f"{name}_shares": shares}
    whiten: Any = functools.partial(Whitening().apply, {"params": params})
    points, others = whiten(views), whiten(varied)
    return {
        "whitening": params,
        "axes": principal_axes(jnp.vstack([points * weights[:, None], 0.3 * others]), AXES)[1].T,
    }


class Head(NamedTuple):
    """A kernel regression from the student's features to the teacher's probabilities."""

    coefficients: Outputs
    bandwidth: Float[Array, ""]
    guesses: Int[Array, " lesson"]  # The teacher's class for each. Padding has -1.
    known: Bool[Array, " lesson"]  # Whether the teacher would give it any class.
    class_distance: Float[Array, ""]  # The usual squared distance from a lesson to another class.
    power: Float[Array, ""]  # Of its scores. It makes the student as confident as the teacher, on average.


@jax.jit
def fit_head(features: Rows, beliefs: Outputs, known: Bool[Array, " lesson"]) -> Head:
    """Padding has beliefs of zero."""
    real, distances = beliefs.any(axis=1), squared_distances(features, features)
    weights, guesses = real.astype(jnp.float32), jnp.where(real, beliefs.argmax(axis=1), -1)
    bandwidth = mean(mean(distances, weights), weights) + 1e-6
    kernel = jnp.exp(distances / -bandwidth)
    coefficients = ridge(kernel, weights).coefficients(beliefs - 1 / beliefs.shape[1])
    scores, powers = matmul(kernel, coefficients), jnp.linspace(0.8, 3, 23)
    excess = jax.vmap(
        lambda power: mean(probabilities(scores, power).max(axis=1) - beliefs.max(axis=1), weights)
    )
    rivals = jnp.where(real & (guesses[:, None] != guesses), distances, 4).min(axis=1)
    return Head(
        coefficients, bandwidth, guesses, known, median(rivals, real), powers[abs(excess(powers)).argmin()]
    )


def scores_of(head: Head, supports: Rows, features: Rows) -> tuple[Outputs, Float[Array, "frame lesson"]]:
    distances = jnp.maximum(2 - 2 * matmul(features, supports.T), 0)
    return matmul(jnp.exp(distances / -head.bandwidth), head.coefficients), distances


@functools.partial(jax.jit, static_argnames="unknown")
def answer(
    head: Head, supports: Rows, features: Rows, *, unknown: bool
) -> tuple[Outputs, Bool[Array, " frame"]]:
    """The student's class probabilities, and whether it is sure enough to give them.

    It is sure if its nearest lesson has the same class, and that class leads by enough. The farther the
    lesson is, the more it takes. With `unknown`, the teacher must also have known that lesson.
    """
    scores, distances = scores_of(head, supports, features)
    distances = jnp.where(head.guesses < 0, jnp.inf, distances)
    nearest, (best, second) = distances.argmin(axis=1), jax.lax.top_k(scores, 2)[0].T
    strangeness = jnp.maximum(distances.min(axis=1) - _FAMILIAR, 0) / (_STRANGE - _FAMILIAR)
    is_ahead = jnp.minimum(best - second, 1) > _LEAD + (1 - _LEAD) * strangeness
    agrees = head.guesses[nearest] == scores.argmax(axis=1)
    return probabilities(scores, head.power), is_ahead & agrees & (head.known[nearest] | (not unknown))
