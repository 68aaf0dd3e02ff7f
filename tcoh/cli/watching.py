"""Runs a watch's cameras until they end or a signal comes, and prints what they say."""

import contextlib
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TextIO

from tcoh.classifier.predictions import Prediction
from tcoh.cli import footage
from tcoh.cli.shutdown import ShutdownSignal, discard_output
from tcoh.io.compilations import cache_compilations
from tcoh.io.text import csv_line
from tcoh.watch.learning.worker import spare_memory
from tcoh.watch.plans import LAG, CameraPlan
from tcoh.watch.sensor import Outputs
from tcoh.watch.service import Service

_LOOK_SECONDS = 0.25
_MOST_WAITING_ROWS = 256

Page = Callable[[str], contextlib.AbstractContextManager[object]]  # Tells the user the page's address.


def run(plans: Sequence[CameraPlan], *, port: int = 0, health: int = 0, page: Page | None = None) -> None:
    """With a page, it outlasts a source that ends, so that there is time to look."""
    cache_compilations()
    if len(plans) > 1:
        spare_memory()
    shutdown, has_page = ShutdownSignal(), any(plan.settings.review for plan in plans)
    printer, is_named = _Printer(shutdown), bool(plans[0].name)

    def row(found: Prediction, camera: str, model: str) -> None:
        cells = [*footage.row_of(found._replace(region="")), found.region, camera, model]
        printer.out(csv_line(cells if is_named else footage.row_of(found)))

    outputs = Outputs(row, lambda event: printer.out(f"{event.json()}\n"), printer.say)
    with contextlib.ExitStack() as stack:
        stack.callback(printer.print_waiting)
        service = Service(plans, outputs, stack, shutdown.stop)
        stack.enter_context(shutdown.listening())
        with contextlib.ExitStack() as servers:
            _serve(service, servers, printer, port if has_page else None, health, page)
            _introduce(service, printer)
            printer.print_waiting()
            service.start()
            looked_at = time.monotonic()
            while service.is_running or (has_page and not (shutdown.stopped or service.has_failed)):
                printer.print_waiting(_LOOK_SECONDS / 5)
                if not shutdown.stopped and time.monotonic() > looked_at + _LOOK_SECONDS:
                    service.look()
                    looked_at = time.monotonic()
        printer.print_waiting()
        for line in service.finish():
            printer.say(line)
        printer.print_waiting()
    service.raise_failures()
    if printer.failure:
        raise printer.failure


def _serve(
    service: Service,
    stack: contextlib.ExitStack,
    printer: "_Printer",
    port: int | None,
    health: int,
    page: Page | None,
) -> None:
    if health:
        from tcoh.watch.probe import answering

        stack.enter_context(answering(service, health))
    if port is not None:
        from tcoh.review.live.routes import add_routes
        from tcoh.review.server import serving

        address = stack.enter_context(serving(lambda app: add_routes(app, service), port))
        if page:
            stack.enter_context(page(address))
        else:
            printer.say(f"The review is at {address} until Ctrl-C.")


def _introduce(service: Service, printer: "_Printer") -> None:
    first = service.cameras[0]
    if first.plan.name:
        listed = ", ".join(f"{camera.plan.name} ({camera.plan.source.name})" for camera in service.cameras)
        printer.say(f"Watching {listed}. Ctrl-C stops.")
        columns = [*footage.COLUMNS, "region", "camera", "model"]
    else:
        lag = LAG if first.plan.settings.lag is None else first.plan.settings.lag
        most = max(2 * lag - 1, 0)
        printer.say(f"Watching {first.plan.source.name} at a lag of at most {most} frames. Ctrl-C stops.")
        columns = footage.with_region(footage.COLUMNS, first.sensors[0].tuner.model)
    if not all(camera.plan.settings.events for camera in service.cameras):
        printer.out(csv_line(columns))


class _Printer:
    """Any thread hands it lines. The main one prints them, as a signal ends a stalled write only there."""

    def __init__(self, shutdown: ShutdownSignal) -> None:
        # In Python 3.11, a SimpleQueue waits for ever if a signal is handled after the wait's deadline.
        self._shutdown, self._lines = shutdown, queue.Queue[tuple[TextIO, str]]()
        self._room = threading.Semaphore(_MOST_WAITING_ROWS)
        self.failure: OSError | None = None

    def out(self, line: str) -> None:
        self._room.acquire()
        self._lines.put((sys.stdout, line))

    def say(self, message: str) -> None:
        self._lines.put((sys.stderr, f"{message}\n"))

    def print_waiting(self, patience: float = 0) -> None:
        """Waits that many seconds for a first line."""
        with contextlib.suppress(queue.Empty):
            for number in range(max(self._lines.qsize(), 1)):
                stream, line = self._lines.get(timeout=0 if number else patience)
                try:
                    stream.write(line)
                    stream.flush()
                except BrokenPipeError:  # The reader, such as `head`, has had enough.
                    discard_output(stream.fileno())
                    if stream is sys.stdout:
                        self._shutdown.stop.set()
                except OSError as error:  # What has been learned is still saved.
                    discard_output(stream.fileno())
                    self._shutdown.stop.set()
                    self.failure = error
                if stream is sys.stdout:
                    self._room.release()
