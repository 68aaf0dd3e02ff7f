"""On-line use: each frame is predicted, and only then learned from."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tcoh.classifier.model import VideoModel
from tcoh.classifier.predicting import Predictor
from tcoh.classifier.predictions import Reading
from tcoh.classifier.reading import Embedded, uncached
from tcoh.classifier.student.serving import Seen, answering_student, seen
from tcoh.data.footage import Frame

_MOST_AT_ONCE = 32  # Frames that many regions may put through the backbone together.


def can_predict(model: VideoModel) -> bool:
    return bool(model.knowledge.classifier.terms or model.knowledge.teacher_predicts)


def outlook_of(model: VideoModel) -> tuple[object, ...]:
    """The same for two models that make the same embeddings of a picture."""
    return id(model.encoder), model.size, model.framing


class Loop:
    """Gives readings that look `lag` pictures ahead. Each comes out before 2 · lag further ones have gone in.

    A model that cannot predict yet gives "no class".

    Attributes:
        model: The one that read the last frames.
        newest: The regions of the last picture that has been encoded.
    """

    def __init__(
        self,
        model: VideoModel,
        learn: Callable[[VideoModel, list[Embedded]], object],
        *,
        lag: int,
        unknown: bool,
        newest: Sequence[Seen] = (),
    ) -> None:
        self.model, self.newest, self._learn = model, list(newest), learn
        self._regions, most = len(model.framing.names), max(lag, _MOST_AT_ONCE)
        # Whole pictures. Too many would stall the reading.
        self._step = max(min(lag, most // self._regions), 1) * self._regions
        self._chunk = math.ceil(self._step / math.ceil(self._step / most))
        self._predictor = Predictor(
            model.encoder, self._step, self._regions, unknown=unknown, lag=lag, is_live=True
        )
        self._student: object = (
            bool(newest and newest[0].features.size) or None
        )  # The one that saw the newest.
        self._waiting: list[Frame] = []
        self._unlearned: list[Embedded] = []

    def suits(self, model: VideoModel) -> bool:
        """Whether that model can take over from one frame to the next."""
        ours, theirs = (
            (outlook_of(one), one.knowledge.classes, can_predict(one)) for one in (self.model, model)
        )
        return ours == theirs

    def feed(self, model: VideoModel, frames: list[Frame]) -> list[Reading]:
        """Takes one picture's. Call `learn` once the readings have been used."""
        self.model = model
        self._waiting += frames
        return self._read() if len(self._waiting) >= self._step else []

    def finish(self) -> list[Reading]:
        """The readings of all the frames so far. Smoothing then starts afresh."""
        return (self._read() if self._waiting else []) + self._predictor.finish()

    def learn(self) -> None:
        """Hands on the frames that have been predicted, but for those that a student has answered."""
        frames, self._unlearned = self._unlearned, []
        if frames:
            self._learn(self.model, frames)

    def _read(self) -> list[Reading]:
        frames, self._waiting, model = self._waiting, [], self.model
        student, encoder = answering_student(model), model.encoder
        # What one student has answered does not hold for another, nor for the large network.
        latest = {row.frame.region: row for row in self.newest if student is self._student}
        is_light, self._student = encoder.is_light and not student, student
        needed = [is_light or not frame.repeats or frame.region not in latest for frame in frames]
        embed = functools.partial(uncached, encoder=encoder, size=self._chunk)
        fresh = iter(seen(model, list(itertools.compress(frames, needed)), embed, self._step, unknown=True))
        batch = []
        for frame, is_needed in zip(frames, needed, strict=True):
            latest[frame.region] = next(fresh) if is_needed else latest[frame.region]._replace(frame=frame)
            batch.append(latest[frame.region])
        self.newest = batch[-self._regions :]
        self._unlearned += [Embedded(*row[:2]) for row in batch if row.embedding.size]
        if can_predict(self.model):
            return self._predictor.feed(self.model, batch)
        beliefs = np.append(np.zeros(len(self.model.knowledge.classes)), 1)
        return [Reading(frame, beliefs, known=0, embedding=embedding) for frame, embedding, *_ in batch]


def warm_up(model: VideoModel, *, lag: int, unknown: bool) -> None:
    """Compiles what watching with this model needs, so that no frame has to wait for that."""
    pixels, loop = (
        np.zeros((model.size, model.size, 3), np.uint8),
        Loop(model, lambda *_: None, lag=lag, unknown=unknown),
    )
    loop.feed(model, [Frame(pixels, region=name) for name in model.framing.names])
    loop.finish()
