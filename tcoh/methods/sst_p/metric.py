"""The space in which frames are compared: each view, with what changes inside a run damped, and weighted."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Float

from tcoh.arrays import matmul
from tcoh.methods.sst_p.algebra import Rows, principal_axes

Views = Mapping[str, slice]
Blend = Mapping[str, float]
AnyArray = TypeVar("AnyArray", np.ndarray, jax.Array)

_MOST_AXES = 256
SHRINKAGE = 2.0  # In mean variances of a step.


class Damping(NamedTuple):
    """Removes a share of a vector along each of some orthonormal axes."""

    axes: Float[np.ndarray, "axis feature"]
    shares: Float[np.ndarray, " axis"]


class ViewMap(NamedTuple):
    """x ↦ scale · damped(x − centre), whose variance is `weight`."""

    centre: Float[np.ndarray, " feature"]
    damping: Damping
    scale: Float[np.ndarray, ""]
    weight: Float[np.ndarray, ""]


Metric = dict[str, ViewMap]


def damped(damping: Damping, rows: AnyArray) -> AnyArray:
    product: Callable[..., Any] = np.matmul if isinstance(rows, np.ndarray) else matmul
    return rows - product(product(rows, damping.axes.T) * damping.shares, damping.axes)


def embed(metric: Metric, views: Views, keys: AnyArray) -> AnyArray:
    """Keys as points of the metric's space."""
    parts = [
        view.scale * damped(view.damping, keys[:, views[name]] - view.centre)
        for name, view in sorted(metric.items())
    ]
    return keys.__array_namespace__().concat(parts, axis=1)


def fit_metric(
    keys: Rows, joined: Bool[np.ndarray, " frame"], views: Views, blend: Blend, shrinkage: float = SHRINKAGE
) -> Metric:
    """Whitens each view by its steps inside runs. A view's variance is then its share of the blend.

    `joined` marks the frames that continue the run of the frame before.
    """
    metric, later = {}, np.flatnonzero(joined[1:]) + 1
    for name, weight in blend.items():
        part = keys[:, views[name]]
        steps = part[later] - part[later - 1]
        damping = Damping(np.zeros((0, part.shape[1]), np.float32), np.zeros(0, np.float32))
        if steps.any():
            variances, axes = principal_axes(steps, _MOST_AXES)
            floor = shrinkage * (steps**2).sum() / part.shape[1]
            damping = Damping(axes, 1 - (1 + variances / floor) ** -0.5)
        centre = part.mean(axis=0)
        variance = (damped(damping, part - centre) ** 2).sum(axis=1).mean()
        share = np.array(weight / sum(blend.values()), np.float32)
        scale = np.array((share / max(variance, 1e-6)) ** 0.5, np.float32)
        metric[name] = ViewMap(centre, damping, scale, share)
    return metric
