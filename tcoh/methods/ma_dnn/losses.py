"""What each method adds to the cross-entropy of the labelled images."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Int

from tcoh.methods.ma_dnn.memory import ClassMemory, address, memory_loss, write_memory
from tcoh.models.convnet import Activations


class Step(NamedTuple):
    """What a method sees of one training step.

    Attributes:
        rows: The images' numbers. The labelled ones come first.
        labels: −1 for an unlabelled image.
        seen: The network's activations for one view of each image.
        again: Runs the network on fresh views, with the averaged weights if given True.
        progress: The share of the training that is done.
    """

    rows: Int[Array, " image"]
    labels: Int[Array, " image"]
    seen: Activations
    again: Callable[[bool], Activations]
    progress: Array


class Terms(NamedTuple):
    """Weighted losses and other figures to log, by name, and what the method carries to the next step."""

    losses: dict[str, Array]
    logs: dict[str, Array]
    carried: Any


class Method(NamedTuple):
    """`terms(carried, step)`, and `init(images, classes, features)` for what is carried at first.

    `reads` names its settings, as a config does.
    """

    terms: Callable[[Any, Step], Terms]
    init: Callable[[int, int, int], Any] = lambda *_: ()
    uses_unlabelled: bool = True
    reads: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class MemoryLossSettings:
    """MA-DNN's settings.

    Attributes:
        weight: λ.
        rate: η.
        temperature: Divides the distances. The poster has none, which is 1.
        ramp: The share of the training over which λ rises from 0. The poster has none.
    """

    weight: float = 1.0
    rate: float = 0.5
    temperature: float = 1.0
    ramp: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConsistencySettings:
    """The peers' settings. Each weight multiplies the mean over classes of a squared difference of outputs.

    Attributes:
        pi_model: The Π-model's weight.
        temporal_ensembling: Temporal ensembling's weight.
        mean_teacher: Mean Teacher's weight.
        ramp: The share of the training over which the weight rises from 0.
        decay: Of an image's ensemble of outputs, at each visit.
    """

    pi_model: float = 100.0
    temporal_ensembling: float = 30.0
    mean_teacher: float = 100.0
    ramp: float = 0.25
    decay: float = 0.6


def all_methods(memory: MemoryLossSettings, consistency: ConsistencySettings) -> dict[str, Method]:
    """Every method by name."""
    return {
        "supervised": Method(lambda carried, _: Terms({}, {}, carried), uses_unlabelled=False),
        "pi_model": _two_views(consistency.pi_model, consistency.ramp, teacher=False),
        "temporal_ensembling": _temporal_ensembling(consistency),
        "mean_teacher": _two_views(consistency.mean_teacher, consistency.ramp, teacher=True),
        "ma_dnn": _ma_dnn(memory, "entropy", "divergence"),
        "ma_dnn_no_entropy": _ma_dnn(memory, "divergence"),
        "ma_dnn_no_divergence": _ma_dnn(memory, "entropy"),
    }


def ramp_up(progress: Array, length: float) -> Array:
    """exp(−5 (1 − t)²), where t reaches 1 at `length`."""
    return jnp.exp(-5 * jnp.maximum(1 - progress / length, 0) ** 2) if length else jnp.ones(())


def _ma_dnn(settings: MemoryLossSettings, *kept: str) -> Method:
    def terms(memory: ClassMemory, step: Step) -> Terms:
        logits, features = step.seen
        memory = write_memory(memory, features, jax.nn.softmax(logits), step.labels, rate=settings.rate)
        losses = memory_loss(memory, features, logits, step.labels, temperature=settings.temperature)
        weight = settings.weight * ramp_up(step.progress, settings.ramp)
        # Where this is near 0, the addressing has saturated and passes no gradient to the features.
        spread = entr(address(memory, features, step.labels, temperature=settings.temperature)).sum(axis=1)
        logs = {"address_entropy": spread.mean(where=step.labels < 0)}
        return Terms({f"memory_{name}": weight * getattr(losses, name).mean() for name in kept}, logs, memory)

    return Method(
        terms, lambda _, classes, features: ClassMemory.empty(classes, features), reads=("memory_loss",)
    )


def _two_views(weight: float, ramp: float, *, teacher: bool) -> Method:
    """The Π-model (Laine and Aila, 2017), or Mean Teacher (Tarvainen and Valpola, 2017)."""

    def terms(carried: Any, step: Step) -> Terms:
        difference = jax.nn.softmax(step.seen.logits) - jax.nn.softmax(step.again(teacher).logits)
        return Terms(
            {"consistency": weight * ramp_up(step.progress, ramp) * (difference**2).mean()}, {}, carried
        )

    return Method(
        terms, reads=("consistency.ramp", f"consistency.{'mean_teacher' if teacher else 'pi_model'}")
    )


def _temporal_ensembling(settings: ConsistencySettings) -> Method:
    """Laine and Aila, 2017. Normalising an image's ensemble is their correction for its start at zero."""

    def terms(ensemble: Array, step: Step) -> Terms:
        outputs, past = jax.nn.softmax(step.seen.logits), ensemble[step.rows]
        mass = past.sum(axis=1, keepdims=True)
        difference = (mass > 0) * (outputs - past / jnp.where(mass > 0, mass, 1))
        weight = settings.temporal_ensembling * ramp_up(step.progress, settings.ramp)
        blended = settings.decay * past + (1 - settings.decay) * jax.lax.stop_gradient(outputs)
        # Of an image that a batch holds twice, the first copy is kept, on any device.
        first = (step.rows[:, None] == step.rows).argmax(axis=1)
        return Terms(
            {"consistency": weight * (difference**2).mean()}, {}, ensemble.at[step.rows].set(blended[first])
        )

    reads = tuple(f"consistency.{name}" for name in ("temporal_ensembling", "ramp", "decay"))
    return Method(terms, lambda images, classes, _: jnp.zeros((images, classes)), reads=reads)
