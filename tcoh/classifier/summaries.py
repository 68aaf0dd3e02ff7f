"""Summaries for a person: accuracy, the clips most worth labelling, and a video's timeline."""

import array
import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tcoh.classifier.readings import Reading, Stretch, clips
from tcoh.classifier.stream import Labelled, flatten_labelled
from tcoh.data.footage import Source
from tcoh.errors import InputError

if TYPE_CHECKING:  # It loads Matplotlib.
    from tcoh.report.pictures import Timeline

_DECIDED = 0.75
_THUMBNAILS = 24


def confusion(
    classes: Sequence[str], labelled: Labelled, read: Callable[[list[Source]], Iterable[Reading]]
) -> np.ndarray:
    """Counts frames by true class (rows) and predicted class (columns), each frame on its own."""
    if strangers := [repr(name) for name in labelled if name not in classes]:
        raise InputError(f"the model has no class {', '.join(strangers)}. Its classes: {', '.join(classes)}")
    sources, names = flatten_labelled(labelled)
    labels = [classes.index(name) for name in names]
    counts = np.zeros((len(classes), len(classes)), int)
    for reading in read(sources):
        counts[labels[reading.source], reading.beliefs.argmax()] += 1
    return counts


def scores_of(counts: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """The accuracies in a confusion matrix."""
    per_class = {classes[k]: float(row[k] / row.sum()) for k, row in enumerate(counts) if row.any()}
    return {
        "accuracy": float(counts.trace() / counts.sum()),
        "balanced_accuracy": sum(per_class.values()) / len(per_class),
        "frames": int(counts.sum()),
        "per_class": per_class,
    }


def undecided_clips(readings: Iterable[Reading], limit: int) -> list[Stretch]:
    """The clips whose best class has a mean probability under 0.75, by their length times their doubt."""

    def doubt(clip: Stretch) -> float:
        return 1 - clip.beliefs[:-1].max()

    doubtful = (clip for clip in clips(readings) if doubt(clip) > 1 - _DECIDED)
    return heapq.nlargest(limit, doubtful, key=lambda clip: doubt(clip) * clip.frames)


def timeline(readings: Iterable[Reading]) -> "Timeline":
    """Keeps four numbers for each frame, and evenly spaced thumbnails."""
    from tcoh.report.pictures import Timeline

    numbers, thumbnails, stride, timed = array.array("f"), [], 1, True
    for count, (_, frame, beliefs, cut, _) in enumerate(readings):
        timed = frame.seconds is not None
        position = frame.index if frame.seconds is None else frame.seconds
        numbers.extend([position, int(beliefs.argmax()), beliefs.max(), cut])
        if count % stride == 0:
            thumbnails.append((position, frame.pixels))
        if len(thumbnails) == 2 * _THUMBNAILS:
            thumbnails, stride = thumbnails[::2], 2 * stride
    positions, labels, confidences, cuts = np.reshape(numbers, (-1, 4)).T
    return Timeline(
        "seconds" if timed else "frame", positions, labels.astype(int), confidences, cuts > 0, thumbnails
    )
