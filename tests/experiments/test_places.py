"""The new-places experiment, on rendered toys."""

import json
import shutil
import sys

import pandas as pd
import pytest
from PIL import Image

from tcoh import InputError
from tcoh.cli.main import main
from tcoh.data import places
from tcoh.data.footage import read_frames
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.jobs.job import run_job

pytestmark = pytest.mark.usefixtures("kept_traces")

SHORT = {
    "runs": 2,
    "head_training.steps": 100,
    "search.t3a.supports": "1,100",
    "search.tent.learning_rate": "0.001,0.1",
    "label_spreading.neighbours": 5,
    "label_spreading.alpha": 0.8,
    "label_spreading.weight": 1.0,
    "balanced_self_training.share": 0.5,
    "balanced_self_training.weight": 1.0,
}
OWN = """
import jax, jax.numpy as jnp, tcoh

def pooled(images, *, cells):
    return 1e6 * images.reshape(len(images), cells, -1, cells, 32 // cells, 3).mean(axis=(2, 4))

def constant(features, labels, classes, key, *, answer=0):
    assert features.shape == (len(labels), 48)
    predict = lambda state, features: jnp.tile(state, (len(features), 1))
    update = lambda state, features, desired: desired.mean(axis=0)
    return tcoh.Learner(predict, update), jnp.eye(classes)[answer]

def guess(outputs, features, key, *, weight=1.0):
    assert len(features) == len(outputs)
    return tcoh.Targets(jax.random.dirichlet(key, jnp.ones(outputs.shape[1]), outputs.shape[:1]), weight)
"""


def run(folder, workdir, **overrides):
    overrides = {"data.folder": str(folder), "backbone.name": "histograms"} | overrides
    summary = run_job(load_experiment("places", overrides), workdir, None, lambda *_: None)
    return summary, pd.read_csv(workdir / "curves.csv")


@pytest.fixture(scope="module")
def finished(toy_places, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("places")
    return workdir, *run(toy_places, workdir, **SHORT)


@pytest.mark.slow
def test_five_label_free_methods_and_more_are_compared_from_the_fitted_start(finished):
    _, summary, curves = finished
    assert list(curves) == ["model", "strategy", "test_set", "run", "batch", "accuracy"]
    assert (curves.strategy[0], curves.strategy.nunique(), len(curves)) == ("sst_p", 7, 28)
    starts = curves.query("batch == 1 and model == 'kernel'").groupby("run").accuracy
    assert (starts.max() - starts.min()).max() < 0.03
    ends = curves[curves.batch == 2].groupby("strategy").accuracy.mean()
    assert ends["every_label"] > starts.mean().mean() + 0.1
    assert "odd splits" in summary


@pytest.mark.slow
def test_settings_are_chosen_on_the_even_splits_alone(finished, toy_places, tmp_path):
    workdir, _, curves = finished
    tried = pd.read_csv(workdir / "search.csv").query("strategy == 't3a'")
    swept = {"sweep.t3a.supports": SHORT["search.t3a.supports"], "head_training.steps": 100}
    _, fixed = run(toy_places, tmp_path, runs=2, strategies="head/t3a", **swept)
    ends = fixed[fixed.batch == 2].pivot(index="test_set", columns="run", values="accuracy")
    assert list(tried.accuracy) == list(ends[0][tried.settings + "/test"])
    (chosen,) = tried.settings[tried.chosen == 1]
    assert ends[0][f"{chosen}/test"] == ends[0].max()
    assert list(curves.query("strategy == 't3a' and batch == 2").accuracy) == list(ends.loc[f"{chosen}/test"])
    assert not (tmp_path / "search.csv").exists()


@pytest.mark.slow
def test_sst_p_scores_what_fit_tune_and_evaluate_do(finished, toy_places, tmp_path, capsys):
    folder = places.read_folder(toy_places)
    frames = [frame for clip in folder.clips for frame in read_frames(clip, size=32)]
    footage = folder.laid_out([frame._replace(source=k // 30) for k, frame in enumerate(frames)])
    labelled, videos, test, _ = places.split_of(footage, split=1)
    written = [(f"labelled/{footage.labels[rows[0]]}", rows) for rows in labelled]
    written += [(f"stream/{number}", rows) for number, rows in enumerate(videos)]
    for name, rows in written + [(f"test/{k}", test[footage.labels[test] == k]) for k in range(5)]:
        (tmp_path / name).mkdir(parents=True)
        for number, row in enumerate(rows):
            Image.fromarray(frames[row].pixels).save(tmp_path / name / f"{number}.png")
    model = f"{tmp_path}/model"
    main(["fit", f"{tmp_path}/labelled", f"--out={model}", "--backbone=histograms"])
    main(["tune", model, f"{tmp_path}/stream", f"--out={model}"])
    capsys.readouterr()
    main(["evaluate", model, f"{tmp_path}/test"])
    (expected,) = finished[2].query("strategy == 'sst_p' and run == 1 and batch == 2").accuracy
    assert json.loads(capsys.readouterr().out)["balanced_accuracy"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_a_config_names_a_users_own_strategy_learner_and_backbone(toy_places, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lab.parts", raising=False)
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/parts.py").write_text(OWN)
    own = {
        "strategies": "sst_p,lab.parts:guess,lab.parts:constant/sst_b",
        "backbone.name": "lab.parts:pooled",
        "arguments.pooled.cells": "4",
        "arguments.constant.answer": "3",
        "search.arguments.guess.weight": "1,0",
        "kernel.weight": 100,
        "data.batches": 3,
        "runs": 1,
    }
    summary, curves = run(toy_places, tmp_path / "job", **own)
    accuracy = curves.groupby("strategy").accuracy.agg(list)
    assert accuracy["sst_b"] == [0.2] * 3
    assert accuracy["sst_p"][0] == pytest.approx(accuracy["lab.parts:guess"][0], abs=0.05)
    tried = pd.read_csv(tmp_path / "job/search.csv").set_index("settings").accuracy
    assert (
        tried["arguments.guess.weight=0"]
        == accuracy["lab.parts:guess"][0]
        != tried["arguments.guess.weight=1"]
    )
    again = load_experiment(str(tmp_path / "job/config.yaml"))
    assert (
        run_job(again, tmp_path / "job", None, lambda activity, *_: "/" in activity and pytest.fail())
        == summary
    )
    with pytest.raises(InputError, match=r"arguments\.constant\.answer was 3, not 2"):
        run(toy_places, tmp_path / "job", **own | {"arguments.constant.answer": "2"})


@pytest.mark.slow
def test_a_moved_folder_is_the_same_data_and_a_changed_one_is_not(finished, toy_places, tmp_path):
    workdir, moved = (shutil.copytree(folder, tmp_path / folder.name) for folder in (finished[0], toy_places))
    assert run(moved, workdir, **SHORT)[1].equals(finished[2])
    shutil.copy(moved / "studio/car/clip.mp4", moved / "garden/car/clip.mp4")
    with pytest.raises(InputError, match="other data"):
        run(moved, workdir, **SHORT)


def test_clips_that_are_too_short_are_refused_and_leave_the_workdir_free(tmp_path):
    for name in ("x/a", "x/b", "y/a", "y/b"):
        (tmp_path / "set" / name / "clip").mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "set" / name / "clip/0.png")
    with pytest.raises(InputError, match="too short"):
        run(tmp_path / "set", tmp_path / "job")
    assert not (tmp_path / "job/record.json").exists()
