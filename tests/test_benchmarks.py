"""Runs each script in benchmarks/ on a little data, and checks what must hold at any size."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tcoh.data.footage import write_video

SCRIPTS = Path(__file__).parents[1] / "benchmarks"
ON_TOYS = "--data_dir={toys} --backbone=histograms --splits=1"


def test_every_script_has_a_test():
    runnable = {path.stem for path in SCRIPTS.glob("*.py") if "app.run(" in path.read_text("utf-8")}
    assert runnable - {"tables"} == set(re.findall(r"def test_(\w+)\(script", Path(__file__).read_text()))


def test_the_tables_in_the_docs_are_those_of_the_result_files():
    done = subprocess.run([sys.executable, SCRIPTS / "tables.py", "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def script(as_user, compile_once, toy_places, tmp_path, request):
    """Runs the script that the test is named after. It gives the numbers after some words, in their row."""

    def run(flags):
        (tmp_path / "footage").mkdir()
        (tmp_path / "footage/signs").symlink_to(toy_places)
        data = request.getfixturevalue("real_data").resolve() if "{data}" in flags else None
        arguments = (flag.format(data=data, toys=tmp_path) for flag in flags.split())
        path = SCRIPTS / f"{request.node.name.removeprefix('test_')}.py"
        printed = as_user(path, *arguments, XLA_FLAGS=os.environ["XLA_FLAGS"], **compile_once).stdout

        def row(words):
            cells = re.search(rf"\| {re.escape(words)} +\|(.*)", printed)[1].replace(",", "")
            return [float(number) for number in re.findall(r"\| *([+-]?[\d.]+)", "|" + cells)]

        return row

    return run


@pytest.mark.slow
def test_calibration(script):
    row = script(f"{ON_TOYS} --sets=signs")
    assert row("all") == row("signs")
    assert row("all")[3] > 30  # Histograms are sure and wrong in the toys' new places.


@pytest.mark.slow
def test_export(script):
    row = script("--data_dir={data} --sets=gestures --backbones=gradients --frames=3")
    assert row("float")[:4] == [3, 100, 100, 100]
    assert row("`--int8`")[4] == pytest.approx(row("float")[4] / 2, abs=0.2)


@pytest.mark.slow
def test_occlusion(script):
    row = script("--data_dir={data} --seeds=2 --frames=100")
    assert row("none")[0] > 75 > row("16 px, grey")[0] > 35


@pytest.mark.slow
def test_own_videos(script):
    nearest, fitted, tuned = script(
        "--data_dir={data} --sets=norb --backbone=histograms --orders=1 --batches=2"
    )("norb")
    assert 80 < nearest < fitted < tuned


@pytest.mark.slow
def test_precision(script):
    _, change, _, same = script(f"{ON_TOYS} --sets=signs --runs=1")("`tune`")
    assert (change, same) == (0, 100)  # Histograms have no network to round.


@pytest.mark.slow
def test_questions(script):
    row = script(f"{ON_TOYS} --tuned=signs --raw= --solve_every=14")
    tuned, random, chosen, every_label, _ = row("signs, 20 answers after `tune`")
    assert tuned + 30 < min(random, chosen, every_label)


@pytest.mark.slow
def test_review_speed(script):
    first, next_one, megabytes = script("--hours=0.003 --answers=2 --backbone=histograms")("0.003")
    assert min(first, next_one) > 0
    assert 100 < megabytes < 2000


@pytest.mark.slow
def test_run(script, tmp_path):
    row = script("--out=speed.csv --cases=htm_forward --samples=1")
    case, peer, share = (tmp_path / "speed.csv").read_text().splitlines()[1].split(",")
    assert (case, peer) == ("htm_forward", "matmul_limit")
    assert min(float(share), row("tcoh")[0], row("limit")[0]) > 0


@pytest.mark.slow
def test_scaling(script):
    row = script("--data_dir={data} --methods=memory/supt --rows=1 --batches=1")
    assert 200 < row("2 runs, 1,000 frames, 5 classes")[1] < 3000  # NORB's frames alone take 199 MB.


@pytest.mark.slow
def test_smoothing(script):
    row = script("--data_dir={data} --sets=norb --steps=60")
    assert row("sst_s") > row("CNN alone") > [30]


@pytest.mark.slow
def test_unbroken(script):
    parts = "--part=answers --part=habits --part=ablation"
    row = script(f"--data_dir={{data}} --tasks=trains/away --splits=1 --backbone=histograms {parts}")
    assert row("after `tune`") == row("one call") == row("defaults")
    assert row("a call for each video, last first") == row("balancing") == [0]  # It has two classes.
    assert row("after 10 answers") > [90]


@pytest.mark.slow
def test_waits(script):
    row = script("--backbone=histograms --parts=hours,cameras --hours=0.005 --seconds=1")
    assert row("0.005")[3] > 40  # Percent right, where chance is 20.
    cores, cameras, _ = row("all 30")
    assert cameras == pytest.approx(2 // cores, abs=1)


@pytest.mark.slow
def test_watch_day(script):
    assert min(script("--hours=0.05")("0.04375 to 0.05")[1:]) > 90


@pytest.mark.slow
@pytest.mark.usefixtures("pretrained")
def test_words(script):
    assert script("--data_dir={data} --sets=gestures --splits=1 --frames=9")("the default")[0] > 60


@pytest.mark.slow
def test_live_teaching(script):
    row = script("--data_dir={data} --tasks=trains/away --splits=1 --backbone=histograms --fixed=kerb")
    assert row("after 10 answers") > [90]
    assert row("knocked, and noticed") > [12] and row("not knocked, yet reported") == [0]


@pytest.mark.slow
def test_many_cameras(script):
    cores, megabytes, predicted, *_ = script("--backbone=histograms --cameras=2 --seconds=2 --frames=0")("0")
    assert min(cores, predicted) > 0 and 200 < megabytes < 1500


@pytest.mark.slow
def test_backbones(script, tmp_path):
    (tmp_path / "flags").write_text("--only=histograms, 32 px")
    row = script(
        "--data_dir={data} --out=all.csv --plot=all.png --flagfile=flags --sets=presence/home --splits=1"
    )
    milliseconds, mean, presence = row("histograms, 32 px")
    assert milliseconds > 0 and mean == presence > 80
    assert (tmp_path / "all.png").stat().st_size > 5000


@pytest.mark.slow
@pytest.mark.usefixtures("pretrained")
def test_distil(script):
    _, change, handed, *_ = script("--data_dir={data} --sets=trains/away --splits=1 --backbone=histograms")(
        "trains, away"
    )
    assert change > -3 and handed < 100


@pytest.mark.slow
def test_skimming(script):
    flags = "--data_dir={data} --sets=presence/home --splits=1 --opening=20 --backbone=histograms"
    share, whole, change = script(flags)("presence, home")
    assert (share, change) == (100, 0) and whole > 80  # Its picture changes too much to be skimmed.


def test_build_sets(script, tmp_path):
    """The sources are small files in the published layouts."""

    def picture(kind):
        Image.new("L" if kind == "PPM" else "RGB", (300, 150)).save(file := io.BytesIO(), kind)
        return file.getvalue()

    write_video(tmp_path / "day.mp4", np.zeros((30, 32, 32, 3), np.uint8), 10)
    marks = {"3": [[17, 0]], "5": [[17, 0], [60, 2]], "7": [[60, 2], [22, 1]], "8": [[-1, -1]]}
    tools = {
        "categories": {"instrument": {"0": "grasper", "1": "bipolar", "2": "hook"}},
        "annotations": marks,
    }
    sources = {
        "cycling.zip": {"z/GO1/labels.txt": "0\n0\n1\n"}
        | {f"z/GO1/frame_{k}.pgm": picture("PPM") for k in (1, 10, 4)},
        "tools.zip": {"c/labels/VID7.json": json.dumps(tools)}
        | {f"c/videos/VID7/{int(k):06}.png": picture("PNG") for k in marks},
        "trains.zip": {"t/internal/testdata/day.mp4": (tmp_path / "day.mp4").read_bytes()},
        "cutlery.tar.gz": {
            f"forky/forky-{name}.jpg": picture("JPEG") for name in ("01-0001", "01-0002", "test-01-0003")
        },
        "parking.zip": {
            f"A/{'busy' if k else 'free'}/20150703_08{5 * k:02}_7.jpg": picture("JPEG") for k in range(6)
        },
        "signs.zip": {
            f"GTSRB/Final_Training/Images/00004/00002_{k:05}.ppm": picture("PPM") for k in range(30)
        },
    }
    (tmp_path / "built/sources").mkdir(parents=True)
    for name, files in sources.items():
        with zipfile.ZipFile(tmp_path / "built/sources" / name, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
    row = script("--data_dir=built")

    def states(name):
        return pd.read_csv(tmp_path / f"built/{name}/states.csv")[["time", "state"]].values.tolist()

    assert states("natural/cycling") == [[0, "clear"], [0.1, "clear"], [0.3, "blocked"]]
    assert states("natural/tools") == [[3, "grasper_only"], [5, "hook"]]
    assert states("natural/trains")[8:10] == [[0.8, "clear"], [1.1, "train"]]
    (first, free), (second, busy) = states("footage/parking")
    assert (second - first, free, busy) == (1200, "free", "busy")
    assert (row("cutlery"), row("signs")) == ([2, 2], [6, 1])
    assert Image.open(tmp_path / "built/footage/signs/all/04/t02/00005.jpg").size == (64, 32)
