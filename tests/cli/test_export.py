import csv
import dataclasses
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image, ImageSequence

from tcoh.classifier.files.container import file_of, load_model, write_file
from tcoh.cli.main import main
from tcoh.data.footage import WHOLE, Framing, Region, write_video
from tcoh.data.footage.square import Scaler
from tcoh.data.places import read_folder
from tcoh.data.toys import samples
from tcoh.export.framing import squares_of
from tcoh.onnx.nodes import cast, graph_input, op, to_model

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/samples"
MODEL, GIF = SAMPLES / "model_3.tcoh", SAMPLES / "model_1.gif"
REGIONS = (Region("left", 0, 5, 75, 85), Region("bøth", 25, 0, 135, 90), Region("dot", 159, 89, 1, 1))
DRAWN = Framing(regions=REGIONS, drawn_on=(160, 90))
BARE = "import sys; sys.modules.update(jax=None, jaxlib=None, flax=None, tcoh=None, onnx=None)\n"


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    """Three labelled toys, and wide pictures of them in the same place and in another."""
    folder, rng = tmp_path_factory.mktemp("toys"), np.random.default_rng(0)
    (folder / "pictures").mkdir()
    for name, toy in list(samples.make_toys(rng).items())[:3]:
        (folder / "labelled" / name).mkdir(parents=True)
        write_video(
            folder / "labelled" / name / "clip.mp4", samples.film_turn(toy, samples.STUDIO, rng, 8), 10
        )
        for number, place in enumerate((samples.STUDIO, samples.NEW_PLACES["garden"])):
            (frame,) = samples.film_turn(toy, place, rng, 1)
            Image.fromarray(frame).resize((320, 180)).save(folder / f"pictures/{name}{number}.png")
    return folder


@pytest.fixture(scope="module")
def fitted(toys):
    assert main(["fit", str(toys / "labelled"), "--backbone=histograms", f"--out={toys / 'model'}"]) == 0
    return toys / "model"


def run(path, pictures):
    session = onnxruntime.InferenceSession(path)
    return np.concatenate(
        [session.run(["probabilities"], {"image": np.asarray(picture)[None]})[0] for picture in pictures]
    )


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def assert_like_rows(path, pictures, printed):
    rows, found = list(csv.DictReader(io.StringIO(printed))), run(path, pictures)
    assert [metadata(path)["classes"][label] for label in found.argmax(axis=1)] == [
        row["label"] for row in rows
    ]
    assert found.max(axis=1) == pytest.approx([float(row["confidence"]) for row in rows], abs=0.02)
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-5)


def assert_like_predict(tcoh, model, path, folder):
    files = sorted(folder.iterdir())
    assert_like_rows(path, map(Image.open, files), tcoh("predict", model, *files).out)


def cutter(framing, side):
    squares = squares_of(graph_input("image", np.uint8, (1, "height", "width", 3)), framing, side)
    model = to_model({"squares": cast(squares, np.float32)})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda picture: session.run(None, {"image": picture[None]})[0]


@pytest.mark.parametrize("side", [32, 112])
@pytest.mark.parametrize(
    ("framing", "shapes"),
    [
        (WHOLE, [(1, 1), (2, 9), (32, 32), (33, 47), (112, 60), (641, 480), (1920, 1080), (4000, 30)]),
        (Framing(aspect=1), [(1, 5), (32, 32), (47, 32), (200, 333)]),
        (DRAWN, [(160, 90), (16, 9), (80, 45), (240, 135), (854, 480)]),
        (Framing(regions=REGIONS), [(160, 90), (200, 300)]),
    ],
)
def test_pictures_are_cut_and_scaled_as_ffmpeg_does(framing, shapes, side):
    cut = cutter(framing, side)
    for width, height in shapes:
        noise = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
        errors = cut(noise) - [
            frame.pixels for frame in Scaler(side).cut(Image.fromarray(noise), framing, "")
        ]
        assert abs(errors).max() <= 2
        assert abs(errors).mean() < 0.1


@pytest.mark.parametrize(
    ("framing", "message"),
    [(DRAWN, "the regions are for 160x90"), (Framing(regions=REGIONS), "reaches outside the picture")],
)
def test_a_picture_that_the_regions_do_not_fit_is_an_error(framing, message):
    with pytest.raises(Exception, match=message):
        cutter(framing, 32)(np.zeros((150, 150, 3), np.uint8))


def test_the_docs_example_runs_without_jax_or_tcoh(tcoh, toys, fitted, tmp_path):
    done = tcoh("export", fitted, toys / "pictures", f"--out={tmp_path / 'model.onnx'}")
    assert "agrees with predict on 6 of 6 frames" in done.out
    assert_like_predict(tcoh, fitted, tmp_path / "model.onnx", toys / "pictures")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert [
        (port.name, port.type, port.shape) for port in (*session.get_inputs(), *session.get_outputs())
    ] == [
        ("image", "tensor(uint8)", [1, "height", "width", 3]),
        ("probabilities", "tensor(float)", [1, 3]),
    ]
    assert list(metadata(tmp_path / "model.onnx")) == ["classes"]

    _, example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/camera.md").read_text("utf-8"), re.DOTALL)
    for name in metadata(tmp_path / "model.onnx")["classes"][:2]:
        (tmp_path / "picture.png").write_bytes((toys / f"pictures/{name}0.png").read_bytes())
        printed = subprocess.check_output([sys.executable, "-c", BARE + example], cwd=tmp_path, text=True)
        assert printed == f"{name}\n"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_old_model_gives_its_stored_predictions_from_the_centre(tcoh, tmp_path, version):
    """Format 1 has SST-M's memory."""
    done = tcoh("export", SAMPLES / f"model_{version}.tcoh", f"--out={tmp_path / 'm.onnx'}", "--frames=5")
    assert "of 5 rendered frames" in done.out
    assert "not your classes" in done.out
    with Image.open(GIF) as video:
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(video)]
    wide = [np.pad(frame, ((0, 0), (20, 20), (0, 0)), constant_values=255) for frame in frames]
    assert_like_rows(tmp_path / "m.onnx", wide, (SAMPLES / f"model_{version}.csv").read_text("utf-8"))


