"""Reads pipes and cameras, which may keep a reader waiting for ever."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Generator

import av.device
from av.container import InputContainer

from tcoh.data.footage import video
from tcoh.data.footage.live import STANDARD_INPUT, camera_number
from tcoh.data.footage.source import Frame, Source
from tcoh.errors import InputError

_PROBE_MICROSECONDS = 200_000  # FFmpeg would otherwise study up to 5 s of a stream before its first frame.
_FRAMES_AHEAD = 2
_WAKE_SECONDS = 0.1


def read_stream(source: Source, *, size: int, fps: float | None) -> Generator[Frame, None, None]:
    is_camera = source.paths[0].is_char_device() if source.paths else source.name != STANDARD_INPUT

    def frames() -> Generator[Frame, None, None]:
        with (
            video.naming_errors(source.name),
            (_open_camera if is_camera else _open_pipe)(source) as container,
        ):
            yield from video.decode_frames(container, source, size=size, fps=fps, drop_damaged=is_camera)

    return _interruptible(frames())


def _open_pipe(source: Source) -> InputContainer:
    if not source.paths and os.isatty(0):
        raise InputError("-: standard input is a terminal. Pipe a video into the command.")
    url = video.file_url(source) if source.paths else "pipe:0"
    return video.open_container(url, analyzeduration=str(_PROBE_MICROSECONDS))


def _open_camera(source: Source) -> InputContainer:
    number = camera_number(source.name)
    try:
        if number is None:
            return video.open_container(str(source.paths[0].absolute()), "v4l2")
        if sys.platform == "darwin":
            # Cameras on a Mac refuse FFmpeg's default of 29.97 frames a second.
            return video.open_container(f"{number}:none", "avfoundation", framerate="30")
        if sys.platform == "win32":
            return video.open_container(f"video={_directshow_name(number)}", "dshow")
        return video.open_container(f"/dev/video{number}", "v4l2")
    except av.FFmpegError as error:
        raise InputError(f"{source.name}: cannot open this camera ({error.strerror}).") from error


def _directshow_name(number: int) -> str:
    cameras = [
        device for device in av.device.enumerate_input_devices("dshow") if "video" in device.media_types
    ]
    if number >= len(cameras):
        raise InputError(f"camera:{number}: no such camera; found {len(cameras)}, numbered from 0.")
    return cameras[number].name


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
