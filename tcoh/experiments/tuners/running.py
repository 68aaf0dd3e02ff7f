"""One run of a method, through `tcoh.tune`."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import Features, take_frames
from tcoh.core.guard import Guard
from tcoh.core.loop import Tuned, tune
from tcoh.core.seam import Learner, State, Support
from tcoh.experiments.config.keys import Point, section
from tcoh.experiments.tuners.catalogue import Method, strategy_of
from tcoh.experiments.tuners.starts import Start, Starts


class Stream(NamedTuple):
    """What differs from run to run. All of it may be traced."""

    rows: Any  # The frames of each flow, as rows of the features.
    labels: Any  # Their classes, or None for a label-free method.
    context: dict[str, Any]  # As `tcoh.tune` takes it.
    support: Support  # The rows of the labelled frames, and their classes.
    seed: Any
    number: Any  # The run's.
    point: Point  # Settings that stand in for the config's.


def rows_of(learner: Learner, features: Features, rows: Any) -> Features:
    """A learner that is not traceable keeps its NumPy."""
    return (
        take_frames(features, rows)
        if learner.traceable
        else jax.tree.map(operator.itemgetter(rows), features)
    )


def outputs_of(learner: Learner, state: State, features: Features) -> Callable[[Any], Array]:
    """The function from the rows of some frames to their outputs."""
    return lambda rows: learner.predict(state, rows_of(learner, features, rows))


def run_learner(
    starts: Starts,
    method: Method,
    start: Start,
    features: Features,
    stream: Stream,
    evaluate: Callable[[Callable[[Any], Array]], Any] | None = None,
) -> Tuned:
    """`evaluate` gets the `outputs_of` the state after each flow."""
    config, guard = starts.config, section(starts.config, "guard", stream.point)
    learner = starts.build(method, stream.point).learner if start.rebuilds else start.learner
    strategy, (known, labels) = strategy_of(config, method.model, method.name, stream.point), stream.support
    if "support" in method.needs:
        strategy = functools.partial(strategy, support=Support(rows_of(learner, features, known), labels))
    outputs = functools.partial(outputs_of, learner, features=features)

    def probe(state: State) -> tuple[Array, Array]:
        return outputs(state)(known), jnp.asarray(labels)

    return tune(
        learner._replace(encode=lambda _, rows: rows_of(learner, features, rows)),
        strategy,
        start.state,
        stream.rows,
        labels=stream.labels,
        guard=Guard(start.probe or probe, guard["drift"], guard["collapse"]) if method.guarded else None,
        evaluate=evaluate and (lambda state: evaluate(outputs(state))),
        key=jax.random.fold_in(jax.random.fold_in(jax.random.key(stream.seed), 2), stream.number),
        context=stream.context,
    )
