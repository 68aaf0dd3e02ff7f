"""Understands what a user asks to watch: a file, a pipe or a camera."""

import re
from pathlib import Path

from tcoh.data.footage.discover import file_source
from tcoh.data.footage.source import Source, SourceKind
from tcoh.errors import InputError

STANDARD_INPUT = "-"
CAMERA = re.compile(
    r"camera:(?P<number>[0-9]{1,9})(?:,(?P<video_size>[0-9]+x[0-9]+))?(?:@(?P<framerate>[0-9]+(?:[./][0-9]+)?))?"
)


def live_source(spec: str) -> Source:
    """The source for a file, `-`, a named pipe, a camera's device file or `camera:N`. Opens nothing.

    A regular file gives the source that `find_sources` would, so it gets the same checks when read.
    """
    if spec == STANDARD_INPUT or CAMERA.fullmatch(spec):
        return Source(spec, SourceKind.LIVE, ())
    path = Path(spec)
    try:
        if path.is_fifo() or path.is_char_device():
            return Source(spec, SourceKind.LIVE, (path,))
        if path.is_file():
            return file_source(spec)
        problem = "this is not a file" if path.exists() else "no such file"
    except OSError as error:
        problem = str(error.strerror)
    if "://" in spec:
        problem = "network addresses are not supported"
    raise InputError(
        f"{spec}: {problem}. Give a video file, a named pipe, - for standard input, or camera:0."
    )
