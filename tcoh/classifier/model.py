"""A user's model: a frozen encoder, and what it has learned."""

import dataclasses
from typing import NamedTuple

import numpy as np

from tcoh.errors import InputError
from tcoh.features.encoder import Encoder
from tcoh.guard import Health
from tcoh.methods.sst_m import Memory, MemorySettings
from tcoh.methods.sst_p.archive import Archive
from tcoh.methods.sst_p.classifier import Classifier


class PlaceKnowledge(NamedTuple):
    """What SST-P has learned.

    Attributes:
        classes: Their names, in the order of the labels.
        archive: The frames that it keeps.
        verdicts: What became of each. Those that were learned from are the classifier's supports.
        classifier: It is stored, so that a model predicts the same under any later release.
    """

    classes: tuple[str, ...]
    archive: Archive
    verdicts: np.ndarray
    classifier: Classifier


class MemoryKnowledge(NamedTuple):
    """What SST-M, or another strategy on its memory, has learned.

    Attributes:
        classes: Their names, in the order of the memory's values.
        memory: The learner's state.
        best: The best health that the guard has seen since labels were last added.
    """

    classes: tuple[str, ...]
    memory: Memory
    best: Health | None = None


Knowledge = PlaceKnowledge | MemoryKnowledge  # All that tuning changes, and so all that undoing it restores.


@dataclasses.dataclass(frozen=True)
class VideoModel:
    """`previous` is the knowledge before the last tuning. Of the settings, SST-P uses only the capacity."""

    encoder: Encoder
    settings: MemorySettings
    knowledge: Knowledge
    previous: Knowledge | None = None


def check_capacity(settings: MemorySettings, classes: int) -> None:
    """Refuses a model that cannot keep two frames of each class."""
    if 2 * classes > settings.capacity:
        raise InputError(f"{classes} classes need a model fitted with --capacity={2 * classes} or more")
