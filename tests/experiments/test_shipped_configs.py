"""Starts every shipped config as a user does: in its own process, with a device for each core."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tcoh.experiments.config.reading import load_experiment, shipped_configs

pytestmark = pytest.mark.usefixtures("slow")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
SHORT = {
    "runs": 2,
    "data.name": "toys",
    "data.batches": 2,
    "data.mindists": 1,
    "htm.level2_coincidences": 24,
    "htm.level2_groups": 6,
    "htm.level3_coincidences": 100,
    "htm.level3_groups": 12,
    "htm.winners": 3,
    "hsr.iterations": 1,
    "memory.capacity": 500,
    "lenet_training.steps": 6,
    "lenet_tuning.passes": 1,
    "cnn_training.steps": 6,
    "baseline.patterns": 20,
    "baseline.jittered": 80,
    "baseline.hsr_updates": 2,
    "baseline.checkpoints": 2,
    "convnet.width": 0.02,
    "training.labels": 20,
    "training.epochs": 0.5,
    "training.evaluations": 1,
}


@pytest.fixture(scope="module")
def start(users_variables, compile_once):
    """Runs a command in a folder, in a process of its own that is spared the imports."""
    command = [sys.executable, "-P", Path(__file__).with_name("forks.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=users_variables() | compile_once, **pipes) as parent:

        def run(folder, *arguments):
            print(json.dumps([str(folder), arguments]), file=parent.stdin, flush=True)
            assert parent.stdout.readline() == "0\n", (folder / "printed").read_text("utf-8")

        yield run


@pytest.mark.parametrize("name", shipped_configs())
def test_the_first_strategy_of_the_first_case_runs_to_its_end(start, tmp_path, applicable, toy_places, name):
    experiment = load_experiment(name)
    case = next(iter(experiment.cases), "")
    config = next(iter(experiment.of_case(case).values()))
    changes = SHORT | {"strategies": config.strategies[0]} | ({"cases": case} if case else {})
    if config.stream.unlabelled_batches:
        changes |= {"stream.unlabelled_batches": 1}
    if config.experiment == "places":
        changes |= {"data.folder": str(toy_places), "backbone.name": "histograms"}
    if config.model == "head":
        changes |= {"backbone.name": "histograms"}
    changes = applicable(name, changes)
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    start(tmp_path, "run", f"--config={name}", "--workdir=job", *flags)
    curves = pd.read_csv(tmp_path / "job/curves.csv")
    assert curves.run.nunique() == 2
    assert curves.accuracy.between(0, 1).all()
    if config.experiment == "incremental":
        device = json.loads((tmp_path / "job/record.json").read_text())["environments"][0]["device"]
        assert device["platform"] != "cpu" or device["count"] == min(CORES, 2)
