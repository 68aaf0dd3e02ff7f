"""The tuners that take whole videos, and solve again from all that they hold. The commands' own is one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcoh.arrays import pad_rows
from tcoh.classifier.model import PlaceKnowledge, VideoModel
from tcoh.classifier.place_tuner import PlaceTuner
from tcoh.classifier.place_tuning import MOST_FRAMES
from tcoh.classifier.readings import classify_keys
from tcoh.classifier.solving import padded_size, views_of
from tcoh.experiments.tuners.encoded import Clip, Encoded, Rows, clips_of
from tcoh.methods.peers import kernel
from tcoh.methods.sst_p.classifier import points_of
from tcoh.methods.sst_p.settings import PlaceSettings


class Task(NamedTuple):
    """What a solver is given.

    Attributes:
        encoded: All the frames.
        clips: The labelled ones.
        fitted: What `tcoh fit` made of those.
        batches: The videos of each unlabelled batch.
        labels: Those of each video, for a solver that declares them. Otherwise None.
        tested: The frames to classify.
    """

    encoded: Encoded
    clips: Sequence[Clip]
    fitted: VideoModel
    batches: Sequence[Sequence[Rows]]
    labels: Sequence[Sequence[np.ndarray]] | None
    tested: Rows

    def outputs(self, model: VideoModel) -> np.ndarray:
        return classify_keys(model, self.encoded.keys[self.tested])


Solver = Callable[
    ..., Iterator[np.ndarray]
]  # From a task and settings: the outputs at first, and after each batch.


def points(model: VideoModel, keys: np.ndarray) -> np.ndarray:
    """The features that `fit` chose: its blend of the views, whitened by time and light."""
    assert isinstance(model.knowledge, PlaceKnowledge)
    return np.asarray(points_of(model.knowledge.classifier.terms[0], views_of(keys, model.encoder.views)))


def sst_p(task: Task, *, capacity: int, **given: Any) -> Iterator[np.ndarray]:
    """`tcoh fit`, and then one `tcoh tune` for each batch."""
    settings = PlaceSettings(**given)
    model = task.encoded.fit(task.clips, capacity, settings)
    yield task.outputs(model)
    for videos in task.batches:
        assert isinstance(model.knowledge, PlaceKnowledge)
        tuner = PlaceTuner(model, model.knowledge, method=settings)
        tuner.feed(task.encoded.unlabelled(videos))
        tuner.flush()
        yield task.outputs(model := tuner.result())


def every_label(task: Task) -> Iterator[np.ndarray]:
    """`tcoh fit`, given the stream's true classes too. Each class of each video is a clip."""
    clips, known = list(task.clips), sorted({clip.label for clip in task.clips})
    yield task.outputs(task.fitted)
    for videos, labels in zip(task.batches, task.labels or (), strict=True):
        for rows, its in zip(videos, labels, strict=True):
            order = np.argsort(its, kind="stable")
            clips += [clip for clip in clips_of(rows[order], its[order]) if clip.label in known]
        yield task.outputs(task.encoded.fit(clips))


def transductive(guess: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Solver:
    """A peer's guesses, learned by a kernel regression. A long stream is thinned to what SST-P can hold."""

    def solver(task: Task, **settings: Any) -> Iterator[np.ndarray]:
        files, given = [clip.rows for clip in task.clips], np.array([clip.label for clip in task.clips])
        tested = points(task.fitted, task.encoded.keys[task.tested])
        yield task.outputs(task.fitted)
        for videos in task.batches:
            files += videos
            numbers = np.repeat(range(len(files)), list(map(len, files)))
            labels = np.append(given, np.full(len(files) - len(given), -1))[numbers]
            kept = np.concatenate([_thinned(np.flatnonzero(each)) for each in (labels >= 0, labels < 0)])
            held = points(task.fitted, task.encoded.keys[np.concatenate(files)[kept]])
            guesses, weights = guess(held, labels[kept], numbers[kept], **settings)
            learned = (part[weights > 0] for part in (held, np.eye(given.max() + 1)[guesses], weights))
            padded = (pad_rows(part.astype(np.float32), padded_size(len(part))) for part in learned)
            yield np.asarray(kernel.predict(kernel.regress(*padded), tested))

    return solver


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_FRAMES)).round().astype(int)]
