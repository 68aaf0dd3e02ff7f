"""What a program gets for a frame, or for a run of frames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tcoh.data.footage import Frame

if TYPE_CHECKING:  # It loads JAX.
    from tcoh.classifier.readings import Reading, Stretch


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
    """A run of one label. `first` has the run's mean probabilities."""

    first: Prediction
    last_frame: int
    last_seconds: float | None


def prediction_of(reading: "Reading", classes: Sequence[str]) -> Prediction:
    return prediction_at(reading.frame, reading.beliefs, classes)


def prediction_at(frame: Frame, beliefs: np.ndarray, classes: Sequence[str]) -> Prediction:
    label = [*classes, ""][beliefs.argmax()]
    return Prediction(
        label, float(beliefs.max()), beliefs[:-1], frame.name, frame.index, frame.seconds, frame.region
    )


def segment_of(run: "Stretch", classes: Sequence[str]) -> Segment:
    return Segment(prediction_at(run.first, run.beliefs, classes), run.last.index, run.last.seconds)
