"""Reads unbroken footage, in which the class changes by itself. docs/reference/data.md has its forms."""

import dataclasses
import functools
import hashlib
import math
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tcoh.data.footage import Frame, Source, SourceKind, find_sources, read_all
from tcoh.data.footage.timing import ROUNDING_SECONDS
from tcoh.data.labels.ranges import read_ranges
from tcoh.data.labels.rows import table_rows
from tcoh.data.places.sets import Form, PlaceSet, parts_of, rows_of_clips, unpacked
from tcoh.data.places.splits import turns_of
from tcoh.errors import InputError

_STATES, _COLUMNS = "states.csv", ("path", "time", "state")
_FORMS = f"""Expected PLACE/CLIP/FRAME with a {_STATES} of {",".join(_COLUMNS)}, or PLACE/VIDEO with
one CSV of source,start,end,label."""
_SIDE = 32  # Of the frames by whose changes a video is thinned.


@dataclasses.dataclass(frozen=True, eq=False)
class UnbrokenFolder:
    """As a `PlaceFolder`. Its frames are chosen as it is read, so every backbone gets the same."""

    name: str
    clips: list[Source]
    footage: PlaceSet
    chosen: frozenset[tuple[int, int]]  # Each frame's clip, and its index there.
    description: str

    @property
    def provenance(self) -> Mapping[str, str]:
        return {"data": "places", "form": self.footage.form}

    @functools.cached_property
    def splits(self) -> int:
        return len(turns_of(self.footage))

    def fingerprint(self) -> str:
        """SHA-256 of the files, and of their frames' places, classes and times."""
        digest = hashlib.sha256(ascii([self.footage.places, self.footage.labels.tolist()]).encode())
        digest.update(np.asarray(self.footage.times).tobytes())
        for path in (path for clip in self.clips for path in clip.paths):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def laid_out(self, _: Sequence[Frame]) -> PlaceSet:
        return self.footage


def read_unbroken(folder: Path, task: Form) -> UnbrokenFolder:
    """`folder` may also be the CSV itself, or stand for `FOLDER.tar.xz`."""
    root = folder.parent if folder.is_file() else unpacked(folder)
    tables = (
        [folder]
        if folder.is_file()
        else [path for path in root.glob("[!.]*") if path.suffix.lower() == ".csv"]
    )
    if (root / _STATES) in tables:
        places, clips, frames, states = _of_states(root)
    elif len(tables) == 1:
        places, clips, frames, states = _of_ranges(root, tables[0])
    else:
        raise InputError(f"{folder} has {len(tables)} CSV files. {_FORMS}")
    names = {name: label for label, name in enumerate(sorted(set(states) - {""}))}
    labels, times = np.array([names.get(state, -1) for state in states]), [frame.seconds for frame in frames]
    footage = PlaceSet(task, labels, rows_of_clips(frames, len(clips)), places, [], np.array(times, float))
    if not turns_of(footage):
        needs = {"home": "a place in which each class comes twice", "away": "two places or more"}[task]
        raise InputError(
            f"{folder}: data.task={task} needs {needs}, and two classes that each last four frames in the "
            "first, third or fifth clip of a place, and so on."
        )
    count = len(set(places))
    description = f"{root.resolve().name}: {len(names)} classes in {count} place{'s' * (count > 1)}"
    chosen = frozenset((frame.source, frame.index) for frame in frames)
    return UnbrokenFolder(str(folder), clips, footage, chosen, f"{description}, {task}")


_Read = tuple[list[str], list[Source], list[Frame], list[str]]  # Places, clips, frames and their classes.


def _of_states(root: Path) -> _Read:
    """A frame that the table leaves out is not used."""
    name, clips = str(root / _STATES), dict[Path, dict[Path, tuple[float, str]]]()
    try:
        text = (root / _STATES).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{name} is not in UTF-8. Save it as "CSV UTF-8".') from error
    rows = table_rows(text, name, max(",;\t", key=text.partition("\n")[0].count))
    header = [cell.lower() for cell in next(rows, ("", []))[1]]
    if any(header.count(column) != 1 for column in _COLUMNS):
        raise InputError(f"{name} must have the columns {','.join(_COLUMNS)}")
    for cited, cells in rows:
        try:
            row = dict(zip(header, cells, strict=True))
            path, second = Path(row["path"].replace("\\", "/")), float(row["time"].replace(",", "."))
        except ValueError as error:
            raise InputError(f"{cited}: expected {len(header)} cells, with the time in seconds") from error
        if len(path.parts) != 3 or ".." in path.parts or not (root / path).is_file():
            raise InputError(f"{cited}: {row['path']!r} is not a file of the form PLACE/CLIP/FRAME")
        told = second, unicodedata.normalize("NFC", row["state"])
        if not math.isfinite(second) or clips.setdefault(path.parent, {}).setdefault(path, told) != told:
            raise InputError(f"{cited}: {row['path']!r} needs one time and one state")
    sources, frames, states = [], [], []
    for number, clip in enumerate(ordered := sorted(clips, key=Path.as_posix)):
        found = sorted(clips[clip].items(), key=lambda item: (item[1][0], item[0]))
        sources.append(
            Source(str(root / clip), SourceKind.FRAME_FOLDER, tuple(root / path for path, _ in found))
        )
        frames += [
            Frame(np.zeros(0, np.uint8), k, told[0], source=number) for k, (_, told) in enumerate(found)
        ]
        states += [state for _, (_, state) in found]
    return [clip.parts[0] for clip in ordered], sources, frames, states


def _of_ranges(root: Path, table: Path) -> _Read:
    """A frame outside the ranges is streamed, but not tested. Videos with no folder are one place."""
    ranges, videos = read_ranges(table), find_sources([str(root)])
    videos = sorted(
        (video for video in videos if video.kind is SourceKind.VIDEO), key=lambda video: video.name
    )
    spans: dict[Path, list[tuple[float, float, str]]] = {video.paths[0].resolve(): [] for video in videos}
    for label, parts in ranges.items():
        for part in parts:
            if part.region or part.paths[0].resolve() not in spans:
                raise InputError(f"{part.cited}: expected a video inside {root}, with no region. {_FORMS}")
            start, end = part.span or (0, math.inf)
            spans[part.paths[0].resolve()].append((start, end, label))
    frames, states = [], []
    of_videos = [spans[video.paths[0].resolve()] for video in videos]
    for frame in (frame for frame in read_all(videos, _SIDE, purpose="learn") if frame.novel):
        second = (frame.seconds or 0) + ROUNDING_SECONDS
        frames.append(frame._replace(pixels=np.zeros(0, np.uint8)))
        states.append(
            next((label for start, end, label in of_videos[frame.source] if start <= second < end), "")
        )
    return ["/".join(parts_of(video, root)[:-1][:1]) for video in videos], videos, frames, states
