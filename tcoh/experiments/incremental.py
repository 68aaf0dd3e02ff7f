"""The incremental protocol: one labelled batch, then the others in each run's own order."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from tcoh.data.benchmark import Benchmark
from tcoh.experiments import streams
from tcoh.experiments.starts import train_start
from tcoh.learners.base import Features, State, map_frames, take_frames
from tcoh.strategies.registry import Strategy, find_strategy, needs
from tcoh.tuning import tune

Row = dict[str, Any]


class Protocol:
    """A start state and the encoded frames, shared by all strategies and runs."""

    def __init__(self, config: ConfigDict, benchmark: Benchmark) -> None:
        self._config, self._benchmark = config, benchmark
        labelled = streams.labelled_flow(benchmark, config.seed)
        classes = len(benchmark.class_names)
        self._start = train_start(config, benchmark.images[labelled.frames], labelled.labels, classes)
        self._features = jax.jit(self._start.learner.encode)(self._start.state, benchmark.images)

        # Each distinct test frame is classified once, however many test sets and clips show it.
        tests = benchmark.tests.values()
        self._test_frames = np.unique(np.concatenate([clips.frames.ravel() for clips in tests]))
        self._first_guesses = np.asarray(jax.jit(self._classify)(self._start.state, self._features))
        self._compiled: dict[str, Callable[..., Array]] = {}

    def curves(self, name: str, runs: Sequence[int]) -> list[Row]:
        """Runs one strategy for the given run numbers in one compiled call, and scores every batch."""
        strategy = find_strategy(name, self._config.strategy.to_dict())
        if name not in self._compiled:
            self._compiled[name] = jax.jit(jax.vmap(self._one_run(strategy), in_axes=(None, None, 0, 0)))
        flows = streams.stack([streams.tuning_flows(self._benchmark, self._config.seed, run) for run in runs])
        labels = flows.labels if "labels" in needs(strategy) else None
        guesses = np.asarray(self._compiled[name](self._start.state, self._features, flows.frames, labels))
        return [
            {"test_set": test_set, "run": run, "batch": batch, "accuracy": self._accuracy(test_set, guessed)}
            for test_set in self._benchmark.tests
            for run, later in zip(runs, guesses, strict=True)
            for batch, guessed in enumerate([self._first_guesses, *later], start=1)
        ]

    def _one_run(self, strategy: Strategy) -> Callable[..., Array]:
        def run(state: State, features: Features, frames: Array, labels: Array | None) -> Array:
            looking_up = self._start.learner._replace(encode=lambda _, rows: take_frames(features, rows))
            return tune(
                looking_up,
                strategy,
                state,
                frames,
                labels=labels,
                iterations=self._start.iterations,
                evaluate=lambda state: self._classify(state, features),
            ).scores

        return run

    def _classify(self, state: State, features: Features) -> Array:
        def classify(rows: Array) -> Array:
            return self._start.learner.predict(state, take_frames(features, rows)).argmax(axis=1)

        return map_frames(classify, jnp.asarray(self._test_frames))

    def _accuracy(self, test_set: str, guesses: np.ndarray) -> float:
        clips = self._benchmark.tests[test_set]
        return float(
            (guesses[np.searchsorted(self._test_frames, clips.frames)] == clips.labels[:, None]).mean()
        )
