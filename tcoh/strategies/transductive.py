"""Two classic ways to guess a whole stream's classes from a Gaussian kernel on the `aligned` features."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import matmul, squared_distances
from tcoh.core.ridge import ridge
from tcoh.core.seam import Outputs, Support, Targets
from tcoh.strategies.stream import Features, Mask, Videos, aligned, nearest

_ROUNDS = 3


def balanced_self_training(
    outputs: Outputs,
    features: Features,
    support: Support,
    videos: Videos,
    mask: Mask,
    *,
    share: float = 0.5,
    by_class: bool = True,
    centred: bool = True,
    by_video: bool = True,
    weight: float = 0.1,
) -> Targets:
    """Each round takes more of the surest frames, up to `share`: as many for each class, or else overall."""
    classes, given = outputs.shape[1], support.labels >= 0
    kernel = _kernel(features, support, videos, mask, centred, by_video)

    def retrain(number: Array, last: tuple[Array, Array]) -> tuple[Array, Array]:
        targets = jax.nn.one_hot(jnp.append(support.labels, last[0]), classes) - 1 / classes
        coefficients = ridge(kernel, jnp.append(given, weight * last[1])).coefficients(targets)
        scores = matmul(kernel[len(given) :], coefficients)
        guesses, best = scores.argmax(axis=1), jnp.sort(scores)[:, -2:]
        order = jnp.argsort(best[:, 0] - best[:, 1])
        members = (jax.nn.one_hot(guesses * by_class, classes) * mask[:, None])[order]
        ranks = jnp.zeros(len(mask)).at[order].set((members * members.cumsum(axis=0)).sum(axis=1))
        return guesses, mask & (
            ranks <= share * number / _ROUNDS * mask.sum() / jnp.where(by_class, classes, 1)
        )

    guesses, taken = jax.lax.fori_loop(1, _ROUNDS + 1, retrain, (jnp.zeros(len(mask), int), mask & False))
    return Targets(jax.nn.one_hot(guesses, classes), taken)


def label_spreading(
    outputs: Outputs,
    features: Features,
    support: Support,
    videos: Videos,
    mask: Mask,
    *,
    neighbours: int = 30,
    alpha: float = 0.8,
    time: bool = True,
    centred: bool = True,
    by_video: bool = True,
) -> Targets:
    """Zhou and others' spreading over like frames, and steps in time, with the classes' masses made equal."""
    classes, given = outputs.shape[1], len(support.labels)
    kernel = _kernel(features, support, videos, mask, centred, by_video)
    real, every = jnp.append(support.labels >= 0, mask), jnp.arange(len(kernel))
    rows, likenesses = nearest(kernel, real[:, None] & real, neighbours)
    graph = jnp.eye(len(kernel)).at[every[:, None], rows].add(jnp.maximum(likenesses, 0))
    steps, follows = every[given:-1], time * mask[1:] * (jnp.diff(videos) == 0)
    graph = graph.at[steps, steps + 1].add(follows * kernel[steps, steps + 1])
    graph += graph.T
    scale = graph.sum(axis=1) ** -0.5
    # The limit of the spreading is (I − alpha · S)⁻¹ · seeds.
    system = jnp.eye(len(graph)) - alpha * scale[:, None] * graph * scale
    seeds = jax.nn.one_hot(jnp.pad(support.labels, (0, len(mask)), constant_values=-1), classes)
    spread = jnp.maximum(ridge(system, jnp.ones(len(graph)), 1e-4).coefficients(seeds)[given:], 0)
    guesses = (spread / (spread.sum(axis=0) + 1e-30)).argmax(axis=1)
    return Targets(jax.nn.one_hot(guesses, classes), spread.any(axis=1))


def _kernel(
    features: Features, support: Support, videos: Videos, mask: Mask, centred: bool, by_video: bool
) -> Array:
    """Between the labelled frames, and then the stream's. Its bandwidth is their mean squared distance."""
    points = jnp.vstack(aligned(features, support, videos, mask, centred, by_video)[::-1])
    distances, real = squared_distances(points, points), jnp.append(support.labels >= 0, mask)
    return jnp.exp(distances / -jnp.maximum(distances.mean(where=real[:, None] & real), 1e-6))
