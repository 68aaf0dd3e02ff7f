import math
from types import SimpleNamespace

import numpy as np
import pytest

from tcoh.classifier.archive import archive_of, joined
from tcoh.classifier.intake import skimming
from tcoh.classifier.reading import Embedded
from tcoh.data.footage import Frame, find_sources, write_video

# A frame's pixels are its embedding. The labelled classes are a squared distance of 2 apart.
MODEL = SimpleNamespace(
    encoder=SimpleNamespace(views={"features": slice(0, 2)}),
    knowledge=SimpleNamespace(
        archive=joined([archive_of(np.full((1, 2), kind), [0], kind) for kind in (0, 1)])
    ),
)


@pytest.fixture(autouse=True)
def as_they_are(monkeypatch):
    monkeypatch.setattr(skimming, "embedded", lambda frames, _: (Embedded(one, one.pixels) for one in frames))


def video(classes, region="", source=0, step=0.1):
    noise = np.random.default_rng(0).normal(0, 0.05, (len(classes), 2))
    return [
        Frame(noise[k] + kind, k, step * k, region=region, source=source) for k, kind in enumerate(classes)
    ]


def taken(frames, *openings):
    return [row.frame for row in skimming.skimmed(frames, MODEL, openings)]


def test_a_steady_segment_gives_few_frames_and_each_of_its_ends_is_found():
    lengths = np.random.default_rng(1).integers(60, 300, 40)
    classes = np.repeat(np.arange(40) % 3, lengths)
    kept = [frame.index for frame in taken(video(classes), 20)]
    assert kept == sorted(set(kept)) and kept[:20] == list(range(20)) and kept[-1] == len(classes) - 1
    assert len(kept) < len(classes) / 4 and np.diff(kept).max() <= 10
    starts = np.cumsum(lengths)[:-1]
    assert {*starts, *(starts - 1)} <= set(kept)


def test_images_and_frames_that_are_seconds_apart_are_all_taken():
    frames = video([0] * 50) + video([0] * 50, source=1, step=2)
    assert len(taken(frames, math.inf, 5)) == 100


def test_each_region_is_followed_on_its_own():
    left, right = video([0] * 43 + [1] * 57, "left"), video([0] * 77 + [1] * 23, "right")
    together = taken([frame for pair in zip(left, right, strict=True) for frame in pair], 5)
    for alone in (left, right):
        found = [frame.index for frame in together if frame.region == alone[0].region]
        assert found == [frame.index for frame in taken(alone, 5)]


def test_nothing_is_passed_over_where_segments_are_short():
    directions = np.repeat(np.eye(40), 15, axis=0)
    frames = [Frame(direction, k, k / 10) for k, direction in enumerate(directions)]
    model = SimpleNamespace(**vars(MODEL) | {"encoder": SimpleNamespace(views={"features": slice(None)})})
    assert len(list(skimming.skimmed(frames, model, [20]))) == 600


def test_only_a_video_of_over_five_minutes_is_skimmed(tmp_path):
    for seconds, expected in ((280, math.inf), (320, skimming.OPENING)):
        write_video(path := tmp_path / f"{seconds}.mp4", np.zeros((seconds // 10, 16, 16, 3), np.uint8), 0.1)
        assert skimming.opening_of(*find_sources([str(path)])) == expected


def test_skimming_ends_when_the_video_moves_to_another_place():
    frames = [Frame(np.float32([0, 0, number >= 1000]), number, number / 10) for number in range(2000)]
    views = {"features": slice(0, 2), "scene colours": slice(2, 3)}
    model = SimpleNamespace(**vars(MODEL) | {"encoder": SimpleNamespace(views=views)})
    kept = np.array([row.frame.index for row in skimming.skimmed(frames, model, [20])])
    assert (kept < 1000).sum() < 200 and (kept >= 1100).sum() == 900
