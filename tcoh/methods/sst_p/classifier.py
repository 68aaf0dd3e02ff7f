"""What classifies a single frame: a kernel ridge regression in the metric's space."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tcoh.arrays import matmul, squared_distances
from tcoh.methods.sst_p.algebra import Beliefs, Rows, as_kernel, pairwise, principal_axes, ridge_solve
from tcoh.methods.sst_p.links import Labels, class_gap
from tcoh.methods.sst_p.metric import AnyArray, Damping, Metric, Views, damped, embed

PENALTY = 0.1
_OFFSET_FLOOR = 0.01  # Places that differ by a smaller squared distance are hardly damped.
_MOST_OFFSETS = 64
_POWER = 3
# Fitted on the even turns of the real footage.
_CALIBRATED_POWER, _LENGTH_EXPONENT, _TWO_CLASSES = 1.6, -0.6, 0.5


class Classifier(NamedTuple):
    """scores(x) = Σ coefficients[i] · exp(−|x − supports[i]|² / bandwidth)

    Attributes:
        metric: Makes a point of a key.
        places: Then damps the directions in which places differ.
        supports: The points of the frames that it has learned from.
        coefficients: One row for each support.
        bandwidth: The mean squared distance between supports.
        gap: The usual squared distance from a labelled frame to another class.
        calibrated: Whether it reports calibrated probabilities. One from a file of format 2 or 3 does not.
    """

    metric: Metric
    places: Damping
    supports: Float[np.ndarray, "support feature"]
    coefficients: Float[np.ndarray, "support classes"]
    bandwidth: Float[np.ndarray, ""]
    gap: Float[np.ndarray, ""]
    calibrated: Bool[np.ndarray, ""]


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
    gap = np.array(class_gap(distances, labels), np.float32)
    coefficients = ridge_solve(as_kernel(distances, bandwidth), PENALTY / weights, centred, overwrite=True)
    return Classifier(metric, places, supports, coefficients, bandwidth, gap, np.array(True))


def points_of(classifier: Classifier, views: Views, keys: AnyArray) -> AnyArray:
    return damped(classifier.places, embed(classifier.metric, views, keys))


def regress(
    classifier: Classifier, points: Float[Array, "time feature"] | Rows
) -> tuple[Float[Array, "time classes"], Float[Array, "time support"]]:
    """Each point's scores, which sum to 0, and its squared distance to each support, in gaps."""
    distances = squared_distances(points, classifier.supports)
    scores = matmul(jnp.exp(distances / -classifier.bandwidth), jnp.asarray(classifier.coefficients))
    return scores, distances / classifier.gap


def probabilities(
    scores: Float[Array, "time classes"], power: Array | float = _POWER
) -> Float[Array, "time classes"]:
    """In proportion to (score + 1 / classes) ^ power."""
    weights = jnp.maximum(scores + 1 / scores.shape[1], 1e-3)
    return jax.nn.softmax(power * jnp.log(weights))


def reported(classifier: Classifier, scores: Float[Array, "time classes"]) -> Float[Array, "time classes"]:
    """Calibrated probabilities. Far from the supports all scores shrink, by more than the accuracy does."""
    lengths = jnp.sqrt((scores**2).sum(axis=1, keepdims=True)) + 1e-3
    power = _CALIBRATED_POWER * (_TWO_CLASSES if scores.shape[1] == 2 else 1) * lengths**_LENGTH_EXPONENT
    return probabilities(scores, jnp.where(classifier.calibrated, power, _POWER))


def classify(
    classifier: Classifier, points: Float[Array, "time feature"] | Rows
) -> Float[Array, "time classes"]:
    """Probabilities that stay flat far from the supports, for the method's own use."""
    return probabilities(regress(classifier, points)[0])
