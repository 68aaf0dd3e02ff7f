"""Infers each frame's class, together with each place's offset and class shares."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tcoh.arrays import matmul
from tcoh.methods.sst_p.algebra import TINY, Beliefs, Pairs, Rows, Weights, eigh, mean, squares, steps_of
from tcoh.methods.sst_p.chain import FLOOR, along_time
from tcoh.methods.sst_p.classifier import Prior
from tcoh.methods.sst_p.frames import Frames, class_means
from tcoh.methods.sst_p.places import Places
from tcoh.methods.sst_p.settings import PlaceSettings

_NEIGHBOURS, _WITNESSES = 5, 8
_APART = 6  # Frames. Nearer ones agree whatever their class is.
_SHARPNESS = 1.5  # The standard deviation of the evidence, in nats.
_OWN_PLACE = 0.06  # How much a frame learns from its own place's beliefs, where another's count 1.
_SELDOM = 5  # A class that hints name this many times less often than the average is rare.
_OFFSET_KEPT = 0.15  # The share of a place's offset that is taken as a sign of its class shares.


class Graph(NamedTuple):
    """How the frames relate, once each place's mean is taken from its points.

    Attributes:
        points: Less that mean.
        local: Their inner products, as far as two frames share a place.
        nearest: Each frame's nearest others by angle, nearest first.
        witnesses: The first few of those that are not close in time. The rest are -1.
        returning: Its nearest among the frames that a likely change of class separates from it, or -1.
    """

    points: Rows
    local: Pairs
    nearest: Int[Array, "frame neighbour"]
    witnesses: Int[Array, "frame neighbour"]
    returning: Int[Array, "frame witness"]


@jax.jit
def make_graph(frames: Frames, points: Rows, places: Places, stay: Weights) -> Graph:
    centred = (points - places.around(points)) * (places.weights > 0)[:, None]
    products, own = matmul(centred, centred.T), jnp.eye(len(points), dtype=bool)
    cosines = products / jnp.sqrt(squares(centred) + TINY)
    closeness = jnp.where(own | (places.weights == 0), -jnp.inf, cosines)
    nearest = jax.lax.top_k(closeness, min(4 * _NEIGHBOURS, len(points)))[1]
    rows, videos, changes = jnp.arange(len(points)), jnp.cumsum(~frames.follows), jnp.cumsum(1 - stay)
    distant = ((abs(rows[:, None] - rows) > _APART) | (videos[:, None] != videos)) & (frames.weights > 0)
    apart = jnp.take_along_axis(distant, nearest, axis=1)
    witnesses = jnp.where(apart & (jnp.cumsum(apart, axis=1) <= _WITNESSES), nearest, -1)
    later = jnp.where(distant & (abs(changes[:, None] - changes) > 0.85), cosines, -jnp.inf)
    found, returning = jax.lax.top_k(later, min(_WITNESSES, len(points)))
    local = products * places.members[places.anchors]
    return Graph(centred, local, nearest, witnesses, jnp.where(jnp.isfinite(found), returning, -1))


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
    # Labels from several places mostly tell those places apart, until their offsets are gone.
    familiar = places.cohesion * prior.scores / (prior.variances[:, None] ** 2 + 0.05)
    fixed = _OFFSET_KEPT * _SHARPNESS * offsets + familiar
    stillness = _stillness(frames, points, squares(directions.T).mean())
    floor = FLOOR * prior.variances[:, None] ** 2 + TINY
    expected = _expected_shares(frames, places)

    def update(number: Array, beliefs: Beliefs) -> Beliefs:
        by_others = _standardised(_taught(beliefs, weights, places, graph), weights)
        scores = (1 - settings.teaching) * by_labels + settings.teaching * by_others
        scores = _diffused(scores, graph.nearest[:, :_NEIGHBOURS], places.weights > 0, settings.neighbours)
        powers = (scores**2).mean(axis=1)
        scores *= _SHARPNESS / jnp.sqrt((places.around(powers) + mean(powers, weights)) / 2 + TINY)[:, None]
        scores -= _midpoints(scores, beliefs, places)
        scores += fixed + (number > 0) * settings.stillness * _still_evidence(
            beliefs, frames, points, places, graph, stillness
        )
        likelihoods = (1 - floor) * jax.nn.softmax(scores) + floor / classes
        likelihoods = _balanced(likelihoods, places, expected, settings.balancing)
        beliefs = along_time(jnp.where(frames.labelled[:, None], frames.votes, likelihoods), stay)
        return jnp.where(
            frames.labelled[:, None], frames.votes, _balanced(beliefs, places, expected, settings.balancing)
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


def _diffused(scores: Beliefs, nearest: Array, real: Array, share: float) -> Beliefs:
    """Spreads the scores over the symmetric graph of nearest neighbours."""
    edges = (real[:, None] & real[nearest]).astype(scores.dtype)[..., None]

    def summed(values: Array) -> Array:
        return (edges * values[nearest]).sum(axis=1).at[nearest].add(edges * values[:, None])

    degrees = summed(jnp.ones_like(scores[:, :1])) + TINY
    return jax.lax.fori_loop(
        0, 5, lambda _, now: (1 - share) * scores + share * summed(now) / degrees, scores
    )


def _midpoints(scores: Beliefs, beliefs: Beliefs, places: Places) -> Beliefs:
    """Halfway between a class's score inside and outside the class, so that its share is not an offset."""
    shares, inside, overall = jnp.split(
        places.around(jnp.hstack([beliefs, beliefs * scores, scores])), 3, axis=1
    )
    return (inside / (shares + TINY) + (overall - inside) / (1 - shares + TINY)) / 2


