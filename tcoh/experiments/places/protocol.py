"""The new-places protocol. A run is a turn, which picks the labelled place."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.special
from ml_collections import ConfigDict

from tcoh.data import places
from tcoh.errors import InputError, Stopped, unknown_choice
from tcoh.experiments.config.keys import Point
from tcoh.experiments.config.reading import grid
from tcoh.experiments.config.settings import TRACED
from tcoh.experiments.places.footage import encode_places
from tcoh.experiments.protocol import Part, Run
from tcoh.experiments.tuners.catalogue import Method, searched
from tcoh.experiments.tuners.encoded import Clip, Rows
from tcoh.experiments.tuners.running import Stream, run_learner, run_solver
from tcoh.experiments.tuners.starts import Starts
from tcoh.report.record import Tables

_FLOWS = 4  # A learner takes a batch in this many updates, if that leaves flows of a length in this range:
_SHORTEST_FLOW, _LONGEST_FLOW = 16, 2000


class Turn(NamedTuple):
    """One labelled place.

    Attributes:
        starts: The models fitted there.
        batches: The videos of each unlabelled batch.
        tests: By name. Settings are chosen on the first.
        labels: Every frame's class.
    """

    starts: Starts
    batches: list[list[Rows]]
    tests: dict[str, Rows]
    labels: np.ndarray

    @property
    def tested(self) -> Rows:
        return np.concatenate(list(self.tests.values()))


class Places:
    """One case. Each method gets the settings of its `search` that do best on the even turns."""

    def __init__(self, config: ConfigDict, folder: places.PlaceFolder) -> None:
        if config.places.stream not in places.STREAMS:
            raise unknown_choice("places.stream", config.places.stream, places.STREAMS)
        self._config, self._folder = config, folder
        self._turn = functools.cache(self._make_turn)
        self._compiled = functools.lru_cache(1)(self._compile)
        self._curves: dict[tuple[Method, str, int], list[dict[str, Any]]] = {}

    def run(self, method: Method, runs: Sequence[Run], part: Part) -> list[Tables]:
        """One turn. The first also records what was tried."""
        ((turn, _),), choices = runs, searched(self._config)
        encode_places(self._folder, self._config, part.report)
        points = grid({key: values for key, values in choices.items() if f"search.{key}" in method.keys})

        def curves(name: str, turn: int) -> list[dict[str, Any]]:
            if (method, name, turn) not in self._curves:
                part.report(f"turn {turn} {name}")
                if part.stopping():
                    raise Stopped
                self._curves[method, name, turn] = self._measure(method, points[name], turn)
            return self._curves[method, name, turn]

        if len(points) == 1:
            return [{"curves": curves(next(iter(points)), turn)}]
        validation = range(0, min(self._config.runs, self._folder.turns), 2)
        last = self._config.data.batches - 1
        means = np.mean(
            [[curves(name, each)[last]["accuracy"] for name in points] for each in validation], axis=0
        )
        best = list(points)[means.argmax()]
        tried = [
            {"settings": name, "accuracy": round(float(mean), 6), "chosen": int(name == best)}
            for name, mean in zip(points, means, strict=True)
        ]
        return [{"curves": curves(best, turn), **({"search": tried} if turn == 0 else {})}]

    def _measure(self, method: Method, point: Point, number: int) -> list[dict[str, Any]]:
        turn = self._turn(number)
        if method.solver:
            labels = [[turn.labels[rows] for rows in videos] for videos in turn.batches]
            outputs = np.stack(
                list(run_solver(turn.starts, method, point, turn.batches, labels, turn.tested))
            )
        else:
            # Traced settings share one compiled program. The others go by their names, as a list has no hash.
            traced = {key: value for key, value in point.items() if key in TRACED}
            fixed = _Fixed({key: value for key, value in point.items() if key not in TRACED})
            outputs = self._compiled(method, fixed, number)(traced)
        ends = np.cumsum([len(rows) for rows in turn.tests.values()])
        return [
            {
                "test_set": name,
                "run": number,
                "batch": batch,
                **_scores(each, turn.labels[rows]),
                "validation": 1 - number % 2,
            }
            for (name, rows), some in zip(turn.tests.items(), np.split(outputs, ends, axis=1), strict=False)
            for batch, each in enumerate(some, start=1)
        ]

    def _compile(self, method: Method, fixed: "_Fixed", number: int) -> Callable[[Point], np.ndarray]:
        turn = self._turn(number)
        start = turn.starts.build(method, fixed)
        features = jax.jit(start.learner.encode)(start.state, turn.starts.inputs(method.model))
        each = [np.concatenate(videos) for videos in turn.batches]
        frames = min(map(len, each))
        flows = max(min(_FLOWS, frames // _SHORTEST_FLOW), -(-frames // _LONGEST_FLOW))
        rows = np.concatenate([some[: frames - frames % flows].reshape(flows, -1) for some in each])
        first = jax.jit(start.learner.predict)(
            start.state, jax.tree.map(lambda part: part[turn.tested], features)
        )

        @jax.jit
        def later(state: Any, features: Any, traced: Point) -> Any:
            stream = Stream(rows, turn.labels[rows] if method.labelled else None, number, {**fixed, **traced})
            begun = start._replace(state=state)
            tuned = run_learner(
                turn.starts, method, begun, features, stream, lambda outputs: outputs(turn.tested)
            )
            return tuned.scores[flows - 1 :: flows]

        return lambda traced: np.concatenate([first[None], later(start.state, features, traced)])

    def _make_turn(self, number: int) -> Turn:
        config, (footage, encoded) = self._config, encode_places(self._folder, self._config)
        labelled, videos, test, unseen = places.split(footage, number, config.places.stream, config.seed)
        if config.places.frames:
            videos = videos[: np.searchsorted(np.cumsum(list(map(len, videos))), config.places.frames) + 1]
        batches, frames = config.data.batches - 1, sum(map(len, videos))
        if frames < 2 * batches or not len(test):
            raise InputError(
                f"{self._folder.name}: the clips are too short. Turn {number} has {frames} frames for "
                f"{batches} unlabelled batches, and {len(test)} to test."
            )
        clips = [Clip(rows, footage.labels[rows[0]]) for rows in labelled]
        key, classes = jax.random.key(config.seed), int(max(clip.label for clip in clips)) + 1
        starts = Starts(config, key, clips, classes, frames, lambda: encoded)
        tests = {name: rows for name, rows in {"test": test, "unseen": unseen}.items() if len(rows)}
        return Turn(starts, _dealt(videos, batches), tests, footage.labels)


class _Fixed(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(str(self))


def _dealt(videos: list[Rows], batches: int) -> list[list[Rows]]:
    """Batches with equally many frames. A video that crosses from one to the next is split."""
    numbers = np.repeat(range(len(videos)), list(map(len, videos)))
    parts = zip(*(np.array_split(each, batches) for each in (np.concatenate(videos), numbers)), strict=True)
    return [np.split(rows, np.flatnonzero(np.diff(files)) + 1) for rows, files in parts]


def _scores(outputs: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """`accuracy` is the mean of the classes' accuracies."""
    right, shares = (
        outputs.argmax(axis=1) == labels,
        (outputs + 1e-30) / (outputs + 1e-30).sum(axis=1)[:, None],
    )
    scores = {
        "accuracy": np.mean([right[labels == k].mean() for k in np.unique(labels)]),
        "frame_accuracy": right.mean(),
        "entropy": scipy.special.entr(shares).sum(axis=1).mean() / np.log(2),
    }
    return {name: round(float(value), 6) for name, value in scores.items()}
