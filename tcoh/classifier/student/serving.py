"""Lets the student look first. The large network gets only the frames that the student hands over."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import Embedded
from tcoh.classifier.student.state import Student
from tcoh.core.arrays import pad_rows
from tcoh.data.footage import Frame
from tcoh.methods.distillation import answer

NOTHING = np.zeros(0, np.float32)
_PADDING = 256
_on_device = weakref.WeakKeyDictionary[VideoModel, Any]()


class Seen(NamedTuple):
    """A frame with either the backbone's embedding or the student's answer."""

    frame: Frame
    embedding: np.ndarray = NOTHING
    features: np.ndarray = NOTHING  # The student's, if it has looked.
    outputs: np.ndarray = NOTHING  # Its class probabilities, if it has answered.


def answering_student(model: VideoModel) -> Student | None:
    student = model.knowledge.student
    return student if student and student.head else None


def seen(
    model: VideoModel,
    frames: Sequence[Frame],
    embed: Callable[[Iterable[Frame]], Iterable[Embedded]],
    size: int,
    *,
    unknown: bool,
) -> list[Seen]:
    """At most `size` frames. With `unknown`, the student also hands over those that may show no class."""
    if not (answering_student(model) and frames):
        return [Seen(*row) for row in embed(frames)]
    features, outputs, is_sure = student_answers(
        model, [frame.pixels for frame in frames], size, unknown=unknown
    )
    is_sure = is_sure & ~np.array([unknown and frame.blank for frame in frames])
    handed = iter(embed(itertools.compress(frames, ~is_sure)))
    return [
        Seen(frame, NOTHING, own, answered) if sure else Seen(frame, next(handed).embedding, own)
        for frame, own, answered, sure in zip(frames, features, outputs, is_sure, strict=True)
    ]


def student_answers(
    model: VideoModel, frames: Sequence[np.ndarray], size: int, *, unknown: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its features of at most `size` frames, its class probabilities, and whether it is sure of them."""
    student = answering_student(model)
    assert student
    features = student.features_of(frames)
    outputs, is_sure = jax.device_get(
        answer(*_head_of(model, student), pad_rows(features, size), unknown=unknown)
    )
    return features, outputs[: len(frames)], is_sure[: len(frames)]


def with_embedding(model: VideoModel, frame: Frame, embedding: np.ndarray) -> Embedded:
    """For a frame that is to be kept, though the student may have answered it."""
    return Embedded(frame, embedding if embedding.size else model.encoder([frame.pixels], 1)[0])


def _head_of(model: VideoModel, student: Student) -> Any:
    """With its supports, and padded so that few shapes are compiled."""
    if model not in _on_device:
        head: Any = student.head
        count = len(head.guesses) + -len(head.guesses) % _PADDING
        padded = jax.tree.map(lambda part: pad_rows(part, count) if part.ndim else part, head)
        padded = padded._replace(guesses=pad_rows(head.guesses + 1, count) - 1)
        _on_device[model] = jax.device_put(
            (padded, pad_rows(student.lessons.features.astype(np.float32), count))
        )
    return _on_device[model]
