"""Gives a method the stream so far, with its videos and times, and then asks it about some frames.

Trials that can share a program run under one `vmap`, spread over the devices.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tcoh.classifier.model import MOST_FRAMES
from tcoh.core.arrays import Features, pad_rows
from tcoh.core.loop import update_needs
from tcoh.core.seam import State, Support
from tcoh.experiments.config.keys import Point, section
from tcoh.experiments.config.settings import MAPPED, TRACED
from tcoh.experiments.places.splits import FittedSplit, evenly
from tcoh.experiments.tuners import solvers
from tcoh.experiments.tuners.catalogue import Method
from tcoh.experiments.tuners.encoded import Rows
from tcoh.experiments.tuners.running import Stream, outputs_of, run_learner
from tcoh.experiments.tuners.starts import Start
from tcoh.io import devices

Axes = Sequence[Sequence[Point]]  # Every combination of a point from each is tried in one call.


class Trial(NamedTuple):
    """A method starts afresh for each."""

    split: FittedSplit
    seen: int  # The frames of the stream that it learns from. With 0 it stays at its start.
    probes: Rows  # The frames that it is asked about.
    hidden: int = -1  # A method that has the stream's labels gets none of this fold.


class _Arrays(NamedTuple):
    """A trial, as its program takes it."""

    state: State
    inputs: Features  # Of the labelled frames, the stream and the probes.
    stream: Stream | None
    probes: Rows


class Trials:
    """Runs one method at one point of its settings, and keeps its starts and programs."""

    def __init__(self, method: Method, point: Point) -> None:
        traced = {*TRACED, *MAPPED} if method.model == "kernel" else TRACED
        self._method, self._point = method, point
        self.fixed = {key: value for key, value in point.items() if key not in traced}
        self._starts: dict[int, Start] = {}
        self._programs: dict[Any, Callable[..., Any]] = {}

    def at(self, point: Point) -> "Trials":
        """The same method at another point. If only traced settings differ, nothing is compiled again."""
        if (other := Trials(self._method, point)).fixed == self.fixed:
            other._starts, other._programs = self._starts, self._programs
        return other

    def outputs(self, trials: Sequence[Trial], axes: Axes = ()) -> list[np.ndarray]:
        """For each trial, `[probe, class]`, after an axis for each of the `axes`."""
        splits = {id(trial.split): trial.split for trial in trials}
        for key in self._starts.keys() - splits.keys():
            del self._starts[key]
        for key in splits.keys() - self._starts.keys():
            self._starts[key] = splits[key].starts.build(self._method, self.fixed)
        groups: dict[Any, list[int]] = {}
        for number, (split, seen, *_) in enumerate(trials):
            is_shared = self._method.takes_padding or self._method.solves
            shapes = (split.rooms, split.labels.max()) if is_shared else id(split)
            groups.setdefault((shapes, seen > 0), []).append(number)
        found: dict[int, np.ndarray] = {}
        for kind, numbers in groups.items():
            outputs = self._of_alike(kind, [trials[number] for number in numbers], axes)
            found |= zip(numbers, outputs, strict=True)
        return [found[number][..., : len(trial.probes), :] for number, trial in enumerate(trials)]

    def _of_alike(self, kind: Any, trials: list[Trial], axes: Axes) -> list[np.ndarray]:
        split, arrays = trials[0].split, list(map(self._arrays, trials))
        if not self._starts[id(split)].learner.traceable:
            tuned = [self._tuned(trial.split, own, {}) for trial, own in zip(trials, arrays, strict=True)]
            if self._method.name == "sst_p" and self._method.solves:
                solvers.solve_together([state for state, _ in tuned])
            return [np.asarray(outputs(own.probes)) for (_, outputs), own in zip(tuned, arrays, strict=True)]
        if kind not in self._programs:
            self._programs[kind] = self._compiled(split)
        values = {key: np.asarray(value) for key, value in self._point.items() if key not in self.fixed}
        traced = values, [devices.stacked(axis) for axis in axes]
        if self._method.takes_padding:
            return list(self._programs[kind](traced, devices.stacked(arrays)))
        return [np.asarray(self._programs[kind](traced, own)) for own in arrays]

    def _compiled(self, split: FittedSplit) -> Callable[..., Any]:
        start = self._starts[id(split)]._replace(state=None)

        def run(traced: tuple[dict[str, Any], list[Any]], arrays: _Arrays) -> Any:
            values, axes = traced
            if not axes:
                return self._tuned(split, arrays, values, start)[1](arrays.probes)
            return jax.vmap(lambda point: run((values | point, axes[1:]), arrays))(axes[0])

        return devices.spread(devices.for_each(run)) if self._method.takes_padding else jax.jit(run)

    def _tuned(
        self, split: FittedSplit, arrays: _Arrays, traced: Point, start: Start | None = None
    ) -> tuple[State, Callable[[Any], Any]]:
        """The state after the stream, and its outputs."""
        start, state = (start or self._starts[id(split)])._replace(state=arrays.state), arrays.state
        features = start.learner.encode(state, arrays.inputs)
        if arrays.stream:
            stream = arrays.stream._replace(point={**self._point, **traced})
            state = run_learner(split.starts, self._method, start, features, stream).state
        return state, outputs_of(start.learner, state, features)

    def _arrays(self, trial: Trial) -> _Arrays:
        method, split, start = self._method, trial.split, self._starts[id(trial.split)]
        probes = pad_rows(trial.probes, split.rooms.probes, "edge") if method.takes_padding else trial.probes
        if not trial.seen:
            return _Arrays(start.state, split.starts.inputs_for(method, probes), None, np.arange(len(probes)))
        rows, context = self._stream(trial, {*method.needs, *update_needs(start.learner)})
        known, labels = split.starts.support(method)
        table = np.concatenate([known, rows, probes])
        of_known, of_stream, of_probes = np.split(np.arange(len(table)), [len(known), len(known) + len(rows)])
        stream = Stream(
            of_stream[None],
            np.where(context["mask"], split.labels[rows], -1)[None] if method.labelled else None,
            {name: values[None] for name, values in context.items()},
            Support(of_known, labels),
            np.uint32(split.starts.config.seed),
            split.number,
            {},
        )
        return _Arrays(start.state, split.starts.inputs_for(method, table), stream, of_probes)

    def _stream(self, trial: Trial, names: set[str]) -> tuple[Rows, dict[str, np.ndarray]]:
        """Its frames and their context. They are thinned to what SST-P can hold, which thins its own."""
        method, split = self._method, trial.split
        videos = split.seen(trial.seen)
        rows, context = np.concatenate(videos), split.starts.encoded.context(videos, names)
        is_shown = (split.folds[rows] != trial.hidden) & (split.labels[rows] >= 0)
        context["mask"] = is_shown | (not method.labelled)
        if "beliefs" in names:
            context["beliefs"] = _beliefs(split, videos, section(split.starts.config, "sst_p", self._point))
        kept = evenly(np.arange(len(rows)), len(rows) if method.solves else MOST_FRAMES)
        if method.takes_padding:
            kept = pad_rows(kept, split.rooms.stream, "edge")
        context = {name: values[kept] for name, values in context.items()}
        context["mask"] &= np.diff(kept, prepend=-1) > 0
        return rows[kept], context


def _beliefs(split: FittedSplit, videos: list[Rows], settings: dict[str, Any]) -> np.ndarray:
    """What SST-P makes of each frame of the videos, once it has learned from them."""
    encoded, rows = split.starts.encoded, np.concatenate(videos)
    learner, tuner = solvers.sst_p(encoded, split.starts.clips, **settings)
    tuner = learner.update(tuner, rows, None, encoded.context(videos, ())["videos"])
    return learner.predict(tuner, rows)
