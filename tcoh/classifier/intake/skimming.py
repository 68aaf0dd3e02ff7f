"""Encodes few frames of a steady segment, and more near its ends. docs/reference/footage.md has the rule."""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tcoh.classifier.archive import plain_points
from tcoh.classifier.matching import class_distance
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import Embedded, embedded
from tcoh.classifier.solving import scenes_of
from tcoh.core.arrays import batched
from tcoh.data.footage import Frame, Source, SourceKind
from tcoh.data.footage.timing import ROUNDING_SECONDS
from tcoh.errors import InputError

OPENING = 256  # Frames of each region of a long video that are all encoded.
_LONG = 300  # Seconds. At ten frames a second, that is nearly all that a model can hold.
_SPAN = 1.0  # The most seconds between two frames that are encoded, if there are any between them.
_SPANS_AT_ONCE = 64
_RECENT = 64  # Frames that say how far apart two usually are.
_FAR = 0.5  # Of that squared distance, or of the one between the classes.
_RESTLESS = 0.45  # The share of far steps at which a video is not skimmed.
_MOVED, _SCENE_FRAMES = 0.5, 10  # The squared distance between two places, and the frames that show one.
_UNUSUAL = 2.5  # Median steps.


class _Gap(NamedTuple):
    """Frames that have not been encoded, and the points of the two around them."""

    before: np.ndarray
    frames: list[Frame]
    after: np.ndarray
    steady: float  # The squared distance within which those two are of one segment.
    kept: list[Embedded]  # Those of its span that have been encoded.

    @property
    def has_change(self) -> bool:
        return bool(self.frames) and ((self.before - self.after) ** 2).sum() > self.steady


class _Video:
    """What the frames that ended its last spans have shown."""

    def __init__(self) -> None:
        self.points = collections.deque[np.ndarray](maxlen=_RECENT)
        self._steps = collections.deque[float](maxlen=_RECENT // 2)
        self._were_far = collections.deque([True] * 4, maxlen=_RECENT // 2)
        self._scenes = collections.deque[np.ndarray](maxlen=_SCENE_FRAMES)
        self._first_scene: np.ndarray | None = None
        self._has_moved = False

    def add(self, point: np.ndarray, scene: np.ndarray | None) -> None:
        self.points.append(point)
        self._scenes.append(point[:0] if scene is None else scene)
        if len(self._scenes) == _SCENE_FRAMES:
            lately = np.mean(self._scenes, axis=0)
            self._first_scene = lately if self._first_scene is None else self._first_scene
            self._has_moved |= ((lately - self._first_scene) ** 2).sum() > _MOVED

    def steady_within(self, point: np.ndarray, apart: float) -> float:
        """For the span that ends at that point, or -1 if none of its frames can be spared.

        SST-P needs every frame of a short segment, and of a video that goes from place to place.
        """
        far = _FAR * max(2 * np.var(self.points, axis=0).sum(), apart)
        self._steps.append(((point - self.points[-1]) ** 2).sum())
        self._were_far.append(self._steps[-1] > far)
        if self._has_moved or np.mean(self._were_far) >= _RESTLESS:
            return -1
        return min(far, max(_UNUSUAL * float(np.median(self._steps)), _FAR * apart))


def opening_of(source: Source) -> float:
    """Only a long video is skimmed."""
    from tcoh.data.footage.sampling import length_of

    with contextlib.suppress(InputError):  # Reading it will say what is wrong.
        if source.kind is SourceKind.VIDEO and length_of(source) > _LONG:
            return OPENING
    return math.inf


def skimmed(frames: Iterable[Frame], model: VideoModel, openings: Sequence[float]) -> Iterator[Embedded]:
    """Those that are worth encoding, after each source's opening. Each region's stay in their order."""
    encoder = model.encoder
    if min(openings, default=math.inf) == math.inf:
        yield from embedded(frames, encoder)
        return

    def encoded(frames: Iterable[Frame]) -> list[tuple[Embedded, np.ndarray]]:
        return [
            (row, plain_points(row.embedding[None], encoder.views)[0]) for row in embedded(frames, encoder)
        ]

    apart, videos = None, collections.defaultdict[tuple[int, str], _Video](_Video)
    for spans in batched(_spans(frames, openings), _SPANS_AT_ONCE):
        found, gaps = [], []
        for span, (end, point) in zip(spans, encoded(span[-1] for span in spans), strict=True):
            video = videos[end.frame.source, end.frame.region]
            found.append([end])
            if len(span) > 1:
                apart = class_distance(model.knowledge.archive, encoder.views) if apart is None else apart
                steady = video.steady_within(point, apart)
                gaps.append(_Gap(video.points[-1], span[:-1], point, steady, found[-1]))
            video.add(point, scenes_of(end.embedding[None], encoder.views))
        while gaps := [gap for gap in gaps if gap.has_change]:
            middles = encoded(gap.frames[len(gap.frames) // 2] for gap in gaps)
            gaps = [half for gap, middle in zip(gaps, middles, strict=True) for half in _halves(gap, *middle)]
        for kept in found:
            yield from sorted(kept, key=lambda row: row.frame.index)
        for ended in [name for name in videos if name[0] != spans[-1][0].source]:
            del videos[ended]


def _halves(gap: _Gap, middle: Embedded, point: np.ndarray) -> tuple[_Gap, _Gap]:
    gap.kept.append(middle)
    half = len(gap.frames) // 2
    return gap._replace(frames=gap.frames[:half], after=point), gap._replace(
        before=point, frames=gap.frames[half + 1 :]
    )


def _spans(frames: Iterable[Frame], openings: Sequence[float]) -> Iterator[list[Frame]]:
    """Consecutive frames of one region, of which the last is to be encoded in any case."""
    for source, video in itertools.groupby(frames, lambda frame: frame.source):
        waiting: dict[str, list[Frame]] = collections.defaultdict(list)
        counts, starts = collections.Counter[str](), dict[str, float]()
        for frame in video:
            span, region, seconds = waiting[frame.region], frame.region, frame.seconds or 0
            counts[region] += 1
            if span and seconds - starts[region] > _SPAN + ROUNDING_SECONDS:
                starts[region] = span[-1].seconds or 0
                yield waiting.pop(region)
            if counts[region] <= openings[source]:
                starts[region] = seconds
                yield [frame]
            else:
                waiting[region].append(frame)
        yield from filter(None, waiting.values())
