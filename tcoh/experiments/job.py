"""Runs a config to the end in a workdir, skipping the parts that are already there."""

import collections
import functools
import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from tcoh.data.benchmark import Benchmark
from tcoh.data.stills import Stills
from tcoh.errors import InputError, unknown_choice
from tcoh.experiments import baseline, datasets, semi_supervised, starts
from tcoh.experiments import workdir as folder
from tcoh.experiments.config import Experiment
from tcoh.experiments.hard_streams import StreamSettings
from tcoh.experiments.incremental import Incremental
from tcoh.experiments.protocol import Part, Protocol, Tables
from tcoh.report.render import write_report
from tcoh.report.results import read_results, write_tables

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


def run_job(experiment: Experiment, workdir: Path, data_dir: Path | None, progress: Progress) -> str:
    """Writes the curves, logs, summary and plot, and returns the summary."""
    cases = experiment.resolved()
    if any(config.experiment != experiment.config.experiment for config in cases.values()):
        raise InputError("a case cannot change the key experiment")
    methods = {case: find_methods(config) for case, config in cases.items()}
    folder.check_config(workdir, experiment)
    total, done = sum(config.runs * len(methods[case]) for case, config in cases.items()), 0
    progress("loading data", done, total)
    data = _load_data(cases, data_dir)
    protocols = {
        case: KINDS[config.experiment].protocol(config, data[case]) for case, config in cases.items()
    }
    records = [
        {"description": each.description, "fingerprint": each.fingerprint(), **each.provenance}
        for each in {id(each): each for each in data.values()}.values()
    ]

    with folder.claim(workdir, experiment, records):
        tables: Tables = collections.defaultdict(list)
        for case_number, (case, config) in enumerate(cases.items()):
            for number, method in enumerate(methods[case]):
                for runs in _chunks(config):
                    name = f"{case_number}-{number}-{runs.start}-{runs.stop}"
                    if (part := folder.load_part(workdir, name)) is None:
                        report = functools.partial(_report, progress, case, method, done, total)
                        report("")
                        label = f"{case_number}-{method.name}-run{runs.start}"
                        part = protocols[case].run(
                            method, runs, Part(*folder.scratch(workdir, label), report)
                        )
                        folder.save_part(workdir, name, part)
                    names = {"model": method.model, "strategy": method.name, "case": case}
                    for table, rows in part.items():
                        tables[table] += [{**names, **row} for row in rows]
                    done += len(runs)
            del protocols[case]  # Its frames and compiled runs would otherwise pile up from case to case.
            jax.clear_caches()
            gc.collect()
        progress("done", done, total)
        write_tables(workdir, tables)
        return write_report(read_results([workdir]), workdir)


def _report(progress: Progress, case: str, method: Any, done: int, total: int, detail: str) -> None:
    progress(f"{case} {method.model}/{method.name} {detail}".strip(), done, total)


def _load_data(cases: dict[str, ConfigDict], data_dir: Path | None) -> dict[str, Benchmark | Stills]:
    """Each case's data. Cases that need the same share it."""
    loaded: dict[tuple[str, bool], Benchmark | Stills] = {}
    data = {}
    for case, config in cases.items():
        key = (config.data.to_json(), StreamSettings(**config.stream).departs)
        if key not in loaded:
            loaded[key] = (
                datasets.load_benchmark(config.data, data_dir, every_frame=key[1])
                if config.experiment == "incremental"
                else datasets.load_stills(config.data, data_dir)
            )
        data[case] = loaded[key]
    return data


def _chunks(config: ConfigDict) -> list[range]:
    """The runs that share a compiled call: all of them on an accelerator, one on a CPU, unless set."""
    size = config.chunk or (1 if jax.default_backend() == "cpu" else config.runs)
    size = size if config.experiment == "incremental" else 1
    return [range(first, min(first + size, config.runs)) for first in range(0, config.runs, size)]
