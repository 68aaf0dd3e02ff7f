"""The loop: frames → predict → outputs → strategy → targets → update → new state."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array, Int, PRNGKeyArray

from tcoh.core import guard as guards
from tcoh.core.arrays import Features, pad_rows
from tcoh.core.guard import Guard, Health
from tcoh.core.seam import Learner, Outputs, State, Strategy, TakesTargets, Targets, has_error
from tcoh.errors import InputError
from tcoh.plugins import needs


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
    context: Mapping[str, Any] | None = None,
) -> Tuned:
    """Scans over batches of frames, shaped `[batch, time, ...]`. It works under `jax.jit` and `jax.vmap`.

    Args:
        learner: Predicts and updates.
        strategy: Turns one batch's outputs into `Targets`, or into an array of desired outputs.
        state: The learner's state. Nothing else passes from one batch to the next.
        batches: Each is one flow of frames in time order, with no clip boundaries. A learner that is not
            `traceable` takes any sequence of them, and their lengths may differ.
        labels: They reach the strategy only if it has an argument of that name, and never the learner.
        guard: Takes back the batches that do harm.
        evaluate: Scores the state after each batch.
        key: A strategy that asks for a `key` gets a fresh one from this at each call. The default is seed 0.
        context: Further facts about the frames, such as their `videos` and `times`, shaped like the labels.
            A strategy or an update gets those that it names. Nothing is learned where a `mask` is False.
    """

    def step(carried: tuple[State, Health | None], batch: tuple[Any, ...]) -> tuple[Any, Any]:
        (before, best), (frames, keys, labels, *values) = carried, batch
        features, facts = learner.encode(before, frames), dict(zip(context or {}, values, strict=True))
        state, log = _tune_batch(learner, strategy, before, features, keys, labels, facts)
        if guard and best:
            health = guards.measure(guard, state)
            log = log._replace(verdict=guards.judge(guard, best, health))
            state = jax.tree.map(lambda old, new: jnp.where(log.verdict > 0, old, new), before, state)
            best = guards.better(best, health)
        return (state, best), (evaluate(state) if evaluate else None, log)

    best = guards.better(guard.best, guards.measure(guard, state)) if guard else None
    shape = len(jax.tree.leaves(batches)[0] if learner.traceable else batches), learner.iterations
    split = jax.random.split(jax.random.key(0) if key is None else key, shape)
    scan: Any = jax.lax.scan if learner.traceable else _scan_in_python
    (state, best), (scores, log) = scan(
        step, (state, best), (batches, split, labels, *(context or {}).values())
    )
    return Tuned(state, scores, log, best)


def update_needs(learner: Learner) -> list[str]:
    """What its update names of the context."""
    update = learner.update
    return needs(update.update if isinstance(update, TakesTargets) else update, given=3)


def _tune_batch(
    learner: Learner,
    strategy: Strategy,
    state: State,
    features: Features,
    keys: PRNGKeyArray,
    labels: Any,
    context: dict[str, Any],
) -> tuple[State, BatchLog]:
    for_update = _picked(update_needs(learner), context, "learner's update")

    def iterate(state: State, inputs: tuple[PRNGKeyArray]) -> tuple[State, BatchLog]:
        evidence = learner.evidence(state, features)
        offered = {"features": features, "key": inputs[0], **context, **evidence}
        offered |= {} if labels is None else {"labels": labels}
        shared = learner.forward(state, features)
        outputs = learner.predict(state, shared)
        answer = jax.lax.stop_gradient(_ask(strategy, outputs, offered))
        if (mask := context.get("mask")) is not None:
            desired, weights, undecided = answer if isinstance(answer, Targets) else Targets(answer)
            answer = Targets(desired, jnp.where(mask, weights, 0), jnp.logical_and(mask, undecided))
        targets = answer if isinstance(answer, Targets) else Targets(answer)
        desired = targets.blended(outputs) if targets is answer else targets.desired
        given = targets if isinstance(learner.update, TakesTargets) else desired
        state = learner.update(state, shared, given, **for_update)
        return state, _describe(outputs, desired, targets.arrays()[2], evidence.get("cuts"))

    state, logs = (jax.lax.scan if learner.traceable else _scan_in_python)(iterate, state, (keys,))
    return state, jax.tree.map(lambda values: values[0], logs)


def _picked(names: list[str], offered: dict[str, Any], asker: str) -> dict[str, Any]:
    if missing := [name for name in names if name not in offered]:
        raise InputError(f"the {asker} needs {' and '.join(missing)}, which this tuning does not provide")
    return {name: offered[name] for name in names}


def _ask(strategy: Strategy, outputs: Outputs, offered: dict[str, Any]) -> Targets | Outputs:
    """Calls a strategy with what it has declared, and nothing else."""
    answer = strategy(outputs, **_picked(needs(strategy), offered, "strategy"))
    desired, *marks = answer if isinstance(answer, Targets) else [answer]
    if (shape := getattr(desired, "shape", None)) != outputs.shape:
        raise InputError(f"the strategy returned shape {shape} for outputs of {outputs.shape}")
    if wrong := [jnp.shape(mark) for mark in marks if jnp.shape(mark) not in ((), outputs.shape[:1])]:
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


def _scan_in_python(step: Callable[..., Any], carried: Any, inputs: tuple[Any, ...]) -> tuple[Any, Any]:
    """As `jax.lax.scan` over a tuple of sequences. Results of different lengths are padded with zeros."""
    results = []
    for number in range(len(inputs[0])):
        carried, result = step(carried, tuple(None if part is None else part[number] for part in inputs))
        results.append(result)

    def stacked(*parts: Any) -> np.ndarray:
        arrays = list(map(np.asarray, parts))
        return np.stack([pad_rows(part, max(map(len, arrays))) if part.ndim else part for part in arrays])

    return carried, jax.tree.map(stacked, *results)
