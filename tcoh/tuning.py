"""The loop: frames → predict → outputs → strategy → desired outputs → update → new state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Int

from tcoh.errors import InputError
from tcoh.learners.base import Features, Learner, State
from tcoh.strategies.registry import Strategy, needs


class Tuned(NamedTuple):
    """The result of tuning.

    Attributes:
        state: The learner's state at the end.
        scores: What `evaluate` returned after each batch, stacked; None without `evaluate`.
    """

    state: State
    scores: Any


def tune_batch(
    learner: Learner,
    strategy: Strategy,
    state: State,
    features: Features,
    *,
    labels: Int[Array, " time"] | None = None,
    iterations: int = 4,
) -> State:
    """Tunes on one flow of encoded frames, with fresh desired outputs in each iteration.

    `labels` reach the strategy only if it has an argument of that name, and never reach the learner.
    """

    def iterate(state: State, _: None) -> tuple[State, None]:
        offered = {} if labels is None else {"labels": labels}
        if missing := [name for name in needs(strategy) if name not in offered]:
            raise InputError(f"the strategy needs {', '.join(missing)}, which this tuning does not provide")
        outputs = learner.predict(state, features)
        desired = strategy(outputs, **{name: offered[name] for name in needs(strategy)})
        return learner.update(state, features, jax.lax.stop_gradient(desired)), None

    return jax.lax.scan(iterate, state, length=iterations)[0]


def tune(
    learner: Learner,
    strategy: Strategy,
    state: State,
    batches: Any,
    *,
    labels: Int[Array, "batch time"] | None = None,
    iterations: int = 4,
    evaluate: Callable[[State], Any] | None = None,
) -> Tuned:
    """Scans over batches of frames, shaped `[batch, time, ...]`. Only the state passes from one to the next.

    It works under `jax.jit` and `jax.vmap`.
    """

    def step(state: State, batch: tuple[Any, Array | None]) -> tuple[State, Any]:
        features = learner.encode(state, batch[0])
        state = tune_batch(learner, strategy, state, features, labels=batch[1], iterations=iterations)
        return state, evaluate(state) if evaluate else None

    return Tuned(*jax.lax.scan(step, state, (batches, labels)))
