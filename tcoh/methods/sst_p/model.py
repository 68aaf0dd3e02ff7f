"""SST-P from end to end: features, a few labels and times in; beliefs and a classifier out."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from tcoh.methods.sst_p import blend, chain, classifier, inference, metric, places, trust
from tcoh.methods.sst_p.algebra import Beliefs, Weights, steps_of
from tcoh.methods.sst_p.classifier import Classifier, Prior, as_views
from tcoh.methods.sst_p.frames import Frames, distinct_frames
from tcoh.methods.sst_p.graph import make_graph
from tcoh.methods.sst_p.metric import Blend
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings

Features = ArrayLike | dict[str, Any]  # [frame, feature], or several such views by name.


class Steps(NamedTuple):
    """The parts of SST-P, in their order. Any can be replaced by a function with the same signature."""

    fit_metric: Callable[..., metric.Metric] = metric.fit_metric
    choose_blend: Callable[..., tuple[Blend, Array]] = blend.choose_blend
    fit_votes: Callable[..., tuple[classifier.Term, Prior]] = classifier.fit_votes
    find_places: Callable[..., places.Places] = places.find_places
    stay_chances: Callable[..., Weights] = chain.stay_chances
    infer: Callable[..., Beliefs] = inference.infer
    trust: Callable[..., Weights] = trust.trust_of
    fit_residuals: Callable[..., classifier.Term] = classifier.fit_residuals


class Solution(NamedTuple):
    """What SST-P makes of some footage. Frames are in the order given, and padding has zeros.

    Attributes:
        beliefs: P(class of the frame | all the footage).
        classifier: Call it on new features for P(class | that frame alone).
        trust: From 0, where a frame's belief is the labels' own, to 1, where it is the footage's.
        confusion: Counts of held-out labelled frames, by true class (rows) and predicted class.
    """

    beliefs: Beliefs
    classifier: Classifier
    trust: Weights
    confusion: Float[Array, "classes classes"]


def sst_p(
    features: Features,
    labels: ArrayLike,
    videos: ArrayLike,
    times: ArrayLike,
    *,
    classes: int,
    mask: ArrayLike | None = None,
    hints: ArrayLike | None = None,
    held: ArrayLike | None = None,
    scenes: ArrayLike | None = None,
    relit: tuple[Features, Features] | None = None,
    blends: Sequence[Blend] = (),
    most_labels: int | None = None,
    settings: PlaceSettings = DEFAULTS,
    steps: Steps = Steps(),  # noqa: B008
) -> Solution:
    """Learns the classes of unlabelled video from a few labelled frames (docs/methods/sst_p.md).

    It runs under `jit` and `vmap`, with `classes`, `most_labels` and `steps` static. It takes time in
    proportion to frames³, and memory to frames².

    Args:
        features: Any vectors [frame, feature], or a dict of several such views of the frames.
        labels: Each frame's class, or -1 for none.
        videos: The number of each frame's video. The frames may come in any order.
        times: Each frame's second within its video.
        classes: How many there are.
        mask: False for padding.
        hints: Class probabilities [frame, class] from a weaker source than labels, with zeros for none.
        held: The seconds for which each frame's picture stayed, if its copies have been left out.
        scenes: Vectors of length about 1 that describe each frame's place. Without them, the features do.
        relit: What another light adds to the features of some labelled frames, and of some unlabelled ones.
        blends: Weights for the views, of which the first is used unless the labels clearly favour another.
        most_labels: A bound on the frames that have a label or a hint. A low one saves time.
        settings: Those of the model.
        steps: Its parts.
    """
    views = as_views(features)
    frames, slots = in_order(views, labels, videos, times, classes, mask, hints, held, scenes, settings)
    no_change = {name: np.zeros((1, part.shape[1]), np.float32) for name, part in views.items()}
    of_labels, of_footage = map(as_views, relit or (no_change, no_change))

    known, rows = _with_votes(frames, most_labels or len(slots))
    space = steps.fit_metric(known, of_labels, settings, labels_only=True)
    shares, confusion = steps.choose_blend(known, space, list(blends) or [dict.fromkeys(views, 1.0)])
    first, prior = steps.fit_votes(metric.blended(space, shares), known, rows, frames.views)
    if not settings.rounds:
        zeros = np.zeros(len(slots), np.float32)
        return _solution(frames, slots, (first,), prior, prior.scores, zeros, zeros, confusion)

    changes = {name: jnp.concatenate([of_labels[name], of_footage[name]]) for name in views}
    space = metric.blended(steps.fit_metric(frames, changes, settings, labels_only=False), shares)
    points = jax.jit(metric.embed)(space, frames.views)
    frames = frames._replace(views={})  # They take as much memory as the points.
    found = steps.find_places(frames, points, settings)
    stay = steps.stay_chances(steps_of(points), frames.intervals, frames.follows, settings)
    graph = make_graph(frames, points, found, stay)
    beliefs, unaided = (
        steps.infer(frames, points, found, graph, prior, stay, variant)
        for variant in (settings, dataclasses.replace(settings, teaching=trust.UNAIDED))
    )
    trusted = steps.trust(frames, points, found, graph, prior, beliefs, unaided, settings)
    del graph
    targets = trust.evened(found, prior, beliefs, trusted)
    second = steps.fit_residuals(space, frames, points, prior, targets, trusted, settings)
    return _solution(frames, slots, (first, second), prior, beliefs, trusted, stay, confusion)


def in_order(
    views: dict[str, Array],
    labels: Any,
    videos: Any,
    times: Any,
    classes: int,
    mask: Any = None,
    hints: Any = None,
    held: Any = None,
    scenes: Any = None,
    settings: PlaceSettings = DEFAULTS,
) -> tuple[Frames, Int[Array, " frame"]]:
    """The distinct frames of `sst_p`'s arguments, and the row among them of each. Padding has -1."""
    labels, videos, times = (
        column if isinstance(column, Array) else np.array(column) for column in (labels, videos, times)
    )
    count = len(labels)
    chex.assert_shape(list(views.values()), (count, None))
    chex.assert_shape([labels, videos, times], (count,))
    mask = np.ones(count, bool) if mask is None else mask
    hints = np.zeros((count, classes), np.float32) if hints is None else hints
    held = np.zeros(count, np.float32) if held is None else held
    chex.assert_shape(hints, (count, classes))
    rounded = times.astype(np.float32)  # Seconds since 1970 need two float32.
    times = rounded, (times - rounded).astype(np.float32)
    return distinct_frames(views, scenes, labels, settings.hint_weight * hints, videos, times, held, mask)