def _stillness(frames: Frames, points: Rows, separation: Array) -> Float[Array, " classes"]:
    """From 0 to 1: how much less a class varies within its labelled clips than any other does.

    What is small beside the `separation` of the classes is noise.
    """
    votes, labels = frames.votes * frames.labelled[:, None], frames.votes.argmax(axis=1)
    starts = ~frames.follows | (labels != jnp.roll(labels, 1)) | ~jnp.roll(frames.labelled, 1)
    clips, counts = jnp.cumsum(starts | ~frames.labelled) - 1, votes.sum(axis=0)
    sums, sizes = (
        jax.ops.segment_sum(each, clips, len(clips))[clips] for each in (points, jnp.ones(len(clips)))
    )
    spreads = matmul(squares(points - sums / sizes[:, None]), votes) / jnp.maximum(matmul(~starts, votes), 1)
    logs = jnp.where(counts > 0, jnp.log(spreads + separation / 10 + TINY), jnp.inf)
    lower = jnp.where((counts > 0).sum() > 1, jnp.maximum(jnp.sort(logs)[1] - logs, 0) ** 4, 0)
    return lower / (lower + 1)


def _still_evidence(
    beliefs: Beliefs, frames: Frames, points: Rows, places: Places, graph: Graph, stillness: Array
) -> Beliefs:
    """The log density of a frame under a narrow Gaussian for a still class, and a wide one for the rest."""
    weighted = beliefs * frames.weights[:, None]
    shares = places.around(beliefs) + TINY
    masses = matmul(places.members, weighted)[places.anchors] + TINY
    products = matmul(graph.local, weighted) / masses
    distances = jnp.maximum(
        squares(graph.points)[:, None] - 2 * products + places.around(beliefs * products) / shares, 0
    )
    within = places.around((beliefs * distances).sum(axis=1))[:, None] + TINY
    calm = (
        places.around(frames.follows * 1.0)
        / (places.around(frames.follows / (steps_of(points) + 1e-4)) + TINY)
        / 2
    )
    widths = jnp.clip(calm[:, None] / within, 1e-3, 1) ** stillness
    return -stillness.max() * (distances / within / widths + jnp.log(widths))


def _expected_shares(frames: Frames, places: Places) -> Beliefs:
    """Equal ones, except for a class that a place's hints all but rule out."""
    hinted = places.around(frames.votes * ~frames.labelled[:, None]) + TINY
    shares = jnp.minimum(_SELDOM * hinted / hinted.mean(axis=1, keepdims=True), 1)
    return shares / shares.sum(axis=1, keepdims=True)


def _balanced(beliefs: Beliefs, places: Places, expected: Beliefs, strength: float) -> Beliefs:
    """Draws each place's class shares toward the `expected`. With two classes, the midpoint has done so."""
    if beliefs.shape[1] <= 2:
        return beliefs

    least = 1e-3 / beliefs.shape[1]

    def weighted(biases: Beliefs) -> Beliefs:
        return jax.nn.softmax(jnp.log(beliefs + TINY) + biases)

    def step(_: int, biases: Beliefs) -> Beliefs:
        excess = jnp.log((places.around(weighted(biases)) + least) / (expected + least))
        return (biases - excess) * strength / (1 + strength)

    return weighted(jax.lax.fori_loop(0, 4, step, jnp.zeros_like(beliefs)))
