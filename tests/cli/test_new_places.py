"""What `fit`, `tune` and `watch` learn and say, when the footage is not from the labelled place."""

import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tcoh.classifier.files.container import load_model
from tcoh.cli.main import main
from tcoh.data.footage import find_sources, read_frames, write_video
from tcoh.data.toys import samples

HISTOGRAMS = "--backbone=histograms"


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    samples.write_samples(folder := tmp_path_factory.mktemp("toys"))
    assert main(["fit", f"{folder}/labelled", f"--out={folder}/fitted", HISTOGRAMS]) == 0
    return folder


def score(tcoh, model, folder):
    return json.loads(tcoh("evaluate", model, folder).out)["balanced_accuracy"]


@pytest.mark.slow
def test_one_class_in_a_new_place_is_left_alone_until_the_others_come(tcoh, toys, tmp_path):
    rng, model = np.random.default_rng(0), tmp_path / "model"
    car = samples.make_toys(rng)["car"]
    write_video(tmp_path / "car.mp4", samples.film_turn(car, samples.NEW_PLACES["kitchen"], rng, 80), 10)
    report = tcoh("tune", toys / "fitted", tmp_path / "car.mp4", f"--out={model}").out
    assert "Learned from none." in report
    assert f"Left alone 80 frames: {tmp_path / 'car.mp4'} (80)" in report
    assert "A few answers in `tcoh review` would settle it" in report
    assert score(tcoh, model, toys / "test") == score(tcoh, toys / "fitted", toys / "test")
    report = tcoh("tune", model, toys / "unlabelled", f"--out={model}").out
    assert "Also learned from 80 frames that were left alone" in report


@pytest.mark.slow
def test_a_video_a_day_equals_one_call_and_a_second_pass_changes_nothing(tcoh, toys, tmp_path):
    days = sorted((toys / "unlabelled").iterdir())[:2]
    tcoh("tune", toys / "fitted", *days, f"--out={tmp_path}/once")
    shutil.copy(toys / "fitted", daily := tmp_path / "daily")
    for day in days:
        tcoh("tune", daily, day, f"--out={daily}")
    before = score(tcoh, daily, toys / "test")
    assert before == pytest.approx(score(tcoh, tmp_path / "once", toys / "test"), abs=0.03)
    assert "300 that the model has already" in tcoh("tune", daily, days[0], f"--out={daily}").out
    assert score(tcoh, daily, toys / "test") == before


