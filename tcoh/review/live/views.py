"""What each view of a running watch shows, as JSON."""

import collections
import zlib
from collections.abc import Sequence

from tcoh.classifier.files.examples import Example, examples_of, pictures_of, resembled
from tcoh.review.live.teaching import Teaching
from tcoh.review.views import Json, regions_of
from tcoh.watch.camera import Camera
from tcoh.watch.events import as_text
from tcoh.watch.loop import can_predict
from tcoh.watch.moments import Moment, encoder_name
from tcoh.watch.sensor import Sensor

_EXAMPLES, _RESEMBLED = 6, 4
_MOST_EVENTS = 300


def status(teachings: Sequence[Teaching], teaching: Teaching) -> Json:
    """`run` tells these regions from earlier ones."""
    tuner, moments = teaching.tuner, teaching.moments
    return {
        "model": as_text(tuner.keeper.path.name),
        "models": [as_text(other.tuner.keeper.path.name) for other in teachings],
        "run": f"{zlib.crc32(ascii(tuner.model.framing).encode()):08x}",
        "revision": moments.revision + tuner.edits,
        "work": {"what": "", "done": 0, "total": 0},
        "failure": as_text(str(tuner.failure or tuner.unsaved)),
        "saved": can_predict(tuner.model) and not tuner.is_behind,
        "pending": tuner.is_behind and not tuner.failure,
    }


def footage(teaching: Teaching, sensors: Sequence[Sensor]) -> Json:
    """The regions, and each camera's newest picture to draw them on."""
    framing, drawn = teaching.tuner.model.framing, teaching.drawn_on()
    return {
        "regions": regions_of(framing, drawn),
        "drawn": drawn,
        "shots": [shot for sensor in teaching.sensors if (shot := _newest(sensor, sensors))],
        "notices": [],
    }


def questions(teaching: Teaching, asked: Moment | None) -> Json:
    answers = teaching.answers()
    counts, last = collections.Counter(answers.values()), teaching.replies[-1:]
    last = [teaching.moments.kept[moment.number] for moment in last if moment.number in teaching.moments.kept]
    question = None
    if asked:
        question = {
            "first": asked.number,
            "last": asked.number,
            "shot": shot_of(asked),
            "guess": teaching.guess(asked),
        }
    return {
        "classes": [{"name": name, "answers": counts[name]} for name in teaching.classes],
        "question": question,
        "answers": len(answers),
        "last": next(({"number": one.number, "kind": one.reply, "label": one.answer} for one in last), None),
    }


def cameras(cameras: Sequence[Camera], teachings: Sequence[Teaching]) -> Json:
    sensors = [sensor for camera in cameras for sensor in camera.sensors]
    numbers = {id(teaching.tuner): number for number, teaching in enumerate(teachings)}

    def described(sensor: Sensor) -> Json:
        model, found = sensor.loop.model, sensor.diagnosis
        shape = next((row.frame.shape for row in sensor.loop.newest), None)
        boxes = model.framing.shares(*shape) if shape and model.framing.regions else {}
        regions = [
            {
                "name": name,
                "box": boxes.get(name),
                "label": sensor.states.present(name),
                "confidence": found.confidences.get(name),
            }
            for name in model.framing.names
        ]
        return {
            "sensor": sensors.index(sensor),
            "model": numbers[id(sensor.tuner)],
            "name": as_text(sensor.name),
            "classes": model.knowledge.classes,
            "ready": can_predict(model),
            "named": teachings[numbers[id(sensor.tuner)]].classes[:2],
            "regions": regions,
            "health": found.health,
            "needs_teaching": found.needs_teaching,
            "failure": as_text(str(sensor.failure or "")),
        }

    return {
        "cameras": [
            {
                "name": as_text(camera.sensors[0].camera),
                "problem": as_text(camera.problem)
                or "Its source has ended." * (not camera.thread.is_alive()),
                "dropped": camera.dropped.total(),
                "shot": next(filter(None, (_newest(sensor, sensors) for sensor in camera.sensors)), None),
                "sensors": list(map(described, camera.sensors)),
            }
            for camera in cameras
        ]
    }


def events(teaching: Teaching) -> Json:
    """Newest first."""
    moments, answers = teaching.moments, teaching.answers()
    found = [moment for moment in moments.kept.values() if moment.kind == "event"][::-1][:_MOST_EVENTS]
    return {
        "events": [_described(moment) | {"answer": answers.get(moment.number)} for moment in found],
        "megabytes": moments.most_bytes / 1e6,
        "days": moments.most_seconds / 86400,
    }


def event(teaching: Teaching, moment: Moment) -> Json:
    """With the labelled frames that it most resembles, in the model as it is now."""
    model, embedding = teaching.tuner.model, teaching.moments.embeddings.get(moment.number)
    examples = []
    if embedding is not None and moment.encoder == encoder_name(model):
        examples = resembled(model, embedding, _RESEMBLED)
    return _described(moment) | {
        "answer": teaching.answers().get(moment.number),
        "teachable": moment.fits(model),
        "examples": _examples(examples),
    }


def classes(teaching: Teaching) -> Json:
    """Each one's labelled frames, and the moments that the model gave it with least confidence."""
    model, answers = teaching.tuner.model, teaching.answers()
    unanswered = [
        one for one in teaching.moments.kept.values() if one.number not in answers and one.fits(model)
    ]
    unanswered.sort(key=lambda moment: moment.confidence)
    found = []
    for name in teaching.classes:
        doubtful = [
            shot_of(one) | {"href": f"#questions/{one.number}/classes"}
            for one in unanswered
            if one.label == name
        ]
        typical = [shot for shot in _examples(examples_of(model, name, _EXAMPLES)) if shot["url"]]
        found.append({"name": name, "share": None, "typical": typical, "doubtful": doubtful[:_EXAMPLES]})
    return {"classes": found}


def shot_of(moment: Moment) -> Json:
    return {
        "url": f"moments/{moment.number}.jpg",
        "name": as_text(moment.camera),
        "time": moment.time,
        **{name: getattr(moment, name) for name in ("region", "box", "shape")},
    }


def _described(moment: Moment) -> Json:
    fields = "number", "label", "previous", "confidence"
    return {"shot": shot_of(moment), **{name: getattr(moment, name) for name in fields}}


def _examples(examples: Sequence[Example]) -> list[Json]:
    kept = pictures_of([example.name for example in examples])
    return [
        {"url": f"examples/{name.hex()}.jpg" if name in kept else None, "name": label, "distance": distance}
        for label, name, distance in examples
    ]


def _newest(sensor: Sensor, sensors: Sequence[Sensor]) -> Json | None:
    for frame, *_ in sensor.loop.newest:
        url = f"cameras/{sensors.index(sensor)}.jpg?{frame.index}"
        return {"url": url, "shape": frame.shape, "name": as_text(sensor.camera)}
    return None
