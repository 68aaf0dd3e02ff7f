"""Encodes few frames of a steady segment, and more near its ends. docs/reference/footage.md has the rule."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tcoh.classifier.archive import plain_points
from tcoh.classifier.matching import class_distance
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import Embedded, embedded
from tcoh.core.arrays import batched
from tcoh.data.footage import Frame
from tcoh.data.footage.timing import ROUNDING_SECONDS

OPENING = 256  # Frames of each video and region that are all encoded.
_SPAN = 1.0  # The most seconds between two frames that are encoded, if there are any between them.
_SPANS_AT_ONCE = 64
_RECENT = 64  # Frames that say how far apart two usually are.
_STEADY = 0.5  # Of that squared distance, or of the one between the classes.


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


def skimmed(frames: Iterable[Frame], model: VideoModel, openings: Sequence[float]) -> Iterator[Embedded]:
    """Those that are worth encoding, after each source's opening. Each region's stay in their order."""
    encoder = model.encoder
    if encoder.is_light:
        yield from embedded(frames, encoder)
        return

    def encoded(frames: Iterable[Frame]) -> list[tuple[Embedded, np.ndarray]]:
        return [
            (row, plain_points(row.embedding[None], encoder.views)[0]) for row in embedded(frames, encoder)
        ]

    apart, recent = None, dict[tuple[int, str], collections.deque[np.ndarray]]()
    for spans in batched(_spans(frames, openings), _SPANS_AT_ONCE):
        found, gaps = [], []
        for span, (end, point) in zip(spans, encoded(span[-1] for span in spans), strict=True):
            points = recent.setdefault(
                (end.frame.source, end.frame.region), collections.deque(maxlen=_RECENT)
            )
            found.append([end])
            if len(span) > 1:
                apart = class_distance(model.knowledge.archive, encoder.views) if apart is None else apart
                steady = _STEADY * max(2 * np.var(points, axis=0).sum(), apart)
                gaps.append(_Gap(points[-1], span[:-1], point, steady, found[-1]))
            points.append(point)
        while gaps := [gap for gap in gaps if gap.has_change]:
            middles = encoded(gap.frames[len(gap.frames) // 2] for gap in gaps)
            gaps = [half for gap, middle in zip(gaps, middles, strict=True) for half in _halves(gap, *middle)]
        for kept in found:
            yield from sorted(kept, key=lambda row: row.frame.index)
        recent = {video: points for video, points in recent.items() if video[0] == spans[-1][0].source}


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
