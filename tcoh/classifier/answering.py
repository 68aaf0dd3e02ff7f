"""Learns from answers about clips of footage: at once, by a regression, and then in full, by SST-P."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tcoh.classifier.model import PlaceKnowledge
from tcoh.classifier.place_tuning import OVERFLOW, learn, room_for
from tcoh.features.encoder import Encoder, Keys
from tcoh.methods.sst_m import MemorySettings
from tcoh.methods.sst_p import questions
from tcoh.methods.sst_p.algebra import Beliefs, along_time, pairwise
from tcoh.methods.sst_p.archive import (
    Archive,
    Mask,
    archive_of,
    contradicted,
    empty_archive,
    joined,
    matched,
    subset,
    thinning,
)
from tcoh.methods.sst_p.classifier import points_of
from tcoh.methods.sst_p.links import Labels
from tcoh.methods.sst_p.sorting import Verdict
from tcoh.methods.sst_p.teacher import Teacher, fit_teacher


class Lesson(NamedTuple):
    """The frames of one answer. Their digest will be the `number`.

    With no `label` they show no class, and like frames are dropped: even labelled ones, if it `is_new`.
    """

    number: int
    label: str | None
    keys: Keys
    is_new: bool = True


class Start(NamedTuple):
    """What a model knows apart from the answers. It may be nothing."""

    classes: tuple[str, ...]
    archive: Archive
    verdicts: np.ndarray
    teacher: Teacher | None = None


class Pupil:
    """Some streams of frames, end to end, and what is believed of each frame."""

    def __init__(self, encoder: Encoder, streams: Sequence[Keys], bare: Mask) -> None:
        self.encoder, self._bare = encoder, bare
        self.footage = joined([archive_of(keys, encoder.views) for keys in streams])
        self._pool = questions.make_pool(self.footage, encoder.views)

    def scores(self, knowledge: PlaceKnowledge) -> dict[str, np.ndarray]:
        """A model's scores of each class, at every frame."""
        classifier = knowledge.classifier
        points = points_of(classifier, self.encoder.views, self.footage.keys.astype(np.float32))
        scores = (
            np.exp(pairwise(points, classifier.supports) / -classifier.bandwidth) @ classifier.coefficients
        )
        return dict(zip(knowledge.classes, scores.T, strict=True))

    def corrected(self, scores: Mapping[str, np.ndarray], classes: Sequence[str], labels: Labels) -> Beliefs:
        """A model's `scores`, as a column for each of `classes`, moved toward the frames' labels."""
        columns = np.zeros((len(labels), len(classes)), np.float32)
        for k, name in enumerate(classes):
            columns[:, k] = scores.get(name, 0)
        return questions.corrected(self._pool, columns, labels) if classes else columns

    def question(self, scores: Beliefs, settled: Mask, frame: int | None = None) -> range:
        """The frames to ask about: the best, or those around `frame`."""
        if frame is None:
            return questions.next_question(self._pool, scores, settled)
        return questions.clip_around(self._pool, scores, settled, frame)

    def runs(self, scores: Beliefs) -> tuple[Labels, np.ndarray]:
        """Each frame's class, smoothed in time, and its doubt from 0 to 1."""
        if scores.shape[1] < 2:
            return np.full(len(scores), -1), questions.doubt(scores)
        weights = np.exp(8 * (scores - scores.max(axis=1, keepdims=True)))
        smoothed = along_time(weights / weights.sum(axis=1, keepdims=True), self.footage.cuts)
        return smoothed.argmax(axis=1), questions.doubt(scores)

    def solved(
        self, start: Start, settings: MemorySettings, lessons: Sequence[Lesson]
    ) -> PlaceKnowledge | None:
        """Learns from the lessons, and from the streams that `start` has not seen. It needs two classes."""
        views, given = self.encoder.views, [each for each in lessons if each.label is not None]
        classes = tuple(dict.fromkeys([*start.classes, *(str(each.label) for each in given)]))
        capacity = room_for(settings, len(classes))
        archive = joined([start.archive, self._unseen(start.archive)])
        dropped = np.zeros(len(archive.keys), bool)
        for is_new in (False, True):
            if classless := [each.keys for each in lessons if each.label is None and each.is_new == is_new]:
                dropped |= matched(archive, np.concatenate(classless), views) & (
                    (archive.labels < 0) | is_new
                )
        clips = empty_archive(archive.keys.shape[1])
        if given:
            clips = joined([_clip(each, classes.index(str(each.label)), self.encoder) for each in given])
            clips = subset(clips, thinning(clips, clips.files, max(OVERFLOW, 2 * len(classes))))
            dropped |= contradicted(archive, clips, views)
        verdicts = np.pad(start.verdicts, (0, len(archive.keys) + len(clips.keys) - len(start.verdicts)))
        archive, kept = joined([archive, clips]), np.pad(~dropped, (0, len(clips.keys)), constant_values=True)
        kept[kept] = thinning(subset(archive, kept), archive.files[kept], capacity + OVERFLOW)

        labelled = np.unique(archive.labels[kept & (archive.labels >= 0)])
        teacher = start.teacher if archive.hints[kept].any() else None
        left = np.arange(len(classes)) if teacher else labelled
        if len(left) < 2:
            return None
        start = Start(classes, subset(archive, kept), verdicts[kept], teacher)
        start = relabelled(start, {name: name if k in left else None for k, name in enumerate(classes)})
        knowledge, _ = learn(self.encoder, start.classes, start.archive, capacity, start.verdicts)
        return knowledge._replace(teacher=start.teacher)

    def _unseen(self, archive: Archive) -> Archive:
        """The files of which most frames are not in `archive`. A teacher has been shown them all."""
        if archive.hints.any():
            return subset(self.footage, np.zeros_like(self._bare))
        files = self.footage.files
        seen = matched(self.footage, archive.keys[archive.labels < 0], self.encoder.views, loosely=True)
        new = (2 * np.bincount(files, seen) < np.bincount(files))[files]
        return subset(self.footage, new & ~self._bare)


