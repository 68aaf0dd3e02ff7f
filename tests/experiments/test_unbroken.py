"""The protocol for unbroken footage, as a job."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.jobs.job import run_job


def run(folder, **clips):
    """Each clip is a place, and has a picture and a class for each second."""
    rows = []
    for place, frames in clips.items():
        (folder / "set" / place / "clip").mkdir(parents=True)
        for second, (pixels, state) in enumerate(frames):
            Image.fromarray(pixels).save(folder / "set" / (name := f"{place}/clip/{second:03}.png"))
            rows.append((name, second, state))
    pd.DataFrame(rows, columns=["path", "time", "state"]).to_csv(folder / "set/states.csv", index=False)
    changes = {"data.folder": str(folder / "set"), "backbone.name": "histograms", "runs": 1}
    run_job(
        load_experiment("unbroken", changes | {"strategies": "sst_p,every_label"}),
        folder / "job",
        None,
        lambda *_: None,
    )
    return pd.read_csv(folder / "job/curves.csv").query("batch == 2").set_index("strategy").accuracy


def noise(seed, colour=0):
    return np.uint8(
        np.random.default_rng(seed).integers(120, size=(8, 8, 3)).repeat(4, 0).repeat(4, 1) + colour
    )


@pytest.mark.slow
def test_the_upper_bound_cannot_recall_a_tested_frame(tmp_path):
    """The classes have nothing to do with the pictures, so only a leak could beat chance."""
    home, away = ([(noise(seed + k), "xy"[k // 5 % 2]) for k in range(120)] for seed in (0, 1000))
    assert run(tmp_path, a=home, b=away)["every_label"] < 0.7


@pytest.mark.slow
def test_a_class_that_is_never_labelled_shifts_no_other(tmp_path):
    colours = {"a glimpse": (0, 130, 0), "blue": (0, 0, 130), "red": (130, 0, 0)}
    states = ["blue"] * 10 + ["a glimpse"] + ["red"] * 10
    home, away = (
        [(noise(seed + k, colours[state]), state) for k, state in enumerate(3 * states)] for seed in (0, 1000)
    )
    assert run(tmp_path, a=home, b=away).min() > 0.85  # A shift would give 0.5 at most.


@pytest.mark.slow
def test_online_each_part_is_predicted_before_its_labels_are_learned_and_home_is_forgotten(tmp_path):
    """Away, the colours mean the opposite. Of four like parts, only the first is predicted by the start."""
    colours, states = {"x": (0, 0, 130), "y": (130, 0, 0)}, ["x"] * 5 + ["y"] * 5
    home = [(noise(0, colours[state]), state) for state in states]
    away = [(noise(k % 2, colours["xy"[state == "x"]]), state) for k, state in enumerate(16 * states)]
    run(tmp_path, a=home, b=away)
    start, end = pd.read_csv(tmp_path / "job/measures.csv").query("strategy == 'every_label'").itertuples()
    assert (start.home_accuracy, end.home_accuracy) == (1, 0) and start.frame_accuracy < 0.3
    assert end.online_accuracy == pytest.approx((start.frame_accuracy + 3) / 4)
