"""The splits of the unbroken footage, as a user's files. docs/reference/data.md has the protocol."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

import tcoh
from tcoh.data.footage import write_video
from tcoh.data.places.sets import PlaceSet, unpacked
from tcoh.data.places.splits import split_of, turns_of

TASKS = ("kerb/home", "presence/home", "presence/away", "trains/away", "cycling/away", "tools/away")
_SIDE, _TICKS = 224, 120
_SHORTEST_SEGMENT = 4
_SCRATCH = tempfile.TemporaryDirectory(prefix="tcoh-unbroken-")


class Split(NamedTuple):
    """Tables of frames, each with its `path`, `time` and `state`."""

    labelled: list[pd.DataFrame]
    videos: list[pd.DataFrame]
    test: pd.DataFrame


def read_set(folder: Path) -> pd.DataFrame:
    """Adds each frame's place, its clip's number there, and its segment of one class, or -1 if short."""
    root = unpacked(folder)
    frames = pd.read_csv(root / "states.csv", dtype={"state": str}).sort_values("path", ignore_index=True)
    frames["place"], names = (frames.path.str.split("/").str[depth] for depth in (0, 1))
    frames["take"] = names.groupby(frames.place).transform(lambda clips: pd.factorize(clips)[0]).astype(int)
    kinds = frames[["place", "take", "state"]]
    segments = (kinds != kinds.shift()).any(axis=1).cumsum()
    frames["segment"] = segments.where(segments.groupby(segments).transform("size") >= _SHORTEST_SEGMENT, -1)
    return frames.assign(path=[str(root / path) for path in frames.path])


def splits_of(frames: pd.DataFrame, task: str) -> Iterator[Split]:
    clips = frames.groupby(["place", "take"], sort=False).indices
    labels = np.unique(frames.state, return_inverse=True)[1]
    footage = PlaceSet(task, labels, list(clips.values()), [place for place, _ in clips], [])
    for number in range(len(turns_of(footage))):
        labelled, videos, test, _ = split_of(footage, number)
        yield Split(*([frames.iloc[rows] for rows in part] for part in (labelled, videos)), frames.iloc[test])


def accuracy_of(model: tcoh.Model, split: Split) -> float:
    """Balanced, in percent, on the split's test frames."""
    stills = {name: list(frames.path) for name, frames in split.test.groupby("state")}
    return 100 * model.evaluate(stills)["balanced_accuracy"]


def video_of(frames: pd.DataFrame) -> Path:
    """An mp4 with the frames' true times."""
    return _video(tuple(frames.path), tuple(frames.time - frames.time.iloc[0]))


def clips_of(clips: list[pd.DataFrame]) -> dict[str, list[Path]]:
    """Each class's videos."""
    names = sorted({clip.state.iloc[0] for clip in clips})
    return {name: [video_of(clip) for clip in clips if clip.state.iloc[0] == name] for name in names}


@functools.cache
def _video(paths: tuple[str, ...], seconds: tuple[float, ...]) -> Path:
    file = Path(_SCRATCH.name, f"{_video.cache_info().currsize}.mp4")
    pictures = (np.asarray(Image.open(path).convert("RGB").resize((_SIDE, _SIDE))) for path in paths)
    write_video(file, pictures, _TICKS, seconds)
    return file
