"""Frames as a stream of embeddings. Nothing here holds more than a few chunks of them."""

import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from tcoh.core.arrays import Item, batched
from tcoh.data.footage import Frame
from tcoh.features.cache import encode_all
from tcoh.features.encoder import Encoder

_AHEAD = 64  # Frames that are decoded while as many are encoded.


class Embedded(NamedTuple):
    frame: Frame
    embedding: np.ndarray


class Clip(NamedTuple):
    """Frames of one class. If they are the `answer` of a review, they are known by its number."""

    label: str
    frames: Iterable[Embedded]
    answer: int | None = None


def embedded(frames: Iterable[Frame], encoder: Encoder) -> Iterator[Embedded]:
    """Through the feature cache."""
    return itertools.starmap(Embedded, encode_all(frames, lambda frame: frame.pixels, encoder))


def uncached(frames: Iterable[Frame], encoder: Encoder, size: int) -> Iterator[Embedded]:
    """For frames that will not come again, `size` at a time."""
    for chunk in batched(frames, size):
        yield from map(Embedded, chunk, encoder([frame.pixels for frame in chunk], size))


def clips_of(frames: Iterable[Embedded], labels: Sequence[str]) -> Iterator[Clip]:
    """A clip for each source, whose class is among the `labels`."""
    return (
        Clip(labels[source], clip) for source, clip in itertools.groupby(frames, lambda row: row.frame.source)
    )


def read_ahead(
    items: Iterable[Item], keep: Callable[[Item], bool] = lambda _: True
) -> Generator[Item, None, None]:
    """The items to `keep`, which another thread decodes while the caller is busy with earlier ones."""
    stopped = threading.Event()
    batches = batched(filter(keep, itertools.takewhile(lambda _: not stopped.is_set(), items)), _AHEAD)
    thread = ThreadPoolExecutor(1, "tcoh-reader")
    try:
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield from batch
    finally:
        stopped.set()  # Or Python's exit could wait for an hour of still footage.
        thread.shutdown(wait=False)


def with_bar(frames: Iterable[Item], unit: str = " frames") -> Iterable[Item]:
    """Shows progress, if standard error is a terminal."""
    return tqdm(frames, unit=unit, leave=False, disable=None)
