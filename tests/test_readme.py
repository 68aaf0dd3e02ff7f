"""Runs the README's commands as a user does. The long ones are shortened."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
COMMANDS = [
    shlex.split(line, comments=True)
    for line in re.findall(r"^uv run (.*)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
]
EXPERIMENTS = [command for command in COMMANDS if command[:2] == ["tcoh", "run"]]
VIDEOS = [command for command in COMMANDS if command[0] == "tcoh" and command not in EXPERIMENTS]
BENCHMARK = ["python", "benchmarks/real_footage.py", "--data_dir=DIR"]


def test_no_command_is_left_out():
    assert sorted(COMMANDS) == sorted([*EXPERIMENTS, *VIDEOS, BENCHMARK, ["pytest"]])


@pytest.mark.usefixtures("pretrained")
def test_tuning_on_the_samples_learns_their_new_places(as_user):
    printed = [(command[1], as_user("-m", *command).stdout) for command in VIDEOS]
    before, after = (json.loads(out)["balanced_accuracy"] for name, out in printed if name == "evaluate")
    assert before < 0.96 < 0.98 < after


@pytest.mark.parametrize("command", EXPERIMENTS, ids=lambda command: command[2])
def test_an_experiment_runs(as_user, tmp_path, request, command):
    flags = ["--config.runs=2", "--config.strategies=sst_a", "--config.data.batches=2"]
    if command[-1] == "[--data_dir=DIR]":
        command = [*command[:-1], f"--data_dir={request.getfixturevalue('real_data').resolve()}"]
    as_user("-m", *command, *flags, "--config.data.mindists=1")
    (curves,) = tmp_path.glob("runs/*/curves.csv")
    assert pd.read_csv(curves).accuracy.min() > 0.6


@pytest.mark.usefixtures("pretrained")
def test_sst_p_beats_its_peers_on_real_gestures(as_user, real_data):
    flags = (f"--data_dir={real_data.resolve()}", "--set=gestures", "--turns=2")
    table = as_user(ROOT / BENCHMARK[1], *flags).stdout.split("odd turns")[1]
    scores = {name: float(score) for name, score in re.findall(r"\| (\S.*?) +\| ([\d.]+) +\|", table)}
    assert len(scores) == 7
    assert min(scores.pop("SST-P"), scores.pop("every label")) > 93 > max(scores.values())
