"""What a model makes of embeddings, each on its own."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tcoh.classifier.model import VideoModel
from tcoh.classifier.solving import views_of
from tcoh.core.arrays import matmul, pad_rows
from tcoh.features.backbones import Backbone
from tcoh.methods.sst_p.classifier import Classifier, points_of, probabilities, regress, reported

_CLEAR = 0.7
_WORDS_SHARPNESS = 0.7  # SigLIP's own logits are too sure.
# These three are in class distances. A labelled frame is 1 from the next class.
_STRANGER = 2.0  # A frame that is farther from all that has a class shows something else.
_ALIKE = 0.25  # A blank frame, or one between two classes, needs a known one that is this near.
_RIVAL = 1.35
_AT_ONCE = 256

# From embeddings, and whether their frames are blank, to class probabilities, the chance that a frame has
# any class, and cuts. Regions take turns.
Assess = Callable[..., tuple[Array, Array, Array]]
_assessors = weakref.WeakKeyDictionary[VideoModel, Assess]()  # They keep a classifier on the device.


def classify(model: VideoModel, embeddings: np.ndarray) -> np.ndarray:
    """Each embedding's class probabilities, as the large network gives them for a frame on its own."""
    return assessed(model, embeddings, unknown=False)[0]


def assessed(model: VideoModel, embeddings: np.ndarray, *, unknown: bool) -> tuple[np.ndarray, np.ndarray]:
    """Those, and with `unknown` the chance that each frame has any class."""
    chunks = np.split(embeddings, range(_AT_ONCE, len(embeddings), _AT_ONCE))
    outputs, known, _ = zip(
        *(padded(model, chunk, np.zeros(0, bool), _AT_ONCE, unknown) for chunk in chunks), strict=True
    )
    return np.concatenate(outputs), np.concatenate(known)


def assessor(model: VideoModel) -> Assess:
    """It can be traced, and takes `unknown` by name."""
    knowledge = model.knowledge
    if knowledge.teacher and knowledge.teacher_predicts:
        return functools.partial(_assess_by_teacher, knowledge.teacher.weights)
    if model not in _assessors:
        terms, kinds = [], []
        for term in knowledge.classifier.terms:
            count = len(term.rows) + -len(term.rows) % _AT_ONCE  # So that few shapes are compiled.
            padded: Any = {
                name: pad_rows(getattr(term, name), count) for name in ("supports", "rows", "coefficients")
            }
            terms.append(term._replace(**padded))
            kinds.append(
                [
                    pad_rows(kind[term.rows], count)
                    for kind in (knowledge.archive.labels + 1, knowledge.learned)
                ]
            )
        arrays = jax.device_put((knowledge.classifier._replace(terms=tuple(terms)), kinds))
        _assessors[model] = functools.partial(
            _assess, model.encoder.backbone, len(model.framing.names), *arrays
        )
    return _assessors[model]


def padded(
    model: VideoModel, embeddings: np.ndarray, blank: np.ndarray, size: int, unknown: bool
) -> list[np.ndarray]:
    assessed = assessor(model)(pad_rows(embeddings, size), pad_rows(blank, size), unknown=unknown)
    return [np.asarray(part)[: len(embeddings)] for part in assessed]


@functools.partial(jax.jit, static_argnames="unknown")
def _assess_by_teacher(
    weights: Array, embeddings: Array, blank: Array, *, unknown: bool
) -> tuple[Array, Array, Array]:
    outputs = jax.nn.softmax(_WORDS_SHARPNESS * matmul(embeddings[:, : len(weights)], weights))
    known = _clear(outputs) * ~blank if unknown else jnp.ones(len(outputs))
    return outputs, known, jnp.zeros(len(outputs), bool)


@functools.partial(jax.jit, static_argnames=("backbone", "regions", "unknown"))
def _assess(
    backbone: Backbone,
    regions: int,
    classifier: Classifier,
    kinds: list[list[Array]],
    embeddings: Array,
    blank: Array,
    *,
    unknown: bool,
) -> tuple[Array, Array, Array]:
    """`kinds` has, for each term's supports, the label counted from 1 or else 0, and if it was learned."""
    features, known = views_of(embeddings, backbone.parts), jnp.ones(len(blank))
    parts, distances, nearest = [], [], jnp.full(len(blank), jnp.inf)
    for term, (labels, learned) in zip(classifier.terms, kinds, strict=True):
        part, apart = regress(term, points := points_of(term, features))
        parts.append(part)
        distances.append(apart)
        if unknown:
            counted = jnp.where(blank[:, None], labels > 0, learned)
            nearest = jnp.minimum(nearest, jnp.where(counted, apart, jnp.inf).min(axis=1))
    scores = functools.reduce(jnp.add, parts)
    if unknown:
        near = jax.nn.sigmoid(10 * (1 - nearest / jnp.where(blank, _ALIKE, _STRANGER)))
        known = (
            near * _clear(probabilities(scores)) * ~_is_between(scores, nearest, distances[0], kinds[0][0])
        )
    steps = ((points - jnp.roll(points, regions, axis=0)) ** 2).sum(axis=1)
    return reported(classifier, scores), known, steps > term.class_distance


def _clear(outputs: Array) -> Array:
    """A frame that has appeared beside several classes, such as an empty scene, has none."""
    return jax.nn.sigmoid(30 * (outputs.max(axis=1) - _CLEAR))


def _is_between(scores: Array, nearest: Array, distances: Array, labels: Array) -> Array:
    """Another light takes a frame away from every class. A door that is ajar stays near to two."""
    rivals = (labels > 0) & (labels != scores.argmax(axis=1, keepdims=True) + 1)
    second, best = jnp.sort(scores)[:, -2:].T
    is_near_rival = jnp.where(rivals, distances, jnp.inf).min(axis=1) < _RIVAL
    return (nearest > _ALIKE) & is_near_rival & (best - second < 0.5)
