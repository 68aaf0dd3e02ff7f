"""The incremental protocol: one labelled batch, then the others in each run's own order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from tcoh.data.turntable.benchmark import Benchmark
from tcoh.experiments.incremental.hard_streams import Scenario, StreamSettings
from tcoh.experiments.incremental.scoring import Scores, score
from tcoh.experiments.incremental.starts import NETWORKS, PEERS, Method, Start, Starts, section
from tcoh.experiments.protocol import Part, Run, Tables
from tcoh.guard import VERDICTS, Guard
from tcoh.scale import devices
from tcoh.seam import Features, State, take_frames
from tcoh.strategies.registry import STRATEGIES, find_strategy, needs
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

    def run(self, method: Method, runs: Sequence[Run], part: Part | None = None) -> list[Tables]:
        """Makes one compiled call for all the runs, shared among the devices. Scores and logs every batch."""
        _, shared, first = self._prepared(_kind(method))
        flows = [self.scenario.flows(run.number) for run in runs]
        labelled = "labels" in needs(method.strategy)
        items = [
            (flow.frames, flow.labels if labelled else None, jax.tree.map(np.float32, dict(run.swept)))
            for flow, run in zip(flows, runs, strict=True)
        ]
        later, logs = self._compiled(method)(shared, jax.tree.map(lambda *parts: np.stack(parts), *items))
        batches = range(logs.used.shape[1])

        def tables(row: int, run: int) -> Tables:
            curves = [
                {"test_set": test_set, "run": run, "batch": batch, **scores}
                for test_set in self.scenario.tests
                for batch, scores in enumerate(
                    [_row(first[test_set], (), 6), *(_row(later[test_set], (row, k), 6) for k in batches)], 1
                )
            ]
            logged = [
                {"run": run, "batch": k + 2, **_logged(logs, (row, k), method.guarded)} for k in batches
            ]
            return {"curves": curves, "batches": logged}

        return [tables(row, run.number) for row, run in enumerate(runs)]

    def _prepare(self, kind: str) -> tuple[Start, tuple[State, Features], dict[str, Scores]]:
        start = self._starts.build(kind)
        features = devices.spread(start.learner.encode)(start.state, self.scenario.images)
        first = jax.jit(functools.partial(self._score, start))(start.state, features)
        return start, devices.replicate((start.state, features)), jax.device_get(first)

    def _compile(self, method: Method) -> Callable[..., tuple[dict[str, Scores], BatchLog]]:
        kind, limits = _kind(method), self._config.guard
        start, (probes, probe_labels) = self._prepared(kind)[0], self.scenario.labelled

        def run(shared: tuple[State, Features], item: tuple[Array, Array | None, dict[str, Array]]) -> Any:
            (state, features), (frames, labels, swept) = shared, item
            learner, strategy = start.learner, method.strategy
            if kind in NETWORKS:
                learner = self._starts.network(kind, swept, labelled=labels is not None).learner
            if method.name in STRATEGIES:
                strategy = find_strategy(method.name, section(self._config, swept, "strategy"))

            def probe(state: State) -> tuple[Array, Array]:
                return learner.predict(state, take_frames(features, probes)), jnp.asarray(probe_labels)

            tuned = tune(
                learner._replace(encode=lambda _, rows: take_frames(features, rows)),
                strategy,
                state,
                frames,
                labels=labels,
                guard=Guard(start.probe or probe, limits.drift, limits.collapse) if method.guarded else None,
                evaluate=lambda state: self._score(start, state, features),
            )
            return tuned.scores, tuned.log

        return devices.spread(devices.for_each(run))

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
