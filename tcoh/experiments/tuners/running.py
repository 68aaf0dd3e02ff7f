"""One run of a method: through `tcoh.tune`, or through its solver."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from tcoh.arrays import Features, take_frames
from tcoh.experiments.config.keys import Point, section
from tcoh.experiments.tuners.catalogue import Method, strategy_of
from tcoh.experiments.tuners.encoded import Rows
from tcoh.experiments.tuners.solvers import Task
from tcoh.experiments.tuners.starts import Start, Starts
from tcoh.guard import Guard
from tcoh.seam import State
from tcoh.tuning import Tuned, tune


class Stream(NamedTuple):
    """What differs from run to run. All of it may be traced.

    Attributes:
        rows: The frames of each flow.
        labels: Their classes, or None for a label-free method.
        number: The run's.
        point: Settings that stand in for the config's.
    """

    rows: Int[Array, "batch time"] | np.ndarray
    labels: Int[Array, "batch time"] | np.ndarray | None
    number: Any
    point: Point


def run_learner(
    starts: Starts,
    method: Method,
    start: Start,
    features: Features,
    stream: Stream,
    evaluate: Callable[[Callable[[Any], Array]], Any],
) -> Tuned:
    """`features` has a row for every frame. `evaluate` gets the function from rows to the current outputs."""
    config, guard = starts.config, section(starts.config, "guard", stream.point)
    learner = starts.build(method, stream.point).learner if start.traceable else start.learner

    def outputs(state: State) -> Callable[[Any], Array]:
        return lambda rows: learner.predict(state, take_frames(features, rows))

    def probe(state: State) -> tuple[Array, Array]:
        return outputs(state)(starts.rows), jnp.asarray(starts.labels)

    return tune(
        learner._replace(encode=lambda _, rows: take_frames(features, rows)),
        strategy_of(config, method.name, stream.point),
        start.state,
        stream.rows,
        labels=None if stream.labels is None else jnp.asarray(stream.labels),
        guard=Guard(start.probe or probe, guard["drift"], guard["collapse"]) if method.guarded else None,
        evaluate=lambda state: evaluate(outputs(state)),
        key=jax.random.fold_in(jax.random.fold_in(jax.random.key(config.seed), 2), stream.number),
    )


def run_solver(
    starts: Starts,
    method: Method,
    point: Point,
    batches: Sequence[Sequence[Rows]],
    labels: Sequence[Sequence[np.ndarray]],
    tested: Rows,
) -> Iterator[np.ndarray]:
    """The outputs for the tested frames, at first and after each batch of videos."""
    assert method.solver
    task = Task(
        starts.encoded, starts.clips, starts.fitted, batches, labels if method.labelled else None, tested
    )
    return method.solver(task, **section(starts.config, method.name, point))
