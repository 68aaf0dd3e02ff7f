"""Builds the sets of real footage whose licences allow it, from their public sources.

    uv run python benchmarks/build_sets.py --data_dir=DIR [--sets=cycling,tools]

Each source is downloaded to DIR/sources, unless it is there. docs/reference/data.md says how these copies
differ from the measured ones.
"""

import io
import json
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import pandas as pd
import pooch
from absl import app, flags
from PIL import Image

from tcoh.data.files.archives import read_members
from tcoh.errors import InputError
from tcoh.io.download import TIMEOUT_SECONDS

# The seconds in which a train covers half of the picture or more. They are model-labelled.
_TRAINS = {"day": (1.02, 4.98), "night": (1.56, 5.11), "rain": (1.56, 6.05), "snow": (0, 2.63)}
_UNCLEAR = 0.14  # Seconds on either side of those, which are left out.


class Shot(NamedTuple):
    """A frame. It has a `state` unless its `clip` names the class."""

    clip: str
    time: float
    picture: Image.Image
    state: str = ""


def matches(archive: Path, pattern: str) -> Iterator[tuple[tuple[str, ...], io.BytesIO]]:
    """The files whose names end so, each with the pattern's groups."""
    ending = re.compile(rf"(?:^|/){pattern}$")
    for name, content in read_members(archive, lambda name: bool(ending.search(name))):
        if content is not None and (found := ending.search(name)):
            yield found.groups(), io.BytesIO(content)


def cycling(archive: Path) -> Iterator[Shot]:
    """A ride's labels are in the order of its frames' numbers, which skip some at each change."""
    frames = {
        (ride, int(number)): file for (ride, number), file in matches(archive, r"(\w+)/frame_(\d+)\.pgm")
    }
    for (ride,), file in matches(archive, r"(\w+)/labels\.txt"):
        numbers = sorted(number for own, number in frames if own == ride)
        for number, label in zip(numbers, file.read().split(), strict=True):
            state = "blocked" if int(label) else "clear"
            yield Shot(f"{ride}/ride", (number - numbers[0]) / 30, Image.open(frames[ride, number]), state)


def tools(archive: Path) -> Iterator[Shot]:
    """The class is the one tool besides the grasper. A frame with two such, or no tool, is left out."""
    labels = {video: json.load(file) for (video,), file in matches(archive, r"labels/(VID\d+)\.json")}
    for (video, second), file in matches(archive, r"videos/(VID\d+)/(\d+)\.png"):
        names, marks = labels[video]["categories"]["instrument"], labels[video]["annotations"]
        shown = {names[str(mark[1])] for mark in marks.get(str(int(second)), []) if mark[1] >= 0}
        if shown and len(others := shown - {"grasper"}) < 2:
            yield Shot(
                f"{video}/operation", int(second), Image.open(file), min(others, default="grasper_only")
            )


def trains(archive: Path) -> Iterator[Shot]:
    for (place,), file in matches(archive, rf"testdata/(?:set0/)?({'|'.join(_TRAINS)})\.mp4"):
        with av.open(file) as video:
            for frame in video.decode(video=0):
                outside = max(_TRAINS[place][0] - frame.time, frame.time - _TRAINS[place][1])
                if not 0 < outside < _UNCLEAR:
                    yield Shot(
                        f"{place}/0", frame.time, frame.to_image(), "clear" if outside > 0 else "train"
                    )


def cutlery(archive: Path) -> Iterator[Shot]:
    """Every second frame. The videos of one number are taken to be of one place."""
    classes = {"forky": "fork", "knifey": "knife", "spoony": "spoon"}
    for (name, video, number), file in matches(archive, r"(forky|knifey|spoony)-((?:test-)?\d+)-(\d+)\.jpg"):
        if int(number) % 2:
            yield Shot(f"{video}/{classes[name]}/clip", int(number), Image.open(file))


def parking(archive: Path) -> Iterator[Shot]:
    """Every fourth picture of each camera, so they are about 20 minutes apart."""
    found = list(matches(archive, r"([AB])/(busy|free)/(\d{8}_\d{4})_(\d+)\.jpg"))
    taken = {camera: sorted({names[2] for names, _ in found if names[0] == camera})[::4] for camera in "AB"}
    for (camera, state, stamp, space), file in found:
        if stamp in taken[camera]:
            second = pd.to_datetime(stamp, format="%Y%m%d_%H%M").timestamp()
            yield Shot(f"{camera}/space{int(space):02}", second, Image.open(file), state)


