"""Each split of a folder, with the models that are fitted to its labels."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from tcoh.classifier.model import MOST_FRAMES
from tcoh.data import places
from tcoh.errors import InputError
from tcoh.experiments.config.values import with_overrides
from tcoh.experiments.places.footage import encode_places, other_inputs
from tcoh.experiments.tuners.encoded import LabelledRows, Rows
from tcoh.experiments.tuners.starts import Starts

_PARTS = 6  # Of a video that is both streamed and tested.
_MOST_AT_HOME = 256


class Rooms(NamedTuple):
    """The most frames that any split of a folder has. Padded to these, all of them share a program."""

    labelled: int
    stream: int
    probes: int


class FittedSplit(NamedTuple):
    """One labelled place, under one seed."""

    number: int
    starts: Starts  # The models fitted there.
    videos: list[Rows]  # The unlabelled ones.
    tests: dict[str, Rows]  # By name. Settings are chosen on the first.
    home: Rows  # Frames of the labelled place, which show forgetting.
    labels: np.ndarray  # Every frame's class among the labelled ones, or -1.
    clips: np.ndarray  # Every frame's clip.
    folds: np.ndarray  # 1 or 2 for a frame that is both streamed and tested, and otherwise 0.
    rooms: Rooms

    @property
    def stream(self) -> Rows:
        return np.concatenate(self.videos)

    def ends(self, parts: int) -> list[int]:
        """The frames that have been seen after each of some equal parts of the stream."""
        return [len(self.stream) * part // parts for part in range(1, parts + 1)]

    def seen(self, frames: int) -> list[Rows]:
        """The videos of the stream's first frames."""
        starts = np.cumsum([0, *map(len, self.videos)])
        return [
            video[: frames - start]
            for video, start in zip(self.videos, starts, strict=False)
            if start < frames
        ]


def fitted_splits(folder: places.Folder, config: ConfigDict, seed: int) -> list[FittedSplit]:
    """Nothing is fitted until it is asked for."""
    config = with_overrides(config, {"seed": seed})
    footage, encoded = encode_places(folder, config)
    divided = [_divided(folder, footage, config, number) for number in range(min(folder.splits, config.runs))]
    homes, parts = [_at_home(footage, split) for split in divided], config.places.online
    streams = [sum(map(len, split.videos)) for split in divided]
    sizes = (
        max(sum(map(len, split.labelled)) for split in divided),
        min(max(streams), MOST_FRAMES),
        max(
            max(len(split.test) + len(split.unseen) + len(home), parts and -(-frames // parts))
            for split, home, frames in zip(divided, homes, streams, strict=True)
        ),
    )
    rooms = Rooms(*(size + -size % 16 for size in sizes))
    clips = np.repeat(range(len(footage.clips)), list(map(len, footage.clips)))
    others = functools.partial(other_inputs, folder, config)

    def fitted(number: int) -> FittedSplit:
        labelled, videos, test, unseen = divided[number]
        known = np.unique([footage.labels[rows[0]] for rows in labelled])
        labels = np.where(np.isin(footage.labels, known), np.searchsorted(known, footage.labels), -1)
        given = [LabelledRows(rows, labels[rows[0]]) for rows in labelled]
        key = jax.random.key(seed)
        starts = Starts(
            config, key, given, len(known), rooms.stream, lambda: encoded, None, others, rooms.labelled
        )
        tests = {name: rows for name, rows in {"test": test, "unseen": unseen}.items() if len(rows)}
        folds = _folds(videos, test, len(labels))
        return FittedSplit(number, starts, videos, tests, homes[number], labels, clips, folds, rooms)

    return list(map(fitted, range(len(divided))))


def _divided(
    folder: places.Folder, footage: places.PlaceSet, config: ConfigDict, number: int
) -> places.Split:
    split = places.split_of(footage, number, config.places.stream, config.seed)
    videos, batches = split.videos, max(config.data.batches - 1, config.places.online)
    if config.places.frames:
        videos = videos[: np.searchsorted(np.cumsum(list(map(len, videos))), config.places.frames) + 1]
    frames = sum(map(len, videos))
    if frames < max(2 * (config.data.batches - 1), batches) or not len(split.test):
        raise InputError(
            f"{folder.name}: the clips are too short. Split {number} has {frames} frames for "
            f"{batches} unlabelled batches, and {len(split.test)} to test."
        )
    return split._replace(videos=videos)


def _at_home(footage: places.PlaceSet, split: places.Split) -> Rows:
    """The labelled frames, and those of their places that are neither streamed nor tested."""
    given = np.concatenate(split.labelled)
    where = np.repeat(footage.places, list(map(len, footage.clips)))
    chosen = np.isin(where, where[given]) & np.isin(footage.labels, footage.labels[given])
    chosen[np.concatenate([*split.videos, split.test])] = False
    return evenly(np.union1d(given, np.flatnonzero(chosen)), _MOST_AT_HOME)


def evenly(rows: Rows, most: int) -> Rows:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]


def _folds(videos: list[Rows], test: Rows, frames: int) -> np.ndarray:
    """Each video's parts go to the two in turn."""
    folds = np.zeros(frames, int)
    for video in videos:
        folds[video] = (1 + _PARTS * np.arange(len(video)) // len(video) % 2) * np.isin(video, test)
    return folds
