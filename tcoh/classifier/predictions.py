"""What a model makes of a frame, and of a segment: consecutive frames with one label."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcoh.data.footage import Frame


class Reading(NamedTuple):
    """A prediction as the predictor gives it."""

    frame: Frame
    beliefs: np.ndarray  # The classes' probabilities, and then that of "no class".
    cut: bool = False  # Whether the picture has changed by more than two classes differ.
    step: float = 0.0  # The squared distance from the embedding of the frame before.
    known: float = 1.0  # The chance that the frame, on its own, shows any of the classes.
    embedding: np.ndarray = np.zeros(0, np.float32)  # It is empty if the student has answered.


class Prediction(NamedTuple):
    """What a model makes of one frame, or of one region of it.

    Attributes:
        label: The likeliest class. It is empty if `unknown` withheld one.
        confidence: The chance that it is right.
        probabilities: Those of the model's classes, in their order.
        source: The file that the frame came from. It is empty for an array.
        frame: Its number there, from 0.
        seconds: Since the first frame. A lone image has None, as has one that does not say when it was taken.
        region: Its name, if the model has regions.
    """

    label: str
    confidence: float
    probabilities: np.ndarray
    source: str
    frame: int
    seconds: float | None
    region: str


class Segment(NamedTuple):
    """Consecutive frames with one label. `first` has their mean probabilities."""

    first: Prediction
    last_frame: int
    last_seconds: float | None


class Span(NamedTuple):
    """A segment, with the sum of its frames' values."""

    label: Any
    first: Frame
    last: Frame
    frames: int
    total: Any


def prediction_of(reading: Reading, classes: Sequence[str]) -> Prediction:
    frame, beliefs = reading[:2]
    place = frame.name, frame.index, frame.seconds, frame.region
    return Prediction([*classes, ""][beliefs.argmax()], float(beliefs.max()), beliefs[:-1], *place)


def segments_of(readings: Iterable[Reading], classes: Sequence[str]) -> Iterator[Segment]:
    rows = ((frame, beliefs.argmax(), beliefs.astype(float)) for frame, beliefs, *_ in readings)
    for _, first, last, frames, total in spans(rows):
        yield Segment(prediction_of(Reading(first, total / frames), classes), last.index, last.seconds)


def spans(rows: Iterable[tuple[Frame, Any, Any]]) -> Iterator[Span]:
    """From each frame's label and value, the segments of each source and region, as they end."""
    for _, source in itertools.groupby(rows, lambda row: row[0].source):
        growing: dict[str, Span] = {}
        for frame, label, value in source:
            if (span := growing.get(frame.region)) and span.label != label:
                yield span
            span = span if span and span.label == label else Span(label, frame, frame, 0, 0)
            growing[frame.region] = Span(label, span.first, frame, span.frames + 1, span.total + value)
        yield from growing.values()
