"""Finds the frames of a set of real footage. docs/data.md gives the three forms."""

import contextlib
import csv
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tcoh.errors import InputError

TURNS = {"cutlery": 7, "gestures": 10, "letters": 2, "parking": 4, "signs": 2}
_EMPTY_SCENE = "none"


class PlaceSet(NamedTuple):
    """Frames in time order within each clip.

    Attributes:
        form: `sessions` has clips of one class in several places, `tracks` has them in one, and in `spaces`
            the class changes within a clip.
        paths: Each frame's file.
        labels: Each frame's class, as a position among the sorted names.
        clips: The frames of each clip.
        places: The place of each clip.
    """

    form: Literal["sessions", "tracks", "spaces"]
    paths: list[Path]
    labels: np.ndarray
    clips: list[np.ndarray]
    places: list[str]


@contextlib.contextmanager
def unpacked(data_dir: Path, name: str) -> Iterator[Path]:
    """The folder `footage/NAME`, or a temporary copy of what `footage/NAME.tar.xz` holds."""
    folder, archive = data_dir / "footage" / name, data_dir / "footage" / f"{name}.tar.xz"
    if folder.is_dir():
        yield folder
        return
    if not archive.is_file():
        raise InputError(f"neither {folder} nor {archive} exists")
    with tempfile.TemporaryDirectory() as temporary, tarfile.open(archive) as tar:
        tar.extractall(temporary, filter="data")
        yield Path(temporary, name)


def read_set(folder: Path) -> PlaceSet:
    """Lists the frames, and opens none."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.jpg"))
    parts = [name.split("/") for name in names if f"/{_EMPTY_SCENE}/" not in name]
    has_states = (folder / "states.csv").is_file()
    if not parts or {len(each) for each in parts} != {3 if has_states else 4}:
        raise InputError(f"{folder}: expected PLACE/CLASS/CLIP/*.jpg, or CAMERA/SPACE/*.jpg with states.csv")
    classes = [each[1] for each in parts]
    if has_states:
        with (folder / "states.csv").open(encoding="utf-8-sig", newline="") as file:
            states = {row["path"]: row["state"] for row in csv.DictReader(file)}
        classes = [states["/".join(each)] for each in parts]
    starts = [row for row in range(1, len(parts)) if parts[row][:-1] != parts[row - 1][:-1]]
    places = [parts[row][0] for row in (0, *starts)]
    return PlaceSet(
        "spaces" if has_states else "sessions" if len(set(places)) > 1 else "tracks",
        [folder.joinpath(*each) for each in parts],
        np.unique(classes, return_inverse=True)[1],
        np.split(np.arange(len(parts)), starts),
        places,
    )
