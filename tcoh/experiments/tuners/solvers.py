"""The commands' own learner. Its features are the rows of the frames, and its state is a `Tuner`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcoh.classifier.assessing import classify
from tcoh.classifier.learning import Tuner
from tcoh.classifier.model import VideoModel
from tcoh.classifier.solving import solutions_of, views_of
from tcoh.core.seam import Learner, Outputs, State, TakesTargets, Targets
from tcoh.experiments.tuners.encoded import Encoded, LabelledRows, Rows
from tcoh.methods.sst_p.classifier import points_of
from tcoh.methods.sst_p.settings import PlaceSettings


def points(model: VideoModel, embeddings: np.ndarray) -> np.ndarray:
    """The features that `fit` chose: its blend of the views, whitened by time and light."""
    return np.asarray(
        points_of(model.knowledge.classifier.terms[0], views_of(embeddings, model.encoder.views))
    )


def sst_p(
    encoded: Encoded, clips: Sequence[LabelledRows], *, capacity: int, **given: Any
) -> tuple[Learner, Tuner]:
    """`tcoh fit`, and then one `tcoh tune` for each batch. It solves when it is next asked to predict."""
    settings = PlaceSettings(**given)

    def update(last: Tuner, rows: Rows, _: Outputs, videos: Rows) -> Tuner:
        (tuner := Tuner(last.solve(), settings=settings)).add_footage(encoded.frames(_parted(rows, videos)))
        return tuner

    learner = Learner(lambda tuner, rows: _outputs(encoded, tuner, rows), update, traceable=False)
    return learner, encoded.labelled(clips, capacity, settings)


def every_label(encoded: Encoded, clips: Sequence[LabelledRows]) -> tuple[Learner, State]:
    """`tcoh fit`, given the stream's desired classes too. Each class of each video is a clip."""

    @TakesTargets
    def update(state: State, stream: Rows, targets: Targets, videos: Rows) -> State:
        desired, known = np.asarray(targets.arrays()[0]), list(state[1])
        labels = np.where(desired.any(axis=1), desired.argmax(axis=1), -1)
        for rows, classes in zip(_parted(stream, videos), _parted(labels, videos), strict=True):
            known += [
                LabelledRows(rows[classes == label], label) for label in np.unique(classes[classes >= 0])
            ]
        return encoded.labelled(known), known

    learner = Learner(lambda state, rows: _outputs(encoded, state[0], rows), update, traceable=False)
    return learner, (encoded.labelled(clips), clips)


def solve_together(tuners: Sequence[Tuner]) -> None:
    """Those that wait for a solution get it from one call. They must have the same classes."""
    waiting = {tuner: problem for tuner in tuners if (problem := tuner.problem())}
    for settings in {problem.settings for problem in waiting.values()}:
        alike = {tuner: problem for tuner, problem in waiting.items() if problem.settings == settings}
        for tuner, solution in zip(alike, solutions_of(list(alike.values())), strict=True):
            tuner.solve(solution)


def _outputs(encoded: Encoded, tuner: Tuner, rows: Rows) -> np.ndarray:
    return classify(tuner.solve(), encoded.embeddings[rows])


def _parted(values: Any, videos: Rows) -> list[np.ndarray]:
    return np.split(np.asarray(values), np.flatnonzero(np.diff(videos)) + 1)
