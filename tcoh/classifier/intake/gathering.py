"""Turns a stream of frames into pieces of an archive, in which each region of each source is a video."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tcoh.classifier.archive import UNTIMED_SECONDS, Archive, archive_of
from tcoh.classifier.reading import Embedded
from tcoh.data.footage import Frame
from tcoh.data.footage.selection import cells_of, has_changed
from tcoh.features.relighting import Relighter

PIECE = 1000  # The most frames that wait, of all regions together.
_NO_PIXELS = np.zeros((0, 0, 3), np.uint8)


class Piece(NamedTuple):
    """Consecutive frames of one video, with its source and, if they were asked for, their pixels."""

    source: int
    archive: Archive
    pixels: list[np.ndarray]


def archive_of_frames(frames: Sequence[Embedded], label: int = -1) -> Archive:
    times = [
        UNTIMED_SECONDS * row if frame.seconds is None else frame.seconds
        for row, (frame, _) in enumerate(frames)
    ]
    return archive_of(np.stack([embedding for _, embedding in frames]), times, label)


@dataclasses.dataclass
class _Video:
    """`time` is that of its last frame, and `cells` are those of the last that was kept."""

    time: float = -UNTIMED_SECONDS
    cells: np.ndarray | None = None
    file: int | None = None
    frames: list[Embedded] = dataclasses.field(default_factory=list)
    held: list[float] = dataclasses.field(default_factory=list)


class Gatherer:
    """Leaves out unlabelled frames that are blank. One that has not changed only adds to the last one's time.

    Attributes:
        waiting: The frames that are in no piece yet.
        keeps_pixels: Whether the pieces are to have them.
    """

    def __init__(self, relighter: Relighter, label: int = -1, *, keeps_pixels: bool = False) -> None:
        self._relighter, self._label, self.keeps_pixels = relighter, label, keeps_pixels
        self._videos: dict[str, _Video] = {}
        self._source = self.waiting = 0

    def feed(self, frames: Iterable[Embedded]) -> Iterator[Piece]:
        for frame, embedding in frames:
            if frame.source != self._source:
                yield from self.finish()
                self._source, self._videos = frame.source, {}
            elif self.waiting >= PIECE:
                yield from self.finish()
            self._add(self._videos.setdefault(frame.region, _Video()), frame, embedding)

    def finish(self) -> Iterator[Piece]:
        """The frames that are waiting. Later ones of the same source continue their videos."""
        for video in self._videos.values():
            if frames := video.frames:
                piece = archive_of_frames(frames, self._label)
                video.file = piece.files[0] if video.file is None else video.file
                piece = piece._replace(
                    files=np.full(len(frames), video.file), held=np.array(video.held, np.float32)
                )
                video.frames, video.held, self.waiting = [], [], self.waiting - len(frames)
                yield Piece(self._source, piece, [frame.pixels for frame, _ in frames])

    def pieces(self, frames: Iterable[Embedded]) -> Iterator[Piece]:
        """Those of footage that has ended."""
        return itertools.chain(self.feed(frames), self.finish())

    def _add(self, video: _Video, frame: Frame, embedding: np.ndarray) -> None:
        video.time = video.time + UNTIMED_SECONDS if frame.seconds is None else frame.seconds
        if self._label < 0:
            cells = None if frame.blank else cells_of(frame.pixels)
            if cells is not None and video.cells is not None and not has_changed(video.cells, cells):
                if video.frames:
                    video.held[-1] = max(video.time - (video.frames[-1].frame.seconds or 0), 0)
                return
            video.cells = cells
            if frame.blank:
                return
        self._relighter.offer(frame.pixels, embedding)
        pixels = frame.pixels if self.keeps_pixels else _NO_PIXELS
        video.frames.append(Embedded(Frame(pixels, seconds=video.time), embedding.astype(np.float16)))
        video.held.append(0)
        self.waiting += 1
