"""The protocol on footage. A run is a split, which picks the labelled place."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from tcoh.core.arrays import batched
from tcoh.data import places
from tcoh.errors import Stopped, unknown_choice
from tcoh.experiments.config.keys import Point
from tcoh.experiments.config.reading import grid
from tcoh.experiments.config.settings import MAPPED, MAPPED_GROUPS
from tcoh.experiments.places.footage import encode_places
from tcoh.experiments.places.scoring import balanced_accuracy, scores_of
from tcoh.experiments.places.splits import FittedSplit, fitted_splits
from tcoh.experiments.places.trials import Axes, Trial, Trials
from tcoh.experiments.protocol import Part, Run
from tcoh.experiments.tuners.catalogue import Method, searched
from tcoh.experiments.tuners.encoded import Rows
from tcoh.report.record import Tables

_MOST_MAPPED = 4  # Values of one key. Some take a matrix of frames by frames for each.


class Places:
    """One case. Each method gets the settings of its `search` that do best on the even splits."""

    def __init__(self, config: ConfigDict, folder: places.Folder) -> None:
        if config.places.stream not in places.STREAMS:
            raise unknown_choice("places.stream", config.places.stream, places.STREAMS)
        self._config, self._folder = config, folder
        self._splits = functools.cache(functools.partial(fitted_splits, folder, config))
        self._searches: dict[tuple[Method, int], dict[str, float]] = {}
        self._last: tuple[Method, Trials] | None = None

    def run(self, method: Method, runs: Sequence[Run], part: Part) -> list[Tables]:
        """Some splits, each under its seed. The first also records what was tried."""
        encode_places(self._folder, self._config, part.report)
        choices = {
            key: values for key, values in searched(self._config).items() if f"search.{key}" in method.keys
        }
        points, seeds = grid(choices), [int(run.swept.get("seed", self._config.seed)) for run in runs]

        def begin(activity: str) -> None:
            part.report(activity)
            if part.stopping():
                raise Stopped

        for seed in dict.fromkeys(seeds):
            if len(points) > 1 and (method, seed) not in self._searches:
                self._searches[method, seed] = self._search(method, choices, seed, len(runs), begin)
        tried = [self._searches.get((method, seed), dict.fromkeys(points, 0.0)) for seed in seeds]
        chosen = [max(means, key=means.__getitem__) for means in tried]
        results: dict[int, Tables] = {}
        for name in dict.fromkeys(chosen):
            numbers = [number for number, own in enumerate(chosen) if own == name]
            splits = [self._splits(seeds[number])[runs[number].number] for number in numbers]
            begin(f"split {splits[0].number} {name}")
            for number, curves in zip(numbers, self._measure(method, points[name], splits), strict=True):
                rows = [
                    {"settings": settings, "accuracy": mean, "chosen": int(settings == name)}
                    for settings, mean in tried[number].items()
                ]
                results[number] = {"curves": curves} | (
                    {"search": rows} if len(rows) > 1 and not runs[number].number else {}
                )
        return [results[number] for number in range(len(runs))]

    def _search(
        self,
        method: Method,
        choices: dict[str, tuple[Any, ...]],
        seed: int,
        at_once: int,
        begin: Callable[[str], None],
    ) -> dict[str, float]:
        """Each point's mean accuracy on the even splits."""
        mapped = {
            key: values
            for key, values in choices.items()
            if key in MAPPED and method.model == "kernel" and 1 < len(values) <= _MOST_MAPPED
        }
        looped, even = (
            grid({key: choices[key] for key in choices if key not in mapped}),
            self._splits(seed)[::2],
        )
        groups = ({key: mapped[key] for key in group if key in mapped} for group in MAPPED_GROUPS)
        axes, means = (
            [list(grid(group).values()) for group in groups if group],
            dict.fromkeys(grid(choices), 0.0),
        )
        # A method with a program for each split is spared compiling it again for each point.
        pairs = [(splits, name) for splits in batched(even, at_once) for name in looped]
        for splits, name in sorted(pairs, key=lambda pair: pair[1]) if method.takes_padding else pairs:
            begin(f"split {splits[0].number} {name}")
            asked = [(split, len(split.stream), split.tests["test"]) for split in splits]
            for split, outputs in zip(splits, self._outputs(method, looped[name], asked, axes), strict=True):
                scores = balanced_accuracy(outputs.argmax(axis=-1), split.labels[split.tests["test"]])
                for parts, score in zip(itertools.product(*axes), np.ravel(scores), strict=True):
                    point = collections.ChainMap(*map(dict, parts), looped[name])
                    (whole,) = grid({key: (point[key],) for key in choices})
                    means[whole] += score / len(even)
        return {point: round(float(mean), 6) for point, mean in means.items()}

    def _measure(self, method: Method, point: Point, splits: list[FittedSplit]) -> list[list[dict[str, Any]]]:
        """The rows of each split's curves."""
        curves: list[list[dict[str, Any]]] = [[] for _ in splits]
        batches, online = self._config.data.batches - 1, self._online(method, point, splits)
        for batch in range(batches + 1):
            asked = [
                (split, [0, *split.ends(batches)][batch], np.concatenate([*split.tests.values(), split.home]))
                for split in splits
            ]
            answers = self._outputs(method, point, asked)
            for rows, split, outputs, shared in zip(curves, splits, answers, online, strict=True):
                *tested, at_home = np.split(outputs, np.cumsum(list(map(len, split.tests.values()))))
                home = {"home_accuracy": balanced_accuracy(at_home.argmax(axis=1), split.labels[split.home])}
                for (name, test), own in zip(split.tests.items(), tested, strict=True):
                    scores = scores_of(own, split.labels[test], split.clips[test]) | home | shared
                    rows.append(
                        {"test_set": name, "run": split.number, "batch": batch + 1}
                        | {measure: round(float(value), 6) for measure, value in scores.items()}
                        | {"validation": 1 - split.number % 2}
                    )
        return [sorted(rows, key=lambda row: row["test_set"]) for rows in curves]

    def _online(self, method: Method, point: Point, splits: list[FittedSplit]) -> list[dict[str, Any]]:
        """Each part of the stream is predicted before it is learned from."""
        if not (parts := self._config.places.online):
            return [{} for _ in splits]
        spans = [list(itertools.pairwise([0, *split.ends(parts)])) for split in splits]
        guesses = [
            self._trials(method, point).outputs(
                [
                    Trial(split, first, split.stream[first:last])
                    for split, (first, last) in zip(splits, part, strict=True)
                ]
            )
            for part in zip(*spans, strict=True)
        ]
        return [
            {"online_accuracy": balanced_accuracy(np.vstack(own).argmax(axis=1), split.labels[split.stream])}
            for split, own in zip(splits, zip(*guesses, strict=True), strict=True)
        ]

    def _outputs(
        self, method: Method, point: Point, asked: list[tuple[FittedSplit, int, Rows]], axes: Axes = ()
    ) -> list[np.ndarray]:
        """No frame is tested by a model that had its label."""
        trials = self._trials(method, point)
        if not (method.labelled and any(seen and split.folds.any() for split, seen, _ in asked)):
            return trials.outputs([Trial(*trial) for trial in asked], axes)
        folds = [trials.outputs([Trial(*trial, fold) for trial in asked], axes) for fold in (1, 2)]
        return [
            np.where(split.folds[probes, None] == 2, second, first)
            for (split, _, probes), first, second in zip(asked, *folds, strict=True)
        ]

    def _trials(self, method: Method, point: Point) -> Trials:
        """Only the last method's programs are kept."""
        last = self._last
        self._last = method, last[1].at(point) if last and last[0] == method else Trials(method, point)
        return self._last[1]
