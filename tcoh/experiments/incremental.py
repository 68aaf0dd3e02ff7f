"""The incremental protocol: one labelled batch, then the others in each run's own order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from tcoh.experiments import streams
from tcoh.experiments.hard_streams import Scenario
from tcoh.experiments.starts import PEERS, Method, Start, Starts
from tcoh.guard import VERDICTS, Guard
from tcoh.learners.base import Features, State, map_frames, take_frames
from tcoh.strategies.registry import needs
from tcoh.tuning import BatchLog, tune

Rows = list[dict[str, Any]]


class Protocol:
    """One case. Its start states and encoded frames are shared by all strategies and runs."""

    def __init__(self, config: ConfigDict, scenario: Scenario) -> None:
        self._config, self._scenario = config, scenario
        frames, labels = scenario.labelled
        self._starts = Starts(config, scenario.images[frames], labels, scenario.classes)
        # Each distinct test frame is classified once, however many test sets and clips show it.
        self._test_frames = np.unique(
            np.concatenate([each.frames.ravel() for each in scenario.tests.values()])
        )
        self._prepared = functools.lru_cache(1)(self._prepare)
        self._compiled = functools.lru_cache(1)(self._compile)

    def run(self, method: Method, runs: Sequence[int]) -> dict[str, Rows]:
        """Runs one method for the given run numbers in one compiled call. Scores and logs every batch."""
        start, features, first_guesses = self._prepared(_kind(method))
        flows = streams.stack([self._scenario.flows(run) for run in runs])
        labels = flows.labels if "labels" in needs(method.strategy) else None
        guesses, logs = jax.device_get(self._compiled(method)(start.state, features, flows.frames, labels))
        curves = [
            {"test_set": test_set, "run": run, "batch": batch, "accuracy": self._accuracy(test_set, guessed)}
            for test_set in self._scenario.tests
            for run, later in zip(runs, guesses, strict=True)
            for batch, guessed in enumerate([first_guesses, *later], start=1)
        ]
        batches = [
            {"run": runs[row], "batch": column + 2, **_logged(logs, (row, column), method.guarded)}
            for row, column in np.ndindex(logs.used.shape)
        ]
        return {"curves": curves, "batches": batches}

    def _prepare(self, kind: str) -> tuple[Start, Features, np.ndarray]:
        start = self._starts.build(kind)
        features = jax.jit(start.learner.encode)(start.state, self._scenario.images)
        classify = jax.jit(functools.partial(self._classify, start))
        return start, features, np.asarray(classify(start.state, features))

    def _compile(self, method: Method) -> Callable[..., tuple[Array, BatchLog]]:
        start, labelled, limits = (
            self._prepared(_kind(method))[0],
            self._scenario.labelled,
            self._config.guard,
        )

        def run(
            state: State, features: Features, frames: Array, labels: Array | None
        ) -> tuple[Array, BatchLog]:
            def probe(state: State) -> tuple[Array, Array]:
                return start.learner.predict(state, take_frames(features, labelled.frames)), jnp.asarray(
                    labelled.labels
                )

            tuned = tune(
                start.learner._replace(encode=lambda _, rows: take_frames(features, rows)),
                method.strategy,
                state,
                frames,
                labels=labels,
                guard=Guard(start.probe or probe, limits.drift, limits.collapse) if method.guarded else None,
                evaluate=lambda state: self._classify(start, state, features),
            )
            return tuned.scores, tuned.log

        return jax.jit(jax.vmap(run, in_axes=(None, None, 0, 0)))

    def _classify(self, start: Start, state: State, features: Features) -> Array:
        def classify(rows: Array) -> Array:
            return start.learner.predict(state, take_frames(features, rows)).argmax(axis=1)

        return map_frames(classify, jnp.asarray(self._test_frames))

    def _accuracy(self, test_set: str, guesses: np.ndarray) -> float:
        clips = self._scenario.tests[test_set]
        right = guesses[np.searchsorted(self._test_frames, clips.frames)] == clips.labels[:, None]
        return float(right.mean())


def _kind(method: Method) -> str:
    return method.name if method.name in PEERS else method.model


def _logged(logs: BatchLog, place: tuple[int, int], guarded: bool) -> dict[str, Any]:
    row = {
        name: round(values[place].item(), 4) for name, values in logs._asdict().items() if name != "taught"
    }
    verdict = row.pop("verdict")
    return {**row, "guard": VERDICTS[verdict] if guarded else "off"}
