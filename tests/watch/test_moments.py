"""The store of events and unusual frames."""

import dataclasses
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tcoh.classifier.reading import Embedded
from tcoh.data.footage import Frame, write_video
from tcoh.errors import InputError
from tcoh.watch import moments as store
from tcoh.watch.moments import Moment, Moments, forget_expired

ROW = Embedded(Frame(np.full((2, 2, 3), 7, np.uint8), preview=bytes(10_000)), np.float32([1, 2]))
DAY = 86400


def moment(kind, age):
    return Moment(kind, "drive", "gate", [0, 0, 1, 1], [64, 36], "e", time=time.time() - age)


def test_an_events_picture_is_a_private_file_that_shows_it(tcoh, model, door, tmp_path):
    write_video(
        tmp_path / "a.mp4", [door(state, 0, 1280, 720) for state in ("shut", "open") for _ in range(8)], 2
    )
    command = ("watch", model, tmp_path / "a.mp4", "--events", "--nosave", f"--store={tmp_path}/store")
    events = list(map(json.loads, tcoh(*command).out.splitlines()))
    assert [event["label"] for event in events] == ["shut", "open"]
    for event in events:
        picture = Path(event["picture"])
        assert abs(np.asarray(Image.open(picture), int) - door(event["label"], 0, 640, 360)).mean() < 4
        assert [path.stat().st_mode & 0o077 for path in (picture.parent, *picture.parent.iterdir())] == [
            0
        ] * (1 + len([*picture.parent.iterdir()]))
    shutil.rmtree(tmp_path / "store")
    assert [json.loads(line)["picture"] for line in tcoh(*command, "--nopictures").out.splitlines()] == [
        None
    ] * 2
    assert not (tmp_path / "store").exists()

    (tmp_path / "store").touch()
    result = tcoh(*command)
    assert (result.code, len(result.out.splitlines()), result.err.count("not being kept")) == (0, 2, 1)


def test_it_stays_within_its_size_and_keeps_the_night_through_a_busy_morning(tmp_path):
    moments = Moments(tmp_path, 200_000, DAY)
    night = [moment("doubt", hours * 3600) for hours in (8, 6, 4)]
    for one in night + [moment(kind, 100 - second) for second in range(40) for kind in ("doubt", "event")]:
        assert moments.add(one, ROW).exists()
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 200_000
    assert {one.number for one in night} <= moments.kept.keys()
    assert Moments(tmp_path, 200_000, DAY).kept == moments.kept


def test_a_moment_is_listed_only_once_its_files_are_there(tmp_path, monkeypatch):
    moments, listed, write = Moments(tmp_path, 1e6, DAY), [], store.write_atomically

    def watched(*arguments):
        listed.append(len(moments.kept))
        write(*arguments)

    monkeypatch.setattr(store, "write_atomically", watched)
    moments.add(moment("event", 0), ROW)
    assert (listed, len(moments.kept)) == ([0, 0], 1)


def test_a_moment_whose_picture_cannot_be_written_leaves_nothing(tmp_path):
    moments, one = Moments(tmp_path, 1e6, DAY), moment("event", 0)
    moments.picture_of(one).mkdir()
    with pytest.raises(InputError):
        moments.add(one, ROW)
    assert (moments.kept, list(tmp_path.iterdir())) == ({}, [moments.picture_of(one)])


def test_age_and_number_are_bounded_but_an_answer_waits_to_be_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_MOMENTS", 4)
    folder = tmp_path / "door-0123abcd"
    moments, made = (
        Moments(folder, 1e6, 9 * DAY),
        [moment("event", days * DAY) for days in (8, 7, 6, 5, 4, 1)],
    )
    moments.add(made[0], ROW)
    moments.reply(made[0].number, "class", "open")
    for one in made[1:]:
        moments.add(one, ROW)
    assert list(moments.kept) == [one.number for one in (made[0], *made[3:])]
    assert list(Moments(folder, 1e6, 4.5 * DAY).kept) == [one.number for one in (made[0], *made[4:])]

    later = time.time() + 6 * DAY
    monkeypatch.setattr(store.time, "time", lambda: later)
    forget_expired(tmp_path, {folder})
    assert len([*folder.iterdir()]) == 6
    forget_expired(tmp_path, set())
    assert {file.stem for file in folder.iterdir()} == {made[0].stem, made[-1].stem}


def test_damage_costs_one_moment_and_other_files_are_left_alone(tmp_path):
    moments, made = Moments(tmp_path, 1e6, DAY), [moment("event", age) for age in (3, 2)]
    for one in made:
        moments.add(one, ROW)
    (tmp_path / f"{made[0].stem}.npz").write_bytes(b"PK damaged")
    (tmp_path / "mine.npz").write_bytes(b"mine")
    assert list(Moments(tmp_path, 1e6, DAY).kept.values()) == made[1:]
    assert {file.stem for file in tmp_path.iterdir()} == {made[1].stem, "mine"}


def test_format_1_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples/moments_1", tmp_path / "moments")
    (found,) = (moments := Moments(folder, 1e6, DAY)).pending()
    expected = dataclasses.replace(
        moment("event", 0), label="shut", reply="class", answer="open", is_pending=True
    )
    assert found == dataclasses.replace(expected, time=1798761600.0, number=7)
    assert (moments.row_of(found).frame.pixels.tolist(), moments.embeddings[7].tolist()) == (
        ROW.frame.pixels.tolist(),
        [1, 2],
    )
