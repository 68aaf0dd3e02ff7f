"""The loop: frames → predict → outputs → strategy → targets → update → new state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Int, PRNGKeyArray

from tcoh import guard as guards
from tcoh.arrays import Features
from tcoh.errors import InputError
from tcoh.guard import Guard, Health
from tcoh.plugins import needs
from tcoh.seam import Learner, Outputs, State, TakesTargets, Targets, has_error
from tcoh.strategies.registry import Strategy


class BatchLog(NamedTuple):
    """What happened in a batch's first iteration. No label goes into it.

    Attributes:
        taught: For each frame, whether it is undecided, or has both a weight and an error.
        used: The share of such frames.
        undecided: The share that the strategy left for the learner to decide. It is part of `used`.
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
    key: PRNGKeyArray | None = None,
) -> Tuned:
    """Scans over batches of frames, shaped `[batch, time, ...]`. It works under `jax.jit` and `jax.vmap`.

    Args:
        learner: Predicts and updates.
        strategy: Turns one batch's outputs into `Targets`, or into an array of desired outputs.
        state: The learner's state. Nothing else passes from one batch to the next.
        batches: Each is one flow of frames in time order, with no clip boundaries.
        labels: They reach the strategy only if it has an argument of that name, and never the learner.
        guard: Takes back the batches that do harm.
        evaluate: Scores the state after each batch.
        key: A strategy that asks for a `key` gets a fresh one from this at each call. The default is seed 0.
    """

    def step(carried: tuple[State, Health | None], batch: tuple[Any, dict[str, Any]]) -> tuple[Any, Any]:
        (before, best), (frames, given) = carried, batch
        state, log = _tune_batch(learner, strategy, before, learner.encode(before, frames), given)
        if guard and best:
            health = guards.measure(guard, state)
            log = log._replace(verdict=guards.judge(guard, best, health))
            state = jax.tree.map(lambda old, new: jnp.where(log.verdict > 0, old, new), before, state)
            best = guards.better(best, health)
        return (state, best), (evaluate(state) if evaluate else None, log)

    best = guards.better(guard.best, guards.measure(guard, state)) if guard else None
    shape = (len(jax.tree.leaves(batches)[0]), learner.iterations)
    given = {"key": jax.random.split(jax.random.key(0) if key is None else key, shape), "labels": labels}
    (state, best), (scores, log) = jax.lax.scan(step, (state, best), (batches, given))
    return Tuned(state, scores, log, best)


def _tune_batch(
    learner: Learner, strategy: Strategy, state: State, features: Features, given: dict[str, Any]
) -> tuple[State, BatchLog]:
    def iterate(state: State, key: PRNGKeyArray) -> tuple[State, BatchLog]:
        evidence = learner.evidence(state, features)
        offered = {"features": features, "key": key, **evidence}
        offered |= {} if given["labels"] is None else {"labels": given["labels"]}
        shared = learner.forward(state, features)
        outputs = learner.predict(state, shared)
        answer = jax.lax.stop_gradient(_ask(strategy, outputs, offered))
        if isinstance(answer, Targets):
            targets, desired = answer, answer.blended(outputs)
        else:
            targets, desired = Targets(answer, undecided=~answer.any(axis=1)), answer
        state = learner.update(state, shared, answer if isinstance(learner.update, TakesTargets) else desired)
        return state, _describe(outputs, desired, targets.arrays()[2], evidence.get("cuts"))

    state, logs = jax.lax.scan(iterate, state, given["key"])
    return state, jax.tree.map(lambda values: values[0], logs)


def _ask(strategy: Strategy, outputs: Outputs, offered: dict[str, Any]) -> Targets | Outputs:
    """Calls a strategy with what it has declared, and nothing else."""
    if missing := [name for name in needs(strategy) if name not in offered]:
        raise InputError(f"the strategy needs {' and '.join(missing)}, which this tuning does not provide")
    answer = strategy(outputs, **{name: offered[name] for name in needs(strategy)})
    desired, *marks = answer if isinstance(answer, Targets) else [answer]
    if (shape := getattr(desired, "shape", None)) != outputs.shape:
        raise InputError(f"the strategy returned shape {shape} for outputs of {outputs.shape}")
    if wrong := [jnp.shape(each) for each in marks if jnp.shape(each) not in ((), outputs.shape[:1])]:
        raise InputError(f"the strategy returned weights of shape {wrong[0]} for {len(outputs)} frames")
    return answer


def _describe(outputs: Outputs, desired: Outputs, undecided: Array, cuts: Array | None) -> BatchLog:
    cuts = jnp.diff(desired.argmax(axis=1)) != 0 if cuts is None else cuts
    taught = undecided | has_error(desired, outputs)
    return BatchLog(
        taught=taught,
        used=taught.mean(),
        undecided=undecided.mean(),
        cuts=cuts.sum(),
        entropy=entr(outputs).sum(axis=1).mean() / jnp.log(2),
        balance=entr(outputs.mean(axis=0)).sum() / jnp.log(max(outputs.shape[1], 2)),
        verdict=jnp.zeros((), jnp.int32),
    )
