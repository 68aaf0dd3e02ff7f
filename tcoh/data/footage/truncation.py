"""Tells whether a video file ends before its container says it does.

FFmpeg reads a cut file up to the cut and then reports an ordinary end of file. Declared durations and frame
counts cannot reveal this, since edit lists, variable frame rates and longer audio tracks make whole files
disagree with them. Declared lengths in bytes can, and before any frame is decoded.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_MATROSKA_SEGMENT = 0x18538067


def is_truncated(path: Path, demuxer: str) -> bool:
    """`demuxer` is FFmpeg's name for the container. False for those that declare no lengths."""
    skip_to_end = _SKIP_TO_DECLARED_END.get(demuxer.partition(",")[0])
    if skip_to_end is None:
        return False
    with path.open("rb") as file:
        try:
            skip_to_end(file)
        except EOFError:
            return True
        return file.tell() > path.stat().st_size


def _read_exactly(file: BinaryIO, count: int) -> bytes:
    data = file.read(count)
    if len(data) < count:
        raise EOFError
    return data


def _skip_mp4(file: BinaryIO) -> None:
    file_size = os.fstat(file.fileno()).st_size
    while len(header := file.read(8)) == 8:
        start = file.tell() - 8
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(file.read(8))
        if start + length > file_size and header[4:] in (b"moov", b"moof", b"mdat"):
            raise EOFError
        # A length of 0 means "to the end"; other misfits are trailers that some phones append.
        if not 8 <= length <= file_size - start:
            return
        file.seek(start + length)


def _skip_avi(file: BinaryIO) -> None:
    while file.read(4) == b"RIFF":
        length = int.from_bytes(_read_exactly(file, 4), "little")
        if length == 0xFFFFFFFF:  # Written to a pipe, so never filled in.
            return
        file.seek(length, os.SEEK_CUR)


def _read_ebml_number(file: BinaryIO) -> tuple[int, int]:
    """Returns the number, marker bit included, and that marker bit."""
    first = _read_exactly(file, 1)
    width = 9 - first[0].bit_length()
    return int.from_bytes(first + _read_exactly(file, width - 1)), 1 << 7 * width


def _skip_matroska(file: BinaryIO) -> None:
    file_size = os.fstat(file.fileno()).st_size
    while file.tell() < file_size:
        element, _ = _read_ebml_number(file)
        coded_length, marker = _read_ebml_number(file)
        length = coded_length & (marker - 1)
        if length == marker - 1:  # Unknown, as browsers record it: the element's children follow.
            continue
        if length > file_size - file.tell():
            raise EOFError
        file.seek(length, os.SEEK_CUR)
        if element == _MATROSKA_SEGMENT:
            return


def _skip_gif(file: BinaryIO) -> None:
    def skip_palette(flags: int) -> None:
        if flags & 0x80:
            file.seek(3 * 2 ** (1 + (flags & 7)), os.SEEK_CUR)

    skip_palette(_read_exactly(file, 13)[10])
    while (introducer := _read_exactly(file, 1)) in b",!":  # An image or an extension.
        if introducer == b",":
            skip_palette(_read_exactly(file, 9)[8])
        _read_exactly(file, 1)  # The code size or the extension's label.
        while length := _read_exactly(file, 1)[0]:
            file.seek(length, os.SEEK_CUR)


_SKIP_TO_DECLARED_END: dict[str, Callable[[BinaryIO], None]] = {
    "mov": _skip_mp4,
    "avi": _skip_avi,
    "matroska": _skip_matroska,
    "gif": _skip_gif,
}
