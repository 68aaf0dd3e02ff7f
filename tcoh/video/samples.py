"""Writes rendered sample videos, so that the commands can be tried with no footage."""

import colorsys
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tcoh.data.footage import write_video
from tcoh.data.footage.source import Pixels
from tcoh.data.render import Part
from tcoh.data.toys import CLASS_NAMES, LIGHTS, make_toy, render
from tcoh.errors import InputError

FPS = 10
_SIZE = 96
_DEGREES_PER_FRAME = 5
_CLIPS_PER_TOY = 3  # In each unlabelled video.


def write_samples(folder: Path, seed: int = 0, on_file: Callable[[Path], object] = str) -> None:
    """Five toys on a turntable. The labelled clips show each from one side; the others go all round."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another.")
    rng = np.random.default_rng(seed)
    toys = {name: make_toy(name, rng) for name in CLASS_NAMES}

    def write(name: str, frames: Iterator[Pixels]) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(folder / name, frames, FPS)
        on_file(folder / name)

    for name, toy in toys.items():
        write(f"labelled/{name}/clip.mp4", _turn(toy, rng, frames=10))
        write(f"test/{name}/clip.mp4", _turn(toy, rng, frames=360 // _DEGREES_PER_FRAME))
    for day in ("day1", "day2"):
        order = rng.permutation(CLASS_NAMES * _CLIPS_PER_TOY)
        write(
            f"unlabelled/{day}.mp4",
            itertools.chain.from_iterable(_turn(toys[name], rng, 40) for name in order),
        )


def _turn(toy: list[Part], rng: np.random.Generator, frames: int) -> Iterator[Pixels]:
    """One clip, from a random angle. All toys are orange, so that colour alone gives nothing away."""
    steps = np.arange(frames)
    azimuths = rng.uniform(0, 360) + rng.choice([-1, 1]) * _DEGREES_PER_FRAME * steps
    elevations = 40 + 10 * np.sin(rng.uniform(0, 2 * np.pi) + steps / 8)
    shading, coverage = render(toy, azimuths, elevations, LIGHTS[:1], size=_SIZE)
    toy_colour, backdrop = np.array(colorsys.hsv_to_rgb(0.08, 0.75, 1.3)), np.array([0.62, 0.72, 0.8])
    cover = coverage[..., None]
    pictures = cover * shading[:, 0, ..., None] * toy_colour + (1 - cover) * backdrop
    yield from (255 * pictures.clip(0, 1)).round().astype(np.uint8)
