"""The loop: frames → predict → outputs → strategy → desired outputs → update → new state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Int

from tcoh import guard as guards
from tcoh.errors import InputError
from tcoh.guard import Guard, Health
from tcoh.seam import Features, Learner, State, teaches
from tcoh.strategies.registry import Strategy, needs


class BatchLog(NamedTuple):
    """What happened in a batch's first iteration. No label goes into it.

    Attributes:
        taught: For each frame, whether its desired output differs from its output.
        used: The share of such frames.
        undecided: The share that the strategy left for a memory to decide. It is part of `used`.
        cuts: The cuts that the learner found or, if it reports none, the changes of desired class.
        entropy: The mean entropy of the outputs, in bits.
        balance: The entropy of the mean output, from 0 (one class) to 1 (all classes alike).
        verdict: The guard's, as an index into ("ok", "drift", "collapse"). Without a guard it is 0.
    """

    taught: Array
    used: Array
    undecided: Array
    cuts: Array
    entropy: Array
    balance: Array
    verdict: Array


class Tuned(NamedTuple):
    """The result of tuning.

    Attributes:
        state: The learner's state at the end.
        scores: What `evaluate` returned after each batch, stacked; None without `evaluate`.
        log: Each field has a leading batch axis.
        best: The best health that the guard has seen; None without a guard.
    """

    state: State
    scores: Any
    log: BatchLog
    best: Health | None


def tune(
    learner: Learner,
    strategy: Strategy,
    state: State,
    batches: Any,
    *,
    labels: Int[Array, "batch time"] | None = None,
    guard: Guard | None = None,
    evaluate: Callable[[State], Any] | None = None,
) -> Tuned:
    """Scans over batches of frames, shaped `[batch, time, ...]`. It works under `jax.jit` and `jax.vmap`.

    Args:
        learner: Predicts and updates.
        strategy: Turns one batch's outputs into desired outputs.
        state: The learner's state. Nothing else passes from one batch to the next.
        batches: Each is one flow of frames in time order, with no clip boundaries.
        labels: They reach the strategy only if it has an argument of that name, and never the learner.
        guard: Takes back the batches that do harm.
        evaluate: Scores the state after each batch.
    """

    def step(carried: tuple[State, Health | None], batch: tuple[Any, Array | None]) -> tuple[Any, Any]:
        before, best = carried
        state, log = _tune_batch(learner, strategy, before, learner.encode(before, batch[0]), batch[1])
        if guard and best:
            health = guards.measure(guard, state)
            log = log._replace(verdict=guards.judge(guard, best, health))
            state = jax.tree.map(lambda old, new: jnp.where(log.verdict > 0, old, new), before, state)
            best = guards.better(best, health)
        return (state, best), (evaluate(state) if evaluate else None, log)

    best = guards.better(guard.best, guards.measure(guard, state)) if guard else None
    (state, best), (scores, log) = jax.lax.scan(step, (state, best), (batches, labels))
    return Tuned(state, scores, log, best)


def _tune_batch(
    learner: Learner, strategy: Strategy, state: State, features: Features, labels: Array | None
) -> tuple[State, BatchLog]:
    def iterate(state: State, _: None) -> tuple[State, BatchLog]:
        evidence = learner.evidence(state, features)
        offered = evidence if labels is None else {**evidence, "labels": labels}
        if missing := [name for name in needs(strategy) if name not in offered]:
            raise InputError(
                f"the strategy needs {' and '.join(missing)}, which this tuning does not provide"
            )
        shared = learner.forward(state, features)
        outputs = learner.predict(state, shared)
        desired = jax.lax.stop_gradient(
            strategy(outputs, **{name: offered[name] for name in needs(strategy)})
        )
        if desired.shape != outputs.shape:
            raise InputError(f"the strategy returned shape {desired.shape} for outputs of {outputs.shape}")
        return learner.update(state, shared, desired), _describe(outputs, desired, evidence.get("cuts"))

    state, logs = jax.lax.scan(iterate, state, length=learner.iterations)
    return state, jax.tree.map(lambda values: values[0], logs)


def _describe(outputs: Array, desired: Array, cuts: Array | None) -> BatchLog:
    cuts = jnp.diff(desired.argmax(axis=1)) != 0 if cuts is None else cuts
    taught = teaches(desired, outputs)
    return BatchLog(
        taught=taught,
        used=taught.mean(),
        undecided=(~desired.any(axis=1)).mean(),
        cuts=cuts.sum(),
        entropy=entr(outputs).sum(axis=1).mean() / jnp.log(2),
        balance=entr(outputs.mean(axis=0)).sum() / jnp.log(max(outputs.shape[1], 2)),
        verdict=jnp.zeros((), jnp.int32),
    )
