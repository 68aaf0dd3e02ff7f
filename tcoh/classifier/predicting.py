"""The one predictor: from a stream of frames that a network has seen to a reading of each."""

from collections.abc import Sequence

import numpy as np

from tcoh.classifier.assessing import padded
from tcoh.classifier.model import VideoModel
from tcoh.classifier.predictions import Reading
from tcoh.classifier.reading import embedded
from tcoh.classifier.smoothing import Smoother
from tcoh.classifier.student.serving import Seen, answering_student
from tcoh.core.arrays import batched
from tcoh.data.footage import Frame
from tcoh.features.cache import embeddings_of
from tcoh.features.encoder import Encoder

CLOSE_CALL = 0.15  # A lead of the likeliest class that 8-bit arithmetic might overturn.
_HANDED_AT_ONCE = 16


class Predictor:
    """Classifies one stream, a batch at a time. The model may change between batches, but not its classes."""

    def __init__(
        self, encoder: Encoder, size: int, regions: int, *, unknown: bool, lag: int = 0, is_live: bool = False
    ) -> None:
        """
        Args:
            encoder: The one that made the embeddings. If a model reads with its teacher, they are made again.
            size: The most frames in a batch. Shorter ones are padded, so that nothing is compiled again.
            regions: Those of a picture.
            unknown: Without it, "no class" has probability 0.
            lag: The pictures that smoothing looks ahead, or 0 for each frame on its own.
            is_live: Close calls are not encoded again in floats, and `known` is given even without `unknown`.
        """
        self._encoder, self._size, self._unknown, self._is_live = encoder, size, unknown, is_live
        self._before = np.zeros(
            (regions, 0), np.float32
        )  # The last picture's embeddings, or the student's features.
        self._judges = unknown or is_live
        self._smoother = Smoother(unknown=unknown, lag=lag, regions=regions) if lag else None

    def feed(self, model: VideoModel, batch: Sequence[Seen]) -> list[Reading]:
        """The readings that are ready, which with a lag are those of earlier frames."""
        frames, reader, regions = [row.frame for row in batch], model.reading_encoder, len(self._before)
        student = answering_student(model)
        rows = batch if reader.backbone is self._encoder.backbone else embedded(frames, reader)
        points = np.stack([row.features for row in batch] if student else [row.embedding for row in rows])
        if self._before.shape[1] != points.shape[1]:
            self._before = np.zeros((regions, points.shape[1]), np.float32)
        points = np.concatenate([self._before, points])
        self._before = points[-regions:].copy()
        steps = ((points[regions:] - points[:-regions]) ** 2).sum(axis=1)
        if student and student.head:
            (outputs, known), cuts = self._with_student(model, batch), steps > student.head.class_distance
        else:
            outputs, known, cuts = self._alone(model, frames, points)
        readings = [
            Reading(row.frame, beliefs, cut and row.frame.index > 0, step, chance, row.embedding)
            for row, beliefs, cut, step, chance in zip(
                batch, self._beliefs(outputs, known), cuts, steps, known, strict=True
            )
        ]
        return list(self._smoother.feed(readings)) if self._smoother else readings

    def finish(self) -> list[Reading]:
        """Those that smoothing still holds."""
        return list(self._smoother.finish()) if self._smoother else []

    def _with_student(self, model: VideoModel, batch: Sequence[Seen]) -> tuple[np.ndarray, np.ndarray]:
        """Its own answers, and the large network's for the frames that it has handed over."""
        outputs = np.zeros((len(batch), len(model.knowledge.classes)), np.float32)
        known, size = np.ones(len(batch), np.float32), min(self._size, _HANDED_AT_ONCE)
        if answered := [number for number, row in enumerate(batch) if row.outputs.size]:
            outputs[answered] = [batch[number].outputs for number in answered]
        for numbers in batched((number for number, row in enumerate(batch) if not row.outputs.size), size):
            frames, embeddings = zip(*(batch[number][:2] for number in numbers), strict=True)
            blank = np.array([frame.blank for frame in frames])
            outputs[numbers], known[numbers], _ = padded(
                model, np.stack(embeddings), blank, size, self._judges
            )
        return outputs, known

    def _alone(self, model: VideoModel, frames: Sequence[Frame], embeddings: np.ndarray) -> list[np.ndarray]:
        """The `embeddings` begin with those of the picture before, by which cuts are found."""
        regions, reader = len(self._before), model.reading_encoder
        blank, size = np.array([False] * regions + [frame.blank for frame in frames]), regions + self._size
        outputs, known, cuts = padded(model, embeddings, blank, size, self._judges)
        close = close_calls(self._beliefs(outputs, known)[regions:])
        if not self._is_live and reader.is_rounded and len(close):
            embeddings[regions + close] = embeddings_of((frames[row].pixels for row in close), reader.exact)
            outputs, known, _ = padded(model, embeddings, blank, size, self._judges)
        return [outputs[regions:], known[regions:], cuts[regions:]]

    def _beliefs(self, outputs: np.ndarray, known: np.ndarray) -> np.ndarray:
        known = known if self._unknown else np.ones_like(known)
        return np.column_stack([known[:, None] * outputs, 1 - known])


def close_calls(beliefs: np.ndarray) -> np.ndarray:
    """The numbers of those rows."""
    second, best = np.sort(beliefs, axis=1)[:, -2:].T
    return np.flatnonzero(best - second < CLOSE_CALL)
