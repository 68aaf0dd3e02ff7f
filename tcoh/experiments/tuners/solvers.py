"""The learners that solve again from all the videos that they hold. The commands' own is one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcoh.classifier.assessing import classify
from tcoh.classifier.model import MOST_FRAMES, VideoModel
from tcoh.classifier.solving import padded_size, views_of
from tcoh.core.arrays import pad_rows
from tcoh.core.seam import Learner, Outputs, State
from tcoh.experiments.tuners.encoded import Encoded, LabelledRows, Rows
from tcoh.methods.peers import kernel
from tcoh.methods.sst_p.classifier import points_of
from tcoh.methods.sst_p.settings import PlaceSettings


class Videos(NamedTuple):
    """What these learners take as features: the rows of some frames, and the number of each frame's video."""

    rows: Rows
    videos: Rows

    def parted(self, values: Any) -> list[np.ndarray]:
        """A value for each frame, video by video."""
        return np.split(np.asarray(values), np.flatnonzero(np.diff(self.videos)) + 1)


def points(model: VideoModel, embeddings: np.ndarray) -> np.ndarray:
    """The features that `fit` chose: its blend of the views, whitened by time and light."""
    return np.asarray(
        points_of(model.knowledge.classifier.terms[0], views_of(embeddings, model.encoder.views))
    )


def sst_p(
    encoded: Encoded, clips: Sequence[LabelledRows], _: VideoModel, *, capacity: int, **given: Any
) -> tuple[Learner, VideoModel]:
    """`tcoh fit`, and then one `tcoh tune` for each batch."""
    settings = PlaceSettings(**given)

    def update(model: VideoModel, flow: Videos, _: Outputs) -> VideoModel:
        return encoded.tune(model, flow.parted(flow.rows), settings)

    learner = Learner(
        lambda model, flow: classify(model, encoded.embeddings[flow.rows]), update, traceable=False
    )
    return learner, encoded.fit(clips, capacity, settings)


def every_label(encoded: Encoded, clips: Sequence[LabelledRows], fitted: VideoModel) -> tuple[Learner, State]:
    """`tcoh fit`, given the stream's desired classes too. Each class of each video is a clip."""

    def update(state: State, flow: Videos, desired: Outputs) -> State:
        known, labels = list(state[1]), np.where(desired.any(axis=1), desired.argmax(axis=1), -1)
        for rows, classes in zip(flow.parted(flow.rows), flow.parted(labels), strict=True):
            known += [
                LabelledRows(rows[classes == label], label) for label in np.unique(classes[classes >= 0])
            ]
        return encoded.fit(known), known

    learner = Learner(
        lambda state, flow: classify(state[0], encoded.embeddings[flow.rows]), update, traceable=False
    )
    return learner, (fitted, clips)


def transductive(
    guess: Callable[..., tuple[np.ndarray, np.ndarray]],
    encoded: Encoded,
    clips: Sequence[LabelledRows],
    fitted: VideoModel,
    **settings: Any,
) -> tuple[Learner, State]:
    """A peer's guesses, learned by a kernel regression. A long stream is thinned to what SST-P can hold."""
    given = np.array([clip.label for clip in clips])

    def predict(state: State, flow: Videos) -> Any:
        regression, embeddings = state[0], encoded.embeddings[flow.rows]
        return (
            kernel.predict(regression, points(fitted, embeddings))
            if regression
            else classify(fitted, embeddings)
        )

    def update(state: State, flow: Videos, _: Outputs) -> State:
        files = state[1] + flow.parted(flow.rows)
        numbers = np.repeat(range(len(files)), list(map(len, files)))
        labels = np.append(given, np.full(len(files) - len(given), -1))[numbers]
        kept = np.concatenate([_thinned(np.flatnonzero(mask)) for mask in (labels >= 0, labels < 0)])
        held = points(fitted, encoded.embeddings[np.concatenate(files)[kept]])
        guesses, weights = guess(held, labels[kept], numbers[kept], **settings)
        learned = (part[weights > 0] for part in (held, np.eye(given.max() + 1)[guesses], weights))
        return kernel.regress(
            *(pad_rows(part.astype(np.float32), padded_size(len(part))) for part in learned)
        ), files

    return Learner(predict, update, traceable=False), (None, [clip.rows for clip in clips])


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_FRAMES)).round().astype(int)]
