"""The new-places protocol. A run is a split, which picks the labelled place."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from ml_collections import ConfigDict

from tcoh.core.arrays import Features
from tcoh.core.seam import State
from tcoh.data import places
from tcoh.errors import InputError, Stopped, unknown_choice
from tcoh.experiments.config.keys import Point
from tcoh.experiments.config.reading import grid
from tcoh.experiments.config.settings import TRACED
from tcoh.experiments.places.footage import encode_places
from tcoh.experiments.protocol import Part, Run
from tcoh.experiments.tuners.catalogue import Method, searched
from tcoh.experiments.tuners.encoded import LabelledRows, Rows
from tcoh.experiments.tuners.running import Stream, features_of, outputs_of, run_learner
from tcoh.experiments.tuners.solvers import Videos
from tcoh.experiments.tuners.starts import Starts
from tcoh.report.record import Tables

_FLOWS = 4  # A learner takes a batch in this many updates, if that leaves flows of a length in this range:
_SHORTEST_FLOW, _LONGEST_FLOW = 16, 2000
_PARTS = 6  # Of a video that is both streamed and tested.


class FittedSplit(NamedTuple):
    """One labelled place."""

    starts: Starts  # The models fitted there.
    batches: list[Videos]  # The unlabelled ones.
    tests: dict[str, Rows]  # By name. Settings are chosen on the first.
    labels: np.ndarray  # Every frame's class among the labelled ones, or -1.
    folds: np.ndarray  # 1 or 2 for a frame that is both streamed and tested, and otherwise 0.

    @property
    def tested(self) -> Rows:
        return np.concatenate(list(self.tests.values()))


class Places:
    """One case. Each method gets the settings of its `search` that do best on the even splits."""

    def __init__(self, config: ConfigDict, folder: places.Folder) -> None:
        if config.places.stream not in places.STREAMS:
            raise unknown_choice("places.stream", config.places.stream, places.STREAMS)
        self._config, self._folder = config, folder
        self._split = functools.cache(self._make_split)
        self._compiled = functools.lru_cache(1)(self._compile)
        self._curves: dict[tuple[Method, str, int], list[dict[str, Any]]] = {}

    def run(self, method: Method, runs: Sequence[Run], part: Part) -> list[Tables]:
        """One split. The first also records what was tried."""
        ((split, _),), choices = runs, searched(self._config)
        encode_places(self._folder, self._config, part.report)
        points = grid({key: values for key, values in choices.items() if f"search.{key}" in method.keys})

        def curves(name: str, split: int) -> list[dict[str, Any]]:
            if (method, name, split) not in self._curves:
                part.report(f"split {split} {name}")
                if part.stopping():
                    raise Stopped
                self._curves[method, name, split] = self._measure(method, points[name], split)
            return self._curves[method, name, split]

        if len(points) == 1:
            return [{"curves": curves(next(iter(points)), split)}]
        validation = range(0, min(self._config.runs, self._folder.splits), 2)
        last = self._config.data.batches - 1
        means = np.mean(
            [[curves(name, even)[last]["accuracy"] for name in points] for even in validation], axis=0
        )
        best = list(points)[means.argmax()]
        tried = [
            {"settings": name, "accuracy": round(float(mean), 6), "chosen": int(name == best)}
            for name, mean in zip(points, means, strict=True)
        ]
        return [{"curves": curves(best, split), **({"search": tried} if split == 0 else {})}]

    def _measure(self, method: Method, point: Point, number: int) -> list[dict[str, Any]]:
        split = self._split(number)
        # Traced settings share one compiled program. The others go by their names, as a list has no hash.
        fixed = _Fixed({key: value for key, value in point.items() if key not in TRACED})
        traced = {key: point[key] for key in point if key in TRACED}
        if method.labelled and split.folds.any():  # No frame is tested by a model that had its label.
            first, second = (self._compiled(method, fixed, number, fold)(traced) for fold in (1, 2))
            outputs = np.where(split.folds[split.tested, None] == 2, second, first)
        else:
            outputs = self._compiled(method, fixed, number, -1)(traced)
        ends = np.cumsum([len(rows) for rows in split.tests.values()])
        return [
            {
                "test_set": name,
                "run": number,
                "batch": batch,
                **_scores(of_batch, split.labels[rows]),
                "validation": 1 - number % 2,
            }
            for (name, rows), of_test in zip(
                split.tests.items(), np.split(outputs, ends, axis=1), strict=False
            )
            for batch, of_batch in enumerate(of_test, start=1)
        ]

    def _compile(
        self, method: Method, fixed: "_Fixed", number: int, hidden: int
    ) -> Callable[[Point], np.ndarray]:
        """A method that has the stream's labels gets none of the `hidden` fold."""
        split = self._split(number)
        start = split.starts.build(method, fixed)
        features = features_of(split.starts, method, start)
        jit = jax.jit if start.learner.traceable else lambda f: f
        flows, rows = 1, [batch.rows for batch in split.batches]
        if start.learner.traceable:
            frames = min(map(len, rows))
            flows = max(min(_FLOWS, frames // _SHORTEST_FLOW), -(-frames // _LONGEST_FLOW))
            rows = [flow for batch in rows for flow in batch[: frames - frames % flows].reshape(flows, -1)]
        shown = np.where(split.folds == hidden, -1, split.labels)
        labels = [shown[flow] for flow in rows] if method.labelled else None

        @jit
        def outputs(state: State, features: Features, traced: Point) -> Any:
            stream = Stream(split.batches, labels, number, {**fixed, **traced})
            if start.learner.traceable:
                stream = stream._replace(rows=np.stack(rows), labels=labels and np.stack(labels))
            begun = start._replace(state=state)
            first = outputs_of(start.learner, state, features)(split.tested)
            tuned = run_learner(split.starts, method, begun, features, stream, lambda of: of(split.tested))
            return jnp.concatenate([first[None], tuned.scores[flows - 1 :: flows]])

        return lambda traced: np.asarray(outputs(start.state, features, traced))

    def _make_split(self, number: int) -> FittedSplit:
        config, (footage, encoded) = self._config, encode_places(self._folder, self._config)
        labelled, videos, test, unseen = places.split_of(footage, number, config.places.stream, config.seed)
        if config.places.frames:
            videos = videos[: np.searchsorted(np.cumsum(list(map(len, videos))), config.places.frames) + 1]
        batches, frames = config.data.batches - 1, sum(map(len, videos))
        if frames < 2 * batches or not len(test):
            raise InputError(
                f"{self._folder.name}: the clips are too short. Split {number} has {frames} frames for "
                f"{batches} unlabelled batches, and {len(test)} to test."
            )
        known = np.unique([footage.labels[rows[0]] for rows in labelled])
        labels = np.where(np.isin(footage.labels, known), np.searchsorted(known, footage.labels), -1)
        clips = [LabelledRows(rows, labels[rows[0]]) for rows in labelled]
        key, classes = jax.random.key(config.seed), len(known)
        starts = Starts(config, key, clips, classes, frames, lambda: encoded)
        tests = {name: rows for name, rows in {"test": test, "unseen": unseen}.items() if len(rows)}
        return FittedSplit(starts, _dealt(videos, batches), tests, labels, _folds(videos, test, len(labels)))


class _Fixed(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(str(self))


def _folds(videos: list[Rows], test: Rows, frames: int) -> np.ndarray:
    """Each video's parts go to the two in turn."""
    folds = np.zeros(frames, int)
    for video in videos:
        folds[video] = (1 + _PARTS * np.arange(len(video)) // len(video) % 2) * np.isin(video, test)
    return folds


def _dealt(videos: list[Rows], batches: int) -> list[Videos]:
    """Batches with equally many frames. A video that crosses from one to the next is split."""
    numbers = np.repeat(range(len(videos)), list(map(len, videos)))
    parts = zip(
        *(np.array_split(column, batches) for column in (np.concatenate(videos), numbers)), strict=True
    )
    return [Videos(*part) for part in parts]


def _scores(outputs: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """`accuracy` is the mean of the classes' accuracies."""
    right = outputs.argmax(axis=1) == labels
    shares = (outputs + 1e-30) / (outputs + 1e-30).sum(axis=1)[:, None]
    scores = {
        "accuracy": np.mean([right[labels == k].mean() for k in np.unique(labels)]),
        "frame_accuracy": right.mean(),
        "entropy": scipy.special.entr(shares).sum(axis=1).mean() / np.log(2),
    }
    return {name: round(float(value), 6) for name, value in scores.items()}
