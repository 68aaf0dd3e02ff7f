"""Leaves a still stretch of video undecoded, from one key frame to the next.

Both key frames must be like the last frame that was kept. Something may still come and go between them, which
costs bytes. So the packets must also be no larger than those of a stretch that was decoded, and proved still.
"""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, cast

import av
import numpy as np

from tcoh.data.footage.pace import Pace
from tcoh.data.footage.source import Frame

CODECS = ("h264", "hevc")  # What cameras record.
_LONGEST = 1000  # Packets that are held at once. A longer stretch is always decoded.
_DELAY = 32  # Packets by which threads and reordering may hold a picture back.
_BURST = 8  # Packets.
_SLACK, _SLACK_BYTES = 1.3, 30
_RECENT = 5  # Stretches.

Packet: TypeAlias = "av.Packet[Any]"


class Passed(NamedTuple):
    """Stands for a picture that was not decoded."""

    best_effort_timestamp: int | None


def skipping(
    packets: Iterable[Packet],
    codec: av.VideoCodecContext,
    pace: Pace,
    render: Callable[[av.VideoFrame], list[Frame]],
) -> Iterator["Packet | av.VideoFrame | Passed"]:
    """The packets or, for a still stretch, an empty one that drains the decoder and then its pictures."""
    prober = cast(av.VideoCodecContext, av.CodecContext.create(codec.name, "r"))
    prober.extradata, prober.thread_count = codec.extradata, 1
    prober.options = {"max_pixels": str(2 * codec.width * codec.height)}

    def known_picture(key: Packet) -> av.VideoFrame | None:
        try:
            pictures = prober.decode(key) + prober.decode(None)
        except av.FFmpegError:  # The real decoder will report it.
            pictures = []
        prober.flush_buffers()
        is_whole = len(pictures) == 1 and not pictures[0].is_corrupt
        return pictures[0] if is_whole and pace.knows(render(pictures[0])) else None

    quiet, recent = np.zeros(2), collections.deque[np.ndarray](maxlen=_RECENT)
    unproved = collections.deque[tuple[int, int, np.ndarray]]()
    first, has_skipped, sent = None, False, 0
    for stretch, following in itertools.pairwise(itertools.chain(_stretches(packets), [[]])):
        cost, last, sent = _cost(stretch), None, sent + len(stretch)
        if (
            not pace.is_opening
            and _is_closed(stretch, following)
            and (cost <= _SLACK * quiet + _SLACK_BYTES).all()
        ):
            first = first or known_picture(stretch[0])
            last = first and known_picture(following[0])
        leading = [each for each in stretch if _is_after(stretch[0], each)]
        if first and last:
            yield av.Packet()
            yield from _passed(leading)
            yield first
            yield from _passed(each for each in stretch if _is_after(each, stretch[0]))
            recent.append(cost)
            quiet = np.minimum(quiet, np.max(recent, axis=0))  # It follows the noise down, but never up.
        else:
            unproved.append((sent + _DELAY, pace.changes, cost))
            # After a skip, what is shown before the key frame refers to pictures that were not decoded.
            yield from _passed(leading if has_skipped else [])
            yield from (each for each in stretch if not (has_skipped and _is_after(stretch[0], each)))
        while unproved and unproved[0][0] <= sent:
            _, changes, candidate = unproved.popleft()
            if pace.changes == changes:
                quiet = candidate
                recent.append(candidate)
        first, has_skipped = last, bool(last)


def _stretches(packets: Iterable[Packet]) -> Iterator[list[Packet]]:
    stretch: list[Packet] = []
    for packet in packets:
        if stretch and (packet.is_keyframe or len(stretch) == _LONGEST):
            yield stretch
            stretch = []
        stretch.append(packet)
    yield stretch


def _is_closed(stretch: list[Packet], following: list[Packet]) -> bool:
    """Whether it lies between two key frames, and its packets tell when their pictures are shown."""
    is_plain = all(each.pts is not None and not each.is_discard and not each.is_corrupt for each in stretch)
    return bool(following) and stretch[0].is_keyframe and following[0].is_keyframe and is_plain


def _cost(stretch: list[Packet]) -> np.ndarray:
    """The mean bytes of a packet after the first, overall and where they are thickest."""
    sizes = [each.size for each in stretch[1:]] or [0]
    return np.array([np.mean(sizes), np.convolve(sizes, np.ones(_BURST) / _BURST).max()])


def _is_after(packet: Packet, other: Packet) -> bool:
    return packet.pts is not None and other.pts is not None and packet.pts > other.pts


def _passed(packets: Iterable[Packet]) -> Iterator[Passed]:
    return map(Passed, sorted({each.pts or 0 for each in packets}))
