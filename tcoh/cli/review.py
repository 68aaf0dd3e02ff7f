"""tcoh review MODEL FOOTAGE...

Serves a page on this computer, and opens it. The page asks about the clips that would teach most, and shows
what the model has learned. If MODEL does not exist yet, it starts with no classes. Ctrl-C ends it.
"""

import os
import sys
import threading
import time
import webbrowser
from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse
from tcoh.cli.stopper import Stopper
from tcoh.errors import InputError

_POLL_SECONDS = 0.1
_LAST_WORD_SECONDS = 2  # For the page to fetch the reason for a failure.


def main(arguments: Sequence[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_integer(
        "port", 0, "The port on 127.0.0.1. Default: any that is free.", 0, 65535, flag_values=given
    )
    flags.DEFINE_bool("browser", True, "--nobrowser only prints the page's address.", flag_values=given)
    footage.define_regions(given, "They replace the model's.")
    footage.define_backbone(given)
    name, *inputs = parse(given, __doc__, arguments, least=2)

    from tcoh.classifier.inputs import pinned, sources_of
    from tcoh.classifier.making import new_encoder
    from tcoh.data.footage import Framing
    from tcoh.data.footage.framing import parse_regions
    from tcoh.review.server import serving
    from tcoh.review.session import Session

    framing, sources, stopper = (
        Framing(regions=parse_regions(given.region)),
        sources_of(inputs, footage.say),
        Stopper(),
    )

    def check() -> None:
        if stopper.stopped:
            raise KeyboardInterrupt

    with footage.model_output(name) as out:
        footage.cache_compilations()
        model = (
            footage.open_model(name, history=True) if out.path.exists() and out.path.stat().st_size else None
        )
        if model and given["backbone"].present:
            raise InputError(f"--backbone is for a new model, and {name} exists")
        encoder = model.encoder if model else new_encoder(given.backbone, None, None, footage.say)
        framing = pinned(model.framing if model and not given.region else framing, sources)
        session = Session(out, model, encoder, framing, sources)
        with stopper.listening(), serving(session, given.port) as address:
            print(f"The review is at {address} until Ctrl-C.", flush=True)
            if given.browser and _has_screen():
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            try:
                session.open(check)
            except InputError as error:
                session.failure = str(error)
                time.sleep(_LAST_WORD_SECONDS)
                raise
            while not stopper.stopped:
                session.catch_up()
                time.sleep(_POLL_SECONDS)
        session.catch_up(at_once=True)
    if session.failure:
        raise InputError(session.failure)
    if session.saves:
        print(f"Saved {out.path}")
    elif not model:
        print("No model was made, as that takes answers of two classes. Any answers are kept for next time.")


def _has_screen() -> bool:
    """With none, Python would start a text browser in this terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