def signs(archive: Path) -> Iterator[Shot]:
    """Every fifth frame of each training track."""
    for (label, track, number), file in matches(archive, r"Images/000(\d\d)/000(\d\d)_(\d+)\.ppm"):
        if int(number) % 5 == 0:
            yield Shot(f"all/{label}/t{track}", int(number), Image.open(file))


class Recipe(NamedTuple):
    folder: str  # Inside the data folder.
    url: str
    shots: Callable[[Path], Iterator[Shot]]
    side: int  # The longest that a picture keeps.


_GITHUB = "https://github.com/"
RECIPES = {
    "cycling": Recipe(
        "natural",
        f"{_GITHUB}pulp-platform/Zurich_Bicycle_Dataset/archive/1c631c37a7047b27bae7bb4e31d40b09313c29c8.zip",
        cycling,
        224,
    ),
    "tools": Recipe(
        "natural",
        f"{_GITHUB}keellylu/cholect50-val/archive/8779e5148d23dddac03303d02b33de85f9c3202d.zip",
        tools,
        224,
    ),
    "trains": Recipe(
        "natural", f"{_GITHUB}jo-m/trainbot/archive/aa0ef6900bbd41476ec26b8cd992bb99d7a171fb.zip", trains, 224
    ),
    "cutlery": Recipe(
        "footage", f"{_GITHUB}Hvass-Labs/knifey-spoony/raw/master/knifey-spoony.tar.gz", cutlery, 200
    ),
    "parking": Recipe(
        "footage",
        f"{_GITHUB}fabiocarrara/deep-parking/releases/download/archive/CNRPark-Patches-150x150.zip",
        parking,
        96,
    ),
    "signs": Recipe(
        "footage",
        "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/GTSRB_Final_Training_Images.zip",
        signs,
        64,
    ),
}
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where natural/ and footage/ go.", required=True)
_SETS = flags.DEFINE_list("sets", list(RECIPES), "The sets to build.")
flags.register_validator(
    "sets", lambda names: set(names) <= set(RECIPES), f"choose from {', '.join(RECIPES)}"
)


def write_set(shots: list[Shot], folder: Path, side: int) -> None:
    """It appears whole, or not at all."""
    shutil.rmtree(draft := folder.with_name(f".{folder.name}"), ignore_errors=True)
    rows = []
    for number, (clip, time, picture, state) in enumerate(sorted(shots, key=lambda shot: shot[:2])):
        (draft / clip).mkdir(parents=True, exist_ok=True)
        picture = picture.convert("RGB")
        picture.thumbnail((side, side))
        picture.save(draft / (path := f"{clip}/{number:05}.jpg"), quality=90)
        rows.append((path, round(time, 3), state))
    if shots[0].state:
        pd.DataFrame(rows, columns=["path", "time", "state"]).to_csv(draft / "states.csv", index=False)
    draft.rename(folder)


def main(_: Sequence[str]) -> None:
    data_dir, failed = Path(_DATA_DIR.value), []
    print("| set | frames | clips |\n|---|---|---|")
    for name in _SETS.value:
        kind, url, shots_of, side = RECIPES[name]
        if (folder := data_dir / kind / name).exists() or folder.with_suffix(".tar.xz").exists():
            print(f"{folder} is there already", file=sys.stderr)
            continue
        archive = data_dir / "sources" / (name + (".zip" if url.endswith(".zip") else ".tar.gz"))
        try:
            downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
            pooch.retrieve(url, None, archive.name, archive.parent, downloader=downloader)
            if not (shots := list(shots_of(archive))):
                raise InputError("it has none of the expected files")
            write_set(shots, folder, side)
        except (InputError, OSError, ValueError, KeyError) as error:
            print(
                f"cannot build {name} from {archive}, which is to be a copy of {url}: {error}",
                file=sys.stderr,
            )
            failed.append(name)
        else:
            print(f"| {name} | {len(shots)} | {len({shot.clip for shot in shots})} |")
    if failed:
        sys.exit(f"Not built: {', '.join(failed)}")


if __name__ == "__main__":
    app.run(main)
