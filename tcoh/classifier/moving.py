"""Moves a model to another backbone. It keeps no pixels, so its frames are found again in their footage."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from tcoh.classifier.archive import Archive, plain_points, subset
from tcoh.classifier.files.examples import pictures_by_row, remembered
from tcoh.classifier.learning import Tuner
from tcoh.classifier.matching import same_picture
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import Clip, Embedded, embedded, read_ahead
from tcoh.classifier.reports import listing
from tcoh.core.arrays import batched, pairwise
from tcoh.data.footage import WHOLE, Frame, Framing, Region, Source, SourceKind, read_all
from tcoh.data.footage.framing import RegionError
from tcoh.errors import InputError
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


def moved(
    model: VideoModel, encoder: Encoder, sources: Sequence[Source], *, partial: bool, shown: Shown = iter
) -> VideoModel:
    """Frames that are not found are dropped. None may have a label, unless the move is `partial`."""
    known, archive = model.knowledge, model.knowledge.archive
    labelled, search = archive.labels >= 0, _Search(model, sources, shown)
    search.look(model.framing, paced=True, wanted=np.ones_like(labelled))
    cached = pictures_by_row(archive, np.flatnonzero(labelled & ~search.found))
    wanted = labelled & ~np.isin(np.arange(len(labelled)), list(cached))
    for framing in _framings(model):  # A range, an answer or another --fps may have taken any frame.
        search.look(framing, paced=False, wanted=wanted)
    lost = collections.Counter(known.classes[label] for label in archive.labels[wanted & ~search.found])
    left = set(archive.labels[labelled & (search.found | ~wanted)].tolist())
    if lost and not (partial and left == set(archive.labels[labelled].tolist())):
        raise InputError(
            f"{lost.total():,} labelled frames are not in this footage: {listing(lost)}. Name all that the "
            "model was taught with. If some is gone, --partial does without it, as long as each class "
            "keeps a frame."
        )

    blank = model.replace(encoder=encoder, knowledge=known._replace(relit=never_relit(encoder), student=None))
    embeddings, kept = np.zeros((len(labelled), encoder.backbone.width), np.float16), np.zeros_like(labelled)
    relighters = [
        Relighter(encoder, none, quota)
        for none, quota in zip(never_relit(encoder), (LABELLED, UNLABELLED), strict=True)
    ]
    pictures = ((row, Image.fromarray(pixels).resize((blank.size,) * 2)) for row, pixels in cached.items())
    frames = itertools.chain(
        ((row, Frame(np.asarray(picture))) for row, picture in pictures), search.frames(blank.size)
    )
    for batch in batched(frames, _AT_ONCE):
        rows = list(
            zip((row for row, _ in batch), embedded((frame for _, frame in batch), encoder), strict=True)
        )
        for row, (frame, embedding) in rows:
            embeddings[row], kept[row] = embedding, True
            relighters[not labelled[row]].offer(frame.pixels, embedding)
        list(next(remembered([Clip("", [found for row, found in rows if labelled[row]])])).frames)
    relit = Relit(*(relighter.variations() for relighter in relighters))
    archive = subset(archive._replace(embeddings=embeddings), kept)
    return Tuner(blank.replace(knowledge=blank.knowledge._replace(relit=relit).holding(archive))).solve()


def _framings(model: VideoModel) -> list[Framing]:
    """Its own first. Labels may be from before its regions were drawn or moved."""
    earlier = (
        Framing(
            about["aspect"],
            tuple(Region(*box) for box in about["regions"]),
            about["drawn_on"] and tuple(about["drawn_on"]),
        )
        for about in (step.state.about for step in model.history)
    )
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

    def look(self, framing: Framing, *, paced: bool, wanted: np.ndarray) -> None:
        """Through the frames that `tune` would take, or through all until the `wanted` rows are found."""
        model = self._model
        for number, source in enumerate(self._sources):
            is_done = not paced and source.kind is not SourceKind.VIDEO and framing == model.framing
            if is_done or not (paced or (wanted & ~self.found).any()):
                continue
            frames = self._shown(
                read_all([source], model.size, framing, purpose="learn" if paced else "predict")
            )
            try:
                for batch in batched(
                    embedded(read_ahead(frames, lambda frame: frame.novel), model.encoder), _AT_ONCE
                ):
                    self._compare(batch, framing, number)
            except RegionError:  # These regions were not for this footage.
                continue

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
