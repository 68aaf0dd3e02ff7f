"""The routes of a running watch. A request's `model` is the number of the one that it is about."""

import collections
import contextlib
import re
from collections.abc import Callable

import flask
from werkzeug.exceptions import BadRequest, NotFound

from tcoh.classifier.files.examples import pictures_of
from tcoh.review.live import views
from tcoh.review.live.teaching import Teaching
from tcoh.review.server import RECENT_CHANGES, fields_of, jpeg_response
from tcoh.review.state import OutOfDate
from tcoh.review.views import Json
from tcoh.watch.service import Service


def add_routes(app: flask.Flask, service: Service) -> None:
    cameras = [camera for camera in service.cameras if camera.plan.settings.review]
    sensors = [sensor for camera in cameras for sensor in camera.sensors]
    teachings = [Teaching(tuner, cameras) for tuner in dict.fromkeys(sensor.tuner for sensor in sensors)]
    done = collections.deque[str](maxlen=RECENT_CHANGES)

    def chosen() -> Teaching:
        if not 0 <= (number := flask.request.args.get("model", 0, int)) < len(teachings):
            raise NotFound("There is no such model.")
        return teachings[number]

    def shown(teaching: Teaching) -> Json:
        """`ask` is a moment's number, or 0 for the best question. With none, no question is chosen."""
        status, number = views.status(teachings, teaching), flask.request.args.get("ask", -1, int)
        with teaching.lock:
            asked = teaching.question() if number == 0 else teaching.moments.kept.get(number)
            fitting = asked if asked and asked.fits(teaching.tuner.model) else None
            return views.questions(teaching, fitting) | status

    def once(change: Callable[[Teaching], object]) -> Json:
        """A change whose `id` has come before is not made again."""
        teaching, identity = chosen(), flask.request.args.get("id", "")
        with teaching.lock:
            if identity not in done:
                if teaching.tuner.failure:
                    raise OutOfDate(f"This model has stopped: {teaching.tuner.failure}")
                change(teaching)
                done.extend([identity] * bool(identity))
            return shown(teaching)

    @app.get("/api/<name>")
    def view(name: str) -> Json:
        teaching = chosen()
        known: dict[str, Callable[[], Json]] = {
            "status": lambda: views.status(teachings, teaching),
            "footage": lambda: views.footage(teaching, sensors),
            "state": lambda: shown(teaching),
            "cameras": lambda: views.cameras(cameras, teachings),
            "events": lambda: views.events(teaching),
            "event": lambda: views.event(teaching, teaching.moment(flask.request.args.get("number", 0, int))),
            "classes": lambda: views.classes(teaching),
        }
        return known[name]() if name in known else flask.abort(404)

    @app.get("/cameras/<int:number>.jpg")
    def camera_picture(number: int) -> flask.Response:
        if number >= len(sensors) or not sensors[number].preview:
            raise NotFound
        return flask.Response(sensors[number].preview, mimetype="image/jpeg")

    @app.get("/moments/<int:number>.jpg")
    def moment_picture(number: int) -> flask.Response:
        for moments in (teaching.moments for teaching in teachings):
            if moment := moments.kept.get(number):
                with contextlib.suppress(OSError):  # It may be pruned or deleted at any time.
                    return jpeg_response(moments.picture_of(moment).read_bytes())
        raise NotFound

    @app.get("/examples/<name>.jpg")
    def example_picture(name: str) -> flask.Response:
        for picture in pictures_of(
            [bytes.fromhex(name)] if re.fullmatch("[0-9a-f]{64}", name) else []
        ).values():
            return jpeg_response(picture)
        raise NotFound

    @app.post("/api/capture")
    def capture() -> Json:
        number, region = fields_of(sensor=int, region=str)
        if not 0 <= number < len(sensors):
            raise BadRequest("There is no such sensor.")
        teaching = next(teaching for teaching in teachings if sensors[number] in teaching.sensors)
        return {"number": teaching.capture(sensors[number], region).number}

    @app.post("/api/answer")
    def answer() -> Json:
        number, kind, label = fields_of(first=int, kind=str, label=str)
        if kind not in ("class", "none", "skip"):
            raise BadRequest("There is no such kind of answer.")
        return once(lambda teaching: teaching.answer(number, kind, label))

    @app.post("/api/take-back")
    def take_back() -> Json:
        return once(lambda teaching: teaching.take_back(*fields_of(number=int)))

    @app.post("/api/relabel")
    def relabel() -> Json:
        return once(lambda teaching: teaching.relabel(*fields_of(old=str, new=str | None)))

    @app.post("/api/regions")
    def regions() -> Json:
        (specs,) = fields_of(regions=list)
        return once(lambda teaching: teaching.set_regions(list(map(str, specs))))
