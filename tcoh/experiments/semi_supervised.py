"""Training from scratch on a few labelled stills and many unlabelled ones."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from tcoh.data.stills import Stills
from tcoh.errors import InputError, unknown_choice
from tcoh.experiments import checkpoints
from tcoh.experiments.memory_snapshots import snapshot
from tcoh.experiments.protocol import Part, Tables, balanced_rows
from tcoh.learners.base import map_frames
from tcoh.learners.class_memory import ClassMemory
from tcoh.learners.stills import methods
from tcoh.learners.stills.augmentation import Augmentation
from tcoh.learners.stills.training import Trainer, TrainingSettings, TrainState
from tcoh.models.convnet import ConvNet13

_STEPS_A_LOG = 20
_SNAPSHOTS = 4
_SNAPSHOT_IMAGES = 300


class Method(NamedTuple):
    model: str
    name: str
    method: methods.Method


def find_methods(config: ConfigDict) -> list[Method]:
    """Each entry of `strategies` is a method's name."""
    known = methods.all_methods(
        methods.MemoryLossSettings(**config.memory_loss), methods.ConsistencySettings(**config.consistency)
    )
    for name in config.strategies:
        if name not in known:
            raise unknown_choice("strategy", name, known)
    return [Method("convnet13", name, known[name]) for name in config.strategies]


class Order:
    """Deals rows in one shuffled pass after another. Any step's rows follow from the seed and its number."""

    def __init__(self, rows: np.ndarray, size: int, seed: Sequence[int]) -> None:
        self._count, self._size = len(rows), size
        self._shuffled = functools.lru_cache(2)(
            lambda lap: np.random.default_rng([*seed, lap]).permutation(rows)
        )

    def __getitem__(self, step: int) -> Int[np.ndarray, " row"]:
        laps, places = np.divmod(step * self._size + np.arange(self._size), self._count)
        return np.concatenate([self._shuffled(lap)[places[laps == lap]] for lap in np.unique(laps)])


class SemiSupervised:
    """One case. A run's labels, first weights and order of images are the same for every method."""

    def __init__(self, config: ConfigDict, stills: Stills) -> None:
        self._config, self._stills = config, stills
        self._settings = settings = TrainingSettings(**config.training)
        self._classes = len(stills.class_names)
        if settings.labels % self._classes:
            raise InputError(
                f"training.labels must be a multiple of the {self._classes} classes, not {settings.labels}"
            )
        extra = [] if stills.unlabelled is None else [stills.unlabelled]
        self._images = jnp.concatenate([stills.train.images, *extra])
        if not len(unlabelled := self.split(0)[1]):
            raise InputError(
                "no image is unlabelled. Lower training.labels, or name a folder as data.unlabelled."
            )
        self._steps = max(round(settings.epochs * len(unlabelled) / settings.half_batch), 1)
        self._compiled = functools.lru_cache(1)(self._compile)

    def split(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that keep their labels, equally many of each class, and all the others."""
        rng, each = np.random.default_rng([self._config.seed, run]), self._settings.labels // self._classes
        labelled = np.arange(len(self._stills.train.labels))
        if each:
            labelled = balanced_rows(self._stills, each, rng, "training.labels")
        return labelled, np.setdiff1d(np.arange(len(self._images)), labelled)

    def run(self, method: Method, runs: Sequence[int], part: Part) -> Tables:
        """Trains one run, going on from its checkpoint if it has one."""
        from tensorboardX import SummaryWriter

        (run,), (trainer, advance, classify) = runs, self._compiled(method)
        init_key, key = jax.random.split(jax.random.fold_in(jax.random.key(self._config.seed), run))
        state, tables = checkpoints.restore(part.checkpoint, jax.jit(trainer.init)(init_key, self._images))
        split, done = self.split(run), int(state.step)
        labelled, unlabelled = (
            Order(rows, self._settings.half_batch, [self._config.seed, run, k])
            for k, rows in enumerate(split)
        )
        count = min(self._settings.evaluations, self._steps)
        evaluations = {math.ceil(number * self._steps / count): number for number in range(1, count + 1)}
        pictured = np.linspace(1, count, _SNAPSHOTS).round()

        with contextlib.closing(SummaryWriter(str(part.logs), purge_step=done + 1)) as writer:
            for step in range(done, self._steps):
                rows = labelled[step]
                labels = self._stills.train.labels[rows]
                rows = np.append(rows, unlabelled[step]) if method.method.uses_unlabelled else rows
                state, logs = advance(state, key, self._images, rows, labels)
                number = evaluations.get(step + 1)
                if number or (step + 1) % _STEPS_A_LOG == 0:
                    for name, value in _finite(logs, method.name, step).items():
                        writer.add_scalar(f"train/{name}", value, step + 1)
                    part.report(f"step {step + 1:,} of {self._steps:,}")
                if number:
                    guesses = np.asarray(classify(state.average, self._stills.test.images).logits).argmax(
                        axis=1
                    )
                    accuracy = float((guesses == self._stills.test.labels).mean())
                    writer.add_scalar("test/accuracy", accuracy, step + 1)
                    names = {"run": run, "batch": number}
                    tables["curves"].append(
                        {**names, "test_set": "test", "accuracy": accuracy, "step": step + 1}
                    )
                    if isinstance(state.carried, ClassMemory) and run == 0 and number in pictured:
                        shown = np.random.default_rng(0).permutation(split[1])[:_SNAPSHOT_IMAGES]
                        features = classify(state.variables, self._images[shown]).features
                        cells = snapshot(state.carried, features, self._config.memory_loss.temperature)
                        tables["memory"] += [names | cell for cell in cells]
                    checkpoints.save(part.checkpoint, state, tables)
        return tables

    def _compile(self, method: Method) -> tuple[Trainer, Any, Any]:
        half_precision = self._settings.bfloat16 and jax.default_backend() != "cpu"
        model = ConvNet13(
            self._classes, **self._config.convnet, dtype=jnp.bfloat16 if half_precision else jnp.float32
        )
        trainer = Trainer(
            model, method.method, Augmentation(**self._config.augmentation), self._settings, self._steps
        )

        def advance(state: TrainState, key: Array, images: Array, rows: Array, labels: Array) -> Any:
            return trainer.step(state, key, images[rows], rows, labels)

        def classify(variables: Any, images: Array) -> Any:
            return map_frames(functools.partial(trainer.activations, variables), images)

        return trainer, jax.jit(advance), jax.jit(classify)


def _finite(logs: dict[str, Array], name: str, step: int) -> dict[str, float]:
    values = {key: float(value) for key, value in logs.items()}
    if not np.isfinite(list(values.values())).all():
        raise InputError(
            f"{name} diverged by step {step + 1}. Lower training.learning_rate, or its loss's weight."
        )
    return values
