"""Finds a small subject in a fixed camera's picture, from what differs between the classes' clips."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator

import numpy as np
from scipy import ndimage

from tcoh.classifier.intake.inputs import Labelled
from tcoh.data.footage import WHOLE, Frame, Framing, Region, read_frames

_SIDE = 128
_GLANCE = 16  # Clips whose first frames are seen before the rest. They rule most footage out.
_FAINTEST = 16  # Of 255. A smaller difference is noise.
_SMALL = 0.2  # Of the picture's width and height.


def framing_of(labelled: Labelled) -> Framing:
    """The surroundings of the subject, as a region with no name, if it is small. Or else the whole picture.

    It is small if all that differs between the classes, apart from the light, lies in one small box.
    """
    first_frame, differs, box = None, np.zeros((_SIDE, _SIDE), bool), np.zeros((2, 2))
    with contextlib.closing(_frames(labelled)) as frames:
        for frame in frames:
            first_frame = first_frame or frame
            # What moves within a class counts too: a subject that moves may not stay in one box.
            differs |= _differences(first_frame.pixels, frame.pixels)
            if len(where := np.argwhere(differs)[:, ::-1]):
                box = np.array([where.min(axis=0), where.max(axis=0) + 1]) / _SIDE
            if frame.shape != first_frame.shape or (box[1] - box[0] > _SMALL).any():
                return WHOLE
    if not (first_frame and differs.any()):
        return WHOLE
    shape, margin = first_frame.shape, box[1] - box[0]
    first = np.floor(np.maximum(box[0] - margin, 0) * shape).astype(int)
    last = np.ceil(np.minimum(box[1] + margin, 1) * shape).astype(int)
    return Framing(regions=(Region("", *first.tolist(), *(last - first).tolist()),), drawn_on=shape)


def _frames(labelled: Labelled) -> Generator[Frame, None, None]:
    """Those of every clip, a second apart if it is a video. Damage is reported later."""
    sources = [dataclasses.replace(source, region="") for source in labelled.sources]
    glanced = sources[:: -(-len(sources) // _GLANCE)]
    for source, most in [*zip(glanced, itertools.repeat(1)), *zip(sources, itertools.repeat(None))]:
        with contextlib.closing(read_frames(source, size=_SIDE, fps=1, on_damage=str)) as frames:
            yield from itertools.islice(frames, most)


def _differences(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Marks the pixels that differ, once the other picture has the first one's light."""
    first, second = one + np.float32(8), other + np.float32(8)
    change = np.median(first / second, axis=(0, 1)) * second - first
    return abs(ndimage.uniform_filter(change, (2, 2, 1))).max(axis=2) > _FAINTEST
