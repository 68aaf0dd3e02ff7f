"""Several cameras and models in one process."""

import contextlib
import csv
import io
import json
import shutil
import signal
import threading
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from tcoh.classifier.files.container import load_model
from tcoh.cli.arguments import parse
from tcoh.cli.watch_config import read_config
from tcoh.cli.watch_plans import FLAGS, Value
from tcoh.data.footage import video, write_video
from tcoh.features import registry
from tcoh.watch.sensor import Outputs
from tcoh.watch.service import Service

CONFIG = """\
hold: 1
cameras:
  drive:
    source: clips/drive.mp4
    models: [gate.tcoh, bins.tcoh]
  on:
    source: clips/back.mp4
    models:
      - door.tcoh
    lag: 0
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, fitted, door):
    """The drive sees two doors, of which each of its models watches one."""
    from tcoh.cli.main import main

    (folder := tmp_path_factory.mktemp("site") / "clips").mkdir()
    left, right = ["shut"] * 20 + ["open"] * 20, ["open"] * 30 + ["shut"] * 10
    write_video(
        folder / "drive.mp4", (np.hstack([door(a), door(b)]) for a, b in zip(left, right, strict=True)), 5
    )
    write_video(folder / "back.mp4", map(door, right), 5)
    shutil.copy(fitted, folder.with_name("door.tcoh"))
    for name, x in (("gate", 0), ("bins", 64)):
        assert (
            main(["tune", str(fitted), f"--region={name}:{x},0,64,36", f"--out={folder.parent}/{name}.tcoh"])
            == 0
        )
    return folder.parent


@pytest.fixture
def config(site, tmp_path):
    def write(text=CONFIG):
        (file := shutil.copytree(site, tmp_path / "site", dirs_exist_ok=True) / "cameras.yaml").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return file

    return write


def plans_of(file, **overrides):
    return read_config(
        file, parse("usage", [], FLAGS)[0], {name: Value(value) for name, value in overrides.items()}
    )[0]


def states(result):
    found = {}
    for event in map(json.loads, result.out.splitlines()):
        found.setdefault((event["camera"], event["model"]), []).append(event["label"])
    return found


def test_each_stream_is_decoded_once_for_all_its_models(tcoh, config, monkeypatch):
    decoded, decode = [], video.decode_pictures
    monkeypatch.setattr(
        video,
        "decode_pictures",
        lambda *args, **named: decoded.append(args[1].name) or decode(*args, **named),
    )
    result = tcoh("watch", f"--config={(file := config())}")
    assert result.code == 0, result.err
    assert states(result) == {
        ("drive", "gate"): ["shut", "open"],
        ("drive", "bins"): ["open", "shut"],
        ("on", "door"): ["open", "shut"],
    }
    assert sorted(Path(name).name for name in decoded) == ["back.mp4", "drive.mp4"]
    for name, clip in (("gate", "drive"), ("bins", "drive"), ("door", "back")):
        assert load_model(file.with_name(f"{name}.tcoh")).history[0].description.endswith(f"{clip}.mp4")


def test_rows_name_their_camera_and_model(tcoh, config):
    rows = list(
        csv.DictReader(io.StringIO(tcoh("watch", f"--config={config()}", "--noevents", "--nosave").out))
    )
    assert sorted((row["camera"], row["model"], row["region"]) for row in rows) == sorted(
        [("drive", "gate", "gate"), ("drive", "bins", "bins"), ("on", "door", "")] * 40
    )


def test_two_cameras_can_share_a_model(tcoh, config):
    file = config(
        CONFIG.replace("drive.mp4", "back.mp4").replace("[gate.tcoh, bins.tcoh]", "clips/../door.tcoh")
    )
    result = tcoh("watch", f"--config={file}")
    assert states(result) == {("drive", "door"): ["open", "shut"], ("on", "door"): ["open", "shut"]}
    assert (result.err.count("Saved"), len(load_model(file.with_name("door.tcoh")).history)) == (1, 1)


@pytest.mark.parametrize(("broken", "survivors"), [("camera", {"door"}), ("model", {"bins", "door"})])
def test_a_failure_leaves_the_others_running(tcoh, config, broken, survivors):
    file = config()
    if broken == "camera":
        (file.parent / "clips/drive.mp4").write_bytes(b"not a video")
    else:
        gate = file.with_name("gate.tcoh")
        assert tcoh("tune", gate, "--region=far:500,0,64,36", f"--out={gate}").code == 0
    result = tcoh("watch", f"--config={file}", "--nosave")
    assert (result.code, {model for _, model in states(result)}, result.err.count("It has stopped")) == (
        2,
        survivors,
        1,
    )
    assert all(len(labels) == 2 for labels in states(result).values())


@pytest.mark.usefixtures("pretrained")
def test_the_backbone_is_loaded_once(tcoh, config, fitted, monkeypatch):

    file = config()
    for name, size in (("gate", 56), ("door", 70)):
        out = f"--out={file.with_name(f'{name}.tcoh')}"
        assert tcoh("fit", fitted.parent / "labelled", f"--size={size}", "--nocrop", out).code == 0
    shutil.copy(file.with_name("gate.tcoh"), file.with_name("bins.tcoh"))
    loads, load = [], registry.load_pretrained
    monkeypatch.setattr(
        registry, "load_pretrained", lambda *args, **named: loads.append(1) or load(*args, **named)
    )
    with contextlib.ExitStack() as stack:
        gate, bins, door = (
            tuner.model.encoder
            for tuner in Service(
                plans_of(file), Outputs(id, id, id), stack, threading.Event()
            ).tuners.values()
        )
    assert (len(loads), gate is bins, gate.weights is door.weights, door.size) == (1, True, True, 70)


def test_a_flag_overrides_a_camera_which_overrides_the_top(config, monkeypatch):
    monkeypatch.setenv("DRIVE_PASSWORD", "p@ss/#1")
    monkeypatch.setenv("TCOH_CAMERA_PASSWORD", "shared")
    text = CONFIG.replace("clips/drive.mp4", "rtsp://admin:${DRIVE_PASSWORD}@127.0.0.1/a")
    file = config("lag: 3\nfps: 2\nunknown: off\n" + text.replace("clips/back.mp4", "rtsp://me@127.0.0.1/b"))
    assert [
        (plan.settings.lag, plan.settings.fps, plan.settings.unknown) for plan in plans_of(file, fps=5)
    ] == [
        (3, 5, False),
        (0, 5, False),
    ]
    assert [plan.source.address.password for plan in plans_of(file)] == ["p@ss/#1", "shared"]


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\r\n").encode(),
        f"---\n# Mine\n{CONFIG.replace(chr(10), '  # a note' + chr(10))}".strip().encode(),
    ],
    ids=["mark", "UTF-16", "CRLF", "comments"],
)
def test_a_config_is_the_same_however_it_is_saved(config, saved):
    assert plans_of(config(saved)) == plans_of(config())


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("hold: 1", "hold: soon", 1, "hold must be a number from 0"),
        ("hold: 1", "hold: nan", 1, "hold must be a number"),
        ("hold: 1", "hold:", 1, "hold must be a number"),
        ("hold: 1", "events: maybe", 1, "true or false"),
        ("hold: 1", "mqtt: tcoh:hunter2@broker", 1, "must be an address"),
        ("hold: 1", "out: one.tcoh", 1, "one model"),
        ("hold: 1", "review: true\nsave: false", 2, "cannot be turned off"),
        ("lag: 0", "review: true\n    out: other.tcoh", 9, "each start would replace"),
        ("lag: 0", "out: bins.tcoh", 9, "the same `out`"),
        ("lag: 0", "lag: 500", 10, "whole number from 0 to 128"),
        ("lag: 0", "lags: 0", 10, "Did you mean 'lag'?"),
        ("lag: 0", "port: 8000", 10, "for all the cameras"),
        ("lag: 0", "rtsp://admin:hunter2@host/a: 0", 10, "expected a name"),
        ("    lag: 0", "\tlag: 0", 10, "not YAML"),
        ("  on:", "  drive:", 6, "given twice"),
        ("    source: clips/back.mp4\n", "", 7, "`source` is missing"),
        ("clips/back.mp4", "clips/lost.mp4", 7, "no such file"),
        ("clips/back.mp4", "", 7, "expected a path"),
        ("clips/back.mp4", "rtps://admin:hunter2@host/a", 7, "must be an address"),
        ("clips/back.mp4", "rtsp://admin:hunter2: @host/a", 7, "not YAML"),
        ("clips/back.mp4", "rtsp://admin:${NOT_SET}@host/a", 7, "NOT_SET is not set"),
        ("- door.tcoh", "- lost.tcoh", 9, "no such model"),
        ("- door.tcoh", "- cameras.yaml", 9, "not a tcoh model"),
        ("- door.tcoh", "- gate.tcoh\n    save: false", 9, "in another way at"),
        ("gate.tcoh, bins.tcoh", "", 5, "one model or more"),
        ("gate.tcoh, bins.tcoh", "gate.tcoh, gate.tcoh", 5, "two models called gate"),
    ],
)
def test_a_mistake_is_named_by_its_line(tcoh, config, old, new, line, message):
    result = tcoh("watch", f"--config={config(CONFIG.replace(old, new))}")
    assert (result.code, result.out, "hunter2" in result.err) == (2, "", False)
    assert f"cameras.yaml, line {line}: " in result.err and message in result.err, result.err


@pytest.mark.slow
def test_the_health_check_follows_the_cameras(running, config, snapshots, free_port):
    def health():
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/health"
            ) as reply:
                return reply.status, json.load(reply)["online"]
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)["online"]
        except OSError:
            return None

    one, other, port = snapshots(), snapshots(), free_port()
    text = CONFIG.replace("clips/drive.mp4", one.url).replace("clips/back.mp4", other.url)
    watch = running("watch", f"--config={config(f'health: {port}{chr(10)}interval: 0.1{chr(10)}{text}')}")
    watch.until(lambda: health() == (200, 2))
    one.state, other.state = None, "open"
    watch.until(
        lambda: (
            health() == (200, 1) and any('"on"' in line and '"label": "open"' in line for line in watch.out)
        )
    )
    other.state = None
    watch.until(lambda: health() == (503, 0))
    assert watch.end(signal.SIGTERM) == 0


@pytest.mark.parametrize(
    ("setting", "expected"), [("", None), ("distil: yes", True), ("distil: false", False)]
)
def test_students_are_left_to_the_number_of_models_unless_a_config_says(tmp_path, setting, expected):
    (file := tmp_path / "cameras.yaml").write_text(
        f"{setting}\ncameras:\n  a: {{source: 'camera:0', models: a.tcoh}}\n"
    )
    (plan,), _ = read_config(file, parse("usage", [], FLAGS)[0], {})
    assert [model.distils for model in plan.models.values()] == [expected]
