"""What the strategies that look at a whole stream have in common. Padding comes last, and changes nothing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float, Int

from tcoh.core.arrays import matmul, unit
from tcoh.core.seam import Outputs, Support

Features = Float[Array, "time feature"]
Videos = Int[Array, " time"]  # They count up from 0.
Mask = Bool[Array, " time"]
TINY = 1e-12


def group_means(rows: Array, groups: Videos, mask: Mask) -> Array:
    """For each row, the mean of its group's."""
    sums, counts = (
        jax.ops.segment_sum(jnp.where(mask[:, None], part, 0), groups, len(rows))
        for part in (rows, jnp.ones((len(rows), 1)))
    )
    return (sums / jnp.maximum(counts, 1))[groups]


def aligned(
    features: Features, support: Support, videos: Videos, mask: Mask, centred: bool, by_video: bool
) -> tuple[Features, Features]:
    """The stream's features and the labelled ones, less the labelled mean.

    With `centred` the stream loses its own mean instead, or with `by_video` each video does. That is the
    usual remedy for a shift between domains.
    """
    features, known = (part.reshape(len(part), -1) for part in (features, support.features))
    home = known.mean(axis=0, where=support.labels[:, None] >= 0)
    own = group_means(features, videos * by_video, mask)
    return jnp.where(mask[:, None], features - jnp.where(centred, own, home), 0), known - home


def class_sums(known: Features, support: Support, classes: int) -> tuple[Features, Float[Array, "classes 1"]]:
    """The sum of each class's labelled features, and their number."""
    members = jax.nn.one_hot(support.labels, classes, axis=0)
    return matmul(members, known), members.sum(axis=1, keepdims=True)


def prototypes_of(known: Features, support: Support, classes: int) -> Features:
    """Each class's mean direction."""
    return unit(class_sums(unit(known), support, classes)[0])


class Neighbours(NamedTuple):
    """A sparse matrix W. A missing neighbour has weight 0."""

    rows: Int[Array, "time neighbour"]
    weights: Float[Array, "time neighbour"]

    def sums(self, values: Outputs) -> Outputs:
        """(W + Wᵀ) · values / 2"""
        weights = self.weights[..., None]
        inward = jnp.zeros_like(values).at[self.rows].add(weights * values[:, None])
        return ((weights * values[self.rows]).sum(axis=1) + inward) / 2


def nearest(similarities: Float[Array, "time time"], linked: Array, count: int) -> Neighbours:
    """Each frame's most similar others, of those that may be `linked` to it, with their similarities."""
    allowed = linked & ~jnp.eye(len(similarities), dtype=bool)
    count = min(count, len(similarities))
    # A CPU sorts whole rows of a batch of matrices, but has a quick way for one.
    best = sequential_vmap(lambda matrix: tuple(jax.lax.top_k(matrix, count)))
    weights, rows = best(jnp.where(allowed, similarities, -jnp.inf))
    return Neighbours(rows, weights)
