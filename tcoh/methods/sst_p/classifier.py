"""What classifies a single frame: a kernel ridge regression in the metric's space."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tcoh.arrays import matmul, squared_distances
from tcoh.methods.sst_p.algebra import Beliefs, Rows, pairwise, principal_axes, ridge_solve
from tcoh.methods.sst_p.links import Labels, class_gap
from tcoh.methods.sst_p.metric import AnyArray, Damping, Metric, Views, damped, embed

PENALTY = 0.1
_OFFSET_FLOOR = 0.01  # Places that differ by a smaller squared distance are hardly damped.
_MOST_OFFSETS = 64


class Classifier(NamedTuple):
    """scores(x) = Σ coefficients[i] · exp(−|x − supports[i]|² / bandwidth)

    Attributes:
        metric: Makes a point of a key.
        places: Then damps the directions in which places differ.
        supports: The points of the frames that it has learned from.
        coefficients: One row for each support.
        bandwidth: The mean squared distance between supports.
        gap: The usual squared distance from a labelled frame to another class.
    """

    metric: Metric
    places: Damping
    supports: Float[np.ndarray, "support feature"]
    coefficients: Float[np.ndarray, "support classes"]
    bandwidth: Float[np.ndarray, ""]
    gap: Float[np.ndarray, ""]


def fit_classifier(
    metric: Metric, points: Rows, targets: Beliefs, weights: np.ndarray, labels: Labels, offsets: Rows
) -> Classifier:
    """Fits weighted `targets` at `points`, which `metric` made. `offsets` has a row for each place."""
    variances, axes = principal_axes(offsets - offsets.mean(axis=0), _MOST_OFFSETS)
    places = Damping(axes, variances / (variances + _OFFSET_FLOOR))
    supports = damped(places, points)
    distances = pairwise(supports)
    bandwidth = np.array(max(distances.mean(), 1e-6), np.float32)
    centred = targets - 1 / targets.shape[1]
    coefficients = ridge_solve(np.exp(distances / -bandwidth), PENALTY / weights, centred)
    gap = np.array(class_gap(distances, labels), np.float32)
    return Classifier(metric, places, supports, coefficients, bandwidth, gap)


def points_of(classifier: Classifier, views: Views, keys: AnyArray) -> AnyArray:
    return damped(classifier.places, embed(classifier.metric, views, keys))


def classify(
    classifier: Classifier, points: Float[Array, "time feature"] | Rows
) -> tuple[Float[Array, "time classes"], Float[Array, "time support"]]:
    """Each point's class probabilities, and its squared distance to each support, in gaps."""
    distances = squared_distances(points, classifier.supports)
    scores = matmul(jnp.exp(distances / -classifier.bandwidth), jnp.asarray(classifier.coefficients))
    return probabilities(scores), distances / classifier.gap


def probabilities(scores: Float[Array, "time classes"]) -> Float[Array, "time classes"]:
    """From a regression's scores, which sum to 0."""
    weights = jnp.maximum(scores + 1 / scores.shape[1], 1e-3) ** 3
    return weights / weights.sum(axis=1, keepdims=True)
