"""tcoh review MODEL (FOOTAGE... | SOURCE)

Serves a page on this computer, and opens it. The page asks about the clips that would teach most, and shows
what the model has learned. If MODEL does not exist yet, it starts with no classes. Ctrl-C ends it.
For a live SOURCE, such as rtsp://USER@HOST/PATH or camera:0, it is `tcoh watch --review` at two frames
a second.
"""

import contextlib
import functools
import os
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from tcoh.cli import footage, watch_plans
from tcoh.cli.arguments import Flag, parse
from tcoh.cli.shutdown import ShutdownSignal
from tcoh.cli.watch_plans import Value, camera_plan
from tcoh.errors import InputError
from tcoh.io.compilations import cache_compilations
from tcoh.io.storage import user_path

_POLL_SECONDS = 0.1
_LAST_WORD_SECONDS = 2  # For the page to fetch the reason for a failure.
_LIVE = ("camera", "mqtt", "name", "discovery", "insecure", "interval", "fps", "lag", "hold")
_LIVE_DEFAULTS = {"review": True, "events": True, "fps": 2.0, "lag": 0}


FLAGS = {
    "port": Flag("The port on 127.0.0.1. Default: any that is free.", 0, 0, 65535),
    "browser": Flag("--nobrowser only prints the page's address.", True),
    "region": Flag(f"{footage.REGIONS} They join the model's, or move those of the same name.", []),
    **footage.BACKBONE,
    **{
        name: watch_plans.FLAGS[name]._replace(purpose="For a live SOURCE, as in `tcoh watch`.")
        for name in _LIVE
    },
}


def main(arguments: Sequence[str]) -> None:
    given, (name, *inputs) = parse(__doc__, arguments, FLAGS, least=2)

    from tcoh.data.footage.live.sources import is_stream

    if any(map(is_stream, inputs)):
        _review_camera(given, name, inputs)
    elif flag := next((flag for flag in _LIVE if given[flag].present), None):
        raise InputError(f"--{flag} is for a camera, and not for files")
    else:
        _review_files(given, name, inputs)


def _review_camera(defined: flags.FlagValues, name: str, inputs: Sequence[str]) -> None:
    from tcoh.cli.watching import run

    if len(inputs) > 1:
        raise InputError("a review takes one camera and no other footage. Put an address in quotes.")
    if defined.region:
        raise InputError("--region is for files. Draw a camera's regions in the page.")
    present = {flag: defined[flag].value for flag in (*_LIVE, *footage.BACKBONE) if defined[flag].present}
    given = {flag: Value(value) for flag, value in (_LIVE_DEFAULTS | present).items()}
    plan = camera_plan("", Value(inputs[0]), [Value(name)], given)
    run([plan], port=defined.port, page=functools.partial(_opened, wanted=defined.browser))


def _review_files(given: flags.FlagValues, name: str, inputs: Sequence[str]) -> None:
    from tcoh.classifier.files.answers import journal_path, read_journal
    from tcoh.classifier.intake.inputs import pinned, sources_of
    from tcoh.classifier.model import new_model
    from tcoh.data.footage import Framing
    from tcoh.data.footage.framing import parse_regions
    from tcoh.plugins import is_plugin, trust
    from tcoh.review.routes import add_routes
    from tcoh.review.server import serving
    from tcoh.review.session import Session

    framing, sources = Framing(regions=parse_regions(given.region)), sources_of(inputs, footage.say)
    shutdown = ShutdownSignal()

    def check() -> None:
        if shutdown.stopped:
            raise KeyboardInterrupt

    with footage.model_output(name) as out:
        cache_compilations()
        if not out.is_new:
            trust(given.backbone)  # The command that made a model with the user's code also opens it.
            if (given["backbone"].present and not is_plugin(given.backbone)) or given.weights:
                raise InputError(f"--backbone and --weights are for a new model, and {name} exists")
            model = footage.open_model(name, history=True, unfinished=True)
            if is_plugin(given.backbone) and given.backbone != model.encoder.backbone.name:
                raise InputError(f"{name} has another backbone. `tcoh move` changes it.")
        else:
            model = new_model(given.backbone, user_path(given.weights) if given.weights else None)
            model = model.replace(answers=read_journal(journal_path(out.path)).answers)
        framing = model.framing.with_regions(pinned(framing, sources)) if given.region else model.framing
        session = Session(out, model, pinned(framing, sources), sources)
        with (
            shutdown.listening(),
            serving(lambda app: add_routes(app, session), given.port) as address,
            _opened(address, given.browser),
        ):
            try:
                session.open(check)
                while not shutdown.stopped:
                    session.catch_up()
                    time.sleep(_POLL_SECONDS)
            except InputError as error:
                session.failure = str(error)
                time.sleep(_LAST_WORD_SECONDS)
                raise
        session.catch_up(at_once=True)
    if session.failure:
        raise InputError(session.failure)
    if session.saves and out.path.exists():
        print(out.report)
    if len(session.model.knowledge.classes) < 2:
        print("The model cannot predict yet, as that takes answers of two classes.")


@contextlib.contextmanager
def _opened(address: str, wanted: bool) -> Iterator[None]:
    """Through a private file, as other users can read the browser's command line."""
    with tempfile.TemporaryDirectory(prefix="tcoh-") as folder:
        if wanted and _has_screen():
            (page := Path(folder, "review.html")).write_text(
                f'<meta http-equiv="refresh" content="0;{address}">'
            )
            threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        print(f"The review is at {address} until Ctrl-C.", flush=True)
        yield


def _has_screen() -> bool:
    """With none, Python would start a text browser in this terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
