"""What a model keeps of its student."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tcoh.core.arrays import batched, pairwise
from tcoh.features.encoder import Encoder
from tcoh.features.student import shrunk
from tcoh.methods.distillation import Head

MOST_LESSONS = 3072


class Lessons(NamedTuple):
    """Frames as both networks saw them, oldest first. A head can be fitted without their pixels."""

    embeddings: Float[np.ndarray, "lesson feature"]  # The backbone's, in float16.
    features: Float[np.ndarray, "lesson axis"]  # The student's, likewise.
    labelled: Bool[np.ndarray, " lesson"]  # Whether a person gave the frame a class.


class Student(NamedTuple):
    """`distil` trains its network. After each solution, its head is fitted again to the lessons."""

    encoder: Encoder
    lessons: Lessons
    head: Head | None = None  # Without one, the large network answers everything.
    is_automatic: bool = False  # Whether a watch made it unasked.

    def features_of(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        chunk = self.encoder.chunk
        return np.concatenate([self.encoder(part, chunk) for part in batched(map(shrunk, frames), chunk)])

    def shown(
        self, frames: Sequence[np.ndarray], embeddings: np.ndarray, labelled: np.ndarray | bool
    ) -> "Student":
        """With those frames among its lessons."""
        if not len(frames):
            return self
        features = self.features_of(frames).astype(np.float16)
        new = embeddings.astype(np.float16), features, np.broadcast_to(labelled, len(features))
        lessons = Lessons(*map(np.concatenate, zip(self.lessons, new, strict=True)))
        is_overfull = len(lessons.labelled) > 1.25 * MOST_LESSONS
        return self._replace(lessons=thinned(lessons) if is_overfull else lessons, head=None)


def thinned(lessons: Lessons) -> Lessons:
    """Drops those that a later one is most like. Labelled ones go last."""
    if (count := len(lessons.labelled)) <= MOST_LESSONS:
        return lessons
    distances = pairwise(lessons.features)
    worth = (
        np.array([distances[row, row + 1 :].min(initial=4) for row in range(count)]) + 4 * lessons.labelled
    )
    kept = np.sort(np.argsort(worth, kind="stable")[-MOST_LESSONS:])
    return Lessons(*(column[kept] for column in lessons))
