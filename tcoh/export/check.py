"""Compares an exported graph with `predict`, on a sample of pictures."""

import functools
import itertools
import math
import sys
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from tcoh.classifier.assessing import classify
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import embedded
from tcoh.classifier.student.serving import seen
from tcoh.core.arrays import batched
from tcoh.data.footage import Frame, Source, sampling
from tcoh.data.footage.pictures import Cutter
from tcoh.data.footage.source import Pixels
from tcoh.data.footage.square import Scaler
from tcoh.data.toys import samples
from tcoh.errors import raise_error
from tcoh.onnx.runtime import open_session

_MOST_RENDERED = 40
_RENDERED_SHAPE = (320, 240)

Sample = Iterable[
    tuple[Pixels, list[Pixels]]
]  # Whole pictures, with the squares that `predict` cuts from them.


class Measured(NamedTuple):
    """How one file did on a sample."""

    megabytes: float  # Its size.
    frames: int  # How many were checked. Each region of a picture is one.
    agreed: int  # How many of them got the class that `predict` gives.
    largest_difference: float  # Between a probability and `predict`'s.
    frames_per_second: float  # On one thread, by its CPU time.


def footage_sample(model: VideoModel, sources: Sequence[Source], frames: int) -> Sample:
    """About that many frames, evenly spaced. Each is read twice, as a whole JPEG decodes differently."""
    regions = len(model.framing.names)
    most = math.ceil(frames / regions)
    for share in sampling.shares_of(sampling.chosen_sources(sources, most)[:most], most, raise_error):
        wholes, cutter = (
            sampling.sampled_pictures(share, None, raise_error),
            Cutter(model.size, model.framing),
        )
        cuts = batched(sampling.sample(share, model.size, model.framing, raise_error), regions)
        for whole, parts in zip(wholes, cuts, strict=True):
            yield cutter.whole(whole, sys.maxsize), [frame.pixels for frame in parts]


def rendered_sample(model: VideoModel, frames: int) -> Sample:
    """Toys in several places, one to a region. They try every step, but show none of the model's classes."""
    framing, regions = model.framing, model.framing.regions
    shape = framing.drawn_on or _RENDERED_SHAPE
    if regions and not framing.drawn_on:
        shape = (
            max(region.x + region.width for region in regions),
            max(region.y + region.height for region in regions),
        )
    boxes, rng, scaler = framing.boxes(*shape, "the model"), np.random.default_rng(0), Scaler(model.size)
    scenes = itertools.product(
        samples.make_toys(rng).values(), (samples.STUDIO, *samples.NEW_PLACES.values())
    )
    toys = (next(samples.film_turn(toy, place, rng, frames=1)) for toy, place in itertools.cycle(scenes))
    for _ in range(math.ceil(min(frames, _MOST_RENDERED) / len(boxes))):
        picture = Image.new("RGB", shape)
        for (_, x, y, width, height), toy in zip(boxes, toys, strict=False):
            picture.paste(Image.fromarray(toy).resize((width, height)), (x, y))
        yield np.asarray(picture), [frame.pixels for frame in scaler.cut(picture, framing, "the model")]


def measure(model: VideoModel, files: Sequence[bytes], sample: Sample) -> list[Measured]:
    """Runs the content of each file on the whole pictures, as its user will."""
    sessions, seconds = [open_session(content, threads=1) for content in files], np.zeros(len(files))
    outputs: list[list[np.ndarray]] = [[] for _ in files]
    squares: list[Pixels] = []
    for picture, parts in sample:
        squares += parts
        for number, session in enumerate(sessions):
            began = time.thread_time()
            outputs[number] += session.run(None, {session.get_inputs()[0].name: picture[None]})
            seconds[number] += time.thread_time() - began
    expected = _predicted(model, squares)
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


def _predicted(model: VideoModel, squares: list[Pixels]) -> np.ndarray:
    """The class probabilities that `predict` gives in float32, with a student's hand-overs."""
    embed = functools.partial(embedded, encoder=model.reading_encoder.exact)
    rows = seen(model, list(map(Frame, squares)), embed, len(squares), unknown=False)
    handed = [row.embedding for row in rows if row.embedding.size]
    large = iter(classify(model, np.stack(handed)) if handed else ())
    return np.stack([row.outputs if row.outputs.size else next(large) for row in rows])
