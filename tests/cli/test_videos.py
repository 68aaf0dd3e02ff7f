import csv
import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import av
import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tcoh.classifier.files import container
from tcoh.classifier.files.container import load_model
from tcoh.classifier.files.states import knowledge_of
from tcoh.classifier.learning import Tuner
from tcoh.classifier.predictions import Reading
from tcoh.classifier.smoothing import Smoother
from tcoh.cli.main import main
from tcoh.data.footage import Frame, find_sources, read_all, read_frames, write_video
from tcoh.data.toys import samples
from tcoh.errors import InputError
from tcoh.features import registry
from tcoh.methods.sst_m.state import LABELLED
from tcoh.strategies import sst_s_causal
from tcoh.watch.loop import Loop

SAMPLES = Path(__file__).parents[1] / "samples"
BACKDROP = np.full((96, 96, 3), (158, 184, 204), np.uint8)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Toys that are labelled, streamed and tested in one place."""
    folder, rng = tmp_path_factory.mktemp("videos"), np.random.default_rng(0)
    toys = samples.make_toys(rng)
    for name, toy in toys.items():
        for part, frames in (("labelled", 10), ("test", 72)):
            (folder / part / name).mkdir(parents=True)
            write_video(
                folder / part / name / "clip.mp4", samples.film_turn(toy, samples.STUDIO, rng, frames), 10
            )
    (folder / "unlabelled").mkdir()
    for day in ("day1", "day2"):
        write_video(folder / f"unlabelled/{day}.mp4", samples.film_day(toys, samples.STUDIO, rng), 10)
    return folder


def fit(labelled, out):
    assert main(["fit", str(labelled), f"--out={out}", "--capacity=600", "--backbone=histograms"]) == 0


@pytest.fixture(scope="module")
def footage(videos, tmp_path_factory):
    """The videos, a model fitted to them, and that model tuned."""
    folder = shutil.copytree(videos, tmp_path_factory.mktemp("footage") / "a b,é")
    fit(folder / "labelled", folder / "fitted")
    assert main(["tune", f"{folder}/fitted", f"{folder}/unlabelled", f"--out={folder}/tuned"]) == 0
    return folder


@pytest.fixture
def model(footage, tmp_path):
    return shutil.copy(footage / "tuned", tmp_path / "model")


def frames_of(path):
    return [frame.pixels for frame in read_frames(find_sources([str(path)])[0], size=96)]


def rows(result):
    assert result.code == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


def state_before(model):
    return knowledge_of(model.history[0].state, model.encoder.backbone)


def same_knowledge(one, other):
    return jax.tree.all(jax.tree.map(np.array_equal, one, other))


def stranger():
    return np.kron(np.random.default_rng(0).integers(256, size=(6, 6, 3)), np.ones((16, 16, 1))).astype(
        np.uint8
    )


def test_tuning_removes_most_errors(tcoh, footage, tmp_path):
    before = json.loads(tcoh("evaluate", footage / "fitted", footage / "test").out)
    after = json.loads(
        tcoh("evaluate", footage / "tuned", footage / "test", f"--confusion={tmp_path}/c.png").out
    )
    assert 0.6 < before["accuracy"] < 0.95
    assert 1 - after["accuracy"] < (1 - before["accuracy"]) / 2
    assert before["accuracy"] == pytest.approx(np.mean(list(before["per_class"].values())))
    assert before["frames"] == 360
    assert list(before) == ["accuracy", "balanced_accuracy", "frames", "per_class"]
    assert Image.open(tmp_path / "c.png").format == "PNG"


def test_predict_by_frame_smoothed_and_by_clip(tcoh, footage, model, tmp_path):
    clips = [frames_of(footage / f"test/{name}/clip.mp4")[:20] for name in ("car", "figure", "plane")]
    clips[1][10] = clips[0][0]
    write_video(video := tmp_path / "three.mp4", np.concatenate(clips), 10)
    truth = ["car"] * 20 + ["figure"] * 20 + ["plane"] * 20
    plain = rows(tcoh("predict", model, video))
    assert list(plain[0]) == ["source", "frame", "seconds", "label", "confidence"]
    assert [row["label"] for row in plain] == [*truth[:30], "car", *truth[31:]]
    assert [row["label"] for row in rows(tcoh("predict", model, video, "--smooth"))] == truth
    segments = [
        (row["frame"], row["seconds"], row["label"])
        for row in rows(tcoh("predict", model, video, "--segments"))
    ]
    assert segments == [("0", "0.0", "car"), ("20", "2.0", "figure"), ("40", "4.0", "plane")]
    assert len(rows(tcoh("predict", model, video, "--fps=5"))) == 30


@pytest.fixture
def with_stranger(footage, tmp_path):
    car = frames_of(footage / "test/car/clip.mp4")[:10]
    write_video(video := tmp_path / "v.mp4", [*car, *[BACKDROP] * 10, *car, *[stranger()] * 25], 10)
    return video


def test_an_empty_scene_and_a_stranger_get_no_class(tcoh, model, with_stranger, tmp_path):
    segments = rows(tcoh("predict", model, with_stranger, "--unknown", "--segments"))
    assert [(row["frame"], row["label"]) for row in segments] == [
        ("0", "car"),
        ("10", ""),
        ("20", "car"),
        ("30", ""),
    ]
    assert "10 empty" in tcoh("tune", model, with_stranger, f"--out={model}").out
    assert tcoh("timeline", model, with_stranger, f"--out={tmp_path}/t.png").code == 0
    assert Image.open(tmp_path / "t.png").width > 1000


@pytest.mark.xfail(reason="SST-P can take a stranger for part of a trusted place", raises=AssertionError)
def test_a_stranger_gets_no_class_after_tuning_on_it(tcoh, model, with_stranger):
    tcoh("tune", model, with_stranger, f"--out={model}")
    assert [row["label"] for row in rows(tcoh("predict", model, with_stranger, "--unknown"))][30:] == [
        ""
    ] * 25


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Glyph")
def test_a_new_class_with_an_awkward_name_and_undo(tcoh, footage, model, tmp_path):
    name = '=1+1, "$x^$" 猫'
    (folder := tmp_path / "more" / name).mkdir(parents=True)
    Image.fromarray(stranger()).save(folder / "one.PNG")
    (folder / "notes.txt").write_text("hello")
    tuned = tcoh("tune", model, f"--labelled={folder.parent}", f"--out={model}")
    assert f"New classes: {name}" in tuned.out
    assert "notes.txt" in tuned.err
    assert [row["label"] for row in rows(tcoh("predict", model, folder))] == [f"'{name}"]
    scores = tcoh("evaluate", model, folder.parent, f"--confusion={tmp_path}/c.png")
    assert json.loads(scores.out)["per_class"] == {name: 1}
    assert tcoh("undo", model).code == 0
    assert same_knowledge(load_model(model).knowledge, load_model(footage / "tuned").knowledge)
    assert tcoh("undo", model).code == 0
    assert same_knowledge(load_model(model).knowledge, load_model(footage / "fitted").knowledge)
    assert "nothing to undo" in tcoh("undo", model).err


@pytest.mark.slow
def test_tuning_in_two_calls_works_like_one(tcoh, footage, tmp_path):
    shutil.copy(footage / "fitted", model := tmp_path / "model")
    for day in ("day1", "day2"):
        report = tcoh("tune", model, footage / f"unlabelled/{day}.mp4", f"--out={model}").out
        assert "Read 600 frames" in report
    found = accuracy(tcoh, model, footage)
    assert found > 0.93  # It takes one side of the car for the animal.
    assert found >= accuracy(tcoh, footage / "tuned", footage) - 0.01


def accuracy(tcoh, model, footage):
    return json.loads(tcoh("evaluate", model, footage / "test").out)["accuracy"]


@pytest.mark.slow
def test_an_empty_scene_in_every_labelled_clip_does_not_stop_tuning(tcoh, footage, tmp_path):
    for folder in (footage / "labelled").iterdir():
        (copy := tmp_path / "labelled" / folder.name).mkdir(parents=True)
        write_video(copy / "clip.mp4", [BACKDROP] * 2 + frames_of(folder / "clip.mp4"), 10)
    fit(tmp_path / "labelled", tmp_path / "m")
    before = accuracy(tcoh, tmp_path / "m", footage)
    tcoh("tune", tmp_path / "m", footage / "unlabelled", f"--out={tmp_path}/m")
    assert accuracy(tcoh, tmp_path / "m", footage) > before + 0.1


def test_a_correction_replaces_an_earlier_label(tcoh, footage, tmp_path):
    wrong = shutil.copytree(footage / "labelled", tmp_path / "wrong")
    for one, other in (("car", "truck"), ("truck", "car")):
        shutil.copy(footage / f"labelled/{one}/clip.mp4", wrong / other)
    fit(wrong, tmp_path / "m")
    arguments = (footage / "unlabelled", f"--labelled={footage}/labelled", f"--out={tmp_path}/m")
    assert "They replace 20 " in tcoh("tune", tmp_path / "m", *arguments).out
    assert accuracy(tcoh, tmp_path / "m", footage) >= accuracy(tcoh, footage / "tuned", footage) - 0.02


def test_footage_with_no_cuts_gives_the_empty_scene_no_class(tcoh, footage, model, tmp_path):
    frames = []
    for folder in sorted((footage / "test").iterdir()):
        toy = np.array(frames_of(folder / "clip.mp4")[:40])
        shown = np.minimum(1, np.minimum(np.arange(40), np.arange(40)[::-1]) / 12)[:, None, None, None]
        frames += [*(shown * toy + (1 - shown) * BACKDROP).astype(np.uint8), *[BACKDROP] * 15]
    write_video(video := tmp_path / "fading.mp4", frames, 10)
    tcoh("tune", model, video, f"--out={model}")
    labels = [row["label"] for row in rows(tcoh("predict", model, video, "--unknown"))]
    assert (labels[12::55], labels[47::55]) == (["animal", "car", "figure", "plane", "truck"], [""] * 5)


def test_unrelated_photos_are_not_smoothed(tcoh, footage, model, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    toys = [frames_of(folder / "clip.mp4") for folder in sorted((footage / "test").iterdir())]
    for number in range(20):
        Image.fromarray(toys[number % 5][3 * number]).save(photos / f"{number}.png")
    plain, smoothed = (rows(tcoh("predict", model, photos, flag)) for flag in ("--nosmooth", "--smooth"))
    assert smoothed == plain


def test_watch_can_leave_the_model_alone(tcoh, footage, model):
    assert len(rows(tcoh("watch", model, footage / "test/car/clip.mp4", "--nosave", "--lag=0"))) == 72
    assert model.read_bytes() == (footage / "tuned").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tune model short.mp4 --out=model", "short.mp4"),
        ("tune model ok.mp4 missing.mp4 --out=model", "missing.mp4"),
        ("tune model ok.mp4 --out=ok.mp4", "ok.mp4 exists and is not a tcoh model"),
        ("tune model ok.mp4 --out=one", "it is a folder"),
        ("tune model ok.mp4 --out=model --fps=nan", "fps"),
        ("tune model ok.mp4 --out=model --fps=-1", "fps"),
        ("tune model --out=model", "nothing to learn"),
        ("tune model ok.mp4", "--out is required"),
        ("predict ok.mp4 ok.mp4", "ok.mp4: this file is damaged, or is not a tcoh model"),
        ("predict nothing ok.mp4", "nothing: no such model"),
        ("fit one --out=model", "only 'dog'"),
        ("fit empty --out=model", "'dog' has no videos"),
        ("evaluate model one", "no class 'dog'"),
        ("timeline model ok.mp4 --out=model", "must end in .png"),
        ("watch model short.mp4", "short.mp4"),
        ("samples one", "not an empty folder"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(tcoh, footage, model, monkeypatch, arguments, message):
    monkeypatch.chdir(model.parent)
    video = (footage / "test/car/clip.mp4").read_bytes()
    Path("one/dog").mkdir(parents=True)
    Path("empty/dog").mkdir(parents=True)
    for name, content in {
        "ok.mp4": video,
        "one/dog/a.mp4": video,
        "short.mp4": video[: len(video) // 2],
    }.items():
        Path(name).write_bytes(content)
    result = tcoh(*arguments.split())
    assert (result.code, message in result.err) == (2, True), result.err
    assert (model.read_bytes(), Path("ok.mp4").read_bytes()) == ((footage / "tuned").read_bytes(), video)


def test_a_full_disk_leaves_the_model_whole(tcoh, footage, model, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    result = tcoh("tune", model, footage / "test/car", f"--out={model}")
    assert f"cannot write {model}: No space" in result.err
    assert model.read_bytes() == (footage / "tuned").read_bytes()
    assert list(model.parent.iterdir()) == [model]


@pytest.mark.slow
def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    whole, rng = (SAMPLES / "model_1.tcoh").read_bytes(), np.random.default_rng(0)
    original, refused = load_model(SAMPLES / "model_1.tcoh"), 0
    places = [
        *range(0, 120, 3),
        *rng.integers(len(whole), size=40),
        *range(len(whole) - 2000, len(whole), 13),
    ]
    flipped = [whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :] for place in places]
    for content in [b"", whole[:1000], whole[:-1], *flipped]:
        (path := tmp_path / "broken").write_bytes(content)
        try:
            loaded = load_model(path)
        except InputError as error:
            refused += "broken" in str(error)
        else:
            assert same_knowledge(loaded.knowledge, original.knowledge)
            assert same_knowledge(state_before(loaded), state_before(original))
    assert refused > 100


def test_a_newer_format_is_refused_and_no_model_holds_a_pickle(tcoh, model, monkeypatch):
    with zipfile.ZipFile(model) as archive:
        assert not any(np.load(archive.open(name)).dtype.hasobject for name in archive.namelist())
    monkeypatch.setattr(container, "FORMAT_VERSION", 0)
    assert f"{model}: this model has format 5, and needs a newer tcoh" in tcoh("undo", model).err


@pytest.mark.parametrize("version", ["1", "2", "3", "4", "4_memory", "5"])
def test_a_stored_model_predicts_as_it_did_and_can_be_undone_and_tuned(tcoh, tmp_path, version):
    shutil.copy(SAMPLES / f"model_{version}.tcoh", model := tmp_path / "model")
    expected = list(csv.DictReader((SAMPLES / f"model_{version}.csv").read_text().splitlines()))
    before = tcoh("predict", model, SAMPLES / "model_1.gif")
    assert [row["label"] for row in rows(before)] == [row["label"] for row in expected]
    confidences = np.array(
        [[float(row["confidence"]) for row in table] for table in (rows(before), expected)]
    )
    np.testing.assert_allclose(*confidences, atol=0.01)

    assert tcoh("undo", model).code == tcoh("redo", model).code == 0  # It is now in today's format.
    assert tcoh("predict", model, SAMPLES / "model_1.gif").out == before.out
    assert tcoh("undo", model).code == 0
    assert tcoh("tune", model, SAMPLES / "model_1.gif", f"--out={model}").code == 0
    assert load_model(model).knowledge.classes == ("car", "plane")


@pytest.mark.parametrize("kind", ["student", "onnx"])
def test_a_stored_student_or_graph_predicts_as_it_did(tcoh, kind):
    expected = pd.read_csv(SAMPLES / f"model_5_{kind}.csv")
    found = pd.DataFrame(rows(tcoh("predict", SAMPLES / f"model_5_{kind}.tcoh", SAMPLES / "model_1.gif")))
    assert list(found.label) == list(expected.label)
    np.testing.assert_allclose(found.confidence.astype(float), expected.confidence, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1", "4_memory"])
def test_a_stored_memory_brings_its_frames_and_labels_and_goes_on_learning(tcoh, tmp_path, version):
    shutil.copy(SAMPLES / f"model_{version}.tcoh", model := tmp_path / "model")
    with np.load(model) as stored:
        kinds, values = (stored[f"knowledge/entries/{name}"] for name in ("kinds", "values"))
        (name,) = (name for name in stored if name.startswith("knowledge/entries/keys"))
        keys = stored[f"frames/{name.partition('@')[2]}"][stored[name]] if "@" in name else stored[name]
    had = np.column_stack([np.where(kinds == LABELLED, values.argmax(axis=1), -1), np.float16(keys)])[
        kinds > 0
    ]
    archive = load_model(model).knowledge.archive
    assert sorted(had.tolist()) == sorted(np.column_stack([archive.labels, archive.embeddings]).tolist())

    assert (
        "agrees with predict on 6 of 6"
        in tcoh("export", model, SAMPLES / "model_1.gif", "--frames=8", f"--out={tmp_path}/m.onnx").out
    )
    (folder := tmp_path / "more/car").mkdir(parents=True)
    Image.fromarray(stranger()).save(folder / "one.png")
    assert tcoh("tune", model, f"--labelled={folder.parent}", f"--out={model}").code == 0
    assert rows(tcoh("predict", model, folder / "one.png"))[0]["label"] == "car"


def test_undo_goes_back_past_a_stored_memory_to_every_view(tcoh, tmp_path):
    shutil.copy(SAMPLES / "model_4_memory.tcoh", model := tmp_path / "model")
    assert list(load_model(model).encoder.views) == ["colours"]
    assert tcoh("undo", model, "--steps=2").code == 0
    assert list(load_model(model).encoder.views) == ["edges", "colours", "scene colours"]


def test_default_thinning_keeps_short_clips_and_every_change(tmp_path):
    write_video(video := tmp_path / "v.mp4", [BACKDROP] * 31 + [stranger()] + [BACKDROP] * 10, 30)
    novel = [
        frame.index for frame in read_all(find_sources([str(video)]), 32, purpose="learn") if frame.novel
    ]
    assert novel == [*range(20), 21, 24, 27, 30, 31, 32, 33, 36, 39]


@pytest.mark.parametrize("length", [1, 7, 8, 29])
def test_streamed_smoothing_equals_the_strategy(length):
    outputs = np.random.default_rng(0).dirichlet([0.3] * 3, (2, length)).astype("f")
    readings = [
        Reading(Frame(BACKDROP, index, 30 * index, source=source), np.append(row, 0))
        for source in (0, 1)
        for index, row in enumerate(outputs[source])
    ]
    smoother = Smoother(unknown=False, lag=4, regions=1)
    smoothed = np.array([reading.beliefs for reading in [*smoother.feed(readings), *smoother.finish()]])
    expected = [sst_s_causal(output, lag=4, stay=np.exp(-30 / 300), floor=0.02) for output in outputs]
    np.testing.assert_allclose(smoothed[:, :3], np.vstack(expected), atol=1e-5)


def test_watch_predicts_within_its_lag_and_before_it_learns(footage):
    def watched(first_batch):
        tuner, found = Tuner(load_model(footage / "fitted"), first_batch=first_batch), []
        loop = Loop(tuner.model, lambda _, rows: tuner.add_footage(rows), lag=8, unknown=False)
        for frame in read_all(find_sources([f"{footage}/unlabelled/day1.mp4"]), 32, purpose="watch"):
            found += [(frame.index - one.frame.index, one.beliefs) for one in loop.feed(tuner.model, [frame])]
            loop.learn()
        return found + [(0, reading.beliefs) for reading in loop.finish()]

    (lags, learning), (_, frozen) = (zip(*watched(first_batch), strict=True) for first_batch in (128, 1000))
    assert (len(lags), max(lags)) == (600, 15)
    np.testing.assert_array_equal(learning[:120], frozen[:120])  # Frame 119 looks ahead to frame 127.
    assert not np.allclose(learning[128:], frozen[128:], atol=0.05)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_watch_saves_on_ctrl_c_while_a_pipe_is_silent(footage, tmp_path):
    stream = io.BytesIO()
    with (
        av.open(str(footage / "unlabelled/day1.mp4")) as source,
        av.open(stream, "w", format="mpegts") as copy,
    ):
        video = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = video
                copy.mux(packet)
    shutil.copy(footage / "fitted", model := tmp_path / "model")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "tcoh", "watch", model, "-"], **pipes) as process:
        process.stdin.write(stream.getvalue())
        process.stdin.flush()
        lines = [process.stdout.readline() for _ in range(200)]
        process.send_signal(signal.SIGINT)
        process.stdout.read()
        assert (process.wait(), b"Saved" in process.stderr.read()) == (0, True)
    assert lines[-1].startswith(b"-,198,19.8,")
    saved = load_model(model)
    assert same_knowledge(state_before(saved), load_model(footage / "fitted").knowledge)
    assert len(saved.knowledge.archive.labels) >= 250


@pytest.mark.usefixtures("pretrained")
def test_a_model_takes_its_weights_from_the_cache_until_it_is_packed(tcoh, videos, tmp_path, monkeypatch):
    small, packed = tmp_path / "small", tmp_path / "packed"
    flags = ("--backbone=dinov2-small", "--size=56", "--capacity=100", f"--out={small}")
    assert tcoh("fit", videos / "labelled", *flags).code == 0
    scores = tcoh("evaluate", small, videos / "test", "--fps=3").out
    assert json.loads(scores)["accuracy"] > 0.6
    assert tcoh("pack", small, f"--out={packed}").code == 0
    assert small.stat().st_size < 1e6 < 80e6 < packed.stat().st_size

    def offline(*_, **__):
        raise InputError("no network")

    other = {name: 2 * array for name, array in registry.load_pretrained().items()}
    for load, message in ((lambda *_, **__: other, "are not those"), (offline, "`tcoh pack`")):
        monkeypatch.setattr(registry, "load_pretrained", load)
        result = tcoh("evaluate", small, videos / "test")
        assert (result.code, message in result.err) == (2, True)
    assert tcoh("evaluate", packed, videos / "test", "--fps=3").out == scores
    assert tcoh("tune", packed, videos / "test/car", "--fps=3", f"--out={packed}").code == 0
    assert load_model(packed).self_contained
    assert tcoh("fit", videos / "labelled", "--backbone=histograms", f"--out={packed}").code == 0
    assert packed.stat().st_size < 100e6  # Its two earlier states share their weights.
    assert tcoh("undo", packed, "--steps=2").code == 0
    assert tcoh("evaluate", packed, videos / "test", "--fps=3").out == scores
