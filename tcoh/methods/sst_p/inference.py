"""Infers each frame's class, together with each place's offset and class shares."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import matmul
from tcoh.methods.sst_p.algebra import TINY, Beliefs, Rows, Weights, eigh, mean
from tcoh.methods.sst_p.chain import FLOOR, along_time
from tcoh.methods.sst_p.classifier import Prior
from tcoh.methods.sst_p.frames import Frames, class_means
from tcoh.methods.sst_p.graph import Graph, diffused
from tcoh.methods.sst_p.places import Places
from tcoh.methods.sst_p.settings import PlaceSettings
from tcoh.methods.sst_p.stillness import find_stillness, still_evidence

_SHARPNESS = 1.5  # The standard deviation of the evidence, in nats.
_OWN_PLACE = 0.06  # How much a frame learns from its own place's beliefs, where another's count 1.
_SELDOM = 5  # A class that hints name this many times less often than the average is rare.
_OFFSET_KEPT = 0.15  # The share of a place's offset that is taken as a sign of its class shares.


@jax.jit
def infer(
    frames: Frames,
    points: Rows,
    places: Places,
    graph: Graph,
    prior: Prior,
    stay: Weights,
    settings: PlaceSettings,
) -> Beliefs:
    """Alternates between each frame's evidence, given the others' beliefs, and the chain along time."""
    weights, classes = frames.weights, frames.votes.shape[1]
    directions = class_means(graph.points, frames.votes).T
    by_labels = matmul(graph.points, directions)
    offsets = matmul(points - graph.points - mean(points, weights), directions)
    offsets /= jnp.sqrt(mean(by_labels**2, weights).mean() + TINY)
    by_labels = _standardised(by_labels, weights)
    # Labels with a place for each class mostly tell those places apart, until their offsets are gone.
    familiar = places.cohesion * prior.scores / (prior.variances[:, None] ** 2 + 0.05)
    # Other evidence grows with the number of classes. In a place that the labels are sure of, so does this.
    familiar *= max(classes - 1, 1) ** (places.around(_sureness(places, prior)) ** 2)
    fixed = _OFFSET_KEPT * _SHARPNESS * offsets + familiar
    stillness = find_stillness(frames, points, places, directions.T)
    floor = FLOOR * prior.variances[:, None] ** 2 + TINY
    expected = _expected_shares(frames, places, prior)
    # The midpoint is all that two classes need, and half of what three do.
    balancing = settings.balancing * (classes - 2) / max(classes - 1, 1)

    def update(number: Array, beliefs: Beliefs) -> Beliefs:
        by_others = _standardised(_taught(beliefs, weights, places, graph), weights)
        scores = (1 - settings.teaching) * by_labels + settings.teaching * by_others
        scores = diffused(scores, graph.neighbours, settings.neighbours)
        powers = (scores**2).mean(axis=1)
        scores *= _SHARPNESS / jnp.sqrt((places.around(powers) + mean(powers, weights)) / 2 + TINY)[:, None]
        scores -= _midpoints(scores, beliefs, places)
        scores += fixed
        scores += (
            (number > 0) * settings.stillness * still_evidence(stillness, beliefs, weights, places, graph)
        )
        likelihoods = (1 - floor) * jax.nn.softmax(scores) + floor / classes
        likelihoods = _balanced(likelihoods, places, expected, balancing)
        beliefs = along_time(jnp.where(frames.labelled[:, None], frames.votes, likelihoods), stay)
        return jnp.where(
            frames.labelled[:, None], frames.votes, _balanced(beliefs, places, expected, balancing)
        )

    return jax.lax.fori_loop(0, settings.rounds, update, jnp.full_like(frames.votes, 1 / classes))


def _taught(beliefs: Beliefs, weights: Weights, places: Places, graph: Graph) -> Beliefs:
    """Scores by the class means that the other frames believe in, mostly those of other places."""
    shares = (beliefs - places.around(beliefs)) * weights[:, None]
    local = matmul(graph.local, shares)
    elsewhere = matmul(graph.points, matmul(graph.points.T, shares)) - local
    return elsewhere + _OWN_PLACE * (local - graph.local.diagonal()[:, None] * shares)


def _standardised(scores: Beliefs, weights: Weights) -> Beliefs:
    """With variance 1, and partly whitened, so that a pair of like classes is not drowned by the rest."""
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= jnp.sqrt(mean(scores**2, weights).mean() + 1e-6)
    variances, axes = eigh(matmul(scores.T * weights, scores) / (weights.sum() + TINY))
    scores = matmul(scores, matmul(axes * (jnp.maximum(variances, 0) + 0.05) ** -0.35, axes.T))
    return scores / jnp.sqrt(mean(scores**2, weights).mean() + 1e-6)


def _midpoints(scores: Beliefs, beliefs: Beliefs, places: Places) -> Beliefs:
    """Halfway between a class's score inside and outside the class, so that its share is not an offset."""
    shares, inside, overall = jnp.split(
        places.around(jnp.hstack([beliefs, beliefs * scores, scores])), 3, axis=1
    )
    return (inside / (shares + TINY) + (overall - inside) / jnp.maximum(1 - shares, 1e-6)) / 2


def _sureness(places: Places, prior: Prior) -> Array:
    """From 0 to 1, in a column: how far one class leads by the labels alone, at a frame that is like them."""
    best = jnp.sort(prior.scores)[:, -2:]
    lead = places.cohesion * (best[:, -1] - best[:, 0])
    return jnp.minimum(2 * lead * (1 - prior.variances) ** 2, 1)[:, None]


def _expected_shares(frames: Frames, places: Places, prior: Prior) -> Beliefs:
    """Equal ones, except as far as the labels are sure of a place's frames, or hints rule a class out."""
    classes, sure = prior.scores.shape[1], _sureness(places, prior)
    guessed = places.around(
        sure * jax.nn.one_hot(prior.scores.argmax(axis=1), classes) + (1 - sure) / classes
    )
    hinted = places.around(frames.votes * ~frames.labelled[:, None]) + TINY
    shares = guessed * jnp.minimum(_SELDOM * hinted / hinted.mean(axis=1, keepdims=True), 1) + TINY
    return shares / shares.sum(axis=1, keepdims=True)


def _balanced(beliefs: Beliefs, places: Places, expected: Beliefs, strength: float) -> Beliefs:
    """Draws each place's class shares toward the `expected`."""
    if beliefs.shape[1] <= 2:
        return beliefs

    least = 1e-3 / beliefs.shape[1]

    def weighted(biases: Beliefs) -> Beliefs:
        return jax.nn.softmax(jnp.log(beliefs + TINY) + biases)

    def step(_: int, biases: Beliefs) -> Beliefs:
        excess = jnp.log((places.around(weighted(biases)) + least) / (expected + least))
        return (biases - excess) * strength / (1 + strength)

    return weighted(jax.lax.fori_loop(0, 4, step, jnp.zeros_like(beliefs)))
