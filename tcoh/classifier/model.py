"""A user's model: a frozen encoder, and what it has learned."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tcoh.classifier.archive import Archive, Mask, empty_archive
from tcoh.classifier.files.answers import Answer
from tcoh.classifier.student.state import Student
from tcoh.data.footage import WHOLE, Framing, Source
from tcoh.errors import InputError
from tcoh.features.backbones import BACKBONES, SIGLIP, Weights
from tcoh.features.encoder import Encoder
from tcoh.features.registry import kind_of, make_encoder
from tcoh.features.relighting import Relit, never_relit
from tcoh.features.teacher import Teacher, teacher_of
from tcoh.io.pretrained import DownloadError
from tcoh.methods.sst_p.classifier import Classifier
from tcoh.plugins import trust

Maker = Literal["person", "tune", "watch"]  # A person gave labels or regions, or a command only had footage.
StepKind = Literal["tuning", "review", "class edit", "tuning undone", "replacement"]

CAPACITY = 4000
MOST_FRAMES = 6000  # The time of a solution grows with the cube of its frames.
WORDS_SIZE = 168  # At its usual 112 px, DINOv2 is too weak a student to keep what SigLIP teaches.
UNSOLVED = Classifier((), np.array(False))  # type: ignore[arg-type]
_OFFLINE = """Give the weights' file with --weights. Or, for a model that needs no download but is far weaker
in new places, give --backbone=histograms."""


class Knowledge(NamedTuple):
    """What a model has learned."""

    classes: tuple[str, ...]  # Their names, in the order of the labels.
    archive: Archive  # The frames that it keeps.
    relit: Relit  # What another light did to the embeddings of some frames.
    learned: Mask  # Whether each frame has a label, or a belief that the classifier follows.
    # It is stored, so that a model predicts the same under any later release.
    classifier: Classifier = UNSOLVED
    teacher: Teacher | None = None  # It gives hints on new footage, if the classes were given in words.
    # It also stands in for the classifier, until the footage has shown every class.
    teacher_predicts: bool = False
    answers: tuple[int, ...] = ()  # The numbers of the review's answers that it has learned.
    student: Student | None = None  # A small network that answers first.

    def holding(self, archive: Archive) -> "Knowledge":
        """With other frames, and so with no classifier."""
        return self._replace(archive=archive, learned=archive.labels >= 0).classifying(UNSOLVED)

    def classifying(self, classifier: Classifier) -> "Knowledge":
        """With another classifier, which a student has yet to be taught."""
        return self._replace(classifier=classifier, student=self.student and self.student._replace(head=None))


class Stored(NamedTuple):
    """One state of a model as its file has it, which needs no backbone to keep."""

    about: dict[str, Any]  # Its part of the header.
    arrays: dict[str, Any]  # Those of its knowledge.
    weights: Weights  # The backbone's, if it is self-contained.
    teacher_weights: Weights  # SigLIP's, likewise.


class Step(NamedTuple):
    """One change: the state on its other side, and when and what it was, if that is known."""

    state: Stored
    time: str = ""
    description: str = ""
    kind: StepKind = "tuning"


@dataclasses.dataclass(frozen=True, eq=False)
class VideoModel:
    """An encoder and its knowledge."""

    encoder: Encoder
    knowledge: Knowledge
    capacity: int = CAPACITY  # The most frames that it keeps.
    history: tuple[Step, ...] = ()  # The changes that can be undone, last first.
    # Whether its file holds the backbone's weights. Otherwise they come from the cache.
    self_contained: bool = False
    framing: Framing = WHOLE  # What it looks at in a picture.
    teacher_weights: Weights | None = None  # SigLIP's, if a self-contained model predicts with them.
    answers: tuple[Answer, ...] = ()  # What a person has said in reviews, in order.
    maker: Maker = "person"  # What brought it to this state.
    future: tuple[Step, ...] = ()  # The changes that were undone, and can be done again.
    # The files that it has come from in this process. It is saved no more readable than they are.
    origins: frozenset[Path] = frozenset()
    # The digests of the model files that it was read from, or saved as.
    lineage: frozenset[str] = frozenset()

    @property
    def teacher_encoder(self) -> Encoder:
        """SigLIP, which is loaded when it is first needed."""
        if self.encoder.backbone.network is SIGLIP:
            return self.encoder
        if self.teacher_weights:
            return Encoder(BACKBONES["siglip"], SIGLIP.size, self.teacher_weights)
        return _cached_siglip()

    @property
    def reading_encoder(self) -> Encoder:
        """The encoder whose embeddings it classifies."""
        return self.teacher_encoder if self.knowledge.teacher_predicts else self.encoder

    @property
    def size(self) -> int:
        """The side to which footage is scaled for it."""
        return max(self.encoder.size, SIGLIP.size) if self.knowledge.teacher else self.encoder.size

    def replace(self, **changes: Any) -> "VideoModel":
        return dataclasses.replace(self, **changes)

    def derived_from(self, sources: Iterable[Source]) -> "VideoModel":
        return self.replace(origins=self.origins.union(*(source.paths for source in sources)))


def blank_model(
    encoder: Encoder, capacity: int = CAPACITY, teacher: Teacher | None = None, classes: Sequence[str] = ()
) -> VideoModel:
    """One that has seen no frame. Only a `teacher` can give it `classes`."""
    archive = empty_archive(encoder.backbone.width)
    knowledge = Knowledge(tuple(classes), archive, never_relit(encoder), archive.labels >= 0)
    return VideoModel(encoder, knowledge._replace(teacher=teacher, teacher_predicts=bool(teacher)), capacity)


def new_model(
    backbone: str,
    weights: Path | None,
    size: int | None = None,
    capacity: int = CAPACITY,
    phrases: Mapping[str, str] = {},
) -> VideoModel:
    """A blank model for a user's flags."""
    encoder = users_encoder(backbone, weights, size, has_words=bool(phrases))
    network = encoder.backbone.network
    teacher = teacher_of(phrases, weights if network is SIGLIP else None) if phrases else None
    return blank_model(encoder, capacity, teacher, list(phrases)).replace(self_contained=bool(weights))


def users_encoder(backbone: str, weights: Path | None, size: int | None, *, has_words: bool) -> Encoder:
    """For `--backbone`, `--weights` and `--size`."""
    if kind_of(backbone, "--backbone") == "code":
        trust(backbone)
    try:
        encoder = make_encoder(backbone, size, str(weights) if weights else None)
    except DownloadError as error:
        raise DownloadError(f"{error}\n{_OFFLINE}") from error
    network = encoder.backbone.network
    if size is None and has_words and network and network.is_dinov2 and WORDS_SIZE in network.sizes:
        return dataclasses.replace(encoder, size=WORDS_SIZE)
    return encoder


def check_capacity(capacity: int, classes: int) -> None:
    """Refuses a model that cannot keep two frames of each class."""
    if 2 * classes > MOST_FRAMES:
        raise InputError(f"{classes:,} classes are too many. The limit is {MOST_FRAMES // 2:,}")
    if 2 * classes > capacity:
        raise InputError(f"{classes} classes need a model fitted with --capacity={2 * classes} or more")


@functools.cache
def _cached_siglip() -> Encoder:
    return make_encoder("siglip")
