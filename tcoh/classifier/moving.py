"""Moves a model to another backbone. It keeps no pixels, so its frames are found again in their footage."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from tcoh.classifier.archive import Archive, plain_points, subset
from tcoh.classifier.files.examples import pictures_by_row, remember
from tcoh.classifier.files.states import stored_framing
from tcoh.classifier.learning import Tuner, unmet
from tcoh.classifier.matching import same_picture
from tcoh.classifier.model import Knowledge, VideoModel
from tcoh.classifier.reading import Embedded, embedded, read_ahead
from tcoh.classifier.reports import listing
from tcoh.core.arrays import batched, pairwise
from tcoh.data.footage import WHOLE, Frame, Framing, Source, SourceKind, read_all
from tcoh.data.footage.framing import RegionError
from tcoh.data.footage.timing import ROUNDING_SECONDS
from tcoh.errors import InputError, some_of
from tcoh.features.cache import encode_all
from tcoh.features.encoder import Encoder
from tcoh.features.relighting import LABELLED, UNLABELLED, Relighter, Relit, never_relit

Shown = Callable[[Iterable[Frame]], Iterable[Frame]]

_AT_ONCE = 256


class _Place(NamedTuple):
    """Where a frame is."""

    framing: Framing
    source: int
    number: int
    region: str


class Moved(NamedTuple):
    model: VideoModel
    cached: int  # The labelled frames that came from their small pictures in the cache, and not from footage.


def moved(
    model: VideoModel, encoder: Encoder, sources: Sequence[Source], *, partial: bool, shown: Shown = iter
) -> Moved:
    """Frames that are not found are dropped. None may have a label, unless the move is `partial`."""
    known, labelled = model.knowledge, model.knowledge.archive.labels >= 0
    search, framings = _Search(model, sources, shown), _framings(model)
    search.look(model.framing, np.ones_like(labelled), lambda frame: frame.novel, paced=True)
    for framing in framings:  # A range, an answer or another --fps may have taken any frame.
        times = np.sort(known.archive.times[labelled & ~search.found])
        search.look(framing, labelled, functools.partial(_is_at, times))
    cached = pictures_by_row(known.archive, np.flatnonzero(labelled & ~search.found))
    wanted = labelled & ~np.isin(np.arange(len(labelled)), list(cached))
    for framing in framings:  # An earlier format has no true times.
        search.look(framing, wanted, lambda _: True)
    kept = search.found | (labelled & ~wanted)
    _check_losses(known, kept, partial=partial)

    blank = model.replace(encoder=encoder, knowledge=known._replace(student=None))
    cached = {row: pixels for row, pixels in cached.items() if not search.found[row]}
    pictures = ((row, Image.fromarray(pixels).resize((blank.size,) * 2)) for row, pixels in cached.items())
    frames = itertools.chain(
        ((row, Frame(np.asarray(one))) for row, one in pictures), search.frames(blank.size)
    )
    embeddings, relit = _embedded_again(frames, labelled, encoder)
    archive = subset(known.archive._replace(embeddings=embeddings), kept)
    knowledge = blank.knowledge._replace(relit=relit).holding(archive)
    return Moved(Tuner(blank.replace(knowledge=knowledge)).solve(), len(cached))


def _is_at(times: np.ndarray, frame: Frame) -> bool:
    """Whether it is a still, or has one of those sorted times."""
    if frame.seconds is None:
        return True
    first, last = np.searchsorted(times, [frame.seconds - ROUNDING_SECONDS, frame.seconds + ROUNDING_SECONDS])
    return bool(last > first)


def _check_losses(known: Knowledge, kept: np.ndarray, *, partial: bool) -> None:
    labels, advice = known.archive.labels, "Name all that the model has learned from."
    lost = collections.Counter(known.classes[label] for label in labels[(labels >= 0) & ~kept])
    left = known.holding(subset(known.archive, kept))
    if lost and not (partial and set(left.archive.labels) | {-1} == set(labels) | {-1}):
        raise InputError(
            f"{lost.total():,} labelled frames are not in this footage: {listing(lost)}. {advice} If some is "
            "gone, --partial does without it, as long as each class keeps a frame."
        )
    if known.teacher and not known.teacher_predicts and (missing := unmet(left)):
        raise InputError(f"this footage lacks the frames that taught the model {some_of(missing)}. {advice}")


def _embedded_again(
    frames: Iterable[tuple[int, Frame]], labelled: np.ndarray, encoder: Encoder
) -> tuple[np.ndarray, Relit]:
    """Each frame comes with its row of the archive."""
    embeddings = np.zeros((len(labelled), encoder.backbone.width), np.float16)
    of_labels, of_footage = (
        Relighter(encoder, none, quota)
        for none, quota in zip(never_relit(encoder), (LABELLED, UNLABELLED), strict=True)
    )
    for batch in batched(encode_all(frames, lambda pair: pair[1].pixels, encoder), _AT_ONCE):
        for (row, frame), embedding in batch:
            embeddings[row] = embedding
            (of_labels if labelled[row] else of_footage).offer(frame.pixels, embedding)
        remember([Embedded(frame, embedding) for (row, frame), embedding in batch if labelled[row]])
    return embeddings, Relit(of_labels.variations(), of_footage.variations())


def _framings(model: VideoModel) -> list[Framing]:
    """Its own first. Labels may be from before its regions were drawn or moved."""
    earlier = (stored_framing(step.state) for step in model.history)
    return list(dict.fromkeys([model.framing, *earlier, WHOLE]))


class _Search:
    """Finds the frame that is most like each of the archive's, under the old backbone."""

    def __init__(self, model: VideoModel, sources: Sequence[Source], shown: Shown) -> None:
        self._model, self._sources, self._shown = model, sources, shown
        self._points = plain_points(model.knowledge.archive.embeddings, model.encoder.views)
        self._distances = _reaches(model.knowledge.archive, self._points, same_picture(model.encoder.views))
        self._places: dict[int, _Place] = {}

    @property
    def found(self) -> np.ndarray:
        return np.isin(np.arange(len(self._points)), list(self._places))

    def look(
        self, framing: Framing, wanted: np.ndarray, keep: Callable[[Frame], bool], *, paced: bool = False
    ) -> None:
        """Through the frames to `keep`. All but the first, `paced` look end once the `wanted` are found."""
        model = self._model
        for number, source in enumerate(self._sources):
            is_done = source.kind is not SourceKind.VIDEO and framing == model.framing
            if not paced and (is_done or not (wanted & ~self.found).any()):
                continue
            frames = read_all([source], model.size, framing, purpose="learn" if paced else "predict")
            with contextlib.suppress(RegionError):  # These regions were not for this footage.
                for batch in batched(
                    embedded(read_ahead(self._shown(frames), keep), model.encoder), _AT_ONCE
                ):
                    self._compare(batch, framing, number)

    def frames(self, size: int) -> Iterator[tuple[int, Frame]]:
        """Each row that has been found, with its frame at that size."""
        wanted: dict[tuple[Framing, int], dict[tuple[int, str], list[int]]] = {}
        for row, place in self._places.items():
            wanted.setdefault(place[:2], {}).setdefault(place[2:], []).append(row)
        for (framing, source), rows in wanted.items():
            for frame in self._shown(read_all([self._sources[source]], size, framing)):
                yield from ((row, frame) for row in rows.pop((frame.index, frame.region), ()))
                if not rows:
                    break

    def _compare(self, batch: Sequence[Embedded], framing: Framing, source: int) -> None:
        embeddings = np.stack([embedding for _, embedding in batch]).astype(np.float16)
        distances = pairwise(self._points, plain_points(embeddings, self._model.encoder.views))
        for row in np.flatnonzero(distances.min(axis=1) < self._distances).tolist():
            frame = batch[distances[row].argmin()].frame
            self._distances[row] = distances[row].min()
            self._places[row] = _Place(framing, source, frame.index, frame.region)


def _reaches(archive: Archive, points: np.ndarray, usual: float) -> np.ndarray:
    """How far from each row a frame may be, to count as the same. It must be nowhere near another class."""
    rows, reaches = np.flatnonzero(archive.labels >= 0), np.full(len(points), usual)
    labels = archive.labels[rows]
    rivals = np.where(labels[:, None] != labels, pairwise(points[rows]), np.inf).min(axis=1, initial=np.inf)
    reaches[rows] = np.clip(rivals / 4, 1e-5, usual)
    return reaches
