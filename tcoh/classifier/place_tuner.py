"""Tunes a model by SST-P. Unlabelled footage is gathered, thinned as it overflows, and solved once."""

import collections
import dataclasses
from collections.abc import Iterable

import numpy as np

from tcoh.classifier.archive import Archive, arranged, joined, subset, thinned
from tcoh.classifier.gathering import Gatherer, Piece
from tcoh.classifier.matching import is_copy
from tcoh.classifier.model import PlaceKnowledge, VideoModel
from tcoh.classifier.place_tuning import Archived, handed_over, room_for
from tcoh.classifier.solving import Solved, solve
from tcoh.classifier.stream import Keyed
from tcoh.classifier.tally import Tally
from tcoh.classifier.teacher import EVERY, Teacher, hints_of, to_show
from tcoh.classifier.words import embeddings
from tcoh.features.relighting import UNLABELLED, Relighter
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings

OVERFLOW = 1500  # Frames beyond the capacity that wait to be thinned, and the most between live solutions.


class PlaceTuner:
    """Collects unlabelled frames, and solves when it is flushed or a batch is due."""

    def __init__(
        self,
        model: VideoModel,
        knowledge: Archived,
        first_batch: int | None = None,
        method: PlaceSettings = DEFAULTS,
        every: float = EVERY,
    ) -> None:
        """With a `first_batch` it also solves after that many frames, then after twice as many, and so on.

        A teacher sees one frame in `every`.
        """
        self.model, self.tally = model, Tally()
        self._before, self._knowledge, self._method, self._every = model, knowledge, method, every
        self._due, self._capacity = first_batch, room_for(model.settings, len(knowledge.classes))
        self._relighter = Relighter(model.encoder, knowledge.relit.unlabelled, UNLABELLED)
        self._gatherer = Gatherer(self._relighter, keeps_pixels=knowledge.teacher is not None)
        self._archive, self._fed, self._is_behind = knowledge.archive, 0, False
        self._sources: dict[int, int] = {}  # Of each file that this tuning has read.
        self._left_before = (~knowledge.learned).sum() if isinstance(knowledge, PlaceKnowledge) else 0

    def result(self) -> VideoModel:
        """The tuned model or, if nothing was stored, the one that it began with."""
        return self.model if self.tally.stored else self._before

    def feed(self, frames: Iterable[Keyed]) -> None:
        for frame in frames:
            self.tally.bare += bool(frame.bare)
            self._fed += 1
            self._add(self._gatherer.feed([frame]))
            if self._due and self._fed >= self._due:
                self.flush()
                self._due = min(2 * self._due, OVERFLOW)

    def flush(self) -> None:
        """Learns from the frames that are waiting."""
        self._add(self._gatherer.finish())
        is_behind, self._is_behind, self._fed = self._is_behind, False, 0
        if not is_behind:
            return
        classes, parts = self._knowledge.classes, self.model.encoder.views
        relit = self._knowledge.relit._replace(unlabelled=self._relighter.variations())
        solved = solve(classes, self._archive, relit, parts, self._capacity, self._method)
        self._knowledge = learned = solved.knowledge._replace(teacher=self._knowledge.teacher)
        self._archive = learned.archive
        self.model = dataclasses.replace(self.model, knowledge=handed_over(learned, self.model.knowledge))
        self._count(solved)

    def _add(self, pieces: Iterable[Piece]) -> None:
        parts, teacher = self.model.encoder.views, self._knowledge.teacher
        for source, piece, pixels in pieces:
            siblings = [file for file, its in self._sources.items() if its == source]
            new = ~is_copy(piece, self._archive, parts, siblings)
            self.tally.repeated += int((~new).sum())
            if not new.any():
                continue
            piece, self._is_behind = subset(piece, new), True
            if teacher:
                piece = self._taught(piece, [pixels[row] for row in np.flatnonzero(new)], teacher)
            self._archive, self._sources[piece.files[0]] = joined([self._archive, piece]), source
            if len(self._archive.keys) > self._capacity + OVERFLOW:
                self._archive = thinned(arranged(self._archive), parts, self._capacity)

    def _taught(self, piece: Archive, pixels: list[np.ndarray | None], teacher: Teacher) -> Archive:
        """With hints. Where the teacher's backbone is the model's own, it has seen every frame."""
        encoder = self.model.teacher_encoder
        if encoder is self.model.encoder:
            return piece._replace(hints=hints_of(teacher, piece.keys[:, encoder.memory_view]))
        hints = np.zeros((len(pixels), len(teacher.words)), np.float32)
        rows = np.flatnonzero(to_show(len(pixels), self._every))
        hints[rows] = hints_of(teacher, embeddings(encoder, [np.asarray(pixels[row]) for row in rows]))
        self.tally.shown += len(rows)
        return piece._replace(hints=hints)

    def _count(self, solved: Solved) -> None:
        """A solution may change its mind about any frame, so those that it has kept are counted afresh."""
        (classes, archive, _, learned, *_), tally = solved.knowledge, self.tally
        kept = set(archive.files.tolist())
        self._sources = {file: source for file, source in self._sources.items() if file in kept}
        new = np.isin(archive.files, list(self._sources))
        tally.learned = collections.Counter(classes[k] for k in solved.guesses[new & learned])
        tally.held = collections.Counter(self._sources[file] for file in archive.files[new & ~learned])
        earlier = ~new & (archive.labels < 0)
        tally.released = int(max(min(self._left_before, earlier.sum()) - (earlier & ~learned).sum(), 0))
