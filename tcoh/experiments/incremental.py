"""The incremental protocol: one labelled batch, then the others in each run's own order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from tcoh.data.benchmark import Benchmark
from tcoh.experiments import streams
from tcoh.experiments.hard_streams import Scenario, StreamSettings
from tcoh.experiments.protocol import Part, Tables
from tcoh.experiments.scoring import Scores, score
from tcoh.experiments.starts import PEERS, Method, Start, Starts
from tcoh.guard import VERDICTS, Guard
from tcoh.learners.base import Features, State, take_frames
from tcoh.strategies.registry import needs
from tcoh.tuning import BatchLog, tune


class Incremental:
    """One case. Its start states and encoded frames are shared by all strategies and runs."""

    def __init__(self, config: ConfigDict, benchmark: Benchmark) -> None:
        self._config = config
        self.scenario = scenario = Scenario(benchmark, StreamSettings(**config.stream), config.seed)
        frames, labels = scenario.labelled
        self._starts = Starts(config, scenario.images[frames], labels, scenario.classes)
        self._prepared = functools.lru_cache(1)(self._prepare)
        self._compiled = functools.lru_cache(1)(self._compile)

    def run(self, method: Method, runs: Sequence[int], part: Part | None = None) -> Tables:
        """Runs one method for the given run numbers in one compiled call. Scores and logs every batch."""
        start, features, first = self._prepared(_kind(method))
        flows = streams.stack([self.scenario.flows(run) for run in runs])
        labels = flows.labels if "labels" in needs(method.strategy) else None
        later, logs = jax.device_get(self._compiled(method)(start.state, features, flows.frames, labels))
        curves = [
            {"test_set": test_set, "run": run, "batch": column + 2}
            | (_row(later[test_set], (row, column), 6) if column >= 0 else _row(first[test_set], (), 6))
            for test_set in self.scenario.tests
            for row, run in enumerate(runs)
            for column in range(-1, logs.used.shape[1])
        ]
        batches = [
            {"run": runs[row], "batch": column + 2, **_logged(logs, (row, column), method.guarded)}
            for row, column in np.ndindex(logs.used.shape)
        ]
        return {"curves": curves, "batches": batches}

    def _prepare(self, kind: str) -> tuple[Start, Features, dict[str, Scores]]:
        start = self._starts.build(kind)
        features = jax.jit(start.learner.encode)(start.state, self.scenario.images)
        return start, features, jax.jit(functools.partial(self._score, start))(start.state, features)

    def _compile(self, method: Method) -> Callable[..., tuple[dict[str, Scores], BatchLog]]:
        start, limits = self._prepared(_kind(method))[0], self._config.guard
        learner = (
            start.with_labels if start.with_labels and "labels" in needs(method.strategy) else start.learner
        )
        probes, probe_labels = self.scenario.labelled

        def run(state: State, features: Features, frames: Array, labels: Array | None) -> Any:
            def probe(state: State) -> tuple[Array, Array]:
                return start.learner.predict(state, take_frames(features, probes)), jnp.asarray(probe_labels)

            tuned = tune(
                learner._replace(encode=lambda _, rows: take_frames(features, rows)),
                method.strategy,
                state,
                frames,
                labels=labels,
                guard=Guard(start.probe or probe, limits.drift, limits.collapse) if method.guarded else None,
                evaluate=lambda state: self._score(start, state, features),
            )
            return tuned.scores, tuned.log

        return jax.jit(jax.vmap(run, in_axes=(None, None, 0, 0)))

    def _score(self, start: Start, state: State, features: Features) -> dict[str, Scores]:
        def predict(rows: Array) -> Array:
            return start.learner.predict(state, take_frames(features, rows))

        return score(predict, self.scenario.tests, self.scenario.first_batch)


def _kind(method: Method) -> str:
    return method.name if method.name in PEERS else method.model


def _row(arrays: Scores | BatchLog, place: tuple[int, ...], digits: int) -> dict[str, Any]:
    return {
        name: round(each[place].item(), digits) for name, each in arrays._asdict().items() if name != "taught"
    }


def _logged(logs: BatchLog, place: tuple[int, int], guarded: bool) -> dict[str, Any]:
    row = _row(logs, place, 4)
    verdict = row.pop("verdict")
    return {**row, "guard": VERDICTS[verdict] if guarded else "off"}
