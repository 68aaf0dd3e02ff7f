"""Tunes the last blocks of a pretrained transformer toward any strategy's targets."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tcoh.core.arrays import map_frames, matmul
from tcoh.core.ridge import ridge
from tcoh.core.seam import Learner, Outputs, TakesTargets, Targets
from tcoh.errors import unknown_choice
from tcoh.methods.ma_dnn.memory import ClassMemory, memory_loss, write_memory
from tcoh.methods.trainer import Loss, Variables, descend

Weights = dict[str, Any]
Tail = Callable[[Weights, Array], Float[Array, "time feature"]]  # From weights and tokens to embeddings.

PARTS = ("norms", "lora", "blocks")
_RATES = {"norms": 0.01, "lora": 0.0006, "blocks": 5e-5, "head": 0.002}
PENALTY = 1.0  # Of the head's regression.
_SHARPNESS = 6  # Of the logits, for a regression's scores.
_REPLAY = 4  # One frame in this many of a minibatch is a labelled one.


class Trunk(NamedTuple):
    """What the frozen blocks make of each frame. View 0 is the frame itself, and the others are augmented."""

    tokens: Float[Array, "time view token width"]
    embeddings: Float[Array, "time view feature"]  # By the pretrained tail.


class NetworkState(NamedTuple):
    """`params` has the `head`, and the `changes` to the pretrained weights."""

    params: dict[str, Any]
    pretrained: Weights
    labelled: Trunk
    labels: Int[Array, " labelled"]  # Padding has -1.
    is_tuned: Array
    key: PRNGKeyArray


def check_tuned(tuned: str) -> None:
    if tuned not in PARTS:
        raise unknown_choice("network.tuned", tuned, PARTS)


def no_changes(key: PRNGKeyArray, weights: Weights, tuned: str, rank: int) -> dict[str, Any]:
    """By the path of each array that is tuned: zeros, or LoRA's two factors, whose product is zero."""
    check_tuned(tuned)
    arrays = flatten_dict(weights, sep="/")
    if tuned != "lora":
        return {
            path: jnp.zeros_like(array)
            for path, array in arrays.items()
            if "norm" in path or tuned == "blocks"
        }
    kernels = {path: array.shape for path, array in sorted(arrays.items()) if path.endswith("kernel")}
    return {
        path: (jax.random.normal(own_key, (inputs, rank)) / inputs**0.5, jnp.zeros((rank, outputs)))
        for own_key, (path, (inputs, outputs)) in zip(
            jax.random.split(key, len(kernels)), kernels.items(), strict=True
        )
    }


def changed(weights: Weights, changes: Mapping[str, Any]) -> Weights:
    arrays = flatten_dict(weights, sep="/")
    for path, change in changes.items():
        arrays[path] += matmul(*change) if isinstance(change, tuple) else change
    return unflatten_dict(arrays, sep="/")


def balanced(desired: Outputs, weights: Array) -> Array:
    """The weights, scaled so that the classes count alike. A rare class is not raised more than tenfold."""
    totals = matmul(weights, desired)
    return weights * matmul(desired, totals.mean() / jnp.maximum(totals, 0.1 * totals.mean() + 1e-9))


def fit_head(embeddings: Array, desired: Outputs, weights: Array) -> dict[str, Array]:
    """A ridge regression on all the views."""
    views, width = embeddings.shape[1:]
    rows, desired, weights = (
        embeddings.reshape(-1, width),
        desired.repeat(views, 0),
        weights.repeat(views) / views,
    )
    centre, usual = (matmul(weights, part) / weights.sum() for part in (rows, desired))
    weighted = (rows - centre).T * weights
    fitted = ridge(matmul(weighted, rows - centre), jnp.ones(width), PENALTY)
    kernel = _SHARPNESS * fitted.coefficients(matmul(weighted, desired))
    return {"centre": centre, "kernel": kernel, "bias": _SHARPNESS * usual}


