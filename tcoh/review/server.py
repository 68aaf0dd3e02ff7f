"""The page's routes. They are private to the page, and may change."""

import contextlib
import logging
import re
import threading
from collections.abc import Iterator
from typing import Any

import flask
import waitress
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, NotFound, ServiceUnavailable

from tcoh.data.footage.ranges import MOST_BYTES, Range, parse_ranges, ranges_text
from tcoh.errors import InputError
from tcoh.review import views
from tcoh.review.desk import Desk, OutOfDate
from tcoh.review.session import Session

LOOPBACK = "127.0.0.1"
_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")  # Any port, for an SSH tunnel.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(session: Session) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES
    app.before_request(_refuse_other_sites)
    app.after_request(_with_headers)
    app.register_error_handler(
        InputError, lambda error: ({"error": str(error)}, 409 if isinstance(error, OutOfDate) else 400)
    )
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))

    def ready() -> Desk:
        if not session.desk:
            raise ServiceUnavailable("The footage is still being read.")
        return session.desk

    @contextlib.contextmanager
    def locked() -> Iterator[Desk]:
        if flask.request.args.get("run", session.run) != session.run:
            raise OutOfDate("This page is from an earlier review. Load it again.")
        with (desk := ready()).lock:
            yield desk

    def state(desk: Desk) -> views.Json:
        return views.questions(desk) | views.status(session)

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/api/status")
    def status() -> views.Json:
        return views.status(session)

    @app.get("/api/<name>")
    def view(name: str) -> views.Json:
        with locked() as desk:
            known = {
                "footage": lambda: views.footage(session, desk),
                "state": lambda: state(desk),
                "timeline": lambda: views.timeline(desk),
                "classes": lambda: views.classes(desk),
                "progress": lambda: views.progress(session, desk),
            }
            return known[name]() if name in known else flask.abort(404)

    @app.get("/frames/<run>/<int:row>.jpg")
    def frame(run: str, row: int) -> flask.Response:
        if run != session.run or row >= len(pictures := ready().reel.pictures):
            raise NotFound
        return flask.Response(
            pictures[row], mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"}
        )

    @app.post("/api/answer")
    def answer() -> views.Json:
        first, last, kind, label, asked = _fields(first=int, last=int, kind=str, label=str, asked=bool)
        with locked() as desk:
            if not 0 <= first <= last < len(desk.reel.times) or kind not in ("class", "none", "skip"):
                raise BadRequest("There is no such range, or no such kind of answer.")
            desk.answer(range(first, last + 1), kind, label, asked=asked)
            return state(desk)

    @app.post("/api/take-back")
    def take_back() -> views.Json:
        with locked() as desk:
            desk.take_back(*_fields(number=int))
            return state(desk)

    @app.post("/api/relabel")
    def relabel() -> views.Json:
        with locked():
            old, new = _fields(old=str, new=str | None)
        session.relabel(old, new)
        with locked() as desk:
            return state(desk)

    @app.post("/api/import")
    def import_labels() -> views.Json:
        ranges = parse_ranges(flask.request.get_data(), flask.request.args.get("name", "the file"))
        with locked() as desk:
            return {"imported": desk.add_ranges(ranges)} | state(desk)

    @app.get("/labels.csv")
    def export_labels() -> flask.Response:
        with locked() as desk:
            answers = [each for each, *_ in desk.parts_of(desk.journal.answers) if each.kind == "class"]
        ranges = sorted(Range(each.source, each.start, each.end, each.label, each.region) for each in answers)
        # The byte-order mark tells Excel that this is UTF-8.
        content = ranges_text(ranges, regions=bool(session.framing.named)).encode(
            "utf-8-sig", "backslashreplace"
        )
        return flask.Response(
            content, mimetype="text/csv", headers={"Content-Disposition": "attachment; filename=labels.csv"}
        )

    return app


@contextlib.contextmanager
def serving(session: Session, port: int) -> Iterator[str]:
    """Serves on other threads, and gives the page's address."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    try:
        server = waitress.create_server(
            make_app(session), host=LOOPBACK, port=port, threads=8, max_request_body_size=2 * MOST_BYTES
        )
    except OSError as error:
        raise InputError(f"cannot listen on --port={port}: {error.strerror}") from error
    threading.Thread(target=server.run, name="tcoh-review", daemon=True).start()
    try:
        yield f"http://{LOOPBACK}:{server.effective_port}/"
    finally:
        server.task_dispatcher.shutdown()


def _refuse_other_sites() -> None:
    """A foreign Host is a name that was pointed at this computer. A foreign Origin is another site."""
    headers = flask.request.headers
    host = headers.get("Host", "")
    if not _OUR_HOST.fullmatch(host) or headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise Forbidden("This page answers only to itself, on this computer.")
    if flask.request.path != "/" and headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise Forbidden("This page answers only to itself, on this computer.")


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _fields(**kinds: Any) -> list[Any]:
    body = flask.request.get_json()
    if not isinstance(body, dict) or not all(
        name in body and isinstance(body[name], kind) for name, kind in kinds.items()
    ):
        raise BadRequest(f"Expected JSON with {', '.join(kinds)}.")
    return [body[name] for name in kinds]
