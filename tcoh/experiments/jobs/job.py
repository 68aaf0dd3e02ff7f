"""Runs a config to the end in a workdir, skipping the parts that are already there."""

import contextlib
import functools
import gc
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from tcoh.errors import InputError, Stopped
from tcoh.experiments.config.reading import Experiment
from tcoh.experiments.incremental.hard_streams import StreamSettings
from tcoh.experiments.jobs import workdir
from tcoh.experiments.jobs.kinds import KINDS, find_methods
from tcoh.experiments.jobs.plan import check_keys, plan, saved_config
from tcoh.experiments.protocol import Part, Protocol, Run
from tcoh.io import hosts
from tcoh.io.buckets import Folder
from tcoh.io.hosts import deferred_sigterm
from tcoh.io.storage import restrict, user_path
from tcoh.report.record import Line, Tables

Progress = Callable[[str, int, int], None]  # What is being done, runs finished, runs in all.


def run_job(experiment: Experiment, location: Path | str, data_dir: Path | None, progress: Progress) -> str:
    """Writes the curves, logs, summary and plot to a folder or a bucket's URL, and returns the summary."""
    check_keys(experiment)
    cases, kind = list(experiment.resolved().values()), KINDS[experiment.config.experiment]

    with Folder(location) as folder, contextlib.ExitStack() as held:
        hosts.on_writer(workdir.fetch_and_check, folder, experiment)
        progress("loading data", 0, 0)
        data, records = _load_data(experiment, data_dir)
        protocols = {
            number: kind.protocol(*case_and_data)
            for number, case_and_data in enumerate(zip(cases, data, strict=True))
        }
        # A folder of places has only so many splits.
        lines = [
            line._replace(runs=min(line.runs, getattr(data[line.numbers[0]], "splits", line.runs)))
            for line in plan(experiment)
        ]
        parts = hosts.on_writer(lambda: held.enter_context(workdir.claim(folder, experiment, records, lines)))
        origins = [(data_dir or Path()) / user_path(case.data.get("folder", "")) for case in cases]
        hosts.on_writer(restrict, folder.path, [origin for origin in origins if origin != Path()])
        lines = [line._replace(part=part) for line, part in zip(lines, parts, strict=True)]
        job = _Job(folder, held.enter_context(deferred_sigterm()), progress, sum(line.runs for line in lines))
        for number, config in enumerate(cases):
            for method in find_methods(config):
                own_lines = [
                    line
                    for line in lines
                    if (line.numbers[0], *line.names[1:]) == (number, method.model, method.name)
                ]
                job.run_method(
                    protocols[number],
                    config,
                    method,
                    list(zip(own_lines, experiment.points().values(), strict=True)),
                )
            del protocols[number]  # Its frames and compiled runs would otherwise pile up from case to case.
            jax.clear_caches()
            gc.collect()
        job.report("done")
        return hosts.on_writer(workdir.finish, folder)


class _Job:
    """Runs whatever has no part yet."""

    def __init__(self, folder: Folder, stopping: Callable[[], bool], progress: Progress, total: int) -> None:
        self._folder, self._stopping = folder, stopping
        self._progress, self._done, self._total = progress, 0, total

    def run_method(
        self, protocol: Protocol, config: ConfigDict, method: Any, lines: list[tuple[Line, dict[str, Any]]]
    ) -> None:
        """Every run of each line, which comes with its point of the sweep."""
        runs = [(line, Run(number, point)) for line, point in lines for number in range(line.runs)]
        finished = hosts.on_writer(
            workdir.have_finished, self._folder, [(line, run.number) for line, run in runs]
        )
        self._done += sum(finished)

        def attempt(chunk: list[tuple[Line, Run]]) -> list[tuple[Line, int, Tables]]:
            line, first = chunk[0]
            report = functools.partial(
                self.report, line.case if len(lines) == 1 else "", f"{line.model}/{line.strategy}"
            )
            report("")
            if self._stopping():
                raise Stopped
            label = f"{line.numbers[0]}-{method.name}-run{first.number}"
            part = Part(*workdir.scratch(self._folder, label), report, self._stopping, self._folder.push)
            results = protocol.run(method, [run for _, run in chunk], part)
            return [(line, run.number, tables) for (line, run), tables in zip(chunk, results, strict=True)]

        for results in _in_chunks(
            attempt, [run for run, done in zip(runs, finished, strict=True) if not done], config
        ):
            hosts.on_writer(workdir.save_parts, self._folder, results)
            self._done += len(results)

    def report(self, *activity: str) -> None:
        self._progress(" ".join(filter(None, activity)), self._done, self._total)


def _in_chunks(attempt: Callable[[list[Any]], Any], runs: list[Any], config: ConfigDict) -> Iterator[Any]:
    """Each device takes `chunk` runs at a time, or else one on a CPU and all that fit on an accelerator."""
    devices, per_device = 1, 1
    if config.experiment in ("incremental", "places"):
        devices = jax.device_count()
        per_device = config.chunk or (1 if jax.default_backend() == "cpu" else -(-len(runs) // devices))
    while runs:
        try:
            finished = attempt(runs[: per_device * devices])
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            if per_device == 1:
                raise InputError(f"one run does not fit in a device's memory: {error}") from error
            per_device = -(-per_device // 2)
        else:
            runs = runs[per_device * devices :]
            yield finished


def _load_data(experiment: Experiment, data_dir: Path | None) -> tuple[list[Any], list[dict[str, Any]]]:
    """Each case's data, and a record of each distinct data set. Every host loads its own copy."""
    loaded: dict[tuple[str, bool], Any] = {}
    data, records = [], []

    def load() -> str:
        for config in experiment.resolved().values():
            key = (config.data.to_json(), StreamSettings(**config.stream).departs)
            if key not in loaded:
                loaded[key] = new = KINDS[config.experiment].load(config, data_dir)
                records.append(
                    {"description": new.description, "fingerprint": new.fingerprint(), **new.provenance}
                )
            data.append(loaded[key])
        return json.dumps(
            [saved_config(experiment), [record["fingerprint"] for record in records]], sort_keys=True
        )

    if len(set(hosts.on_each(load))) > 1:
        raise InputError("the processes differ in their config or their data")
    return data, records
