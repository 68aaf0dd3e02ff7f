"""The incremental protocol: one labelled batch, then the others in each run's own order."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from tcoh.arrays import Features, take_frames
from tcoh.data.turntable.benchmark import Benchmark
from tcoh.experiments.incremental.hard_streams import Scenario, StreamSettings
from tcoh.experiments.incremental.scoring import Scores, score
from tcoh.experiments.protocol import Part, Run
from tcoh.experiments.tuners.catalogue import Method
from tcoh.experiments.tuners.encoded import clips_of, encode_grey
from tcoh.experiments.tuners.running import Stream, run_learner, run_solver
from tcoh.experiments.tuners.starts import Start, Starts
from tcoh.guard import VERDICTS
from tcoh.report.record import Tables
from tcoh.scale import devices
from tcoh.seam import State
from tcoh.tuning import BatchLog


class Incremental:
    """One case. Its start states and encoded frames are shared by all strategies and runs."""

    def __init__(self, config: ConfigDict, benchmark: Benchmark) -> None:
        self.scenario = scenario = Scenario(benchmark, StreamSettings(**config.stream), config.seed)
        self._starts = Starts(
            config,
            jax.random.key(config.seed),
            clips_of(*scenario.labelled),
            scenario.classes,
            scenario.flows(0).frames.size,
            functools.cache(lambda: encode_grey(config, scenario.images)),
            scenario.images,
        )
        self._prepared: dict[Any, tuple[Start, Any, dict[str, Scores]]] = {}
        self._compiled = functools.lru_cache(1)(self._compile)

    def run(self, method: Method, runs: Sequence[Run], part: Part | None = None) -> list[Tables]:
        """Makes one compiled call for all the runs, shared among the devices. Scores and logs every batch."""
        if method.solver:
            return [{"curves": _curves(run.number, self._solved(method, run))} for run in runs]
        _, shared, first = self._prepare(method)
        flows = [self.scenario.flows(run.number) for run in runs]
        streams = [
            Stream(frames, labels if method.labelled else None, number, jax.tree.map(np.float32, dict(swept)))
            for (frames, labels), (number, swept) in zip(flows, runs, strict=True)
        ]
        later, logs = self._compiled(method)(shared, jax.tree.map(lambda *parts: np.stack(parts), *streams))
        batches = range(logs.used.shape[1])

        def tables(row: int, run: int) -> Tables:
            scores = [first, *(jax.tree.map(lambda part, k=k: part[row, k], later) for k in batches)]
            logged = [
                {"run": run, "batch": k + 2, **_logged(logs, (row, k), method.guarded)} for k in batches
            ]
            return {"curves": _curves(run, scores, self.scenario.tests), "batches": logged}

        return [tables(row, run.number) for row, run in enumerate(runs)]

    def _solved(self, method: Method, run: Run) -> list[dict[str, Scores]]:
        batches, labels = ([[each] for each in part] for part in self.scenario.flows(run.number))
        solved = run_solver(
            self._starts, method, run.swept, batches, labels, np.arange(len(self.scenario.images))
        )
        return [self._score(jnp.asarray(outputs).__getitem__) for outputs in solved]

    def _prepare(self, method: Method) -> tuple[Start, tuple[State, Features], dict[str, Scores]]:
        """Only the last model's encoded frames are kept."""
        if (kind := (method.model, method.tuner)) not in self._prepared:
            self._prepared.clear()
            start = self._starts.build(method)
            features = devices.spread(start.learner.encode)(start.state, self._starts.inputs(method.model))

            def first(state: State, features: Features) -> dict[str, Scores]:
                return self._score(lambda rows: start.learner.predict(state, take_frames(features, rows)))

            shared = (start.state, features)
            self._prepared[kind] = start, devices.replicate(shared), jax.device_get(jax.jit(first)(*shared))
        return self._prepared[kind]

    def _compile(self, method: Method) -> Callable[..., tuple[dict[str, Scores], BatchLog]]:
        start = self._prepare(method)[0]

        def run(shared: tuple[State, Features], stream: Stream) -> Any:
            tuned = run_learner(
                self._starts, method, start._replace(state=shared[0]), shared[1], stream, self._score
            )
            return tuned.scores, tuned.log

        return devices.spread(devices.for_each(run))

    def _score(self, predict: Callable[[Array], Array]) -> dict[str, Scores]:
        return score(predict, self.scenario.tests, self.scenario.first_batch)


def _curves(run: int, scores: Sequence[Mapping[str, Scores]], tests: Any = None) -> list[dict[str, Any]]:
    return [
        {"test_set": test_set, "run": run, "batch": batch, **_row(each[test_set], (), 6)}
        for test_set in tests or scores[0]
        for batch, each in enumerate(scores, start=1)
    ]


def _row(arrays: Scores | BatchLog, place: tuple[int, ...], digits: int) -> dict[str, Any]:
    return {
        name: round(each[place].item(), digits) for name, each in arrays._asdict().items() if name != "taught"
    }


def _logged(logs: BatchLog, place: tuple[int, int], guarded: bool) -> dict[str, Any]:
    row = _row(logs, place, 4)
    verdict = row.pop("verdict")
    return {**row, "guard": VERDICTS[verdict] if guarded else "off"}
