"""The splits of unbroken footage, worked out by hand."""

import numpy as np
import pytest

from tcoh import InputError
from tcoh.data import places
from tcoh.data.footage import write_video

# Each letter is a frame's class. The first clip of a place is streamed, and the second is tested.
CLIPS = {"a/1": "xxxxyyyyxxxx", "a/2": "yyyyxxxx", "b/1": "xxyyyyxxxx"}


@pytest.fixture
def table(tmp_path):
    rows = [
        (f"{clip}/{k:02}.jpg", 60 * k, state)
        for clip, states in CLIPS.items()
        for k, state in enumerate(states)
    ]
    for name, *_ in rows:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return ["path,time,state", *(",".join(map(str, row)) for row in rows)]


def read(folder, lines, task, end="\n"):
    (folder / "states.csv").write_bytes(end.join(lines).encode())
    return places.read_unbroken(folder, task)


def outline(footage, split):
    labelled, videos, test, _ = places.split_of(footage, split)
    return [rows[0] for rows in labelled], [rows[0] for rows in videos], test.tolist()


def test_at_home_one_segment_of_each_class_is_labelled_and_the_next_clip_is_the_test(tmp_path, table):
    found = read(tmp_path, table, "home")
    assert (found.splits, outline(found.footage, 0)) == (1, ([0, 4], [0], [*range(12, 20)]))
    assert found.footage.times[:3].tolist() == [0, 60, 120]


def test_away_the_other_places_are_streamed_and_a_lone_clip_is_tested_too(tmp_path, table):
    found = read(tmp_path, table, "away")
    assert [outline(found.footage, split) for split in range(found.splits)] == [
        ([0, 8, 4], [20], [*range(20, 30)]),
        ([22, 26], [0], [*range(12, 20)]),
    ]


def test_a_table_from_a_spreadsheet_gives_the_same(tmp_path, table):
    saved = [
        "\ufeffPath;Time;State",
        *(row.replace(",", ";").replace("/", "\\") for row in table[:0:-1]),
        ";;",
        "",
    ]
    assert read(tmp_path, saved, "away", "\r\n").fingerprint() == read(tmp_path, table, "away").fingerprint()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a/1/99.jpg,0,x", "line 32: 'a/1/99.jpg' is not a file"),
        ("a/1/00.jpg,0,y", "line 32: 'a/1/00.jpg' needs one time and one state"),
        ("a/1/00.jpg,noon,x", "line 32: expected 3 cells, with the time in seconds"),
    ],
)
def test_a_bad_row_is_named(tmp_path, table, row, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, [*table, row], "away")


def test_videos_take_their_classes_from_ranges_and_the_rest_is_only_streamed(tmp_path):
    for name in "12":
        noise = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3), dtype=np.uint8)
        write_video(tmp_path / f"{name}.mp4", noise, 10)
    ranges = "source,start,end,label\n1.mp4,0,0.5,x\n1.mp4,1,,y\n2.mp4,0.3,0.8,y\n2.mp4,1.6,2,x\n"
    (tmp_path / "labels.csv").write_text(ranges)
    footage = places.read_unbroken(tmp_path, "home").footage
    assert outline(footage, 0) == ([0, 10], [0], [*range(23, 28), *range(36, 40)])
    with pytest.raises(InputError, match="away needs two places"):
        places.read_unbroken(tmp_path / "labels.csv", "away")
