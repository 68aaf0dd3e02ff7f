"""On-line use: each frame is predicted, and only then learned from."""

import contextlib
import signal
from collections.abc import Iterable, Iterator

from tcoh.arrays import batched
from tcoh.classifier.readings import Reader, Reading, smooth
from tcoh.classifier.stream import Chunk, Shot
from tcoh.classifier.tuning import Tuner

FIRST_BATCH = 125
_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def watch(tuner: Tuner, shots: Iterable[Shot], *, lag: int, unknown: bool) -> Iterator[Reading]:
    """Readings that look `lag` frames ahead. Each comes out before 2 · lag further frames have gone in."""
    size = max(lag, 1)

    def predict_then_learn() -> Iterator[Reading]:
        reader = Reader(size, unknown)
        for some in batched(shots, size):  # Live frames never come again, so they are not cached.
            chunk = Chunk(some, tuner.model.encoder([shot.frame.pixels for shot in some], size))
            yield from reader.read(tuner.model, chunk)
            for shot in chunk.shots:
                tuner.tally.novel(shot)
            tuner.feed(chunk.novel())

    return smooth(predict_then_learn(), unknown=unknown, lag=lag) if lag else predict_then_learn()


class Stopper:
    """Turns Ctrl-C, SIGTERM and SIGHUP into the end of a stream, so no update or save is cut short."""

    def __init__(self) -> None:
        self._stopped = self._waiting = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        # Under nohup, a hang-up is to be ignored.
        heard = [
            each for each in _SIGNALS if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN
        ]
        earlier = {number: signal.signal(number, self._stop) for number in heard}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def until_stopped(self, shots: Iterator[Shot]) -> Iterator[Shot]:
        while True:
            try:
                self._waiting = True
                shot = None if self._stopped else next(shots, None)
                self._waiting = False
            except KeyboardInterrupt:
                return
            finally:
                self._waiting = False
            if shot is None:
                return
            yield shot

    def _stop(self, *_: object) -> None:
        self._stopped = True
        if self._waiting:  # A silent pipe would otherwise keep us for ever.
            self._waiting = False
            raise KeyboardInterrupt
