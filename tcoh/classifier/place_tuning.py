"""Fits a model and tunes it by SST-P. Footage is gathered in pieces, and solved when enough has come."""

import collections
import dataclasses
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tcoh.arrays import batched
from tcoh.classifier.model import Knowledge, PlaceKnowledge, VideoModel, WordKnowledge, check_capacity
from tcoh.classifier.stream import Keyed, LabelledKeys
from tcoh.classifier.tally import Added, Tally
from tcoh.classifier.words import Examples, embeddings
from tcoh.errors import InputError
from tcoh.features.encoder import Encoder
from tcoh.methods.sst_m import MemorySettings
from tcoh.methods.sst_p.algebra import Beliefs, padded
from tcoh.methods.sst_p.archive import (
    Archive,
    archive_of,
    contradicted,
    copies,
    empty_archive,
    joined,
    subset,
    thinning,
)
from tcoh.methods.sst_p.classifier import classify, points_of
from tcoh.methods.sst_p.cuts import CUT
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings
from tcoh.methods.sst_p.solve import Solution, solve
from tcoh.methods.sst_p.sorting import Verdict
from tcoh.methods.sst_p.teacher import EVERY, Teacher, hints_of, to_show

MOST_FRAMES = 6000  # The time of a solution grows with the cube of its frames.
PIECE = 1000  # A longer video counts as several files, which bounds the memory.
OVERFLOW = 1500  # Frames beyond the capacity that wait for one solution.
_CONFUSED = 0.3
_FEWEST_HINTS = 3

Archived = PlaceKnowledge | WordKnowledge


def fit(
    encoder: Encoder, capacity: int, labelled: LabelledKeys, method: PlaceSettings = DEFAULTS
) -> tuple[VideoModel, Added]:
    """A new model of labelled footage."""
    classes, settings = labelled.classes, MemorySettings(capacity=capacity)
    room = room_for(settings, len(classes))
    archive, counts = _read_labelled(encoder, classes, labelled, room)
    knowledge, solution = learn(encoder, classes, archive, room, np.zeros(0), method=method)
    return VideoModel(encoder, settings, knowledge), Added(counts, 0, _confused(classes, solution))


def of_words(encoder: Encoder, capacity: int, classes: tuple[str, ...], teacher: Teacher) -> VideoModel:
    """A new model that has seen no frame."""
    room_for(settings := MemorySettings(capacity=capacity), len(classes))
    archive = empty_archive(encoder.backbone.width)
    return VideoModel(encoder, settings, WordKnowledge(classes, archive, teacher))


def unmet(knowledge: Archived) -> list[str]:
    """The classes in words of which the archive has too few frames for the backbone to learn them."""
    archive, classes = knowledge.archive, knowledge.classes
    hinted = archive.hints[archive.labels < 0].argmax(axis=1) if archive.hints.size else []
    counts = np.bincount(
        [*hinted, *archive.labels[archive.labels >= 0].repeat(_FEWEST_HINTS)], minlength=len(classes)
    )
    return [name for name, count in zip(classes, counts, strict=True) if count < _FEWEST_HINTS]


def handed_over(learned: PlaceKnowledge, before: Knowledge) -> Archived:
    """The teacher goes on predicting until the backbone has met every class."""
    if isinstance(before, WordKnowledge) and learned.teacher and unmet(learned):
        return WordKnowledge(learned.classes, learned.archive, learned.teacher)
    return learned


def add_labelled(model: VideoModel, knowledge: Archived, labelled: LabelledKeys) -> tuple[VideoModel, Added]:
    """Solves again with the new labels. Earlier guesses count a little, if the old labels still hold."""
    classes, old = tuple(dict.fromkeys([*knowledge.classes, *labelled.classes])), knowledge.archive
    capacity = room_for(model.settings, len(classes))
    teacher, examples = knowledge.teacher, Examples(labelled)
    room = max(capacity - len(old.keys), OVERFLOW, 2 * len(labelled.classes))
    new, counts = _read_labelled(model.encoder, classes, examples.labelled if teacher else labelled, room)
    replaced = contradicted(old, new, model.encoder.views)
    archive = joined([subset(old, ~replaced), new])
    if teacher:
        teacher = examples.shown_to(teacher, classes, model.teacher_encoder)
    if isinstance(knowledge, WordKnowledge) and teacher:
        kept = thinning(archive, archive.files, capacity)
        waiting: Archived = WordKnowledge(classes, subset(archive, kept), teacher)
        if archive.hints.any() and not unmet(waiting):
            learned, _ = learn(model.encoder, classes, archive, capacity, np.zeros(0))
            waiting = learned._replace(teacher=teacher)
        return dataclasses.replace(model, knowledge=waiting), Added(counts, int(replaced.sum()))
    assert isinstance(knowledge, PlaceKnowledge)

    left = np.arange(len(classes)) if teacher else np.unique(archive.labels[archive.labels >= 0])
    if len(left) < 2:
        raise InputError(f"--labelled would turn every labelled frame into '{classes[left[0]]}'")
    archive = archive._replace(labels=np.where(archive.labels < 0, -1, np.searchsorted(left, archive.labels)))
    earlier = None
    if not replaced.any():
        points = points_of(knowledge.classifier, model.encoder.views, archive.keys.astype(np.float32))
        earlier = np.asarray(classify(knowledge.classifier, padded(points)))[: len(points)]
        earlier = np.pad(earlier, ((0, 0), (0, len(classes) - earlier.shape[1])), "maximum")
    learned, solution = learn(
        model.encoder,
        tuple(classes[k] for k in left),
        archive,
        capacity,
        knowledge.verdicts[~replaced],
        earlier,
    )
    added = Added(counts, int(replaced.sum()), _confused(learned.classes, solution))
    return dataclasses.replace(model, knowledge=learned._replace(teacher=teacher)), added


