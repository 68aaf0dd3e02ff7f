"""Compares an exported graph with `predict`, on a sample of pictures."""

import collections
import dataclasses
import heapq
import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from tcoh.arrays import batched
from tcoh.classifier import samples
from tcoh.classifier.model import VideoModel
from tcoh.classifier.readings import classify_keys
from tcoh.data.footage import Frame, Framing, Source, check_videos, read_frames
from tcoh.data.footage.source import Pixels
from tcoh.data.footage.square import Scaler
from tcoh.features.cache import encode_all
from tcoh.graphs.runtime import open_session

_FPS, _KEEP_AT_LEAST = 2, 20  # Closer frames of a video would check nothing new.
_UNSCALED = Framing(preview=1 << 30)
_MOST_RENDERED = 40
_RENDERED_SHAPE = (320, 240)

Progress = Callable[[Iterable], Iterable]


class Sample(NamedTuple):
    """The squares that `predict` cuts from some pictures, and a way to get each whole picture in turn."""

    squares: list[Pixels]
    pictures: Callable[[], Iterable[Pixels]]


class Measured(NamedTuple):
    """How one file did on a sample.

    Attributes:
        megabytes: Its size.
        frames: How many were checked. Each region of a picture is one.
        agreed: How many of them got the class that `predict` gives.
        largest_difference: Between a probability and `predict`'s.
        frames_per_second: On one thread, by its CPU time.
    """

    megabytes: float
    frames: int
    agreed: int
    largest_difference: float
    frames_per_second: float


def footage_sample(model: VideoModel, sources: Sequence[Source], frames: int) -> Sample:
    """Pictures at random, with about that many frames. They are read again, as they may not fit in memory."""
    check_videos(sources)
    sources = [dataclasses.replace(source, region="") for source in sources]
    regions, rng = len(model.framing.names), random.Random(0)

    def read(number: int, framing: Framing) -> Iterator[Frame]:
        return read_frames(
            sources[number], size=model.size, fps=_FPS, keep_at_least=_KEEP_AT_LEAST, framing=framing
        )

    everything = (
        ((number, cuts[0].index), [cut.pixels for cut in cuts])
        for number in range(len(sources))
        for cuts in batched(read(number, model.framing), regions)
    )
    chosen = dict(sorted(heapq.nsmallest(math.ceil(frames / regions), everything, lambda _: rng.random())))

    def pictures() -> Iterator[Pixels]:
        for number, wanted in collections.Counter(number for number, _ in chosen).items():
            found = (frame.preview for frame in read(number, _UNSCALED) if (number, frame.index) in chosen)
            yield from itertools.islice((each for each in found if each is not None), wanted)

    return Sample([square for squares in chosen.values() for square in squares], pictures)


def rendered_sample(model: VideoModel, frames: int) -> Sample:
    """Toys in several places, one to a region. They try every step, but show none of the model's classes."""
    framing, regions = model.framing, model.framing.regions
    shape = framing.drawn_on or _RENDERED_SHAPE
    if regions and not framing.drawn_on:
        shape = max(each.x + each.width for each in regions), max(each.y + each.height for each in regions)
    boxes = [box[1:] for box in framing.boxes(*shape, "the model")] or [(0, 0, *shape)]

    def pictures() -> Iterator[Pixels]:
        rng = np.random.default_rng(0)
        scenes = itertools.product(
            samples.make_toys(rng).values(), (samples.STUDIO, *samples.NEW_PLACES.values())
        )
        toys = (next(samples.film_turn(toy, place, rng, frames=1)) for toy, place in itertools.cycle(scenes))
        for _ in range(math.ceil(min(frames, _MOST_RENDERED) / len(boxes))):
            picture = Image.new("RGB", shape)
            for (x, y, width, height), toy in zip(boxes, toys, strict=False):
                picture.paste(Image.fromarray(toy).resize((width, height)), (x, y))
            yield np.asarray(picture)

    scaler = Scaler(model.size)
    cuts = (cut for each in pictures() for cut in scaler.cut(Image.fromarray(each), framing, "the model"))
    return Sample([cut.pixels for cut in cuts], pictures)


def measure(
    model: VideoModel, files: Sequence[bytes], sample: Sample, progress: Progress = iter
) -> list[Measured]:
    """Runs the content of each file on the whole pictures, as its user will."""
    chunks = encode_all(progress(sample.squares), lambda square: square, model.reading_encoder.exact)
    expected = classify_keys(model, np.concatenate([keys for _, keys in chunks]))
    sessions, seconds = [open_session(content, threads=1) for content in files], np.zeros(len(files))
    outputs: list[list[np.ndarray]] = [[] for _ in files]
    for picture in progress(sample.pictures()):
        for number, session in enumerate(sessions):
            began = time.thread_time()
            outputs[number] += session.run(None, {session.get_inputs()[0].name: picture[None]})
            seconds[number] += time.thread_time() - began
    return [
        Measured(
            megabytes=len(content) / 1e6,
            frames=len(expected),
            agreed=int((found.argmax(axis=1) == expected.argmax(axis=1)).sum()),
            largest_difference=float(abs(found - expected).max()),
            frames_per_second=len(expected) / max(float(spent), 1e-6),
        )
        for content, found, spent in zip(files, map(np.concatenate, outputs), seconds, strict=True)
    ]
