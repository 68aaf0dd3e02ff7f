"""The one way in which a model learns: it gathers labels and footage into its archive, and solves that."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from tcoh.classifier.archive import Archive, Mask, arranged, empty_archive, joined, subset, thinned
from tcoh.classifier.intake.gathering import Gatherer, Piece
from tcoh.classifier.matching import contradicted, is_copy, matched
from tcoh.classifier.model import MOST_FRAMES, Knowledge, VideoModel, check_capacity
from tcoh.classifier.reading import Clip, Embedded
from tcoh.classifier.solving import Problem, problem_of, solutions_of, solved
from tcoh.classifier.student.state import Student
from tcoh.classifier.student.teaching import taught
from tcoh.data.footage import Frame
from tcoh.features.cache import embeddings_of
from tcoh.features.relighting import LABELLED, UNLABELLED, Relighter
from tcoh.features.teacher import EVERY, Examples, Teacher, fit_teacher, hints_of, to_show
from tcoh.methods.sst_p.model import Solution
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings

OVERFLOW = 1500  # Frames beyond the capacity that wait to be thinned, and the most between live solutions.
_FEWEST_HINTS = 2


@dataclasses.dataclass
class Tally:
    """What a tuning did with its frames."""

    # Frames with a label, by class.
    labelled: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    replaced: int = 0  # Earlier labels that they replaced.
    # Counts of held-out labelled frames, by true class (rows) and predicted class.
    confusion: np.ndarray | None = None
    read: int = 0  # Unlabelled frames that were decoded and kept by `--fps`.
    blank: int = 0  # Those that show nothing.
    repeated: int = 0  # Those of a video that the model already holds.
    # Those that it now believes a class for, by class.
    learned: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    # Those that it does not, by the number of their source.
    left_alone: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    released: int = 0  # Frames that an earlier tuning left alone, and that are now learned from.
    shown: int = 0  # Frames that a teacher looked at.

    def novel(self, frame: Frame) -> bool:
        """Counts a frame as read, and says whether to learn from it."""
        self.read += 1
        return frame.novel


class Tuner:
    """Takes labels and footage in any order. `fit`, `tune`, `watch`, `review` and the experiments all use it.

    Attributes:
        model: As it was last solved.
        known: Its knowledge, with all that has been added since.
    """

    def __init__(
        self,
        model: VideoModel,
        *,
        settings: PlaceSettings = DEFAULTS,
        first_batch: int | None = None,
        room: int = MOST_FRAMES,
        every: float = EVERY,
        answers: Collection[int] = (),
    ) -> None:
        """With a `first_batch` it solves by itself after that many frames, then twice as many, and so on.

        Footage does not make the model grow past `room` frames. A teacher sees one frame in `every`.
        No label replaces the frames of the `answers`.
        """
        self.model, self.known, self.tally = model, model.knowledge, Tally()
        self._settings, self._due, self._every, self._answers = settings, first_batch, every, list(answers)
        self._parts, self._room = model.encoder.views, room
        self._relighter = Relighter(model.encoder, self.known.relit.unlabelled, UNLABELLED)
        self._gatherer = Gatherer(
            self._relighter, keeps_pixels=bool(self.known.teacher or self.known.student)
        )
        self._sources: dict[int, int] = {}  # Of each file that this tuning has read.
        self._fed, self._left_before = 0, (~self.known.learned).sum() * bool(self.known.classifier.terms)

    @property
    def _capacity(self) -> int:
        """The `room` costs the model neither a label nor the size that it has already."""
        held = len(self.model.knowledge.archive.labels), int((self.known.archive.labels >= 0).sum())
        return min(self.model.capacity, MOST_FRAMES, max(self._room, *held))

    def add_labels(self, clips: Iterable[Clip], *, yielding: bool = False) -> None:
        """They replace other labels of the same pictures or, if they are `yielding`, give way to those."""
        known, examples = self.known, Examples()
        relighter, old = Relighter(self.model.encoder, known.relit.labelled, LABELLED), known.archive
        classes = {name: label for label, name in enumerate(known.classes)}
        rivals = subset(old, (old.labels >= 0) & ~np.isin(old.digests, self._answers))
        student = known.student
        pieces, room = [empty_archive(old.embeddings.shape[1])], self._capacity
        for name, frames, answer in clips:
            label, is_shown = classes.setdefault(name, len(classes)), bool(known.teacher) and answer is None
            check_capacity(self.model.capacity, len(classes))
            for piece in Gatherer(relighter, label, keeps_pixels=is_shown or bool(student)).pieces(frames):
                new = piece.archive
                student = student and student.shown(piece.pixels, new.embeddings, labelled=True)
                for pixels in piece.pixels if is_shown else ():
                    examples.offer(label, pixels)
                if answer is not None:
                    new = new._replace(digests=np.full(len(new.labels), answer))
                    self._answers.append(answer)
                self.tally.labelled[name] += len(new.labels)
                pieces.append(subset(new, ~contradicted(new, rivals, self._parts)) if yielding else new)
                if sum(len(kept.labels) for kept in pieces) > 3 * room:
                    pieces = [thinned(joined(pieces), self._parts, room)]
        if len(pieces) == 1 and not len(pieces[0].labels):
            return
        new = thinned(joined(pieces), self._parts, room)
        self.known = known._replace(
            classes=tuple(classes),
            student=student,
            relit=known.relit._replace(labelled=relighter.variations()),
            teacher=known.teacher and examples.shown_to(known.teacher, len(classes), self._as_teacher_sees),
        )
        self.tally.replaced += self._replace(contradicted(old, new, self._parts) & (not yielding), new)

    def add_footage(self, frames: Iterable[Embedded]) -> None:
        for row in frames:
            self.tally.blank += bool(row.frame.blank)
            self._fed += 1
            self._keep(self._gatherer.feed([row]))
            if self._due and self._fed >= self._due:
                self.solve()
                self._due = min(2 * self._due, OVERFLOW, self._room // 2)

    def discard(self, embeddings: np.ndarray, *, labelled_too: bool) -> None:
        """Drops the frames that are like these, which show no class."""
        self._keep(self._gatherer.finish())
        archive = self.known.archive
        if (alike := matched(archive, embeddings, self._parts) & ((archive.labels < 0) | labelled_too)).any():
            self._replace(alike)

    def adopt(self, student: Student) -> None:
        """It is taught at the next solution."""
        self.known, self._gatherer.keeps_pixels = self.known._replace(student=student), True

    def rebase(self, model: VideoModel, kept: Collection[int]) -> None:
        """Goes on from another state of the model, with its own footage whose digests are not `kept`."""
        ours, theirs = self.known.archive, model.knowledge
        new = subset(
            ours, (ours.labels < 0) & ~np.isin(ours.digests, [*kept, *np.unique(theirs.archive.digests)])
        )
        self.model, self._gatherer.keeps_pixels = model, bool(theirs.teacher or theirs.student)
        self.known = theirs.holding(joined([theirs.archive, new])) if len(new.labels) else theirs

    def problem(self) -> Problem | None:
        """What `solve` would ask of SST-P now, if anything."""
        self._keep(self._gatherer.finish())
        known = self.known
        can_solve = len(known.classes) > 1 and (known.archive.hints.any() or not known.teacher_predicts)
        if known.classifier.terms or not can_solve:
            return None
        known = known._replace(relit=known.relit._replace(unlabelled=self._relighter.variations()))
        return problem_of(known, self._parts, self._capacity, self._settings)

    def solve(self, solution: Solution | None = None) -> VideoModel:
        """Solves all the frames again, from the labels. With nothing new, the model stays the same object.

        The `problem`'s solution may have been found elsewhere.
        """
        problem = self.problem()
        known, self._fed = self.known, 0
        if problem:
            known, guesses, self.tally.confusion = solved(problem, solution or solutions_of([problem])[0])
            self.known = known._replace(teacher_predicts=known.teacher_predicts and bool(unmet(known)))
            self._count(guesses)
        elif not known.classifier.terms and len(known.archive.labels) > self._capacity:
            self.known = known.holding(thinned(known.archive, self._parts, self._capacity))
        if self.known.student:
            self.known = taught(self.model.replace(knowledge=self.known))
        if self.known is not self.model.knowledge:
            self.model = self.model.replace(knowledge=self.known)
        return self.model

    def _replace(self, old: Mask, *new: Archive) -> int:
        """A class with no label left goes too, unless a teacher knows it. Returns the frames that went."""
        archive = self.known.archive
        old = old & ~np.isin(archive.digests, self._answers)
        self.known = without_unlabelled_classes(self.known.holding(joined([subset(archive, ~old), *new])))
        return int(old.sum())

    def _keep(self, pieces: Iterable[Piece]) -> None:
        for source, piece, pixels in pieces:
            siblings = [file for file, origin in self._sources.items() if origin == source]
            new = ~is_copy(piece, self.known.archive, self._parts, siblings)
            self.tally.repeated += int((~new).sum())
            if not new.any():
                continue
            piece, pixels = subset(piece, new), list(itertools.compress(pixels, new))
            if self.known.teacher:
                piece = self._taught(piece, pixels, self.known.teacher)
            if (student := self.known.student) and all(picture.size for picture in pixels):
                self.known = self.known._replace(
                    student=student.shown(pixels, piece.embeddings, labelled=False)
                )
            archive, self._sources[piece.files[0]] = joined([self.known.archive, piece]), source
            if len(archive.labels) > self._capacity + OVERFLOW:
                archive = thinned(arranged(archive), self._parts, self._capacity)
            self.known = self.known.holding(archive)

    def _taught(self, piece: Archive, pixels: list[np.ndarray], teacher: Teacher) -> Archive:
        """With hints. Where the teacher's backbone is the model's own, it has seen every frame."""
        if self.model.teacher_encoder is self.model.encoder:
            return piece._replace(hints=hints_of(teacher, piece.embeddings[:, self._parts["features"]]))
        hints = np.zeros((len(pixels), len(teacher.words)), np.float32)
        shown = to_show(len(pixels), self._every)
        hints[shown] = hints_of(teacher, self._as_teacher_sees(list(itertools.compress(pixels, shown))))
        self.tally.shown += int(shown.sum())
        return piece._replace(hints=hints)

    def _as_teacher_sees(self, frames: list[np.ndarray]) -> np.ndarray:
        encoder = self.model.teacher_encoder
        return embeddings_of(frames, encoder)[:, encoder.views["features"]]

    def _count(self, guesses: np.ndarray) -> None:
        """A solution may change its mind about any frame, so those that it has kept are counted afresh."""
        (classes, archive, _, learned, *_), tally = self.known, self.tally
        kept = set(archive.files.tolist())
        self._sources = {file: source for file, source in self._sources.items() if file in kept}
        new = np.isin(archive.files, list(self._sources))
        tally.learned = collections.Counter(classes[label] for label in guesses[new & learned])
        tally.left_alone = collections.Counter(self._sources[file] for file in archive.files[new & ~learned])
        earlier = ~new & (archive.labels < 0)
        tally.released = int(max(min(self._left_before, earlier.sum()) - (earlier & ~learned).sum(), 0))


def unmet(knowledge: Knowledge) -> list[str]:
    """The classes in words of which the archive has too few frames for the backbone to learn them."""
    archive, classes = knowledge.archive, knowledge.classes
    hinted = archive.hints[archive.hints.any(axis=1)].argmax(axis=1) if archive.hints.size else []
    labelled = archive.labels[archive.labels >= 0].repeat(_FEWEST_HINTS)
    counts = np.bincount([*hinted, *labelled], minlength=len(classes))
    return [name for name, count in zip(classes, counts, strict=True) if count < _FEWEST_HINTS]


def without_unlabelled_classes(known: Knowledge) -> Knowledge:
    lost = [name for label, name in enumerate(known.classes) if label not in known.archive.labels]
    return relabelled(known, dict.fromkeys(lost)) if lost and not known.teacher else known


def without_answers(known: Knowledge, numbers: Collection[int]) -> Knowledge:
    """Without the answers that have one of the `numbers`, nor the classes that only they had."""
    kept = ~np.isin(known.archive.digests, list(numbers))
    return known if kept.all() else without_unlabelled_classes(known.holding(subset(known.archive, kept)))


def relabelled(known: Knowledge, names: Mapping[str, str | None]) -> Knowledge:
    """Renames some classes. Those that get one name merge, and one that gets None goes with its frames."""
    new = [names.get(name, name) for name in known.classes]
    classes = tuple(dict.fromkeys(name for name in new if name is not None))
    numbers = np.array([classes.index(name) if name is not None else -1 for name in new] + [-1])
    members = (numbers[:-1, None] == np.arange(len(classes))).astype(np.float32)
    archive, teacher = known.archive, known.teacher
    kept = (archive.labels < 0) | (numbers[archive.labels] >= 0)
    if teacher:
        hints = archive.hints @ members[: archive.hints.shape[1]]
        kept &= (archive.labels >= 0) | (hints.sum(axis=1) > 0.5) | ~archive.hints.any(axis=1)
        archive = archive._replace(hints=hints / np.maximum(hints.sum(axis=1, keepdims=True), 1e-6))
        words = np.pad(teacher.words, ((0, len(new) - len(teacher.words)), (0, 0)), "mean")
        shown = numbers[teacher.labels] >= 0
        words = (members / members.sum(axis=0)).T @ words
        teacher = fit_teacher(words, teacher.examples[shown], numbers[teacher.labels][shown])
    archive = subset(archive._replace(labels=numbers[archive.labels]), kept)
    return known._replace(classes=classes, teacher=teacher).holding(archive)