class _Outcomes(NamedTuple):
    """What a tuning has made of each archived frame. One that it did not read has the source -1."""

    sources: np.ndarray
    first_verdicts: np.ndarray
    verdicts: np.ndarray
    labels: np.ndarray


class PlaceTuner:
    """Collects unlabelled frames, and solves when the archive overflows or a batch is due."""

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
        self.model, self.tally, self._method = model, Tally(), method
        self._before, self._knowledge, self._every = model, knowledge, every
        self._due, self._capacity = first_batch, room_for(model.settings, len(knowledge.classes))
        self._source = 0
        self._frames: list[Keyed] = []  # The pieces in progress, one for each region.
        self._pieces: list[tuple[int, Archive]] = []
        none = np.full(len(knowledge.archive.keys), -1)
        verdicts = (
            knowledge.verdicts
            if isinstance(knowledge, PlaceKnowledge)
            else np.where(knowledge.archive.labels < 0, Verdict.GUESSED, Verdict.LABELLED)
        )
        self._outcomes = _Outcomes(none, verdicts, verdicts, none)

    def result(self) -> VideoModel:
        """The tuned model or, if nothing was stored, the one that it began with."""
        return self.model if self.tally.stored else self._before

    def feed(self, frames: Iterable[Keyed]) -> None:
        """A bare frame counts as a cut, so that it never takes a class."""
        for frame in frames:
            if frame.source != self._source or len(self._frames) == PIECE:
                self._end_pieces()
                if len(self._knowledge.archive.keys) + self._waiting() >= self._capacity + OVERFLOW:
                    self.flush()
            self._source = frame.source
            self._frames.append(frame if self._knowledge.teacher else frame._replace(pixels=None))
            if self._due and self._waiting() >= self._due:
                self.flush()
                self._due = min(2 * self._due, OVERFLOW)

    def flush(self) -> None:
        """Learns from the frames that are waiting."""
        self._end_pieces()
        if not self._pieces:
            return
        old, teacher, pieces, self._pieces = (
            self._knowledge.archive,
            self._knowledge.teacher,
            self._pieces,
            [],
        )
        new = joined([piece for _, piece in pieces])
        archive = joined(
            [old, new._replace(hints=hints_of(new, self.model.encoder.views)) if teacher else new]
        )
        copied = copies(archive, len(old.keys), self.model.encoder.views)
        self.tally.repeated += int(copied.sum())
        if copied[len(old.keys) :].all():
            return
        learned, solution = learn(
            self.model.encoder,
            self._knowledge.classes,
            subset(archive, ~copied),
            self._capacity,
            self._outcomes.verdicts,
            method=self._method,
        )
        self._knowledge = learned._replace(teacher=teacher)
        self.model = dataclasses.replace(
            self.model, knowledge=handed_over(self._knowledge, self.model.knowledge)
        )

        # A solution may change its mind about any frame, so those that were kept are counted afresh.
        sources = np.concatenate([np.full(len(piece.keys), source) for source, piece in pieces])
        sources = np.append(self._outcomes.sources, sources[~copied[len(old.keys) :]])
        first = np.pad(self._outcomes.first_verdicts, (0, len(sources) - len(old.keys)))
        outcomes = _Outcomes(sources, first, solution.verdicts, solution.beliefs.argmax(axis=1))
        self._count(self._outcomes, -1)
        self._count(outcomes, 1)
        self._outcomes = _Outcomes(*(part[solution.kept] for part in outcomes))

    def _count(self, outcomes: _Outcomes, sign: int) -> None:
        (sources, first, verdicts, labels), tally = outcomes, self.tally
        new, used = sources >= 0, verdicts <= Verdict.GUESSED
        learned = collections.Counter(self._knowledge.classes[k] for k in labels[new & used])
        held = collections.Counter(sources[new & (verdicts == Verdict.HELD)].tolist())
        combine = operator.add if sign > 0 else operator.sub
        tally.learned, tally.held = combine(tally.learned, learned), combine(tally.held, held)
        tally.guessed += sign * int((new & (verdicts == Verdict.GUESSED)).sum())
        tally.undecided += sign * int((new & (verdicts == Verdict.UNDECIDED)).sum())
        tally.released += sign * int((~new & used & (first == Verdict.HELD)).sum())
        tally.withdrawn += sign * int((~new & ~used & (first <= Verdict.GUESSED)).sum())

    def _waiting(self) -> int:
        return len(self._frames) + sum(len(piece.keys) for _, piece in self._pieces)

    def _end_pieces(self) -> None:
        regions = collections.defaultdict(list)
        for frame in self._frames:
            regions[frame.region].append(frame)
        self._frames = []
        for frames in regions.values():
            self._add_piece(frames)

    def _add_piece(self, frames: list[Keyed]) -> None:
        keys, bare = np.stack([each.key for each in frames]), np.array([each.bare for each in frames])
        piece = archive_of(
            keys, self.model.encoder.views, left_out=bare, rested=np.array([each.rested for each in frames])
        )
        self.tally.bare += int(bare.sum())
        self.tally.cuts += int((piece.cuts[1:] >= CUT).sum())
        held = [self._knowledge.archive, *(each for _, each in self._pieces)]
        if any(np.isin(piece.digests[:1], each.digests[each.labels < 0]).any() for each in held):
            self.tally.repeated += len(piece.keys)
        elif len(piece.keys):
            teacher, shown = self._knowledge.teacher, [each for each in frames if not each.bare]
            self._pieces.append((self._source, self._taught(piece, shown, teacher) if teacher else piece))

    def _taught(self, piece: Archive, frames: list[Keyed], teacher: Teacher) -> Archive:
        """With the teacher's logits as its hints. The teacher's own backbone has seen every frame."""
        encoder, logits = (
            self.model.teacher_encoder,
            np.full((len(frames), len(teacher.words)), np.nan, np.float32),
        )
        if encoder is self.model.encoder:
            return piece._replace(hints=piece.keys[:, encoder.memory_view] @ teacher.weights)
        rows = np.flatnonzero(to_show(piece.cuts, self._every))
        logits[rows] = embeddings(encoder, [np.asarray(frames[row].pixels) for row in rows]) @ teacher.weights
        self.tally.shown += len(rows)
        return piece._replace(hints=logits)


