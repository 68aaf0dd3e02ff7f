"""Reads pipes and cameras, which may keep a reader waiting for ever."""

import contextlib
import io
import os
import queue
import threading
from collections.abc import Generator

from tcoh.data.footage import cameras, video
from tcoh.data.footage.framing import Framing
from tcoh.data.footage.live import STANDARD_INPUT
from tcoh.data.footage.source import Frame, OnDamage, Source
from tcoh.data.footage.truncation import Tracker
from tcoh.errors import InputError

_PROBE_MICROSECONDS = 200_000  # FFmpeg would otherwise study up to 5 s of a stream before its first frame.
_FRAMES_AHEAD = 2
_WAKE_SECONDS = 0.1


def read_stream(
    source: Source, *, size: int, fps: float | None, on_damage: OnDamage | None, framing: Framing
) -> Generator[Frame, None, None]:
    """Damaged frames are dropped. A pipe that ends in the middle of its video is an error."""
    is_camera = source.paths[0].is_char_device() if source.paths else source.name != STANDARD_INPUT

    def frames() -> Generator[Frame, None, None]:
        with video.naming_errors(source.name), contextlib.ExitStack() as held:
            pipe = None if is_camera else _Pipe(held.enter_context(_open_pipe(source)))
            with (
                video.open_container(pipe, analyzeduration=str(_PROBE_MICROSECONDS))
                if pipe
                else cameras.open_camera(source)
            ) as container:
                yield from video.decode_frames(
                    container, source, size=size, fps=fps, on_damage=on_damage, framing=framing
                )
                if pipe and pipe.has_ended and pipe.tracker.ends_early(container.format.name):
                    raise InputError(
                        f"{source.name}: the stream is truncated: it ends in the middle of the video."
                    )

    return _interruptible(frames())


def _open_pipe(source: Source) -> io.FileIO:
    if not source.paths and os.isatty(0):
        raise InputError("-: standard input is a terminal. Pipe a video into the command.")
    return io.FileIO(source.paths[0]) if source.paths else io.FileIO(0, closefd=False)


class _Pipe:
    """Hands FFmpeg whatever has arrived, and shows it to a tracker."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self.tracker, self.has_ended = file, Tracker(), False

    def read(self, most: int) -> bytes:
        self.tracker.feed(data := os.read(self._file.fileno(), most))
        self.has_ended = not data
        return data


def _interruptible(frames: Generator[Frame, None, None]) -> Generator[Frame, None, None]:
    """Runs `frames` on a thread of its own.

    FFmpeg resumes a read that a signal interrupts, and PyAV swallows a KeyboardInterrupt raised in a file
    object, so Ctrl-C gets through only if the main thread waits somewhere else.
    """
    ready: queue.Queue[Frame | Exception | None] = queue.Queue(_FRAMES_AHEAD)
    abandoned = threading.Event()

    def offer(item: Frame | Exception | None) -> bool:
        while not abandoned.is_set():
            with contextlib.suppress(queue.Full):
                ready.put(item, timeout=_WAKE_SECONDS)
                return True
        return False

    def produce() -> None:
        try:
            with contextlib.closing(frames):
                for frame in frames:
                    if not offer(frame):
                        return
        except Exception as error:
            offer(error)
        else:
            offer(None)

    threading.Thread(target=produce, name="tcoh-stream-reader", daemon=True).start()
    try:
        while True:
            try:
                item = ready.get(timeout=_WAKE_SECONDS)  # On Windows, an endless wait ignores Ctrl-C.
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        abandoned.set()
