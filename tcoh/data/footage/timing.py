"""Frame times, and thinning by them."""

import math
from collections.abc import Iterable

# Containers round timestamps, WebM to a millisecond. A frame that early still belongs to the next interval.
ROUNDING_SECONDS = 0.002


class Clock:
    """Turns timestamps into seconds since the first frame that always increase."""

    def __init__(self, nominal_step: float) -> None:
        self._nominal_step = nominal_step
        self._origin: float | None = None
        self._seconds = -nominal_step

    def advance(self, timestamp: float | None) -> float:
        """A timestamp that is missing or goes backwards, as in joined recordings, advances by one step."""
        if timestamp is not None and self._origin is not None and timestamp - self._origin > self._seconds:
            self._seconds = timestamp - self._origin
        else:
            self._seconds += self._nominal_step
            if timestamp is not None:
                self._origin = timestamp - self._seconds
        return self._seconds

    def skip_ahead(self) -> None:
        """Before a seek, which may land on the frame that it has seen last."""
        self._seconds -= self._nominal_step


def interval_of(seconds: float, fps: float) -> int:
    """Which 1/fps-second interval a frame is in. Thinning keeps the first frame of each."""
    return math.floor((seconds + ROUNDING_SECONDS) * fps)


def rate_keeping(count: int, timestamps: Iterable[float], fps: float) -> float | None:
    """Raises `fps` until thinning keeps `count` frames. None if that takes every frame.

    Reads `timestamps`, which may be in decoding order, only as far as needed.
    """
    seen: list[float] = []
    intervals = set()
    for timestamp in timestamps:
        seen.append(timestamp)
        intervals.add(interval_of(timestamp - seen[0], fps))
        if len(intervals) > count + 1:  # With a margin, as the first frame decoded may not be the earliest.
            return fps

    start = min(seen, default=0.0)
    times = {timestamp - start for timestamp in seen}
    if len(times) <= count:
        return None
    while len({interval_of(seconds, fps) for seconds in times}) < count:
        fps = max(1.05 * fps, (count - 1) / max(times))
    return fps