def room_for(settings: MemorySettings, classes: int) -> int:
    """The most frames to keep."""
    if 2 * classes > MOST_FRAMES:
        raise InputError(f"{classes:,} classes are too many. The limit is {MOST_FRAMES // 2:,}")
    check_capacity(settings, classes)
    return min(settings.capacity, MOST_FRAMES)


def learn(
    encoder: Encoder,
    classes: tuple[str, ...],
    archive: Archive,
    capacity: int,
    verdicts: np.ndarray,
    earlier: Beliefs | None = None,
    method: PlaceSettings = DEFAULTS,
) -> tuple[PlaceKnowledge, Solution]:
    """`verdicts` are those that the archive's first frames had before."""
    trusted = np.pad(verdicts == Verdict.GUESSED, (0, len(archive.keys) - len(verdicts)))
    solution = solve(archive, encoder.views, len(classes), capacity, method, earlier, trusted)
    kept = subset(archive._replace(cuts=solution.cuts), solution.kept)
    return PlaceKnowledge(classes, kept, solution.verdicts[solution.kept], solution.classifier), solution


def _read_labelled(
    encoder: Encoder, classes: tuple[str, ...], labelled: LabelledKeys, room: int
) -> tuple[Archive, collections.Counter[str]]:
    """At most `room` frames of the footage, and the number that each class had."""
    counts: collections.Counter[str] = collections.Counter()

    def pieces() -> Iterator[Archive]:
        for (name, _), source in itertools.groupby(labelled.frames, operator.itemgetter(0, 1)):
            for piece in batched(((each.region, each.key) for each in source), PIECE):
                counts[name] += len(piece)
                for _, clip in itertools.groupby(
                    sorted(piece, key=operator.itemgetter(0)), operator.itemgetter(0)
                ):
                    yield archive_of(np.stack([key for _, key in clip]), encoder.views, classes.index(name))

    def thinned(archives: list[Archive]) -> Archive:
        whole = joined(archives)
        return subset(whole, thinning(whole, whole.files, room))

    gathered, frames = [], 0
    for piece in pieces():
        gathered.append(piece)
        if (frames := frames + len(piece.keys)) > 3 * room:
            gathered, frames = [thinned(gathered)], room
    return thinned(gathered), counts


def _confused(classes: tuple[str, ...], solution: Solution) -> tuple[tuple[str, str, float], ...]:
    counts = solution.confusion
    frames = counts.sum(axis=1)
    shares = np.triu((counts + counts.T) / np.maximum(frames[:, None] + frames, 1), 1)
    pairs = [(classes[a], classes[b], float(shares[a, b])) for a, b in np.argwhere(shares >= _CONFUSED)]
    return tuple(sorted(pairs, key=operator.itemgetter(2), reverse=True))