def test_each_region_has_a_row(tcoh, toys, fitted, tmp_path):
    model, out = tmp_path / "model", tmp_path / "m.onnx"
    write_file(file_of(dataclasses.replace(load_model(fitted), framing=DRAWN)), model)
    assert "of 42 rendered frames" in tcoh("export", model, f"--out={out}").out
    assert "on 9 of 9 frames" in tcoh("export", model, toys / "pictures", f"--out={out}", "--frames=8").out
    assert metadata(out)["regions"] == ["left", "bøth", "dot"]
    assert_like_predict(tcoh, model, out, toys / "pictures")
    refused = tcoh("export", model, toys / "labelled", f"--out={out}")
    assert refused.code == 2
    assert "the regions are for 160x90" in refused.err


def test_int8_with_no_network_says_that_it_is_only_smaller(tcoh, toys, tmp_path):
    model, out = tmp_path / "model", tmp_path / "m.onnx"
    tcoh("fit", toys / "labelled", "--backbone=gradients", f"--out={model}")
    printed = tcoh("export", model, toys / "labelled", f"--out={out}", "--int8", "--frames=10").out
    assert printed.count("on 8 of 8 frames") == 2  # Every third of 24.
    assert "gains no speed" in printed
    small, large = map(float, re.findall(r"([\d.]+) MB", printed))
    assert small == round(out.stat().st_size / 1e6, 1) < 0.6 * large
    assert_like_predict(tcoh, model, out, toys / "pictures")


def test_the_check_notices_a_wrong_graph(tcoh, toys, fitted, tmp_path, monkeypatch):
    def blackened(*arguments):
        squares = squares_of(*arguments)
        return dataclasses.replace(op("Min", squares, np.uint8(0)), shape=squares.shape)

    monkeypatch.setattr("tcoh.export.writing.squares_of", blackened)
    printed = tcoh("export", fitted, toys / "labelled", f"--out={tmp_path / 'm.onnx'}").out
    assert "on 8 of 24 frames" in printed
    assert "under 99 %" in printed


@pytest.mark.parametrize(
    "content", [MODEL.read_bytes(), GIF.read_bytes(), b"\x08\x01", b"\x08notes"], ids=len
)
def test_only_an_onnx_file_is_replaced(tcoh, tmp_path, content):
    (out := tmp_path / "m.onnx").write_bytes(content)
    done = tcoh("export", MODEL, f"--out={out}")
    assert done.code == 2
    assert "is not an ONNX file. Choose another --out" in done.err
    assert out.read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([MODEL], "--out is required"),
        ([MODEL, "--out=."], "it is a folder"),
        ([MODEL, "--out=m.onnx", "--frames=0"], "--frames"),
        ([MODEL, "absent.mp4", "--out=m.onnx"], "absent.mp4"),
        ([GIF, "--out=m.onnx"], "model_1.gif"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tcoh, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = tcoh("export", *arguments)
    assert done.code == 2
    assert message in done.err
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("pretrained")
def test_the_default_backbone_agrees_in_floats_and_in_8_bits(tcoh, toys, tmp_path):
    model, out = tmp_path / "model", tmp_path / "m.onnx"
    tcoh("fit", toys / "labelled", f"--out={model}")
    printed = tcoh("export", model, toys / "pictures", f"--out={out}", "--int8").out
    small, large = map(float, re.findall(r"([\d.]+) MB", printed))
    assert small < 0.3 * large
    assert float(re.findall(r"more than (\d\.\d+)", printed)[1]) < 0.02
    files = sorted((toys / "pictures").iterdir())
    rows = list(csv.DictReader(io.StringIO(tcoh("predict", model, *files).out)))
    labels = np.array([metadata(out)["classes"].index(row["label"]) for row in rows])
    found, confidence = run(out, map(Image.open, files)), np.float32([row["confidence"] for row in rows])
    assert found[range(6), labels] == pytest.approx(confidence, abs=0.06)
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-5)
    # One picture is a near tie, which 8 bits round either way, depending on the processor.
    agrees, is_clear = found.argmax(axis=1) == labels, confidence > 0.56
    assert (is_clear.sum(), agrees[is_clear].sum()) == (5, 5)
    assert re.findall(r"on (\d) of 6 frames", printed) == [str(agrees.sum()), "6"]


def test_real_frames_of_new_people_agree(tcoh, real_data, tmp_path):
    clips = read_folder(real_data / "footage/gestures", "none").clips
    people = sorted({clip.paths[0].parents[2] for clip in clips})
    tcoh("fit", people[0], "--backbone=histograms", f"--out={tmp_path / 'model'}")
    tcoh("export", tmp_path / "model", f"--out={tmp_path / 'm.onnx'}", "--frames=1")
    files = [path for clip in clips for path in clip.paths][::4]
    rows = csv.DictReader(io.StringIO(tcoh("predict", tmp_path / "model", *files).out))
    found = run(tmp_path / "m.onnx", (Image.open(file).convert("RGB") for file in files)).argmax(axis=1)
    labels = np.array(metadata(tmp_path / "m.onnx")["classes"])[found]
    assert np.mean(labels == [row["label"] for row in rows]) >= 0.99
