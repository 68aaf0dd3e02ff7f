"""Starts every shipped config as a user does: in its own process, with a device for each core."""

import os

import pandas as pd
import pytest

from tcoh.experiments.config.reading import load_experiment, shipped_configs

pytestmark = pytest.mark.usefixtures("slow")

SHORT = {
    "runs": 2,
    "data.name": "toys",
    "data.batches": 2,
    "data.mindists": 1,
    "stream.unlabelled_batches": 1,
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


@pytest.mark.parametrize("name", shipped_configs())
def test_the_first_strategy_of_the_first_case_runs_to_its_end(
    as_user, tmp_path, applicable, toy_places, name
):
    experiment = load_experiment(name)
    case = next(iter(experiment.cases), "")
    config = next(iter(experiment.of_case(case).values()))
    changes = SHORT | {"strategies": config.strategies[0]} | ({"cases": case} if case else {})
    if config.experiment == "places":
        changes |= {"data.folder": str(toy_places), "backbone.name": "histograms"}
    if config.model == "head":
        changes |= {"backbone.name": "histograms"}
    changes = applicable(name, changes)
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    as_user(
        *("-m", "tcoh", "run", f"--config={name}", "--workdir=job", *flags),
        JAX_COMPILATION_CACHE_DIR=os.environ["TCOH_CACHE"] + "/configs",
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    )
    curves = pd.read_csv(tmp_path / "job/curves.csv")
    assert curves.run.nunique() == 2
    assert curves.accuracy.between(0, 1).all()