def network_learner(
    tail: Tail,
    weights: Weights,
    key: PRNGKeyArray,
    labelled: Trunk,
    labels: Int[Array, " labelled"],
    classes: int,
    *,
    tuned: str = "norms",
    rank: int = 8,
    steps: int = 80,
    minibatch: int = 32,
    pace: float = 1.0,
    memory_weight: float = 0.0,
    temperature: float = 4.0,
) -> tuple[Learner, NetworkState]:
    """The first update fits a linear head on the pretrained embeddings. Each then trains it with the tail.

    Args:
        tail: The last blocks, and the pooling of their tokens.
        weights: Their pretrained weights.
        key: Draws the minibatches, and LoRA's first factors.
        labelled: The labelled frames, which make the start, and are replayed in each minibatch.
        labels: Their classes, or -1 for padding.
        classes: How many there are.
        tuned: `norms`, the layer norms; `lora`, low-rank changes of the dense layers; or `blocks`, all.
        rank: LoRA's.
        steps: Of Adam in an update, with warm-up and cosine decay. With 0 only the head learns.
        minibatch: Frames in a step. They are drawn by weight, with the classes alike, in a random view.
        pace: Multiplies the learning rates, which suit what is `tuned`.
        memory_weight: That of MA-DNN's memory loss, on the same minibatches.
        temperature: Of that memory's addressing.
    """
    replayed = max(minibatch // _REPLAY, 1)

    def logits_of(head: dict[str, Array], embeddings: Array) -> Array:
        return matmul(embeddings - jax.lax.stop_gradient(head["centre"]), head["kernel"]) + head["bias"]

    def embedded(state: NetworkState, changes: Any, tokens: Array) -> Array:
        return tail(changed(state.pretrained, changes), tokens.astype(jnp.float32))

    def predict(state: NetworkState, frames: Trunk) -> Outputs:
        embed = functools.partial(embedded, state, state.params["changes"])
        embeddings = jax.lax.cond(
            state.is_tuned,
            lambda: map_frames(embed, frames.tokens[:, 0], 32),
            lambda: frames.embeddings[:, 0],
        )
        return jax.nn.softmax(logits_of(state.params["head"], embeddings))

    @TakesTargets
    def update(state: NetworkState, frames: Trunk, targets: Targets) -> NetworkState:
        votes, (desired, trust, _) = jax.nn.one_hot(state.labels, classes), targets.arrays()
        shares = balanced(votes, votes.sum(axis=1)), balanced(desired, trust)
        embeddings = jnp.concatenate([state.labelled.embeddings, frames.embeddings])
        first = fit_head(embeddings, jnp.vstack([votes, desired]), jnp.concatenate(shares))
        params = state.params | {"head": optax.tree.where(state.is_tuned, state.params["head"], first)}
        if not steps:
            return state._replace(params=params)
        schedule = optax.warmup_cosine_decay_schedule(0, pace, steps // 10, steps)
        rates = {"changes": _RATES[tuned], "head": _RATES["head"]}
        optimizer = optax.chain(
            optax.clip_by_global_norm(1.0),
            optax.partition(
                {name: optax.adam(rate) for name, rate in rates.items()}, {name: name for name in rates}
            ),
            optax.scale_by_schedule(schedule),
        )

        def drawn(key: PRNGKeyArray, trunk: Trunk, chances: Array, count: int) -> tuple[Array, Array]:
            rows_key, views_key = jax.random.split(key)
            rows = jax.random.choice(rows_key, len(chances), (count,), p=chances + ~chances.any())
            return rows, trunk.tokens[rows, jax.random.randint(views_key, (count,), 0, trunk.tokens.shape[1])]

        def step(carried: tuple[Any, ...], key: PRNGKeyArray) -> tuple[tuple[Any, ...], None]:
            (variables, optimizer_state, memory), keys = carried, jax.random.split(key)
            known, some = drawn(keys[0], state.labelled, shares[0], replayed)
            rows, others = drawn(keys[1], frames, shares[1], minibatch - replayed)
            marked = jnp.pad(state.labels[known], (0, len(rows)), constant_values=-1)

            def loss(variables: Variables) -> Loss:
                embeddings = embedded(state, variables["params"]["changes"], jnp.concatenate([some, others]))
                logits = logits_of(variables["params"]["head"], embeddings)
                losses = optax.softmax_cross_entropy(logits, jnp.vstack([votes[known], desired[rows]]))
                written = write_memory(memory, embeddings, jax.nn.softmax(logits), marked)
                terms = memory_loss(
                    written, embeddings, logits, marked, temperature=temperature, hold_confidence=True
                )
                counted = (marked >= 0) | trust.any()  # With no target at all, only the labels teach.
                return Loss((losses + memory_weight * sum(terms)).mean(where=counted), extra=written)

            return descend(optimizer, loss, variables, optimizer_state), None

        plain = state.labelled.embeddings[:, 0]
        outputs = jax.nn.softmax(logits_of(params["head"], plain))
        memory = write_memory(
            ClassMemory.empty(classes, plain.shape[1]), plain, outputs, state.labels, rate=1
        )
        key, steps_key = jax.random.split(state.key)
        start = {"params": params}, optimizer.init(params), memory
        variables = jax.lax.scan(step, start, jax.random.split(steps_key, steps))[0][0]
        return state._replace(params=variables["params"], is_tuned=jnp.array(True), key=key)

    labelled, labels = jax.tree.map(jnp.asarray, (labelled, labels))
    (changes_key, key), votes = jax.random.split(key), jax.nn.one_hot(labels, classes)
    head = fit_head(labelled.embeddings, votes, balanced(votes, votes.sum(axis=1)))
    params = {"head": head, "changes": no_changes(changes_key, weights, tuned, rank)}
    return Learner(predict, update), NetworkState(params, weights, labelled, labels, jnp.array(False), key)
