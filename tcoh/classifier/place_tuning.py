"""Fits a model and tunes it by SST-P. Footage is gathered in pieces, and solved when enough has come."""

import collections
import dataclasses
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tcoh.arrays import batched
from tcoh.classifier.model import PlaceKnowledge, VideoModel, check_capacity
from tcoh.classifier.stream import Keyed, LabelledKeys
from tcoh.classifier.tally import Added, Tally
from tcoh.errors import InputError
from tcoh.features.encoder import Encoder
from tcoh.methods.sst_m import MemorySettings
from tcoh.methods.sst_p.algebra import Beliefs, padded
from tcoh.methods.sst_p.archive import Archive, archive_of, contradicted, copies, joined, subset, thinning
from tcoh.methods.sst_p.classifier import classify, points_of
from tcoh.methods.sst_p.cuts import CUT
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings
from tcoh.methods.sst_p.solve import Solution, solve
from tcoh.methods.sst_p.sorting import Verdict

MOST_FRAMES = 6000  # The time of a solution grows with the cube of its frames.
PIECE = 1000  # A longer video counts as several files, which bounds the memory.
_OVERFLOW = 1500  # Frames beyond the capacity that wait for one solution.
_CONFUSED = 0.3


def fit(
    encoder: Encoder, capacity: int, labelled: LabelledKeys, method: PlaceSettings = DEFAULTS
) -> tuple[VideoModel, Added]:
    """A new model of labelled footage."""
    classes, settings = labelled.classes, MemorySettings(capacity=capacity)
    room = _room(settings, len(classes))
    archive, counts = _read_labelled(encoder, classes, labelled, room)
    knowledge, solution = _learn(encoder, classes, archive, room, np.zeros(0), method=method)
    return VideoModel(encoder, settings, knowledge), Added(counts, 0, _confused(classes, solution))


def add_labelled(
    model: VideoModel, knowledge: PlaceKnowledge, labelled: LabelledKeys
) -> tuple[VideoModel, Added]:
    """Solves again with the new labels. Earlier guesses count a little, if the old labels still hold."""
    classes, old = tuple(dict.fromkeys([*knowledge.classes, *labelled.classes])), knowledge.archive
    capacity = _room(model.settings, len(classes))
    room = max(capacity - len(old.keys), _OVERFLOW, 2 * len(labelled.classes))
    new, counts = _read_labelled(model.encoder, classes, labelled, room)
    replaced = contradicted(old, new, model.encoder.views)
    archive = joined([subset(old, ~replaced), new])

    left = np.unique(archive.labels[archive.labels >= 0])
    if len(left) < 2:
        raise InputError(f"--labelled would turn every labelled frame into '{classes[left[0]]}'")
    archive = archive._replace(labels=np.where(archive.labels < 0, -1, np.searchsorted(left, archive.labels)))
    earlier = None
    if not replaced.any():
        points = points_of(knowledge.classifier, model.encoder.views, archive.keys.astype(np.float32))
        earlier = np.asarray(classify(knowledge.classifier, padded(points))[0])[: len(points)]
        earlier = np.pad(earlier, ((0, 0), (0, len(classes) - earlier.shape[1])), "maximum")
    knowledge, solution = _learn(
        model.encoder,
        tuple(classes[k] for k in left),
        archive,
        capacity,
        knowledge.verdicts[~replaced],
        earlier,
    )
    added = Added(counts, int(replaced.sum()), _confused(knowledge.classes, solution))
    return dataclasses.replace(model, knowledge=knowledge), added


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
        knowledge: PlaceKnowledge,
        first_batch: int | None = None,
        method: PlaceSettings = DEFAULTS,
    ) -> None:
        """With a `first_batch` it also solves after that many frames, then after twice as many, and so on."""
        self.model, self.tally, self._method = model, Tally(), method
        self._before, self._knowledge = model, knowledge
        self._due, self._capacity = first_batch, _room(model.settings, len(knowledge.classes))
        self._source = 0
        self._frames: list[Keyed] = []  # The pieces in progress, one for each region.
        self._pieces: list[tuple[int, Archive]] = []
        none = np.full(len(knowledge.verdicts), -1)
        self._outcomes = _Outcomes(none, knowledge.verdicts, knowledge.verdicts, none)

    def result(self) -> VideoModel:
        """The tuned model or, if nothing was stored, the one that it began with."""
        return self.model if self.tally.stored else self._before

    def feed(self, frames: Iterable[Keyed]) -> None:
        """A bare frame counts as a cut, so that it never takes a class."""
        for frame in frames:
            if frame.source != self._source or len(self._frames) == PIECE:
                self._end_pieces()
                if len(self._knowledge.verdicts) + self._waiting() >= self._capacity + _OVERFLOW:
                    self.flush()
            self._source = frame.source
            self._frames.append(frame._replace(pixels=None))
            if self._due and self._waiting() >= self._due:
                self.flush()
                self._due = min(2 * self._due, _OVERFLOW)

    def flush(self) -> None:
        """Learns from the frames that are waiting."""
        self._end_pieces()
        if not self._pieces:
            return
        (classes, old, old_verdicts, _), pieces, self._pieces = self._knowledge, self._pieces, []
        archive = joined([old, *(piece for _, piece in pieces)])
        copied = copies(archive, len(old.keys), self.model.encoder.views)
        self.tally.repeated += int(copied.sum())
        if copied[len(old.keys) :].all():
            return
        self._knowledge, solution = _learn(
            self.model.encoder,
            classes,
            subset(archive, ~copied),
            self._capacity,
            old_verdicts,
            method=self._method,
        )
        self.model = dataclasses.replace(self.model, knowledge=self._knowledge)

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
        piece = archive_of(keys, self.model.encoder.views, left_out=bare)
        self.tally.bare += int(bare.sum())
        self.tally.cuts += int((piece.cuts[1:] >= CUT).sum())
        held = [self._knowledge.archive, *(each for _, each in self._pieces)]
        if any(np.isin(piece.digests[:1], each.digests[each.labels < 0]).any() for each in held):
            self.tally.repeated += len(piece.keys)
        elif len(piece.keys):
            self._pieces.append((self._source, piece))


def _room(settings: MemorySettings, classes: int) -> int:
    """The most frames to keep."""
    if 2 * classes > MOST_FRAMES:
        raise InputError(f"{classes:,} classes are too many. The limit is {MOST_FRAMES // 2:,}")
    check_capacity(settings, classes)
    return min(settings.capacity, MOST_FRAMES)


def _learn(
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
            for piece in batched((key for *_, key in source), PIECE):
                counts[name] += len(piece)
                yield archive_of(np.stack(piece), encoder.views, classes.index(name))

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
