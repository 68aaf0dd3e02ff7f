"""The new-places experiment, on rendered toys."""

import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tcoh import InputError
from tcoh.cli.main import main
from tcoh.data import places
from tcoh.data.footage import read_frames
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.jobs.job import run_job
from tcoh.experiments.jobs.kinds import find_methods

pytestmark = pytest.mark.usefixtures("kept_traces")

SHORT = {
    "runs": 2,
    "head_training.steps": 100,
    "strategies": "sst_p,asot,stata,pt_map,lame,head/roid,head/t3a,sst_a,every_label",
    "places.online": 2,
    "search.t3a.supports": "1,100",
    "search.roid.learning_rate": "0.001,0.1",
    "roid.decay": 0.99,
}
OWN = """
import jax, jax.numpy as jnp, numpy as np, tcoh

def pooled(images, *, cells):
    return 1e6 * images.reshape(len(images), cells, -1, cells, 32 // cells, 3).mean(axis=(2, 4))

def constant(features, labels, classes, key, *, answer=0):
    assert features.shape == (len(labels), 48)
    predict = lambda state, features: jnp.tile(state, (len(features), 1))
    update = lambda state, features, desired: desired.mean(axis=0)
    return tcoh.Learner(predict, update), jnp.eye(classes)[answer]

SEEN = []

def spy(outputs, videos, times, support, scenes):
    jax.debug.callback(lambda *arrays: SEEN.append(arrays), videos, times, support.labels, scenes)
    return outputs

GIVEN = {}

def theirs(features, labels, classes, videos, times, relit):
    GIVEN["labelled"] = features, videos, relit

    def update(state, stream, desired, videos, times):
        GIVEN[len(stream)] = stream, videos, times
        return state

    return tcoh.Learner(lambda _, features: np.ones((len(features), classes)), update, traceable=False), None

def guess(outputs, features, key, *, weight=1.0):
    assert len(features) == len(outputs)
    mostly_first = jnp.ones(outputs.shape[1]).at[0].set(100)
    return tcoh.Targets(jax.random.dirichlet(key, mostly_first, outputs.shape[:1]), weight)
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
    assert (curves.strategy[0], curves.strategy.nunique(), len(curves)) == ("sst_p", 9, 36)
    starts = curves.query("batch == 1 and model == 'kernel'").groupby("run").accuracy
    assert (starts.max() - starts.min()).max() < 0.03
    ends = curves[curves.batch == 2].groupby("strategy").accuracy.mean()
    assert ends["every_label"] > starts.mean().mean() + 0.1
    assert all(heading in summary for heading in ("odd splits", "segmental F1", "online", "forgetting"))


@pytest.mark.slow
def test_a_grid_in_one_call_scores_as_its_points_do_alone(finished, toy_places, tmp_path):
    tried = pd.read_csv(finished[0] / "search.csv").query("strategy == 'asot'").sort_values("accuracy")
    assert tried.accuracy.nunique() > 5
    for number, (settings, accuracy) in enumerate(tried[["settings", "accuracy"]].values[[0, 70, -1]]):
        point = dict(setting.split("=") for setting in settings.split()) | {"places.online": 0}
        _, alone = run(toy_places, tmp_path / str(number), runs=1, strategies="asot", **point)
        assert alone.accuracy.iloc[-1] == pytest.approx(accuracy, abs=0.011)


@pytest.mark.slow
def test_splits_and_seeds_under_vmap_on_two_devices_score_as_they_do_one_by_one(
    finished, toy_places, tmp_path, as_user
):
    flags = {"data.folder": toy_places, "backbone.name": "histograms", "sweep.seed": "0,1", "chunk": 2}
    flags |= {key: value for key, value in SHORT.items() if "t3a" not in key}
    flags |= {"strategies": "sst_p,pt_map,head/roid", "places.online": 0}
    arguments = [f"--config.{key}={value}" for key, value in flags.items()]
    variables = {"JAX_NUM_CPU_DEVICES": "2", "XLA_FLAGS": os.environ["XLA_FLAGS"]}
    as_user("-m", "tcoh", "run", "--config=places", "--workdir=job", *arguments, **variables)
    together = pd.read_csv(tmp_path / "job/curves.csv").pivot(
        index=["strategy", "run", "batch"], columns="test_set", values="accuracy"
    )
    alone = finished[2].set_index(["strategy", "run", "batch"]).accuracy[together.index]
    assert list(together["seed=0/test"]) == pytest.approx(list(alone), abs=0.021)
    assert list(together["seed=0/test"]) != list(together["seed=1/test"])


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("lab", "lab.parts"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/parts.py").write_text(OWN)


@pytest.mark.slow
@pytest.mark.usefixtures("own_code")
def test_a_users_method_gets_the_whole_stream_with_its_videos_and_times(toy_places, tmp_path):
    own = {
        "strategies": "lab.parts:spy,lab.parts:theirs/self_taught",
        "kernel.weight": 0.1,
        "places.online": 3,
    }
    run(toy_places, tmp_path / "job", runs=1, **own)
    seen = sorted(sys.modules["lab.parts"].SEEN, key=lambda arrays: len(arrays[0]))
    assert [len(arrays[0]) for arrays in seen] == [
        90,
        180,
        270,
    ]  # Three places, each with 18 frames of five toys.
    videos, times, labels, scenes = seen[-1]
    assert videos.tolist() == np.arange(3).repeat(90).tolist()
    np.testing.assert_allclose(times, np.tile(np.arange(90) / 5, 3), atol=1e-5)
    assert (labels.tolist(), scenes.shape) == (np.arange(5).repeat(30).tolist(), (270, 209))
    given = sys.modules["lab.parts"].GIVEN
    (stream, *context), (known, clips, relit) = given[270], given["labelled"]
    np.testing.assert_array_equal(context, [videos, times])
    assert (stream.shape, known.shape, relit.shape) == ((270, 1865), (150, 1865), (64, 1865))
    assert clips.tolist() == labels.tolist()


@pytest.mark.slow
@pytest.mark.usefixtures("pretrained")
def test_a_tuned_network_and_frigates_head_learn_the_toys(toy_places, tmp_path):
    changes = {
        "backbone.name": "auto",
        "backbone.size": 56,
        "trunk.blocks": 1,
        "trunk.augmented": 1,
        "network.steps": 10,
    }
    changes |= {
        "frigate.learning_rate": 0.001,
        "places.online": 0,
        "strategies": "network/sst_p,mobilenet/frigate",
    }
    _, curves = run(toy_places, tmp_path, runs=1, **changes)
    network, frigate = (list(curves[curves.model == model].accuracy) for model in ("network", "mobilenet"))
    assert 0.4 < network[0] < network[1]
    assert frigate[0] == frigate[1] > 0.3


@pytest.mark.parametrize(
    ("config", "changes", "named"),
    [
        ("places", {"strategies": "mobilenet/sst_a"}, "mobilenet/frigate"),
        ("places", {"strategies": "network/sst_p", "network.tuned": "all"}, "lora"),
        ("demo", {"strategies": "network/sst_a"}, "experiment places"),
        ("demo", {"strategies": "htm/sst_p"}, "experiment places"),
    ],
)
def test_a_method_that_cannot_run_is_refused_at_once(config, changes, named):
    with pytest.raises(InputError, match=named):
        find_methods(load_experiment(config, changes).config)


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
@pytest.mark.usefixtures("own_code")
def test_a_config_names_a_users_own_strategy_learner_and_backbone(toy_places, tmp_path):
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