def start_of(knowledge: PlaceKnowledge | None, encoder: Encoder) -> Start:
    if knowledge is None:
        return Start((), empty_archive(encoder.backbone.width), np.zeros(0, int))
    return Start(knowledge.classes, knowledge.archive, knowledge.verdicts, knowledge.teacher)


def without(start: Start, numbers: Collection[int]) -> Start:
    """Without the lessons that have one of the `numbers`, nor the classes that only they had."""
    if (kept := ~np.isin(start.archive.digests, list(numbers))).all():
        return start
    start = start._replace(archive=subset(start.archive, kept), verdicts=start.verdicts[kept])
    known = np.arange(len(start.classes)) if start.teacher else start.archive.labels
    return relabelled(start, {name: name if k in known else None for k, name in enumerate(start.classes)})


def relabelled(start: Start, names: Mapping[str, str | None]) -> Start:
    """Renames some classes. Those that get one name merge, and one that gets None goes with its frames."""
    new = [names.get(name, name) for name in start.classes]
    classes = tuple(dict.fromkeys(name for name in new if name is not None))
    numbers = np.array([classes.index(name) if name is not None else -1 for name in new] + [-1])
    members = (numbers[:-1, None] == np.arange(len(classes))).astype(np.float32)
    archive, teacher = start.archive, start.teacher
    kept = (archive.labels < 0) | (numbers[archive.labels] >= 0)
    if teacher:
        hints = archive.hints @ members[: archive.hints.shape[1]]
        kept &= (archive.labels >= 0) | (hints.sum(axis=1) > 0.5)
        archive = archive._replace(hints=hints / np.maximum(hints.sum(axis=1, keepdims=True), 1e-6))
        words = np.pad(teacher.words, ((0, len(new) - len(teacher.words)), (0, 0)), "mean")
        shown = numbers[teacher.labels] >= 0
        teacher = fit_teacher(
            (members / members.sum(axis=0)).T @ words, teacher.examples[shown], numbers[teacher.labels][shown]
        )
    archive = subset(archive._replace(labels=numbers[archive.labels]), kept)
    return Start(
        classes, archive, np.where(archive.labels >= 0, Verdict.LABELLED, start.verdicts[kept]), teacher
    )


def _clip(lesson: Lesson, label: int, encoder: Encoder) -> Archive:
    clip = archive_of(lesson.keys, encoder.views, label)
    return clip._replace(digests=np.full(len(clip.keys), lesson.number))
