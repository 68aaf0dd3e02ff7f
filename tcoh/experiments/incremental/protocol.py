"""The incremental protocol: one labelled batch, then the others in each run's own order."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from tcoh.classifier.archive import UNTIMED_SECONDS
from tcoh.core.arrays import Features
from tcoh.core.guard import VERDICTS
from tcoh.core.loop import BatchLog, update_needs
from tcoh.core.seam import State
from tcoh.data.turntable.benchmark import Benchmark
from tcoh.experiments.incremental.hard_streams import Scenario, StreamSettings
from tcoh.experiments.incremental.scoring import Scores, score
from tcoh.experiments.protocol import Part, Run
from tcoh.experiments.tuners.catalogue import Method
from tcoh.experiments.tuners.encoded import encode_grey, split_by_label
from tcoh.experiments.tuners.running import Stream, outputs_of, run_learner
from tcoh.experiments.tuners.starts import Start, Starts
from tcoh.io import devices
from tcoh.report.record import Tables


class Incremental:
    """One case. Its start states and encoded frames are shared by all strategies and runs."""

    def __init__(self, config: ConfigDict, benchmark: Benchmark) -> None:
        self.scenario = scenario = Scenario(benchmark, StreamSettings(**config.stream), config.seed)
        self._starts = Starts(
            config,
            jax.random.key(config.seed),
            split_by_label(*scenario.labelled),
            scenario.classes,
            scenario.flows(0).frames.size,
            functools.cache(lambda: encode_grey(config, scenario.images)),
            scenario.images,
        )
        self._prepared: dict[Any, tuple[Start, Any, dict[str, Scores]]] = {}
        self._compiled = functools.lru_cache(1)(self._compile)

    def run(self, method: Method, runs: Sequence[Run], part: Part | None = None) -> list[Tables]:
        """Makes one compiled call for all the runs, shared among the devices. Scores and logs every batch."""
        start, shared, first = self._prepare(method)
        flows = [self.scenario.flows(run.number) for run in runs]
        support, seed = self._starts.support(method), np.uint32(self._starts.config.seed)
        context = _one_video(flows[0].frames.shape, {*method.needs, *update_needs(start.learner)})
        streams = [
            Stream(
                frames,
                labels if method.labelled else None,
                context,
                support,
                seed,
                number,
                jax.tree.map(np.float32, dict(swept)),
            )
            for (frames, labels), (number, swept) in zip(flows, runs, strict=True)
        ]
        later, logs = self._compiled(method)(shared, streams)
        batches = range(logs.used.shape[1])

        def tables(row: int, run: int) -> Tables:
            scores = [first, *(jax.tree.map(lambda part, k=k: part[row, k], later) for k in batches)]
            logged = [
                {"run": run, "batch": k + 2, **_logged(logs, (row, k), method.guarded)} for k in batches
            ]
            return {"curves": _curves(run, scores, self.scenario.tests), "batches": logged}

        return [tables(row, run.number) for row, run in enumerate(runs)]

    def _prepare(self, method: Method) -> tuple[Start, tuple[State, Features], dict[str, Scores]]:
        """Only the last model's encoded frames are kept."""
        if (kind := (method.model, method.tuner)) not in self._prepared:
            self._prepared.clear()
            start = self._starts.build(method)
            encode = devices.spread(start.learner.encode) if start.learner.traceable else start.learner.encode
            shared = start.state, encode(start.state, self._starts.inputs_for(method))

            def first(state: State, features: Features) -> dict[str, Scores]:
                return self._score(start, outputs_of(start.learner, state, features))

            if start.learner.traceable:
                first, shared = jax.jit(first), devices.replicate(shared)
            self._prepared[kind] = start, shared, jax.device_get(first(*shared))
        return self._prepared[kind]

    def _compile(self, method: Method) -> Callable[..., tuple[dict[str, Scores], BatchLog]]:
        start = self._prepare(method)[0]

        def run(shared: tuple[State, Features], stream: Stream) -> Any:
            begun, score = start._replace(state=shared[0]), functools.partial(self._score, start)
            return run_learner(self._starts, method, begun, shared[1], stream, score)[1:3]

        if not start.learner.traceable:
            return lambda shared, streams: devices.stacked([run(shared, stream) for stream in streams])
        together = devices.spread(devices.for_each(run))
        return lambda shared, streams: together(shared, devices.stacked(streams))

    def _score(self, start: Start, predict: Callable[[Any], Array]) -> dict[str, Scores]:
        if not start.learner.traceable:
            predict = jnp.asarray(predict(np.arange(len(self.scenario.images)))).__getitem__
        return score(predict, self.scenario.tests, self.scenario.first_batch)


def _one_video(shape: tuple[int, ...], names: set[str]) -> dict[str, np.ndarray]:
    """A batch has no mark between its clips."""
    times = np.broadcast_to(UNTIMED_SECONDS * np.arange(shape[1], dtype=np.float32), shape)
    context = {"videos": np.zeros(shape, int), "times": times, "mask": np.ones(shape, bool)}
    return {name: values for name, values in context.items() if name in names}


def _curves(run: int, scores: Sequence[Mapping[str, Scores]], tests: Iterable[str]) -> list[dict[str, Any]]:
    return [
        {"test_set": test_set, "run": run, "batch": batch, **_row(scored[test_set], (), 6)}
        for test_set in tests
        for batch, scored in enumerate(scores, start=1)
    ]


def _row(arrays: Scores | BatchLog, place: tuple[int, ...], digits: int) -> dict[str, Any]:
    return {
        name: round(array[place].item(), digits)
        for name, array in arrays._asdict().items()
        if name != "taught"
    }


def _logged(logs: BatchLog, place: tuple[int, int], guarded: bool) -> dict[str, Any]:
    row = _row(logs, place, 4)
    verdict = row.pop("verdict")
    return {**row, "guard": VERDICTS[verdict] if guarded else "off"}
