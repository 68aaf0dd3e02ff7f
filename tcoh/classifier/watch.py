"""On-line use: each frame is predicted, and only then learned from."""

import collections
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tcoh.arrays import batched
from tcoh.classifier.background import BackgroundTuner
from tcoh.classifier.following import Outage
from tcoh.classifier.model import VideoModel
from tcoh.classifier.readings import Reader, Reading
from tcoh.classifier.reuse import KeyReuser
from tcoh.classifier.smoothing import smooth
from tcoh.classifier.stream import Chunk, Keyed, Shot
from tcoh.classifier.tuning import Tuner
from tcoh.data.footage import Frame

FIRST_BATCH = 125
_MOST_AT_ONCE = 32  # Frames that many regions may put through the backbone together.


def watch(
    tuner: Tuner | BackgroundTuner, shots: Iterable[Shot], *, lag: int, unknown: bool
) -> Iterator[Reading]:
    """Readings that look `lag` pictures ahead. Each comes out before 2 · lag further ones have gone in."""

    def learn(chunks: list[Chunk]) -> None:
        novel: list[Keyed] = []
        for chunk in chunks:
            for shot in chunk.shots:
                tuner.tally.novel(shot)
            novel += chunk.novel()
        tuner.feed(novel)

    return _predict(lambda: tuner.model, shots, lag, unknown, learn)


def watch_through_outages(
    tuner: BackgroundTuner, stream: Iterable[Shot | Outage], *, lag: int, unknown: bool
) -> Iterator[Reading | Outage]:
    """An outage comes after the readings of all the frames before it, and smoothing then starts afresh."""
    for is_down, items in itertools.groupby(stream, lambda item: isinstance(item, Outage)):
        if is_down:
            for outage in (each for each in items if isinstance(each, Outage)):
                yield outage
                tuner.feed([])  # A save may be due.
        else:
            shots = (each for each in items if isinstance(each, Shot))
            yield from watch(tuner, shots, lag=lag, unknown=unknown)


def warm_up(model: VideoModel, *, lag: int, unknown: bool) -> None:
    """Compiles what watching with this model needs, so that no frame has to wait for that."""
    blank = np.zeros((model.size, model.size, 3), np.uint8)
    shots = [Shot(0, Frame(blank, 0, 0, "", region), False) for region in model.framing.names]
    collections.deque(_predict(lambda: model, shots, lag, unknown, lambda _: None), maxlen=0)


def _predict(
    newest_model: Callable[[], VideoModel],
    shots: Iterable[Shot],
    lag: int,
    unknown: bool,
    afterwards: Callable[[list[Chunk]], None],
) -> Iterator[Reading]:
    regions = len(newest_model().framing.names)
    step = (
        max(min(lag, max(lag, _MOST_AT_ONCE) // regions), 1) * regions
    )  # A long one would stall the reading.
    size = math.ceil(step / math.ceil(step / max(lag, _MOST_AT_ONCE)))

    def readings() -> Iterator[Reading]:
        reader, reuser = Reader(size, unknown, settles=False), KeyReuser(newest_model().encoder, size)
        for pictures in batched(shots, step):
            model, chunks = newest_model(), []
            for some in batched(pictures, size):  # Live frames never come again, so they are not cached.
                chunks.append(reuser.encode(some))
                yield from reader.read(model, chunks[-1])
            afterwards(chunks)

    return smooth(readings(), unknown=unknown, lag=lag, regions=regions) if lag else readings()
