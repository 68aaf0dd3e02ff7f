"""Runs a config to the end in a workdir, skipping the parts that are already there."""

import collections
import contextlib
import functools
import gc
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from tcoh.data.stills import Stills
from tcoh.data.turntable.benchmark import Benchmark
from tcoh.errors import InputError, Stopped, unknown_choice
from tcoh.experiments import datasets
from tcoh.experiments.config.reading import Experiment
from tcoh.experiments.incremental import starts
from tcoh.experiments.incremental.hard_streams import StreamSettings
from tcoh.experiments.incremental.protocol import Incremental
from tcoh.experiments.jobs import workdir
from tcoh.experiments.protocol import Part, Protocol, Run, Tables
from tcoh.experiments.stills import baseline, semi_supervised
from tcoh.scale import hosts
from tcoh.scale.buckets import Folder
from tcoh.scale.stopping import deferred_sigterm

Progress = Callable[[str, int, int], None]  # What is being done, runs finished, runs in all.


class Kind(NamedTuple):
    """A value of the config key `experiment`."""

    find_methods: Callable[[ConfigDict], Sequence[Any]]
    protocol: Callable[[ConfigDict, Any], Protocol]


KINDS = {
    "incremental": Kind(starts.find_methods, Incremental),
    "baseline": Kind(baseline.find_methods, baseline.Baseline),
    "semi_supervised": Kind(semi_supervised.find_methods, semi_supervised.SemiSupervised),
}


def find_methods(config: ConfigDict) -> Sequence[Any]:
    """The methods that a config names. Bad settings are refused before any time is spent."""
    if config.experiment not in KINDS:
        raise unknown_choice("experiment", config.experiment, KINDS)
    return KINDS[config.experiment].find_methods(config)


def run_job(experiment: Experiment, location: Path | str, data_dir: Path | None, progress: Progress) -> str:
    """Writes the curves, logs, summary and plot to a folder or a bucket's URL, and returns the summary."""
    cases, points = experiment.resolved(), experiment.points()
    if any(config.experiment != experiment.config.experiment for config in cases.values()):
        raise InputError("a case cannot change the key experiment")
    methods = {case: find_methods(config) for case, config in cases.items()}
    for key in experiment.sweep:
        if clashing := [case for case, changes in experiment.cases.items() if key in changes]:
            raise InputError(f"{key} is both swept and set by the case {clashing[0]}")
        if not any(starts.reads(method, key) for some in methods.values() for method in some):
            raise InputError(f"{key} is swept, but none of the chosen models and strategies uses it")
    total = len(points) * sum(config.runs * len(methods[case]) for case, config in cases.items())

    with Folder(location) as folder, contextlib.ExitStack() as held:
        hosts.on_writer(workdir.fetch_and_check, folder, experiment)
        progress("loading data", 0, total)
        data, records = _load_data(experiment, data_dir)
        protocols = {case: KINDS[each.experiment].protocol(each, data[case]) for case, each in cases.items()}
        hosts.on_writer(lambda: held.enter_context(workdir.claim(folder, experiment, records)))
        job = _Job(folder, points, held.enter_context(deferred_sigterm()), progress, total)
        for case_number, (case, config) in enumerate(cases.items()):
            for number, method in enumerate(methods[case]):
                job.run_method(protocols[case], config, method, case, (case_number, number))
            del protocols[case]  # Its frames and compiled runs would otherwise pile up from case to case.
            jax.clear_caches()
            gc.collect()
        progress("done", total, total)
        return hosts.on_writer(workdir.finish, folder, job.tables)


class _Job:
    """Gathers the results of each run, from its saved part or by running it."""

    def __init__(
        self,
        folder: Folder,
        points: dict[str, dict[str, float]],
        stopping: Callable[[], bool],
        progress: Progress,
        total: int,
    ) -> None:
        self._folder, self._points, self._stopping = folder, points, stopping
        self._progress, self._done, self._total = progress, 0, total
        self.tables: Tables = collections.defaultdict(list)

    def run_method(
        self, protocol: Protocol, config: ConfigDict, method: Any, case: str, place: tuple[int, int]
    ) -> None:
        """Every run at every point of the sweep. `place` holds the numbers of the case and the method."""
        runs, cases = {}, {}
        for point_number, (point, swept) in enumerate(self._points.items()):
            for number in range(config.runs):
                name = "-".join(map(str, (*place, point_number, number)))
                runs[name], cases[name] = Run(number, swept), f"{case} {point}".strip()
        parts = hosts.on_writer(workdir.load_parts, self._folder, list(runs))
        self._done += len(parts)

        def attempt(names: list[str]) -> dict[str, Tables]:
            report = functools.partial(self._report, f"{case} {method.model}/{method.name}")
            report("")
            if self._stopping():
                raise Stopped
            label = f"{place[0]}-{method.name}-run{runs[names[0]].number}"
            part = Part(*workdir.scratch(self._folder, label), report, self._stopping, self._folder.push)
            return dict(zip(names, protocol.run(method, [runs[name] for name in names], part), strict=True))

        for finished in _in_chunks(attempt, [name for name in runs if name not in parts], config):
            hosts.on_writer(workdir.save_parts, self._folder, finished)
            parts |= finished
            self._done += len(finished)
        for name, case in cases.items():
            names = {"model": method.model, "strategy": method.name, "case": case}
            for table, rows in parts[name].items():
                self.tables[table] += [{**names, **row} for row in rows]

    def _report(self, activity: str, detail: str) -> None:
        self._progress(f"{activity} {detail}".strip(), self._done, self._total)


def _in_chunks(attempt: Callable[[list[str]], Any], names: list[str], config: ConfigDict) -> Iterator[Any]:
    """Each device takes `chunk` runs at a time, or else one on a CPU and all that fit on an accelerator."""
    devices, each = 1, 1
    if config.experiment == "incremental":
        devices = jax.device_count()
        each = config.chunk or (1 if jax.default_backend() == "cpu" else -(-len(names) // devices))
    while names:
        try:
            finished = attempt(names[: each * devices])
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            if each == 1:
                raise InputError(f"one run does not fit in a device's memory: {error}") from error
            each = -(-each // 2)
        else:
            names = names[each * devices :]
            yield finished


def _load_data(
    experiment: Experiment, data_dir: Path | None
) -> tuple[dict[str, Benchmark | Stills], list[dict[str, Any]]]:
    """Each case's data, and a record of each distinct data set. Every host loads its own copy."""
    loaded: dict[tuple[str, bool], Benchmark | Stills] = {}
    data, records = {}, []

    def load() -> str:
        for case, config in experiment.resolved().items():
            key = (config.data.to_json(), StreamSettings(**config.stream).departs)
            if key not in loaded:
                loaded[key] = new = (
                    datasets.load_benchmark(config.data, data_dir, every_frame=key[1])
                    if config.experiment == "incremental"
                    else datasets.load_stills(config.data, data_dir)
                )
                records.append(
                    {"description": new.description, "fingerprint": new.fingerprint(), **new.provenance}
                )
            data[case] = loaded[key]
        return json.dumps([experiment.to_dict(), [each["fingerprint"] for each in records]], sort_keys=True)

    if len(set(hosts.on_each(load))) > 1:
        raise InputError("the processes differ in their config or their data")
    return data, records
