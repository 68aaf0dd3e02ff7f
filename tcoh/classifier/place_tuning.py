"""Fits a model of labelled footage, and adds corrections to it."""

import collections
import dataclasses
import itertools
import operator

import numpy as np

from tcoh.classifier.archive import Archive, empty_archive, joined, subset, thinned
from tcoh.classifier.gathering import Gatherer
from tcoh.classifier.matching import contradicted
from tcoh.classifier.model import Knowledge, PlaceKnowledge, VideoModel, WordKnowledge, check_capacity
from tcoh.classifier.solving import solve
from tcoh.classifier.stream import Keyed, LabelledKeys
from tcoh.classifier.tally import Added
from tcoh.classifier.teacher import Teacher
from tcoh.classifier.words import Examples
from tcoh.errors import InputError
from tcoh.features.encoder import Encoder
from tcoh.features.relighting import LABELLED, Relighter, Relit, never_relit
from tcoh.methods.sst_m import MemorySettings
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings

MOST_FRAMES = 6000  # The time of a solution grows with the cube of its frames.
_CONFUSED = 0.3
_FEWEST_HINTS = 2

Archived = PlaceKnowledge | WordKnowledge


def fit(
    encoder: Encoder, capacity: int, labelled: LabelledKeys, method: PlaceSettings = DEFAULTS
) -> tuple[VideoModel, Added]:
    """A new model of labelled footage."""
    classes, settings = labelled.classes, MemorySettings(capacity=capacity)
    room = room_for(settings, len(classes))
    archive, relit, counts = read_labelled(encoder, classes, labelled, never_relit(encoder), room)
    knowledge, _, confusion = solve(classes, archive, relit, encoder.views, room, method)
    return VideoModel(encoder, settings, knowledge), Added(counts, 0, _confused(classes, confusion))


def of_words(encoder: Encoder, capacity: int, classes: tuple[str, ...], teacher: Teacher) -> VideoModel:
    """A new model that has seen no frame."""
    room_for(settings := MemorySettings(capacity=capacity), len(classes))
    archive = empty_archive(encoder.backbone.width)
    return VideoModel(encoder, settings, WordKnowledge(classes, archive, never_relit(encoder), teacher))


def unmet(knowledge: Archived) -> list[str]:
    """The classes in words of which the archive has too few frames for the backbone to learn them."""
    archive, classes = knowledge.archive, knowledge.classes
    hinted = archive.hints[archive.hints.any(axis=1)].argmax(axis=1) if archive.hints.size else []
    counts = np.bincount(
        [*hinted, *archive.labels[archive.labels >= 0].repeat(_FEWEST_HINTS)], minlength=len(classes)
    )
    return [name for name, count in zip(classes, counts, strict=True) if count < _FEWEST_HINTS]


def handed_over(learned: PlaceKnowledge, before: Knowledge) -> Archived:
    """The teacher goes on predicting until the backbone has met every class."""
    if isinstance(before, WordKnowledge) and learned.teacher and unmet(learned):
        return WordKnowledge(learned.classes, learned.archive, learned.relit, learned.teacher)
    return learned


def add_labelled(model: VideoModel, knowledge: Archived, labelled: LabelledKeys) -> tuple[VideoModel, Added]:
    """Solves again with the new labels, as if they had been there from the start."""
    classes, old = tuple(dict.fromkeys([*knowledge.classes, *labelled.classes])), knowledge.archive
    capacity, parts = room_for(model.settings, len(classes)), model.encoder.views
    teacher, examples = knowledge.teacher, Examples(labelled)
    new, relit, counts = read_labelled(
        model.encoder, classes, examples.labelled if teacher else labelled, knowledge.relit, capacity
    )
    replaced = contradicted(old, new, parts)
    archive, added = joined([subset(old, ~replaced), new]), Added(counts, int(replaced.sum()))
    if teacher:
        teacher = examples.shown_to(teacher, classes, model.teacher_encoder)
    if isinstance(knowledge, WordKnowledge) and teacher:
        waiting = WordKnowledge(classes, thinned(archive, parts, capacity), relit, teacher)
        if not archive.hints.any() or unmet(waiting):
            return dataclasses.replace(model, knowledge=waiting), added

    left = np.arange(len(classes)) if teacher else np.unique(archive.labels[archive.labels >= 0])
    if len(left) < 2:
        raise InputError(f"--labelled would turn every labelled frame into '{classes[left[0]]}'")
    archive = archive._replace(labels=np.where(archive.labels < 0, -1, np.searchsorted(left, archive.labels)))
    learned, _, confusion = solve(tuple(classes[k] for k in left), archive, relit, parts, capacity)
    added = added._replace(confused=_confused(learned.classes, confusion))
    return dataclasses.replace(model, knowledge=learned._replace(teacher=teacher)), added


def room_for(settings: MemorySettings, classes: int) -> int:
    """The most frames to keep."""
    if 2 * classes > MOST_FRAMES:
        raise InputError(f"{classes:,} classes are too many. The limit is {MOST_FRAMES // 2:,}")
    check_capacity(settings, classes)
    return min(settings.capacity, MOST_FRAMES)


def read_labelled(
    encoder: Encoder, classes: tuple[str, ...], labelled: LabelledKeys, relit: Relit, room: int
) -> tuple[Archive, Relit, collections.Counter[str]]:
    """At most `room` frames of the footage, and the number that each class had."""
    counts: collections.Counter[str] = collections.Counter()
    relighter = Relighter(encoder, relit.labelled, LABELLED)
    gathered, frames = [empty_archive(encoder.backbone.width)], 0
    for (name, source), clip in itertools.groupby(labelled.frames, operator.itemgetter(0, 1)):
        keyed = (Keyed(source, each.key, False, each.region, each.pixels, each.seconds) for each in clip)
        for piece in Gatherer(relighter, classes.index(name)).whole(keyed):
            counts[name] += len(piece.keys)
            gathered.append(piece)
            if (frames := frames + len(piece.keys)) > 3 * room:
                gathered, frames = [thinned(joined(gathered), encoder.views, room)], room
    archive = thinned(joined(gathered), encoder.views, room)
    return archive, relit._replace(labelled=relighter.variations()), counts


def _confused(classes: tuple[str, ...], counts: np.ndarray) -> tuple[tuple[str, str, float], ...]:
    frames = counts.sum(axis=1)
    shares = np.triu((counts + counts.T) / np.maximum(frames[:, None] + frames, 1), 1)
    pairs = [(classes[a], classes[b], float(shares[a, b])) for a, b in np.argwhere(shares >= _CONFUSED)]
    return tuple(sorted(pairs, key=operator.itemgetter(2), reverse=True))