@pytest.mark.slow
def test_corrections_always_help_and_on_average_beat_a_fresh_fit(tcoh, toys, tmp_path):
    tcoh("tune", toys / "fitted", toys / "unlabelled", f"--out={tmp_path}/tuned")
    scores = []
    for number, clips in enumerate(["car/*.mp4", *(f"*/{place}.mp4" for place in samples.NEW_PLACES)]):
        whole, new = shutil.copytree(toys / "labelled", tmp_path / f"all{number}"), tmp_path / f"new{number}"
        for clip, folder in itertools.product((toys / "test").glob(clips), (whole, new)):
            (folder / clip.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(clip, folder / clip.parent.name / f"new {clip.name}")
        tcoh("fit", whole, f"--out={tmp_path}/fresh", HISTOGRAMS)
        tcoh("tune", tmp_path / "tuned", f"--labelled={new}", f"--out={tmp_path}/corrected")
        scores.append([score(tcoh, tmp_path / name, toys / "test") for name in ("corrected", "fresh")])
    corrected, fresh = np.transpose(scores)
    assert corrected.min() > score(tcoh, tmp_path / "tuned", toys / "test")
    assert corrected.mean() > fresh.mean()


def test_a_heap_of_right_photos_replaces_no_label(tcoh, toys, tmp_path):
    (folder := tmp_path / "photos/car").mkdir(parents=True)
    sources = find_sources([str(toys / "test/car")])
    photos = [frame.pixels for source in sources for frame in read_frames(source, size=96)][::4]
    for number, pixels in enumerate(np.random.default_rng(0).permutation(photos)):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    report = tcoh("tune", toys / "fitted", f"--labelled={folder.parent}", f"--out={tmp_path}/m").out
    assert "Added 24" in report
    assert "replace" not in report


@pytest.mark.slow
def test_footage_that_is_left_alone_unlearns_nothing_and_each_frame_is_counted_once(tcoh, toys, tmp_path):
    rng, model = np.random.default_rng(1), tmp_path / "model"
    car = samples.make_toys(rng)["car"]
    watched = tcoh("watch", toys / "fitted", toys / "unlabelled/day1.mp4", f"--out={model}")
    assert "Learned from 300:" in watched.err
    for place in ("garden", "cellar"):
        write_video(
            tmp_path / f"{place}.mp4", samples.film_turn(car, samples.NEW_PLACES[place], rng, 60, 1), 10
        )
    report = tcoh("tune", model, *tmp_path.glob("*.mp4"), f"--out={model}").out
    assert "skipped 1 like others.\nLearned from none.\nLeft alone 119" in report
    assert (~load_model(model).knowledge.learned).sum() == 119


def test_fit_names_the_classes_that_it_cannot_tell_apart(tcoh, toys, tmp_path):
    folder = shutil.copytree(toys / "labelled", tmp_path / "labelled")
    shutil.copytree(folder / "plane", folder / "twin")
    result = tcoh("fit", folder, f"--out={tmp_path}/m", HISTOGRAMS)
    assert result.code == 0
    assert [line.split(".")[0] for line in result.err.splitlines() if "Warning" in line] == [
        "Warning: cannot tell plane from twin"
    ]


@pytest.mark.parametrize("failure", [OSError, RuntimeError, ImportError])
def test_without_its_download_no_model_is_made(tcoh, toys, tmp_path, monkeypatch, failure):
    def blocked(*_, **__):
        raise failure("blocked")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", blocked)
    model, clips = tmp_path / "model", toys / "labelled"
    for command in (["fit", clips, f"--out={model}"], ["review", model, clips]):
        code, _, said = tcoh(*command)
        assert (code, "--weights" in said, "--backbone=histograms" in said) == (2, True, True)
    assert not list(tmp_path.iterdir())


def test_balanced_accuracy_weighs_the_classes_equally(tcoh, toys, tmp_path):
    for name, copies in (("car", 3), ("plane", 1)):
        (tmp_path / name).mkdir()
        for number in range(copies):
            shutil.copy(toys / "labelled/car/clip.mp4", tmp_path / name / f"{number}.mp4")
    scores = json.loads(tcoh("evaluate", toys / "fitted", tmp_path).out)
    assert (scores["accuracy"], scores["balanced_accuracy"]) == (0.75, 0.5)


def room(rng, opening, light=1.0, grey=False):
    """A fixed camera's view of a door, from shut (0) to open (1)."""
    pixels = np.kron(np.random.default_rng(5).uniform(70, 190, (8, 8, 3)), np.ones((8, 8, 1)))
    pixels[14:52, 22:42] = 25
    pixels[14:52, 22 : 42 - round(20 * opening)] = (170, 120, 70)
    pixels = light * (pixels.mean(axis=2, keepdims=True) if grey else pixels)
    return (pixels + rng.normal(0, 2, (64, 64, 3))).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("change", ["none", "dusk", "night mode"])
@pytest.mark.parametrize("command", ["tune", pytest.param("watch", marks=pytest.mark.slow)])
def test_a_swinging_door_and_a_change_of_light_teach_no_wrong_class(tcoh, tmp_path, change, command):
    rng, swing = np.random.default_rng(0), list(np.linspace(0, 1, 8))
    for opening, name in enumerate(("a shut", "b open")):
        (tmp_path / "labelled" / name).mkdir(parents=True)
        write_video(tmp_path / "labelled" / name / "clip.mp4", [room(rng, opening) for _ in range(20)], 10)
    openings = np.array(([0] * 70 + swing + [1] * 14 + swing[::-1]) * 3)
    lights = np.linspace(1, 0.3 if change == "dusk" else 1, len(openings))
    frames = [room(rng, openings[t], lights[t], change == "night mode" and t > 140) for t in range(300)]
    write_video(tmp_path / "day.mp4", frames, 10)
    tcoh("fit", tmp_path / "labelled", f"--out={tmp_path}/m", HISTOGRAMS)
    assert tcoh(command, tmp_path / "m", tmp_path / "day.mp4", f"--out={tmp_path}/m").code == 0

    lines = tcoh("predict", tmp_path / "m", tmp_path / "day.mp4").out.splitlines()[1:]
    opened, plain = np.array(["b open" in line for line in lines]), np.isin(openings, (0, 1))
    np.testing.assert_array_equal(opened[plain], openings[plain])


@pytest.mark.slow
def test_pauses_between_the_movements_of_a_new_place_cost_few_frames_and_no_accuracy(tcoh, toys, tmp_path):
    (day,) = find_sources([str(toys / "unlabelled/day1.mp4")])
    pictures = [frame.pixels for frame in read_frames(day, size=96)]
    write_video(
        tmp_path / "v.mp4", np.repeat(pictures, [100 if t % 30 == 29 else 1 for t in range(300)], 0), 10
    )
    for name, video in (("paused", tmp_path / "v.mp4"), ("plain", day.name)):
        assert tcoh("tune", toys / "fitted", video, f"--out={tmp_path / name}").code == 0
    assert len(load_model(tmp_path / "paused").knowledge.archive.embeddings) < 600  # Of 1,290.
    assert (
        score(tcoh, tmp_path / "paused", toys / "test")
        > score(tcoh, tmp_path / "plain", toys / "test") - 0.03
    )
