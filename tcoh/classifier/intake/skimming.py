"""Encodes few frames of a steady segment, and more near its ends. docs/reference/footage.md has the rule."""

import collections
import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence

from tcoh.classifier.archive import plain_points
from tcoh.classifier.reading import Embedded, embedded
from tcoh.core.arrays import batched
from tcoh.data.footage import Frame
from tcoh.data.footage.timing import ROUNDING_SECONDS
from tcoh.features.encoder import Encoder

OPENING = 512  # Frames of each video and region that are all encoded.
_SPAN = 1.0  # The most seconds between two frames that are encoded, if there are any between them.
_SPANS_AT_ONCE = 64
_HISTORY = 256  # Spans that say how large a step is usual.
_LOPSIDED = 1.5  # A step is a change of segment if it is this many times the step beside it.


def skimmed(frames: Iterable[Frame], encoder: Encoder, openings: Sequence[float]) -> Iterator[Embedded]:
    """Those that are worth encoding, after each source's opening. Each region's stay in their order."""
    if encoder.is_light:
        yield from embedded(frames, encoder)
        return
    videos: dict[tuple[int, str], _Video] = {}
    for spans in batched(_spans(frames, openings), _SPANS_AT_ONCE):
        found = [[row] for row in embedded((span[-1] for span in spans), encoder)]
        searches = []
        for span, kept in zip(spans, found, strict=True):
            video = videos.setdefault((span[0].source, span[0].region), _Video(encoder))
            if (before := video.advance(kept[0], len(span) > 1)) is not None:
                searches.append((before, span[:-1], kept[0], kept))
        while searches := [search for search in searches if search[1]]:
            middles = embedded((between[len(between) // 2] for _, between, *_ in searches), encoder)
            searches = [
                _narrowed(encoder, middle, *search)
                for middle, search in zip(list(middles), searches, strict=True)
            ]
        for kept in found:
            yield from sorted(kept, key=lambda row: row.frame.index)
        videos = {name: video for name, video in videos.items() if name[0] == spans[-1][0].source}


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


class _Video:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._steps = encoder, collections.deque[float](maxlen=_HISTORY)
        self._last: Embedded | None = None

    def advance(self, end: Embedded, has_inside: bool) -> Embedded | None:
        """The frame before the span, if the picture has changed by more than it usually does over one."""
        before, self._last = self._last, end
        if not (before and has_inside):
            return None
        self._steps.append(step := _step(self._encoder, before, end))
        return before if step >= statistics.median(self._steps) else None


_Search = tuple[
    Embedded, list[Frame], Embedded, list[Embedded]
]  # The ends, what is between, and what is kept.


def _narrowed(
    encoder: Encoder,
    middle: Embedded,
    first: Embedded,
    between: list[Frame],
    last: Embedded,
    kept: list[Embedded],
) -> _Search:
    """To the half that has the change. If both have as much, the picture only drifts, and the search ends."""
    kept.append(middle)
    early, late, half = _step(encoder, first, middle), _step(encoder, middle, last), len(between) // 2
    if early > _LOPSIDED * late:
        return first, between[:half], middle, kept
    return middle, between[half + 1 :] if late > _LOPSIDED * early else [], last, kept


def _step(encoder: Encoder, one: Embedded, other: Embedded) -> float:
    return float((plain_points((one.embedding - other.embedding)[None], encoder.views) ** 2).sum())
