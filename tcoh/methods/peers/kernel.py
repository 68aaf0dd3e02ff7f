"""SST-P's kind of classifier as a learner, so that any strategy or peer can be judged on equal terms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from tcoh.core.arrays import map_frames, matmul, squared_distances, take_frames
from tcoh.core.ridge import ridge
from tcoh.core.seam import Learner, Outputs, TakesTargets, Targets
from tcoh.methods.sst_p.classifier import probabilities

Points = Float[Array, "time feature"]


class Regression(NamedTuple):
    """A weighted kernel ridge regression. A row of weight 0 has no part in it."""

    points: Points
    desired: Outputs
    weights: Float[Array, " time"]
    coefficients: Outputs
    bandwidth: Float[Array, ""]


@jax.jit
def regress(points: Points, desired: Outputs, weights: Float[Array, " time"]) -> Regression:
    """The bandwidth is the mean squared distance between the rows that have a weight."""
    distances = squared_distances(points, points)
    bandwidth = jnp.maximum(distances.mean(where=weights[:, None] * weights > 0), 1e-6)
    coefficients = ridge(jnp.exp(distances / -bandwidth), weights).coefficients(
        desired - 1 / desired.shape[1]
    )
    return Regression(points, desired, weights, coefficients, bandwidth)


@jax.jit
def predict(regression: Regression, points: Points) -> Outputs:
    def of(chunk: Points) -> Outputs:
        kernel = jnp.exp(squared_distances(chunk, regression.points) / -regression.bandwidth)
        return probabilities(matmul(kernel, regression.coefficients))

    return map_frames(of, points)


def kernel_learner(
    points: ArrayLike,
    labels: ArrayLike,
    classes: int,
    coming: int,
    *,
    capacity: int = 6000,
    weight: float = 0.1,
) -> tuple[Learner, Regression]:
    """Keeps the labelled frames and the newest taught ones, and solves afresh at each update.

    Args:
        points: The labelled frames' features.
        labels: Their classes, or -1 for padding.
        classes: How many there are.
        coming: The most frames that it will be given, beyond which room would be wasted.
        capacity: The most taught frames that it keeps.
        weight: Of a taught frame, where a labelled one has 1.
    """
    given, room = jnp.size(labels), min(capacity, coming)

    @TakesTargets
    def update(state: Regression, points: Points, targets: Targets) -> Regression:
        desired, weights, _ = targets.arrays()
        rows = jax.tree.map(
            lambda *both: jnp.concatenate(both), state[:3], (points, desired, weight * weights)
        )
        # The order does not rest on `weight`, so a `vmap` over that shares the distances.
        newest = given + jnp.argsort(jnp.append(state.weights[given:], weights) > 0, stable=True)[-room:]
        return regress(*take_frames(rows, jnp.append(jnp.arange(given), newest)))

    start = regress(points, jax.nn.one_hot(labels, classes), (jnp.asarray(labels) >= 0) * 1.0)
    rows = (jnp.pad(part, [(0, room)] + [(0, 0)] * (part.ndim - 1)) for part in start[:4])
    return Learner(predict, update), Regression(*rows, start.bandwidth)  # type: ignore[call-arg]
