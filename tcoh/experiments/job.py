"""Runs a config to the end in a workdir, skipping the parts that are already there."""

from collections.abc import Callable
from pathlib import Path

import jax
import pandas as pd
from ml_collections import ConfigDict

from tcoh.experiments import workdir as folder
from tcoh.experiments.datasets import load_benchmark
from tcoh.experiments.incremental import Protocol
from tcoh.experiments.starts import check_model
from tcoh.report.plots import plot_curves
from tcoh.report.results import CURVE_COLUMNS
from tcoh.report.summary import summary_table
from tcoh.storage import write_atomically
from tcoh.strategies.registry import find_strategy

Progress = Callable[[str, int, int], None]  # What is being done, runs finished, runs in all.


def run_job(config: ConfigDict, workdir: Path, data_dir: Path | None, progress: Progress) -> str:
    """Writes the curves, summary and plot, and returns the summary."""
    check_model(config)
    for name in config.strategies:
        find_strategy(name)
    folder.check_config(workdir, config)
    total, done = config.runs * len(config.strategies), 0
    progress("loading data", done, total)
    benchmark = load_benchmark(config.data, data_dir)
    data = {
        "description": benchmark.description,
        "fingerprint": benchmark.fingerprint(),
        **benchmark.provenance,
    }

    with folder.claim(workdir, config, data):
        protocol, rows = None, []
        for number, name in enumerate(config.strategies):
            for runs in _chunks(config):
                part_name = f"{number}-{runs.start}-{runs.stop}"
                if (part := folder.load_part(workdir, part_name)) is None:
                    if protocol is None:
                        progress("learning from the labelled batch", done, total)
                        protocol = Protocol(config, benchmark)
                    progress(name, done, total)
                    part = protocol.curves(name, runs)
                    folder.save_part(workdir, part_name, part)
                rows += [{"model": config.model, "strategy": name, **row} for row in part]
                done += len(runs)
        progress("done", done, total)
        curves = pd.DataFrame(rows, columns=CURVE_COLUMNS)
        caption = f"{benchmark.description}. Accuracy in %: means of {config.runs} runs, with 95 % intervals."
        summary = f"{caption}\n\n{summary_table(curves)}\n"
        write_atomically(workdir / "curves.csv", curves.to_csv(index=False, lineterminator="\n"))
        write_atomically(workdir / "summary.md", summary)
        write_atomically(workdir / "curves.png", plot_curves(curves, caption))
    return summary


def _chunks(config: ConfigDict) -> list[range]:
    """The runs that share a compiled call: all of them on an accelerator, one on a CPU, unless set."""
    size = config.chunk or (1 if jax.default_backend() == "cpu" else config.runs)
    return [range(first, min(first + size, config.runs)) for first in range(0, config.runs, size)]
