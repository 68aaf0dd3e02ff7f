"""How far the classifier should follow the beliefs, and how far it should stay with the labels.

Inference splits any footage into classes, even footage that shows only one. A true split passes two checks.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.arrays import matmul, squared_distances
from tcoh.methods.sst_p.algebra import TINY, Beliefs, Rows, Weights, mean, ramp, squares
from tcoh.methods.sst_p.frames import Frames, class_means
from tcoh.methods.sst_p.inference import Graph
from tcoh.methods.sst_p.places import Places
from tcoh.methods.sst_p.settings import PlaceSettings

_APART, _WITNESSES = 3, 8  # A frame is checked against its nearest ones that are more frames away in time.
_CONTRAST, _LEANING = 0.16, 0.5  # The contrast that a familiar place needs, and its rise with the lean.
_MARGIN = 0.2  # Trust rises from 0 to 1 within this share of a check's bar, on either side.


@jax.jit
def trust_of(
    frames: Frames, points: Rows, places: Places, graph: Graph, beliefs: Beliefs, settings: PlaceSettings
) -> Weights:
    """From 0 to 1, by the weaker of the checks. Labelled frames and padding have 0."""
    shares = beliefs - places.around(beliefs)
    means = class_means(graph.points, frames.votes)
    needed = familiarity(frames, points, places) * (_CONTRAST + _LEANING * lean(frames, points, places, means))
    passed = jnp.minimum(
        coherence(frames, places, graph, shares),
        contrast(frames, places, graph, beliefs, means) * jnp.sqrt(len(means) - 1) / (needed + 0.01),
    )
    bar = settings.caution
    return jnp.where(bar > 0, ramp(passed, (1 - _MARGIN) * bar, (1 + _MARGIN) * bar), 1) * (frames.weights > 0)


def coherence(frames: Frames, places: Places, graph: Graph, shares: Beliefs) -> Weights:
    """1 if like frames from other moments have the same beliefs, and 0 if they agree only by chance."""
    nearest, videos = graph.nearest, jnp.cumsum(~frames.follows)
    apart = (abs(nearest - jnp.arange(len(nearest))[:, None]) > _APART) | (videos[nearest] != videos[:, None])
    apart &= frames.weights[nearest] > 0
    apart &= jnp.cumsum(apart, axis=1) <= _WITNESSES
    theirs = (shares[nearest] * apart[..., None]).sum(axis=1) / (apart.sum(axis=1, keepdims=True) + TINY)
    agreement, spread = (shares * theirs).sum(axis=1), squares(shares) * apart.any(axis=1)
    return _pooled(frames, places.around(agreement)) / (_pooled(frames, places.around(spread)) + 1e-4)


def contrast(frames: Frames, places: Places, graph: Graph, beliefs: Beliefs, means: Array) -> Weights:
    """How far the believed classes differ in the way that the labelled ones do. 1 is just as far."""
    shares, products = places.around(beliefs), matmul(means, means.T)
    found = places.around(((beliefs - shares) * matmul(graph.points, means.T)).sum(axis=1))
    whole = matmul(shares, products.diagonal()) - (matmul(shares, products) * shares).sum(axis=1)
    return _pooled(frames, found) / (_pooled(frames, whole) + TINY)


def lean(frames: Frames, points: Rows, places: Places, means: Array) -> Weights:
    """How far a place lies to the side of some classes. 0 is amid the labelled ones, and 1 is at one."""
    offsets = places.around(matmul(points - mean(points, frames.vote_weights), means.T))
    return jnp.sqrt(squares(offsets) / (squares(matmul(means, means.T)).mean() + TINY))


def familiarity(frames: Frames, points: Rows, places: Places) -> Weights:
    """From 0 to 1: how like the labelled scenes a place is. An unlike one shows less of their contrast."""
    scenes = points if frames.scenes is None else frames.scenes
    distances = jnp.where(frames.votes.any(axis=1), squared_distances(scenes, scenes), jnp.inf).min(axis=1)
    return jnp.exp(-(places.around(jnp.minimum(distances, 4)) ** 4))


def _pooled(frames: Frames, values: Weights) -> Weights:
    """A place may be small, so all the footage has half of the say."""
    return values + mean(values, frames.weights)
