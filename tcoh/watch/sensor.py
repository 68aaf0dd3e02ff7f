"""One model on one camera: from pictures to rows, events, moments and a diagnosis."""

import dataclasses
import datetime
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcoh.classifier.model import VideoModel
from tcoh.classifier.predictions import Prediction, Reading, prediction_of
from tcoh.classifier.student.serving import Seen, with_embedding
from tcoh.data.footage import SourceKind
from tcoh.data.footage.framing import RegionError
from tcoh.data.footage.live.sources import FolderSource, is_real_time
from tcoh.data.footage.pictures import Cutter, Picture
from tcoh.data.footage.read import pace_for
from tcoh.data.footage.selection import marked
from tcoh.errors import InputError, some_of
from tcoh.watch import health
from tcoh.watch.events import Event, States
from tcoh.watch.health import Doubt, Faults
from tcoh.watch.learning.background import BackgroundTuner
from tcoh.watch.loop import Loop, can_predict, outlook_of, warm_up
from tcoh.watch.moments import Moment, moment_of
from tcoh.watch.mqtt.broker import Broker
from tcoh.watch.mqtt.topics import Diagnosis, Topics
from tcoh.watch.plans import LAG, CameraPlan

_DIAGNOSIS_SECONDS = 10  # Between two reports of the figures that change all the time.
_MOMENT_SECONDS = 5  # The least between two unusual frames of a region.
_SURE = 0.8
_NEWS = {
    health.OK: "the picture is back.",
    health.MOVED: "the camera has moved. Check the regions.",
    **{fault: f"the picture is {fault}." for fault in (health.DARK, health.COVERED, health.FROZEN)},
}


class Outputs(NamedTuple):
    """Any thread may call them. A row comes with the names of its camera and its model."""

    row: Callable[[Prediction, str, str], object]
    event: Callable[[Event], object]
    say: Callable[[str], object]