@functools.partial(jax.jit, static_argnums=1)
def _with_votes(frames: Frames, most: int) -> tuple[Frames, Int[Array, " known"]]:
    """The frames that have a vote, and their rows."""
    voted = frames.votes.any(axis=1)
    rows = jnp.argsort(~voted, stable=True)[:most]
    known = jax.tree.map(lambda part: part[rows], frames._replace(scenes=None))
    follows = known.follows & voted[rows] & (jnp.diff(rows, prepend=-2) == 1)
    return known._replace(follows=follows), rows


@jax.jit
def _solution(
    frames: Frames,
    slots: Array,
    terms: tuple[classifier.Term, ...],
    prior: Prior,
    beliefs: Beliefs,
    trusted: Weights,
    stay: Weights,
    confusion: Array,
) -> Solution:
    """Goes back from the distinct frames to the given ones."""
    alone = jnp.where(frames.labelled[:, None], frames.votes, classifier.probabilities(prior.scores))
    beliefs = trusted[:, None] * beliefs + (1 - trusted[:, None]) * chain.along_time(alone, stay)
    real, count = slots >= 0, len(slots)
    firsts = jnp.full(count, count).at[slots].min(jnp.where(real, jnp.arange(count), count))
    terms = tuple(term._replace(rows=jnp.where(term.rows < 0, -1, firsts[term.rows])) for term in terms)
    fitted = Classifier(terms, jnp.array(True))
    return Solution(beliefs[slots] * real[:, None], fitted, trusted[slots] * real, confusion)
