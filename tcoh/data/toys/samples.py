"""Writes rendered sample videos, so that the commands can be tried with no footage."""

import colorsys
import itertools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcoh.data.footage import write_video
from tcoh.data.footage.source import Pixels
from tcoh.data.toys.benchmark import LIGHTS
from tcoh.data.toys.render import Light, Part, render
from tcoh.data.toys.shapes import CLASS_NAMES, make_toy
from tcoh.errors import InputError
from tcoh.io.cores import usable_cores

FPS = 10
_SIZE = 96
_DEGREES_PER_FRAME = 5
_AT_ONCE = 12  # Frames. Their rays stay in the processor's cache.

Toys = Mapping[str, list[Part]]


class Place(NamedTuple):
    """Where toys are filmed. All toys of a place have its hue, so that colour alone gives nothing away."""

    hue: float
    light: Light
    elevation: float
    backdrop: np.ndarray


def _patterned(mask: np.ndarray, marks: tuple[float, ...], ground: tuple[float, ...]) -> np.ndarray:
    return np.where(mask[..., None], marks, ground)


_ROWS, _COLUMNS = np.indices((_SIZE, _SIZE))
STUDIO = Place(0.08, LIGHTS[0], 40, np.array([0.62, 0.72, 0.8]))
NEW_PLACES = {
    "kitchen": Place(
        0.6,
        LIGHTS[1],
        50,
        _patterned((_ROWS // 12 + _COLUMNS // 12) % 2 == 0, (0.9, 0.9, 0.8), (0.6, 0.5, 0.4)),
    ),
    "garden": Place(
        0.95, LIGHTS[3], 35, _patterned((_ROWS + _COLUMNS) // 7 % 2 == 0, (0.2, 0.45, 0.2), (0.4, 0.6, 0.25))
    ),
    "cellar": Place(
        0.3,
        LIGHTS[4],
        45,
        _patterned((_ROWS % 12 < 2) | (_COLUMNS % 24 < 2), (0.4, 0.4, 0.4), (0.3, 0.15, 0.1)),
    ),
}


def write_samples(folder: Path, on_file: Callable[[Path], object] = str, *, by_place: bool = False) -> None:
    """Five toys. They are labelled in a studio, from one side, and each unlabelled day is somewhere else.

    `by_place` writes PLACE/CLASS/CLIP instead.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another.")

    def write(name: str, frames: Iterator[Pixels]) -> Path:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(folder / name, frames, FPS)
        return folder / name

    videos = dict(_videos(by_place=by_place))
    with ThreadPoolExecutor(usable_cores()) as pool:
        for path in pool.map(write, videos, videos.values()):
            on_file(path)


def _videos(*, by_place: bool) -> Iterator[tuple[str, Iterator[Pixels]]]:
    rng = np.random.default_rng(0)
    toys = make_toys(rng)
    if by_place:
        for (where, place), (name, toy) in itertools.product(
            {"studio": STUDIO, **NEW_PLACES}.items(), toys.items()
        ):
            yield f"{where}/{name}/clip.mp4", film_turn(toy, place, rng, frames=30)
        return
    for name, toy in toys.items():
        yield f"labelled/{name}/clip.mp4", film_turn(toy, STUDIO, rng, frames=10)
        yield f"test/{name}/clip.mp4", film_turn(toy, STUDIO, rng, frames=24, degrees=15)
    for day, (where, place) in enumerate(NEW_PLACES.items(), start=1):
        yield f"unlabelled/day{day}.mp4", film_day(toys, place, rng, clips=2, frames=30)
        for name, toy in toys.items():
            yield f"test/{name}/{where}.mp4", film_turn(toy, place, rng, frames=24, degrees=15)


def make_toys(rng: np.random.Generator) -> Toys:
    return {name: make_toy(name, rng) for name in CLASS_NAMES}


def film_day(
    toys: Toys, place: Place, rng: np.random.Generator, clips: int = 3, frames: int = 40
) -> Iterator[Pixels]:
    """That many clips of each toy, in random order."""
    order = rng.permutation(list(toys) * clips)
    return itertools.chain(*(film_turn(toys[name], place, rng, frames) for name in order))


def film_turn(
    toy: list[Part], place: Place, rng: np.random.Generator, frames: int, degrees: float = _DEGREES_PER_FRAME
) -> Iterator[Pixels]:
    """One clip of a toy on a turntable. Its random angle is drawn now, and it is rendered as it is read."""
    steps = np.arange(frames)
    azimuths = rng.uniform(0, 360) + rng.choice([-1, 1]) * degrees * steps
    elevations = place.elevation + 10 * np.sin(rng.uniform(0, 2 * np.pi) + steps / 8)
    return _rendered(toy, place, azimuths, elevations)


def _rendered(
    toy: list[Part], place: Place, azimuths: np.ndarray, elevations: np.ndarray
) -> Iterator[Pixels]:
    colour = np.array(colorsys.hsv_to_rgb(place.hue, 0.75, 1.3))
    for first in range(0, len(azimuths), _AT_ONCE):
        views = np.s_[first : first + _AT_ONCE]
        shading, coverage = render(toy, azimuths[views], elevations[views], [place.light], size=_SIZE)
        cover = coverage[..., None]
        pictures = cover * shading[:, 0, ..., None] * colour + (1 - cover) * place.backdrop
        yield from (255 * pictures.clip(0, 1)).round().astype(np.uint8)