class Sensor:
    """Its camera's thread drives it, and others may read its attributes.

    Attributes:
        camera: That one's name, as events give it.
        name: Its model's.
        title: Both, as far as a message needs them.
        loop: What has read its last pictures.
        preview: The last of those, as a JPEG, if it keeps pictures.
        failure: What has stopped it, if anything has.
    """

    def __init__(
        self, plan: CameraPlan, levels: tuple[str, ...], tuner: BackgroundTuner, outputs: Outputs
    ) -> None:
        self.camera, self.name = plan.name or plan.source.name, plan.models[levels].path.stem
        self.title, self.tuner = f"{plan.name}/{self.name}" if plan.name else self.camera, tuner
        self._plan, self._levels, self._outputs = plan, levels, outputs
        self._settings = settings = plan.settings
        self.states, self.diagnosis, self._doubt = States(settings.hold), Diagnosis(), Doubt()
        self.failure: Exception | None = None
        self.broker = Broker(settings.mqtt, self._topics(tuner.model), outputs.say) if settings.mqtt else None
        self._connection, self.preview, self._reported_at, self._trouble = 0, b"", -math.inf, ""
        self._shape, self._lag = (0, 0), self._lag_for(isinstance(plan.source, FolderSource))
        self._edits = tuner.edits
        self._begin(tuner.model)
        tuner.warm_ups.append(lambda model: warm_up(model, lag=self._lag, unknown=settings.unknown))

    def see(self, picture: Picture, preview: Callable[[], bytes], *, has_moved: bool, dropped: int) -> None:
        model = self._adopt(self._lag_for(picture.is_still))
        try:
            frames = [marked(frame, self._connection, self._pace) for frame in self._cutter.frames(picture)]
        except RegionError as error:  # A camera may send a placeholder for a while.
            if not self.diagnosis.last_frame or self._plan.source.kind is not SourceKind.LIVE:
                raise
            if self.diagnosis.health != health.OFFLINE:
                self.flush()
                self.lose()
                self._outputs.say(f"{self.title} is offline until its pictures fit again. {error}")
            return
        if frames[0].shape != self._shape and (notice := model.framing.stretch_notice(frames[0].shape)):
            self._outputs.say(f"{self.title}: {notice}")
        self._shape = frames[0].shape
        if self.tuner.moments and not all(frame.repeats for frame in frames):
            self.preview = preview()
        self._tell(self.loop.feed(model, [frame._replace(preview=self.preview) for frame in frames]))
        self.loop.learn()
        fault = self._faults.fault or (health.MOVED if has_moved else health.OK)
        self._diagnose(health=fault, last_frame=datetime.datetime.now().astimezone(), dropped_frames=dropped)

    @property
    def is_outdated(self) -> bool:
        """Whether a person has changed the model since the last picture."""
        return self._edits != self.tuner.edits and self.diagnosis.health != health.OFFLINE

    def read_again(self, picture: Picture) -> None:
        """The last picture, which has stood for long enough to hold. It gives no row, and teaches nothing."""
        self.flush()
        model, self._doubt = self._adopt(self._lag), Doubt()
        frames = [marked(frame, self._connection) for frame in self._cutter.frames(picture)]
        for seconds in (picture.seconds or 0, (picture.seconds or 0) + self._settings.hold):
            again = [frame._replace(seconds=seconds, preview=self.preview, novel=False) for frame in frames]
            self._tell(self.loop.feed(model, again) + self.loop.finish(), has_rows=False)
        self.loop.learn()

    def flush(self) -> None:
        """Tells of all the pictures so far."""
        self._tell(self.loop.finish())
        self.loop.learn()

    def end(self) -> None:
        """Its source has no more pictures."""
        self.flush()
        self.states.doubt()
        if self.broker:
            self.broker.set_available(False)
        self._diagnose(health=health.OFFLINE, confidences={})

    def lose(self) -> None:
        """Its camera is down, or it has failed."""
        self._connection += 1
        self.states.doubt()
        if self.broker and self.diagnosis.health != health.OFFLINE:
            self.broker.set_available(False)
            self.broker.forget_states()
        self._diagnose(health=health.OFFLINE, confidences={})
        self._begin(self.loop.model)

    def _adopt(self, lag: int) -> VideoModel:
        """The newest model. Other classes or regions are announced, and each state is then confirmed."""
        self._edits, model = self.tuner.edits, self.tuner.model
        if lag != self._lag or not self.loop.suits(model):
            self.flush()
            self._lag, is_reframed = lag, model.framing != self.loop.model.framing
            if is_reframed:
                self.states, self._doubt = States(self._settings.hold), Doubt()
            self.states.doubt()
            if self.broker and (can_predict(model) or is_reframed):
                self.broker.announce(self._topics(model))
            self._begin(model, self.loop.newest if outlook_of(model) == outlook_of(self.loop.model) else [])
        return model

    def _begin(self, model: VideoModel, newest: Sequence[Seen] = ()) -> None:
        source, settings = self._plan.source, self._settings
        learn = functools.partial(self.tuner.feed, self.camera, source)
        self.loop = Loop(model, learn, lag=self._lag, unknown=settings.unknown, newest=newest)
        self._cutter, self._pace = Cutter(model.size, model.framing), pace_for(source, settings.fps, "watch")
        self._faults = Faults(model.framing.names, settings.hold, is_camera=is_real_time(source))
        self._noted: dict[str, float] = {}  # When each region last gave a moment.

    def _lag_for(self, is_still: bool) -> int:
        return LAG * (not is_still) if self._settings.lag is None else self._settings.lag

    def _topics(self, model: VideoModel) -> Topics:
        classes = model.knowledge.classes * can_predict(model)
        return Topics(
            self._levels,
            model.framing.names,
            classes,
            self._settings.discovery,
            pictures=bool(self.tuner.moments),
        )

    def _tell(self, readings: list[Reading], *, has_rows: bool = True) -> None:
        model, settings = self.loop.model, self._settings
        classes, confidences = model.knowledge.classes, dict(self.diagnosis.confidences)
        for reading in readings:
            fault = self._faults.fault_of(reading)
            if fault == health.FROZEN and settings.unknown:  # It shows the past.
                reading = reading._replace(beliefs=np.append(np.zeros(len(classes)), 1))
            if self.broker:
                self.broker.set_available(
                    can_predict(model) and not (self._faults.fault and settings.unknown)
                )
            if can_predict(model):
                confidences[reading.frame.region] = float(reading.beliefs[:-1].max())
                self._doubt.update(reading._replace(known=1) if fault else reading)
                if has_rows and not settings.events:
                    self._outputs.row(prediction_of(reading, classes), self.camera, self.name)
                if event := self.states.update(reading, classes):
                    self._announce(event._replace(camera=self.camera, model=self.name), reading)
            if not (fault or reading.frame.repeats):
                self._note(reading)
        if readings:
            self._diagnose(
                confidences=confidences, needs_teaching=bool(self._doubt.lost) or not can_predict(model)
            )

    def _announce(self, event: Event, reading: Reading) -> None:
        moment = moment_of(
            "event" if event.is_change else "doubt", self.camera, reading.frame, self.loop.model
        )
        moment = dataclasses.replace(
            moment, label=event.label, previous=event.previous, confidence=event.confidence
        )
        event = event._replace(picture=self._keep(moment, reading))
        if self.broker:
            self.broker.publish(event, reading.frame.preview)
            self._reported_at = -math.inf
        if self._settings.events and event.is_change:
            self._outputs.event(event)

    def _note(self, reading: Reading) -> None:
        """Keeps a frame that is unlike the last moments. Even a sure model can be wrong about those."""
        frame, model, moments = reading.frame, self.loop.model, self.tuner.moments
        if not moments or (frame.seconds or 0) < self._noted.get(frame.region, -math.inf) + _MOMENT_SECONDS:
            return
        self._noted[frame.region] = frame.seconds or 0
        found = prediction_of(reading, model.knowledge.classes)
        reading = reading._replace(embedding=with_embedding(model, frame, reading.embedding).embedding)
        if moments.is_new(reading.embedding, model, is_sure=found.confidence * reading.known > _SURE):
            moment = moment_of("doubt", self.camera, frame, model)
            self._keep(
                dataclasses.replace(moment, label=found.label or None, confidence=found.confidence), reading
            )

    def _keep(self, moment: Moment, reading: Reading) -> str | None:
        """A full disk costs the picture, and not the event."""
        try:
            if not (moments := self.tuner.moments):
                return None
            return str(moments.add(moment, with_embedding(self.loop.model, reading.frame, reading.embedding)))
        except InputError as error:
            if self._trouble != (trouble := str(error).rpartition(": ")[2]):
                self._outputs.say(f"{self.title}: its pictures are not being kept, as it {error}.")
            self._trouble = trouble
            return None

    def _diagnose(self, **changes: Any) -> None:
        before, self.diagnosis = self.diagnosis, self.diagnosis._replace(**changes)
        found, say = self.diagnosis, self._outputs.say
        if found.health not in (before.health, health.OFFLINE) and (before.health, found.health) != (
            health.OFFLINE,
            health.OK,
        ):
            say(f"{self.title}: {_NEWS[found.health]}")
        if found.needs_teaching != before.needs_teaching and can_predict(self.loop.model):
            where = f" in {some_of(sorted(self._doubt.lost))}" * any(self._doubt.lost)
            how = "Answer a question in the page." if self._settings.review else "--review asks about it."
            lost = f"needs teaching, as it cannot place the scene{where}. {how}"
            say(f"{self.title}: {lost if found.needs_teaching else 'it can place the scene now.'}")
        if self.broker and (
            found[:2] != before[:2] or time.monotonic() > self._reported_at + _DIAGNOSIS_SECONDS
        ):
            self.broker.diagnose(found)
            self._reported_at = time.monotonic() if found.confidences else -math.inf
