"""Gives a camera's model a student, once it has settled."""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from PIL import Image

from tcoh.classifier.assessing import classify
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import Embedded
from tcoh.classifier.student.state import Student
from tcoh.classifier.student.teaching import MissingClasses, Sample, forget_training, new_student
from tcoh.errors import Stopped
from tcoh.features.student import shrunk
from tcoh.models.mobilenet import MobileNet
from tcoh.watch.learning.worker import Worker, release_memory
from tcoh.watch.loop import outlook_of

FEWEST_FRAMES, _MOST_FRAMES = 300, 640
_SETTLED = 0.97  # The share of the frames to which two solutions in a row give the same class.


class Distiller:
    """Keeps a sample of one model's frames, in memory and as JPEGs, until it has a student.

    That is trained on the `worker`, so that it is never in memory together with a solution.
    """

    def __init__(self, worker: Worker, say: Callable[[str], object]) -> None:
        self._worker, self._say, self._is_off = worker, say, False
        self._outlook: object = None
        self._sample = Sample(_MOST_FRAMES)
        self._last: tuple[list[np.ndarray], np.ndarray] | None = None  # Embeddings, and their last classes.
        self._training: Future[Any] | None = None

    def close(self) -> None:
        """Any thread may call it. A training in hand is dropped."""
        self._is_off = True

    def offer(self, model: VideoModel, frames: Sequence[Embedded]) -> None:
        if self._is_off or self._training or not _would_gain(model):
            return
        if outlook_of(model) != self._outlook:
            self._forget(outlook_of(model))
        for row in frames:
            self._sample.offer(row.frame.region, functools.partial(_compressed, row))

    def note_solved(self, model: VideoModel) -> None:
        """Starts the training, if that solution says what the last one did."""
        last, self._last = self._last, None
        if self._training or outlook_of(model) != self._outlook or not _would_gain(model):
            return
        frames = self._sample.items()
        if not (frames and model.knowledge.classifier.terms) or model.knowledge.teacher_predicts:
            return
        embeddings = [row.embedding for _, row in frames]
        self._last = embeddings, _classes(model, embeddings)
        if last and len(frames) >= FEWEST_FRAMES and np.mean(_classes(model, last[0]) == last[1]) >= _SETTLED:
            self._training = self._worker.submit(functools.partial(self._trained, model, frames))

    def finished(self, model: VideoModel) -> Student | None:
        """A new student, if the `model` can still take it."""
        if not (training := self._training) or not training.done():
            return None
        outlook, self._training = self._outlook, None
        try:
            student = training.result()
        except (MissingClasses, Stopped):  # The camera may yet show them.
            return None
        except Exception as error:  # A sensor needs no student.
            self._say(f"The model gets no student, and goes on as it is. {error}")
            self._is_off, student = True, None
        self._forget(None)
        release_memory()
        return student if outlook == outlook_of(model) and _would_gain(model) else None

    def _trained(self, model: VideoModel, frames: Sequence[tuple[bytes, Embedded]]) -> Student:
        rows = [
            Embedded(frame._replace(pixels=np.asarray(Image.open(io.BytesIO(picture)))), embedding)
            for picture, (frame, embedding) in self._paced(frames)
        ]
        self._worker.note_solved("a student")
        release_memory()
        try:
            return new_student(model, rows, progress=self._paced)._replace(is_automatic=True)
        finally:
            forget_training()

    def _paced(self, steps: Sequence[Any]) -> Iterator[Any]:
        for step in steps:
            self._worker.give_way()
            if self._is_off:
                raise Stopped
            yield step

    def _forget(self, outlook: object) -> None:
        self._outlook, self._sample, self._last = outlook, Sample(_MOST_FRAMES), None


def _would_gain(model: VideoModel) -> bool:
    network = model.encoder.backbone.network
    is_quick = model.encoder.is_light or (network and isinstance(network.module, MobileNet))
    return not (model.knowledge.student or is_quick)


def _compressed(row: Embedded) -> tuple[bytes, Embedded]:
    Image.fromarray(shrunk(row.frame.pixels)).save(stored := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    frame = row.frame._replace(pixels=np.zeros(0, np.uint8))
    return stored.getvalue(), Embedded(frame, row.embedding.astype(np.float16))


def _classes(model: VideoModel, embeddings: list[np.ndarray]) -> np.ndarray:
    return np.array(model.knowledge.classes)[classify(model, np.array(embeddings, np.float32)).argmax(axis=1)]
