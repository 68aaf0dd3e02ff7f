"""Fits a model and tunes it by SST-P. Footage is gathered in pieces, and solved when enough has come."""

import collections
import dataclasses
import itertools
import operator
from collections.abc import Iterator

import numpy as np

from tcoh.classifier.model import PlaceKnowledge, VideoModel
from tcoh.classifier.stream import Chunk, Labelled, Progress, batched, encode_labelled
from tcoh.classifier.tally import Added, Tally
from tcoh.errors import InputError
from tcoh.features.encoder import Encoder
from tcoh.learners.memory import MemorySettings
from tcoh.methods.sst_p.algebra import Beliefs, padded
from tcoh.methods.sst_p.archive import Archive, archive_of, contradicted, copies, joined, subset, thinning
from tcoh.methods.sst_p.classifier import classify, points_of
from tcoh.methods.sst_p.cuts import CUT
from tcoh.methods.sst_p.solve import Solution, solve
from tcoh.methods.sst_p.sorting import Verdict

MOST_FRAMES = 6000  # The time of a solution grows with the cube of its frames.
PIECE = 1000  # A longer video counts as several files, which bounds the memory.
_OVERFLOW = 1500  # Frames beyond the capacity that wait for one solution.
_CONFUSED = 0.3


def fit(
    encoder: Encoder, capacity: int, labelled: Labelled, fps: float | None, progress: Progress = iter
) -> tuple[VideoModel, Added]:
    """A new model of labelled footage."""
    classes, settings = tuple(labelled), MemorySettings(capacity=capacity)
    room = _room(settings, len(classes))
    archive, counts = _read_labelled(encoder, classes, labelled, room, fps, progress)
    knowledge, solution = _learn(encoder, classes, archive, room)
    return VideoModel(encoder, settings, knowledge), Added(counts, 0, _confused(classes, solution))


def add_labelled(
    model: VideoModel, knowledge: PlaceKnowledge, labelled: Labelled, fps: float | None, progress: Progress
) -> tuple[VideoModel, Added]:
    """Solves again with the new labels. Earlier guesses count a little, if the old labels still hold."""
    classes, old = tuple(dict.fromkeys([*knowledge.classes, *labelled])), knowledge.archive
    capacity = _room(model.settings, len(classes))
    room = max(capacity - len(old.keys), _OVERFLOW, 2 * len(labelled))
    new, counts = _read_labelled(model.encoder, classes, labelled, room, fps, progress)
    replaced = contradicted(old, new, model.encoder.views)
    archive = joined([subset(old, ~replaced), new])

    left = np.unique(archive.labels[archive.labels >= 0])
    if len(left) < 2:
        raise InputError(f"--labelled would turn every labelled frame into '{classes[left[0]]}'")
    archive = archive._replace(labels=np.where(archive.labels < 0, -1, np.searchsorted(left, archive.labels)))
    earlier = None
    if classes == knowledge.classes and len(left) == len(classes) and not replaced.any():
        points = points_of(knowledge.classifier, model.encoder.views, archive.keys.astype(np.float32))
        earlier = np.asarray(classify(knowledge.classifier, padded(points))[0])[: len(points)]
    knowledge, solution = _learn(model.encoder, tuple(classes[k] for k in left), archive, capacity, earlier)
    added = Added(counts, int(replaced.sum()), _confused(knowledge.classes, solution))
    return dataclasses.replace(model, knowledge=knowledge), added


