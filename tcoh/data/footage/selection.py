"""Which frames to take: those of a fixed rate, or those that the picture's changes call for."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from PIL import Image

from tcoh.data.footage.source import Frame, Pixels
from tcoh.data.footage.timing import ROUNDING_SECONDS

KEEP_AT_LEAST = 20  # Frames of a clip that no thinning drops.
_TICKS = 10  # A second.
_OPENING = 30  # Seconds in which every tick gives a frame.
_GENTLE, _GENTLE_FROM = 3, 60  # Ticks between the frames of a slight movement, from that second on.
_LIVELY_UNTIL = 120  # Seconds. By then, 30 frames a second have nearly filled a model.
_HEARTBEAT = 20, 600  # The least and most ticks between still frames. It slows as the stillness lasts.
_LONGEST_REPEAT = 1.0  # Seconds. A change that is too faint to notice is seen this late at most.
_FAINTEST_EDGE = 8  # Of 255.
_LARGE = 3.0  # A mean difference, of 255, at which a frame is worth learning from however soon it comes.
_GRID, _NOISE, _SPECKS = 28, 6, 2  # Cells a side; levels by which one may differ; cells that may differ more.


def cells_of(pixels: Pixels) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize((_GRID, _GRID), Image.Resampling.BOX), np.int16)


def has_changed(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two pictures' cells differ by more than a camera's noise and its clock."""
    return bool((abs(after - before).max(axis=2) > _NOISE).sum() > _SPECKS)


def is_blank(pixels: Pixels) -> bool:
    samples = np.linspace(0.15 * len(pixels), 0.85 * len(pixels), 12).astype(int)
    grid = pixels[np.ix_(samples, samples)].astype(int)
    return bool(max(np.abs(np.diff(grid, axis=axis)).max() for axis in (0, 1)) < _FAINTEST_EDGE)


@dataclasses.dataclass
class _Region:
    """The last frame that was kept of it."""

    pixels: np.ndarray
    cells: np.ndarray
    kept_at: int
    changed_at: int


class Pace:
    """Follows one video, in order. docs/reference/footage.md gives its rule."""

    def __init__(self) -> None:
        self._start: float | None = None
        self._regions: dict[str, _Region] = {}
        self._shown: dict[str, tuple[float, np.ndarray]] = {}  # The last frame that was no repeat.
        self._tick = self._tick_index = self._lively_tick = -1
        self._liveliness = 0  # Ticks with a large change, less those with none.

    def looks_at(self, index: int, seconds: float) -> bool:
        """Frames between ticks matter only in footage that mostly moves fast, until it has given plenty."""
        seconds = self._since_start(seconds)
        is_tick = _tick_of(seconds) != self._tick or index == self._tick_index
        return is_tick or (self._liveliness > 0 and seconds < _LIVELY_UNTIL) or _is_opening(index, seconds)

    def marked(self, frame: Frame) -> Frame:
        """Says whether the frame is `novel`, and whether it `repeats`."""
        if frame.repeats:  # The reader has passed it over.
            return frame._replace(novel=False)
        seconds, cells = self._since_start(frame.seconds or 0), cells_of(frame.pixels)
        novel = self.looks_at(frame.index, frame.seconds or 0) and self._keeps(frame, seconds, cells)
        shown_at, shown = self._shown.get(frame.region, (-math.inf, cells))
        repeats = not novel and seconds - shown_at < _LONGEST_REPEAT and not has_changed(shown, cells)
        if not repeats:
            self._shown[frame.region] = seconds, cells
        return frame._replace(novel=novel, repeats=repeats)

    def _keeps(self, frame: Frame, seconds: float, cells: np.ndarray) -> bool:
        if (tick := _tick_of(seconds)) != self._tick:
            self._liveliness += 1 if self._lively_tick == self._tick else -1
            self._tick, self._tick_index = tick, frame.index
        pixels = frame.pixels.astype(np.int16)
        if (last := self._regions.get(frame.region)) is None:
            self._regions[frame.region] = _Region(pixels, cells, tick, tick)
            return True

        is_large = bool(abs(pixels - last.pixels).mean() > _LARGE)
        changed = is_large or has_changed(last.cells, cells)
        if _is_opening(frame.index, seconds):
            wait = int(frame.index >= KEEP_AT_LEAST)
        elif changed:
            wait = _GENTLE if seconds >= _GENTLE_FROM else 1
        else:
            wait = min(max((last.kept_at - last.changed_at) // 4, _HEARTBEAT[0]), _HEARTBEAT[1])
        if not is_large and tick - last.kept_at < wait:
            return False
        self._regions[frame.region] = _Region(pixels, cells, tick, tick if changed else last.changed_at)
        self._lively_tick = tick if is_large else self._lively_tick
        return True

    def _since_start(self, seconds: float) -> float:
        """A range of a video has an opening of its own."""
        self._start = seconds if self._start is None else self._start
        return seconds - self._start


def marked(frame: Frame, source: int, pace: Pace | None = None) -> Frame:
    """With its source's number, and with whether it is blank. A `pace` says whether it is novel."""
    frame = frame._replace(source=source, blank=not frame.repeats and is_blank(frame.pixels))
    return pace.marked(frame) if pace else frame


def _tick_of(seconds: float) -> int:
    return math.floor(seconds * _TICKS + 1e-3)


def _is_opening(index: int, seconds: float) -> bool:
    return index < KEEP_AT_LEAST or seconds < _OPENING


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
