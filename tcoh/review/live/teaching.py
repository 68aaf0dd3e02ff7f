"""What a person can do to one watched model: be asked, answer, and edit its classes and regions."""

import dataclasses
import threading
import time
from collections.abc import Sequence

import numpy as np

from tcoh.classifier.assessing import classify
from tcoh.classifier.learning import relabelled
from tcoh.classifier.model import VideoModel, blank_model
from tcoh.classifier.student.serving import with_embedding
from tcoh.data.footage import Framing
from tcoh.data.footage.framing import parse_regions
from tcoh.errors import InputError, some_of
from tcoh.review.questions import ActiveLearner
from tcoh.review.state import OutOfDate, checked_name, class_edit
from tcoh.watch.camera import Camera
from tcoh.watch.drift import Drift
from tcoh.watch.learning.background import BackgroundTuner
from tcoh.watch.learning.keeping import Change
from tcoh.watch.moments import Moment, Reply, moment_of
from tcoh.watch.sensor import Sensor

_MOST_CANDIDATES = 500
_STALE_SECONDS = 20  # After this long, new moments join the candidates.


class Teaching:
    """Callers hold `lock` to change anything.

    Attributes:
        replies: The moments that have been answered in this run, in order, each with what it was before.
    """

    def __init__(self, tuner: BackgroundTuner, cameras: Sequence[Camera]) -> None:
        assert tuner.moments
        self.tuner, self.moments, self.lock = tuner, tuner.moments, threading.RLock()
        self.sensors = [sensor for camera in cameras for sensor in camera.sensors if sensor.tuner is tuner]
        self._cameras = [camera for camera in cameras if set(camera.sensors) & set(self.sensors)]
        self.replies: list[Moment] = []
        self._question, self._chosen_at = 0, 0.0
        self._learner: tuple[list[int], ActiveLearner] | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """With those that the model is about to learn."""
        coming = (moment.answer for moment in self.moments.pending() if moment.answer)
        return tuple(dict.fromkeys([*self.tuner.model.knowledge.classes, *coming]))

    def answers(self) -> dict[int, str]:
        """Each answered moment's class. The model has the last word, as it may have been edited or undone."""
        (classes, archive, *_), kept = self.tuner.model.knowledge, self.moments.kept
        rows = np.flatnonzero(np.isin(archive.digests, list(kept)) & (archive.labels >= 0))
        found = {int(archive.digests[row]): classes[archive.labels[row]] for row in rows}
        found |= {moment.number: moment.answer for moment in kept.values() if moment.is_pending}
        return {number: name for number, name in found.items() if name}

    def moment(self, number: int) -> Moment:
        if not (found := self.moments.kept.get(number)):
            raise OutOfDate("That picture is no longer kept.")
        return found

    def guess(self, moment: Moment) -> str | None:
        model, embedding = self.tuner.model, self.moments.embeddings.get(moment.number)
        if embedding is None or model.knowledge.teacher_predicts or not model.knowledge.classifier.terms:
            return None
        return model.knowledge.classes[classify(model, embedding[None].astype(np.float32)).argmax()]

    def question(self) -> Moment | None:
        """It stays until it is settled, so that no new moment changes it under a person's hand."""
        self.moments.forget_missing()
        model, answers = self.tuner.model, self.answers()
        usable = {number: moment for number, moment in self.moments.kept.items() if moment.fits(model)}
        unsettled = {
            number
            for number, moment in usable.items()
            if number not in answers and moment.reply in ("", "class")
        }
        if self._question in unsettled or not unsettled:
            return usable.get(self._question) if unsettled else None
        known = self._learner[0] if self._learner else []
        is_stale = time.monotonic() > self._chosen_at + _STALE_SECONDS and not unsettled <= set(known)
        if not self._learner or is_stale or unsettled.isdisjoint(known) or not set(known) <= usable.keys():
            known = sorted(
                usable,
                key=lambda number: (
                    number in unsettled and usable[number].kind == "event",
                    -usable[number].time,
                ),
            )
            known = [*known[: _MOST_CANDIDATES - 1], max(unsettled, key=lambda number: usable[number].time)]
            known = sorted(set(known))
            streams = [[self.moments.row_of(usable[number])] for number in known]
            self._learner, self._chosen_at = (known, ActiveLearner(model.encoder, streams)), time.monotonic()
        learner, classes = self._learner[1], self.classes
        labels = np.array(
            [classes.index(answers[number]) if answers.get(number) in classes else -1 for number in known]
        )
        scores = learner.corrected(learner.scores(model.knowledge), classes, labels)
        self._question = known[learner.question(scores, ~np.isin(known, list(unsettled)))[0]]
        return usable[self._question]

    def capture(self, sensor: Sensor, region: str) -> Moment:
        """Keeps what a camera shows now, to be asked about."""
        loop = sensor.loop
        if not (row := next((row for row in loop.newest if row.frame.region == region), None)):
            raise OutOfDate("That camera has no picture of this region now.")
        moment = moment_of("asked", sensor.camera, row.frame, loop.model)
        self.moments.add(moment, with_embedding(loop.model, row.frame, row.embedding))
        return moment

    def answer(self, number: int, reply: Reply, label: str) -> None:
        """It replaces any earlier answer on that moment."""
        if not (moment := self.moment(number)).fits(self.tuner.model):
            raise OutOfDate("The regions have changed since that picture, so it cannot teach this model.")
        earlier = self.answers().get(number, "")
        if not (reply == "skip" and earlier):
            name = checked_name(label, self.classes) if reply == "class" else ""
            self.moments.reply(number, reply, name, is_pending=reply != "skip" or moment.is_pending)
            self.replies.append(dataclasses.replace(moment, answer=earlier))
            self.tuner.answered()

    def take_back(self, number: int) -> None:
        """Its moment is asked again."""
        if not self.replies or self.replies[-1].number != number:
            raise OutOfDate("That answer has been taken back already.")
        before = self.replies.pop()
        self.moments.reply(self.moment(number).number, "class" if before.answer else "", before.answer)
        self._question = number
        self.tuner.answered()

    def relabel(self, old: str, new: str | None) -> None:
        """Renames, merges or deletes a class."""
        classes = self.classes
        new = None if new is None else checked_name(new, classes)
        if old not in classes:
            raise OutOfDate("That class is gone.")
        if len(classes) == 2 and new in (None, *classes) and new != old:
            raise InputError("A model needs two classes. Make another class first.")
        change = Change(f"review: {class_edit(old, new, classes)}", kind="class edit")
        self.tuner.edit(
            lambda model: model.replace(knowledge=relabelled(model.knowledge, {old: new})), change
        )
        self.replies.clear()

    def drawn_on(self) -> tuple[int, int] | None:
        """The size of the picture whose pixels the regions are in."""
        shapes = (row.frame.shape for sensor in self.sensors for row in sensor.loop.newest)
        return self.tuner.model.framing.drawn_on or next(shapes, None)

    def set_regions(self, specs: Sequence[str]) -> None:
        """It also accepts a camera's new view."""
        regions, drawn = parse_regions(specs), self.drawn_on()
        if not drawn:
            raise OutOfDate("No camera has given a picture yet.")
        (framing := Framing(regions=regions, drawn_on=drawn if regions else None)).boxes(
            *drawn, "the picture"
        )

        def reframed(model: VideoModel) -> VideoModel:
            """Footage of other regions is of no use to a model that knows nothing yet."""
            known = model.knowledge if model.knowledge.classes else blank_model(model.encoder).knowledge
            return model.replace(framing=framing, knowledge=known)

        self.tuner.edit(reframed, Change(f"review: regions {some_of(framing.named) or 'none'}"))
        self.replies.clear()
        for camera in self._cameras:
            camera.drift = Drift()
