"""Serves a web application to this computer alone."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any

import waitress

from tcoh.errors import InputError

LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def listening(app: Any, port: int, flag: str, **options: Any) -> Iterator[int]:
    """On other threads. It gives the port, which for 0 is any that is free. The `options` are waitress's."""
    # It warns whenever a request has to wait, or is still waiting at the end.
    logging.getLogger("waitress").setLevel(logging.ERROR)
    try:
        server = waitress.create_server(app, host=LOOPBACK, port=port, **options)
    except OSError as error:
        raise InputError(f"cannot listen on {flag}={port}: {error.strerror}") from error
    threading.Thread(target=server.run, name="tcoh-server", daemon=True).start()
    try:
        yield int(server.effective_port)
    finally:
        server.task_dispatcher.shutdown()
