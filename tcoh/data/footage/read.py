"""Reads any source as a stream of frames."""

import math
from collections.abc import Generator

from tcoh.data.footage.source import Frame, Source, SourceKind
from tcoh.errors import InputError


def read_frames(
    source: Source, *, size: int, fps: float | None = None, keep_at_least: int = 0
) -> Generator[Frame, None, None]:
    """Streams `source` as upright centre squares of `size` pixels a side.

    Args:
        source: What to read. Problems with it are raised as `InputError` during iteration.
        size: The side of each frame.
        fps: Keeps at most one frame in each 1/fps seconds. None or 0 keeps all. Images are never thinned.
        keep_at_least: A video file that `fps` would leave with fewer frames is thinned less, or not at all.
    """
    if size < 1:
        raise InputError(f"The frame size must be at least 1, not {size}.")
    if fps is not None and not 0 <= fps < math.inf:
        raise InputError(f"fps must be a positive number, or 0 to keep every frame, not {fps}.")

    # Imported here so that finding footage does not load PyAV and Pillow.
    from tcoh.data.footage import stills, streams, video

    match source.kind:
        case SourceKind.VIDEO:
            return video.read_video(source, size=size, fps=fps, keep_at_least=keep_at_least)
        case SourceKind.LIVE:
            return streams.read_stream(source, size=size, fps=fps)
        case SourceKind.STILL | SourceKind.FRAME_FOLDER:
            return stills.read_stills(source, size=size)
