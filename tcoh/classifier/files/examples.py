"""Small pictures of labelled frames. They stay in the user's cache, so a model that is shared has none."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tcoh.classifier.archive import Archive
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import Clip, Embedded
from tcoh.classifier.solving import views_of
from tcoh.core.arrays import batched
from tcoh.io.cache import cache_dir
from tcoh.io.table import Table
from tcoh.methods.sst_p.classifier import points_of

MOST_PICTURES = 30_000
_AT_ONCE = 256


class Example(NamedTuple):
    """A labelled frame. Its distance is in class distances, and its `name` finds its picture."""

    label: str
    name: bytes
    distance: float = 0.0


def remembered(clips: Iterable[Clip]) -> Iterator[Clip]:
    """The same clips. Their frames' pictures are stored as they are read."""

    def frames(rows: Iterable[Embedded]) -> Iterator[Embedded]:
        for batch in batched(rows, _AT_ONCE):
            remember(batch)
            yield from batch

    return (clip._replace(frames=frames(clip.frames)) for clip in clips)


def remember(rows: Iterable[Embedded]) -> None:
    from tcoh.data.footage.pictures import jpeg_of

    _table().write({_name_of(embedding): jpeg_of(frame.pixels) for frame, embedding in rows})


def pictures_of(names: list[bytes]) -> dict[bytes, bytes]:
    """The JPEGs that the cache still has."""
    return _table().read(names)


def pictures_by_row(archive: Archive, rows: np.ndarray) -> dict[int, np.ndarray]:
    """The pixels of those labelled frames, as far as the cache has them."""
    from PIL import Image

    names = {row: _name_of(archive.embeddings[row]) for row in rows.tolist()}
    found = pictures_of(list(names.values()))
    return {
        row: np.asarray(Image.open(io.BytesIO(found[name]))) for row, name in names.items() if name in found
    }


def labelled_pictures(model: VideoModel, most: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The pixels and embeddings of about that many, with an equal share for each class."""
    classes, archive = model.knowledge[:2]
    of_classes = (np.flatnonzero(archive.labels == label) for label in range(len(classes)))
    rows = np.concatenate([rows[:: len(rows) * len(classes) // most + 1] for rows in of_classes])
    return [(pixels, archive.embeddings[row]) for row, pixels in pictures_by_row(archive, rows).items()]


def examples_of(model: VideoModel, label: str, count: int) -> list[Example]:
    """Evenly spaced ones of a class."""
    classes, archive = model.knowledge[:2]
    rows = np.flatnonzero(archive.labels == classes.index(label)) if label in classes else np.zeros(0, int)
    return [
        Example(label, _name_of(archive.embeddings[row]))
        for row in rows[:: len(rows) // (count + 1) + 1][:count]
    ]


def resembled(model: VideoModel, embedding: np.ndarray, count: int) -> list[Example]:
    """The nearest, as the classifier measures it, and one of each clip. The last is of a second class."""
    classes, archive = model.knowledge[:2]
    if not model.knowledge.classifier.terms:
        return []
    term = model.knowledge.classifier.terms[0]
    point = points_of(term, views_of(embedding[None].astype(np.float32), model.encoder.views))
    distances = np.asarray(((term.supports - point) ** 2).sum(axis=1) / term.class_distance)
    of_clips: dict[int, Example] = {}
    for support in np.argsort(distances):
        if archive.labels[row := term.rows[support]] >= 0 and archive.files[row] not in of_clips:
            name = _name_of(archive.embeddings[row])
            of_clips[archive.files[row]] = Example(
                classes[archive.labels[row]], name, float(distances[support])
            )
    found = list(of_clips.values())
    rivals = [example for example in found if example.label != found[0].label]
    return list(dict.fromkeys([*found[: count - 1], *rivals[:1], *found]))[:count]


def _name_of(embedding: np.ndarray) -> bytes:
    return hashlib.sha256(embedding.astype(np.float16).tobytes()).digest()


def _table() -> Table:
    return Table(cache_dir() / "examples.db", MOST_PICTURES)
