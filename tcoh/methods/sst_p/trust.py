"""How far the classifier should follow the beliefs, and how far it should stay with the labels.

Inference splits any footage into classes, even footage that shows only one. A true split passes three checks.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import matmul
from tcoh.methods.sst_p.algebra import TINY, Beliefs, Rows, Weights, correlation, mean, ramp, squares
from tcoh.methods.sst_p.classifier import Prior
from tcoh.methods.sst_p.frames import Frames, class_means
from tcoh.methods.sst_p.graph import Graph, Witnesses, witnessed
from tcoh.methods.sst_p.places import Places
from tcoh.methods.sst_p.settings import PlaceSettings
from tcoh.methods.sst_p.stillness import find_stillness, still_naming

UNAIDED = 0.95
_CONTRAST, _LEANING = 0.16, 0.5  # The contrast that a familiar place needs, and its rise with the lean.
_FAINT = 0.01  # Beliefs that vary less than this show nothing.
_FEW = 30  # Frames, which may all be of one class by chance.
_NOISE = 0.08  # Within this, a place's coherence is that of all the footage.
_MARGIN = 1.1  # Trust rises from 0 at the bar to 1 at this multiple of it.
_RARITY = 0.4  # The share of the coherence that an ample contrast can make up for.
_OFFSET_TRUST = 0.1  # Enough to learn a place's offset, and too little for wrong beliefs to matter.
_PLAIN = 0.25, 0.35  # A contrast that shows several classes, however incoherent the beliefs are.
_EVENED = 0.75  # Less than 1, so that a class which fills its place still leads there.


@jax.jit
def trust_of(
    frames: Frames,
    points: Rows,
    places: Places,
    graph: Graph,
    prior: Prior,
    beliefs: Beliefs,
    unaided: Beliefs,
    settings: PlaceSettings,
) -> Weights:
    """From 0 to 1, by the weakest of the checks. Labelled frames and padding have 0.

    The `unaided` beliefs are the footage's own split, found with a `teaching` of `UNAIDED`.
    Beliefs lose as much coherence again as the labels' own guesses have more of it.
    An unfamiliar place may show little of the labels' contrast, provided that its classes come back.
    """
    bar, means = settings.caution, class_means(graph.points, frames.votes)
    guesses = jax.nn.one_hot(prior.scores.argmax(axis=1), len(means))
    coherent = coherence(frames, places, beliefs, graph.witnesses)
    coherent -= jnp.maximum(coherence(frames, places, guesses, graph.witnesses) - coherent, 0)

    recurring = ramp(coherence(frames, places, beliefs, graph.returning), 0.6 * bar, bar)
    excused = recurring * (1 - familiarity(places, prior))
    needed = (
        (1 - excused) * (_CONTRAST + _LEANING * lean(points, places, means)) / max(len(means) - 1, 1) ** 0.5
    )
    shown = contrast(frames, places, graph, beliefs, means, recurring)
    stillness = find_stillness(frames, points, places, means)
    by_stillness = (settings.stillness > 0) * still_naming(stillness, frames, points, places, unaided)
    named = jnp.maximum(naming(frames, places, graph, unaided, means), by_stillness)
    ample = shown / (needed + 0.01)
    passed = ramp(jnp.minimum(ample, 2 * named), bar, _MARGIN * bar)

    # Of three classes or more, some may be rare, and so lack witnesses. Contrast can make up for that.
    many = len(means) > 2
    least = bar * (1 - many * _RARITY * ramp(ample, bar, 2 * bar))
    trusted = jnp.minimum(passed, ramp(coherent, least, _MARGIN * bar))
    trusted = jnp.maximum(trusted, many * _OFFSET_TRUST * passed * ramp(shown, *_PLAIN))
    return jnp.where(bar > 0, trusted, 1) * (frames.weights > 0)


@jax.jit
def evened(places: Places, prior: Prior, beliefs: Beliefs, trust: Weights) -> Beliefs:
    """Less most of their place's bias, so that a class which a place has not shown can still be seen there.

    The classifier scales them by the `trust`, but takes the whole bias out from `_OFFSET_TRUST` on.
    A trusted place shows two classes, so with only two it lacks none.
    """
    if (classes := beliefs.shape[1]) <= 2:
        return beliefs
    bias = places.around(prior.scores + trust[:, None] * (beliefs - 1 / classes - prior.scores))
    return beliefs - _EVENED * bias / jnp.maximum(trust, _OFFSET_TRUST)[:, None]


def naming(frames: Frames, places: Places, graph: Graph, beliefs: Beliefs, means: Array) -> Array:
    """How the labels' scores correlate with the beliefs. Near 0, the classes could as well be swapped."""
    return correlation(beliefs - places.around(beliefs), matmul(graph.points, means.T), frames.weights)


def coherence(frames: Frames, places: Places, beliefs: Beliefs, witnesses: Witnesses) -> Weights:
    """1 if each frame's witnesses have its beliefs, and 0 if they agree only by chance.

    A large place that seems to show one class has no figure of its own, and takes that of all the footage.
    """
    shares = beliefs - places.around(beliefs)
    agreement = (shares * witnessed(shares, witnesses)).sum(axis=1)
    spread = squares(shares) * (witnesses >= 0).any(axis=1)
    overall = mean(agreement, frames.weights) / (mean(spread, frames.weights) + _FAINT)
    sizes = places.totals(frames.weights)
    borrowed = _FAINT * overall * sizes / (sizes + _FEW)
    own = (places.around(agreement) + borrowed) / (places.around(spread) + _FAINT)
    return jnp.clip(overall, own - _NOISE, own + _NOISE)


def contrast(
    frames: Frames, places: Places, graph: Graph, beliefs: Beliefs, means: Array, pooling: Weights
) -> Weights:
    """How far the believed classes differ in the way that the labelled ones do. 1 is just as far.

    A place can learn from the others what the labels hardly show, so all footage counts too, by `pooling`.
    """
    shares, products = places.around(beliefs), matmul(means, means.T)
    found = places.around(((beliefs - shares) * matmul(graph.points, means.T)).sum(axis=1))
    whole = matmul(shares, products.diagonal()) - (matmul(shares, products) * shares).sum(axis=1)
    found, whole = (values + pooling * mean(values, frames.weights) for values in (found, whole))
    return found / (whole + TINY)


def lean(points: Rows, places: Places, means: Array) -> Weights:
    """How far a place lies to the side of some classes. 0 is amid the labelled ones, and 1 is at one."""
    centres = places.means(matmul(points, means.T))
    offsets = centres[places.anchors] - centres[-1]
    return jnp.sqrt(squares(offsets) / (squares(matmul(means, means.T)).mean() + TINY))


def familiarity(places: Places, prior: Prior) -> Weights:
    """From 0 to 1: how like the labelled frames a place is, by its scenes or by its features."""
    by_features = (1 - places.around(prior.variances)) * places.cohesion
    return jnp.maximum(jnp.exp(-(places.around(places.strangeness) ** 4)), by_features)
