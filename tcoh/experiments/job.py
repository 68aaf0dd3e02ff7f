"""Runs a config to the end in a workdir, skipping the parts that are already there."""

import gc
from collections.abc import Callable
from pathlib import Path

import jax
import pandas as pd
from ml_collections import ConfigDict

from tcoh.data.benchmark import Benchmark
from tcoh.experiments import workdir as folder
from tcoh.experiments.config import Experiment
from tcoh.experiments.datasets import load_benchmark
from tcoh.experiments.hard_streams import Scenario, StreamSettings
from tcoh.experiments.incremental import Protocol, Rows
from tcoh.experiments.starts import find_methods
from tcoh.report.plots import plot_curves
from tcoh.report.results import BATCH_COLUMNS, CURVE_COLUMNS
from tcoh.report.summary import caption, guard_report, summary_table
from tcoh.report.text import spreadsheet_safe
from tcoh.storage import write_atomically

Progress = Callable[[str, int, int], None]  # What is being done, runs finished, runs in all.


def run_job(experiment: Experiment, workdir: Path, data_dir: Path | None, progress: Progress) -> str:
    """Writes the curves, logs, summary and plot, and returns the summary."""
    cases = experiment.resolved()
    methods = {case: find_methods(config) for case, config in cases.items()}
    folder.check_config(workdir, experiment)
    total, done = sum(config.runs * len(methods[case]) for case, config in cases.items()), 0
    progress("loading data", done, total)
    benchmarks = _load_benchmarks(cases, data_dir)
    distinct = {id(each): each for each in benchmarks.values()}.values()
    data = [
        {"description": each.description, "fingerprint": each.fingerprint(), **each.provenance}
        for each in distinct
    ]
    scenarios = {
        case: Scenario(benchmarks[case], StreamSettings(**config.stream), config.seed)
        for case, config in cases.items()
    }

    with folder.claim(workdir, experiment, data):
        curves: Rows = []
        batches: Rows = []
        for case_number, (case, config) in enumerate(cases.items()):
            protocol = Protocol(config, scenarios.pop(case))
            for number, method in enumerate(methods[case]):
                for runs in _chunks(config):
                    part_name = f"{case_number}-{number}-{runs.start}-{runs.stop}"
                    if (part := folder.load_part(workdir, part_name)) is None:
                        progress(f"{case} {method.model}/{method.name}".strip(), done, total)
                        part = protocol.run(method, runs)
                        folder.save_part(workdir, part_name, part)
                    names, prefix = {"model": method.model, "strategy": method.name}, case and f"{case}/"
                    curves += [
                        {**names, **row, "test_set": prefix + row["test_set"]} for row in part["curves"]
                    ]
                    batches += [{**names, "case": case, **row} for row in part["batches"]]
                    done += len(runs)
            del protocol  # Its frames and compiled runs would otherwise pile up from case to case.
            jax.clear_caches()
            gc.collect()
        progress("done", done, total)
        return _write_results(workdir, curves, batches, [each.description for each in distinct])


def _load_benchmarks(cases: dict[str, ConfigDict], data_dir: Path | None) -> dict[str, Benchmark]:
    """Each case's benchmark. Cases that need the same one share it."""
    loaded: dict[tuple[str, bool], Benchmark] = {}
    benchmarks = {}
    for case, config in cases.items():
        key = (config.data.to_json(), StreamSettings(**config.stream).departs)
        if key not in loaded:
            loaded[key] = load_benchmark(config.data, data_dir, every_frame=key[1])
        benchmarks[case] = loaded[key]
    return benchmarks


def _write_results(workdir: Path, curve_rows: Rows, batch_rows: Rows, descriptions: list[str]) -> str:
    curves = pd.DataFrame(curve_rows, columns=CURVE_COLUMNS)
    batches = pd.DataFrame(batch_rows, columns=BATCH_COLUMNS)
    title = caption(curves, descriptions)
    summary = f"{title}\n\n{summary_table(curves)}\n{guard_report(batches)}"
    for name, table in (("curves.csv", curves), ("batches.csv", batches)):
        write_atomically(workdir / name, table.map(spreadsheet_safe).to_csv(index=False, lineterminator="\n"))
    write_atomically(workdir / "summary.md", summary)
    write_atomically(workdir / "curves.png", plot_curves(curves, title))
    return summary


def _chunks(config: ConfigDict) -> list[range]:
    """The runs that share a compiled call: all of them on an accelerator, one on a CPU, unless set."""
    size = config.chunk or (1 if jax.default_backend() == "cpu" else config.runs)
    return [range(first, min(first + size, config.runs)) for first in range(0, config.runs, size)]
