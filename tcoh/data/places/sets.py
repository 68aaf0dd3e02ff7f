"""Finds the clips in a folder of places. docs/reference/data.md gives the forms."""

import atexit
import collections
import csv
import dataclasses
import hashlib
import shutil
import tempfile
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tcoh.data.files.archives import read_members
from tcoh.data.footage import Frame, Source, SourceKind, find_sources
from tcoh.errors import InputError

Form = Literal["sessions", "tracks", "spaces", "home", "away"]

_FORM = """Expected PLACE/CLASS/CLIP, where a clip is a video or a folder of frames:
  kitchen/fork/1.mp4
  kitchen/spoon/take1/0001.jpg
  garden/fork/1.mp4
  garden/spoon/1.mp4"""
_FEWEST_TRACKS = 4  # One to label, one to test and two to stream.
_DRAWS = 2  # Splits for each place, where a split is a random draw.


class PlaceSet(NamedTuple):
    """Frames in time order within each clip."""

    # `sessions` has clips of one class in several places, `tracks` has them in one, and in `spaces` the class
    # changes within a clip. So it does in unbroken footage, whose form is its task: `home` or `away`.
    form: Form
    labels: np.ndarray  # Each frame's class, as a position among the sorted names, or -1 if it is not known.
    clips: list[np.ndarray]  # The frames of each clip.
    places: list[str]  # The place of each clip.
    homes: list[str]  # The places that can be labelled, since they show every class.
    times: np.ndarray | None = None  # Each frame's second within its clip, if the footage is unbroken.


@dataclasses.dataclass(frozen=True, eq=False)
class PlaceFolder:
    """Clips that have not been opened yet."""

    name: str  # The folder, for messages.
    form: Form  # As in `PlaceSet`.
    clips: list[Source]  # Sorted by their paths.
    parts: list[tuple[str, ...]]  # The names that lead from the folder to each clip.
    classes: Mapping[Path, str]  # That of each file.
    homes: list[str]  # As in `PlaceSet`.
    description: str  # One line for tables and plots.
    provenance: Mapping[str, str]  # JSON-ready facts for the record.

    @property
    def splits(self) -> int:
        return len(self.homes) * (1 if self.form == "sessions" else _DRAWS)

    def fingerprint(self) -> str:
        """SHA-256 of the files, their places in the folder and their classes."""
        digest = hashlib.sha256()
        for parts, clip in zip(self.parts, self.clips, strict=True):
            for path in clip.paths:
                with path.open("rb") as file:
                    digest.update(ascii([parts, self.classes[path]]).encode())
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def laid_out(self, frames: Sequence[Frame]) -> PlaceSet:
        """For the frames that were read from its clips."""
        labels = np.unique([self.classes[Path(frame.name)] for frame in frames], return_inverse=True)[1]
        rows = rows_of_clips(frames, len(self.clips))
        return PlaceSet(self.form, labels, rows, [parts[0] for parts in self.parts], self.homes)


def rows_of_clips(frames: Sequence[Frame], clips: int) -> list[np.ndarray]:
    starts = np.searchsorted([frame.source for frame in frames], range(1, clips))
    return np.split(np.arange(len(frames)), starts)


def read_folder(folder: Path, ignored: str = "") -> PlaceFolder:
    """Lists the clips of a folder, or of `FOLDER.tar.xz`, except for those of the class `ignored`."""
    root = unpacked(folder)
    try:
        sources = find_sources([str(root)])
    except InputError as error:
        raise InputError(f"{error} {_FORM}") from error
    found = sorted(((parts_of(source, root), source) for source in sources), key=lambda pair: pair[0])
    spaces = (root / "states.csv").is_file()
    for parts, source in found:
        if len(parts) != (2 if spaces else 3) or (spaces and source.kind == SourceKind.VIDEO):
            what = "a video" if source.kind == SourceKind.VIDEO else "a folder of frames"
            expected = "With states.csv, expected CAMERA/SPACE/FRAME." if spaces else _FORM
            raise InputError(f"{folder.joinpath(*parts)} is {what} at the wrong depth. {expected}")
    kept = [(parts, source) for parts, source in found if spaces or parts[1] != ignored]
    states = _read_states(root, sources) if spaces else {}
    classes = {path: states.get(path, parts[1]) for parts, source in kept for path in source.paths}
    names = set(classes.values())
    shown: dict[str, set[str | None]] = collections.defaultdict(set)
    for parts, source in kept:
        shown[parts[0]].update(map(classes.get, source.paths))
    homes = [place for place, classes in shown.items() if classes == names]
    form: Form = "spaces" if spaces else "sessions" if len(shown) > 1 else "tracks"
    if problem := _problem(form, len(shown), len(names), homes, [parts[1] for parts, _ in kept]):
        raise InputError(f"{folder}: {problem}. {_FORM}")
    description = (
        f"{folder.resolve().name}: {len(names)} classes in {len(shown)} place{'s' * (len(shown) > 1)}"
    )
    description += f", without the class {ignored}" * (len(kept) < len(found))
    names_of, clips = [parts for parts, _ in kept], [source for _, source in kept]
    return PlaceFolder(
        str(folder), form, clips, names_of, classes, homes, description, {"data": "places", "form": form}
    )


def _problem(form: Form, places: int, classes: int, homes: list[str], clips: list[str]) -> str | None:
    if classes < 2:
        return "it needs two or more classes"
    if form == "spaces" and not places == len(homes) == classes == 2:
        return "with states.csv it needs two cameras, each of which shows the same two states"
    if form == "tracks" and min(collections.Counter(clips).values()) < _FEWEST_TRACKS:
        return f"it needs two or more places, or one with {_FEWEST_TRACKS} clips of each class"
    return None if homes else "no place shows every class, so none can be the labelled one"


def parts_of(source: Source, root: Path) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", part) for part in Path(source.name).relative_to(root).parts)


def unpacked(folder: Path) -> Path:
    """The folder itself, or a copy from its archive that lasts as long as the process."""
    archive = folder.parent / f"{folder.name}.tar.xz"
    if folder.is_dir():
        return folder
    if not archive.is_file():
        raise InputError(f"{folder} is not a folder. {_FORM}")
    atexit.register(shutil.rmtree, temporary := tempfile.mkdtemp(prefix="tcoh-"), ignore_errors=True)
    for name, content in read_members(archive, lambda name: ".." not in Path(name).parts):
        if content is not None:
            (path := Path(temporary, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return Path(temporary, folder.name)


def _read_states(root: Path, sources: list[Source]) -> dict[Path, str]:
    try:
        with (root / "states.csv").open(encoding="utf-8-sig", newline="") as file:
            states = {root / row["path"]: row["state"] for row in csv.DictReader(file)}
    except (KeyError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{root / 'states.csv'} must be UTF-8, with the columns path,state") from error
    if missing := [path for source in sources for path in source.paths if not states.get(path)]:
        raise InputError(f"{root / 'states.csv'} gives no state for {missing[0].relative_to(root)}")
    return states