class PlaceTuner:
    """Collects unlabelled frames, and solves when the archive overflows or a batch is due."""

    def __init__(self, model: VideoModel, knowledge: PlaceKnowledge, first_batch: int | None = None) -> None:
        """With a `first_batch` it also solves after that many frames, then after twice as many, and so on."""
        self.model, self.tally = model, Tally()
        self._before = self._knowledge = knowledge
        self._due, self._capacity = first_batch, _room(model.settings, len(knowledge.classes))
        self._source = 0
        self._frames: list[tuple[np.ndarray, bool]] = []  # The piece in progress: keys, and bareness.
        self._pieces: list[tuple[int, Archive]] = []
        # The source of each archived frame that this tuning read, or -1.
        self._sources = np.full(len(knowledge.verdicts), -1)

    def result(self) -> VideoModel:
        """The model to save. A tuning that stored nothing leaves the one before it to be undone."""
        return dataclasses.replace(self.model, previous=self._before) if self.tally.stored else self.model

    def feed(self, chunk: Chunk) -> None:
        """Takes the novel shots of a chunk. A bare one counts as a cut, so that it never takes a class."""
        for shot, key in zip(*chunk, strict=True):
            if not shot.novel:
                continue
            if shot.source != self._source or len(self._frames) == PIECE:
                self._end_piece()
                if len(self._sources) + self._waiting() >= self._capacity + _OVERFLOW:
                    self.flush()
            self._source = shot.source
            self._frames.append((key, shot.bare))
            if self._due and self._waiting() >= self._due:
                self.flush()
                self._due = min(2 * self._due, _OVERFLOW)

    def flush(self) -> None:
        """Learns from the frames that are waiting."""
        self._end_piece()
        if not self._pieces:
            return
        (classes, old, old_verdicts, _), pieces, self._pieces = self._knowledge, self._pieces, []
        archive = joined([old, *(piece for _, piece in pieces)])
        copied = copies(archive, len(old.keys), self.model.encoder.views)
        self.tally.repeated += int(copied.sum())
        if copied[len(old.keys) :].all():
            return
        self._knowledge, solution = _learn(
            self.model.encoder, classes, subset(archive, ~copied), self._capacity
        )
        self.model = dataclasses.replace(self.model, knowledge=self._knowledge)

        # A frame is counted when it arrives, and again if it was held back then and is learned from now.
        sources = np.concatenate([self._sources, *(np.full(len(p.keys), source) for source, p in pieces)])
        sources = sources[~copied]
        new = np.arange(len(sources)) >= len(old_verdicts)
        used = solution.verdicts <= Verdict.GUESSED
        released = np.pad(old_verdicts == Verdict.HELD, (0, new.sum())) & used
        counted = (new | released & (sources >= 0)) & used
        self.tally.learned.update(classes[k] for k in solution.beliefs[counted].argmax(axis=1))
        self.tally.guessed += int((solution.verdicts[counted] == Verdict.GUESSED).sum())
        self.tally.undecided += int((solution.verdicts[new] == Verdict.UNDECIDED).sum())
        self.tally.held.update(sources[new & (solution.verdicts == Verdict.HELD)].tolist())
        self.tally.held -= collections.Counter(sources[released].tolist())
        self.tally.released += int((released & (sources < 0)).sum())
        self._sources = sources[solution.kept]

    def _waiting(self) -> int:
        return len(self._frames) + sum(len(piece.keys) for _, piece in self._pieces)

    def _end_piece(self) -> None:
        if not self._frames:
            return
        keys, bare = map(np.array, zip(*self._frames, strict=True))
        piece, self._frames = archive_of(keys, self.model.encoder.views, left_out=bare), []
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
    if 2 * classes > settings.capacity:
        raise InputError(f"{classes} classes need a model fitted with --capacity={2 * classes} or more")
    return min(settings.capacity, MOST_FRAMES)


def _learn(
    encoder: Encoder,
    classes: tuple[str, ...],
    archive: Archive,
    capacity: int,
    earlier: Beliefs | None = None,
) -> tuple[PlaceKnowledge, Solution]:
    solution = solve(archive, encoder.views, len(classes), capacity, earlier=earlier)
    kept = subset(archive._replace(cuts=solution.cuts), solution.kept)
    return PlaceKnowledge(classes, kept, solution.verdicts[solution.kept], solution.classifier), solution


def _read_labelled(
    encoder: Encoder,
    classes: tuple[str, ...],
    labelled: Labelled,
    room: int,
    fps: float | None,
    progress: Progress,
) -> tuple[Archive, collections.Counter[str]]:
    """At most `room` frames of the footage, and the number that each class had."""
    counts: collections.Counter[str] = collections.Counter()

    def pieces() -> Iterator[Archive]:
        frames = encode_labelled(labelled, encoder, fps, progress)
        for (name, _), source in itertools.groupby(frames, operator.itemgetter(0, 1)):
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
