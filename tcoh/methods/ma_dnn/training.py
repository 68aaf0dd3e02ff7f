"""One training step, which all the methods share."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8

from tcoh.methods.ma_dnn.losses import Method, Step
from tcoh.methods.trainer import Loss, Variables, descend, smoothed_cross_entropy
from tcoh.models.convnet import Activations, ConvNet13
from tcoh.models.head import NoisyHead

Pixels = UInt8[Array, "image 32 32 channel"] | Float[Array, "image feature"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The config `madnn_cifar10` has the authors' values.

    Attributes:
        labels: Labelled images in all, shared equally among the classes. 0 keeps every label.
        epochs: An epoch is one pass over the unlabelled images.
        half_batch: The labelled images in a step, and also the unlabelled ones.
        learning_rate: Of SGD with Nesterov momentum 0.9.
        hold: The share of the training before the rate starts its linear fall to 0.
        weight_decay: On the kernels.
        clip: Above 0, the limit of each number in a gradient.
        label_smoothing: The share of each label that is spread over all classes.
        average_decay: The weights that are scored are averaged with the decay min(this, (1 + t) / (10 + t)).
        evaluations: Evenly spaced, each with a checkpoint.
        bfloat16: Whether an accelerator convolves in it. A CPU never does.
    """

    labels: int = 4000
    epochs: float = 500.0
    half_batch: int = 50
    learning_rate: float = 0.1
    hold: float = 0.5
    weight_decay: float = 4e-5
    clip: float = 0.0
    label_smoothing: float = 0.001
    average_decay: float = 0.9999
    evaluations: int = 50
    bfloat16: bool = True


class TrainState(NamedTuple):
    """With the run's key and the step's images, this decides the next step."""

    step: Int[Array, ""]
    variables: Variables
    average: Variables
    optimizer_state: optax.OptState
    carried: Any


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Pure functions that train a network by one method for a number of steps."""

    model: ConvNet13 | NoisyHead
    method: Method
    augment: Callable[[PRNGKeyArray, Array], Array]
    settings: TrainingSettings
    steps: int

    def init(self, key: PRNGKeyArray, images: Pixels) -> TrainState:
        """The same key gives every method the same network. `images` are all the training images."""
        variables = self.model.init(key, _floats(images[:1]))
        carried = self.method.init(variables, len(images), self.model.classes, self.model.features)
        return TrainState(
            jnp.zeros((), int), variables, variables, self._optimizer.init(variables["params"]), carried
        )

    def step(
        self, state: TrainState, key: PRNGKeyArray, pixels: Pixels, rows: Array, labels: Array
    ) -> tuple[TrainState, dict[str, Array]]:
        """Learns from `pixels`, the first of which have `labels`. Returns each term of the loss too."""
        keys = jax.random.split(jax.random.fold_in(key, state.step), (2, 2))

        def look(variables: Variables, view: int) -> tuple[Activations, Variables]:
            views, rngs = self.augment(keys[view, 0], _floats(pixels)), {"dropout": keys[view, 1]}
            return self.model.apply(variables, views, train=True, rngs=rngs, mutable=["batch_stats"])  # type: ignore[return-value]

        def loss(variables: Variables) -> Loss:
            seen, statistics = look(variables, 0)

            marked = jnp.pad(labels, (0, len(rows) - len(labels)), constant_values=-1)
            step = Step(
                rows, marked, seen, variables, lambda other: look(other, 1)[0], state.step / self.steps
            )
            terms = self.method.terms(state.carried, step)
            supervised = smoothed_cross_entropy(
                seen.logits[: len(labels)], labels, self.settings.label_smoothing
            )
            losses = {"cross_entropy": supervised, **terms.losses}
            return Loss(
                jnp.array(list(losses.values())).sum(), statistics, (terms.carried, losses | terms.logs)
            )

        variables, optimizer_state, (carried, logs) = descend(
            self._optimizer, loss, state.variables, state.optimizer_state
        )
        decay = jnp.minimum(self.settings.average_decay, (1 + state.step) / (10 + state.step))
        average: Any = optax.incremental_update(variables, state.average, 1 - decay)
        return TrainState(state.step + 1, variables, average, optimizer_state, carried), logs

    def activations(self, variables: Variables, pixels: Pixels) -> Activations:
        """Of each image on its own, with no augmentation."""
        return self.model.apply(variables, _floats(pixels))  # type: ignore[return-value]

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        settings, held = self.settings, int(self.settings.hold * self.steps)
        schedule = optax.linear_schedule(settings.learning_rate, 0, self.steps - held, held)
        return optax.chain(
            optax.add_decayed_weights(
                settings.weight_decay, lambda params: jax.tree.map(lambda x: x.ndim > 1, params)
            ),
            *([optax.clip(settings.clip)] if settings.clip else []),
            optax.sgd(schedule, momentum=0.9, nesterov=True),
        )


def _floats(pixels: Pixels) -> Array:
    return pixels / 255 if pixels.dtype == jnp.uint8 else pixels
