"""Starts every shipped config as a user does: in its own process, with a device for each core."""

import os

import pandas as pd
import pytest

from tcoh.experiments.config import load_experiment, shipped_configs
from tcoh.experiments.job import find_methods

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


def shortened_configs():
    """Each config's first case, with the methods that no config before it has, or else its first."""
    seen = set()
    for name in shipped_configs():
        case, config = next(iter(load_experiment(name).resolved().items()))
        methods = [(config.experiment, *method[:2]) for method in find_methods(config)]
        new = [entry for entry, method in zip(config.strategies, methods, strict=True) if method not in seen]
        seen.update(methods)
        changes = {"strategies": ",".join(new or config.strategies[:1])} | ({"cases": case} if case else {})
        yield pytest.param(name, SHORT | changes, id=name)


@pytest.mark.parametrize(("name", "changes"), list(shortened_configs()))
def test_a_shortened_config_runs_to_its_end(as_user, tmp_path, name, changes):
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    as_user(
        *("-m", "tcoh", "run", f"--config={name}", "--workdir=job", *flags),
        JAX_COMPILATION_CACHE_DIR=os.environ["TCOH_CACHE"] + "/configs",
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    )
    curves = pd.read_csv(tmp_path / "job/curves.csv")
    assert curves.groupby(["model", "strategy", "run"]).ngroups == 2 * len(changes["strategies"].split(","))
    assert curves.accuracy.between(0, 1).all()
