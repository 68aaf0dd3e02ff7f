"""A class that was still when it was labelled, such as an empty road, is still again."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tcoh.core.arrays import matmul
from tcoh.methods.sst_p.algebra import TINY, Beliefs, Rows, Weights, correlation, squares, steps_of
from tcoh.methods.sst_p.frames import Frames
from tcoh.methods.sst_p.graph import Graph
from tcoh.methods.sst_p.places import Places


class Stillness(NamedTuple):
    """Which class is still, and what still means in each place."""

    # From 0 to 1: how much less a class varies within its labelled clips than any other does.
    of_classes: Float[Array, " classes"]
    calm: Weights  # The variance that the smallest steps of each frame's place would give.


def find_stillness(frames: Frames, points: Rows, places: Places, means: Array) -> Stillness:
    """What is small beside the spread of the classes' `means` is noise."""
    separation = squares(means).mean()
    votes, clips = frames.votes * frames.labelled[:, None], frames.clips
    sums, sizes = (
        jax.ops.segment_sum(values, clips, len(clips))[clips] for values in (points, jnp.ones(len(clips)))
    )
    freedom = jnp.maximum(matmul(1 - 1 / sizes, votes), 1)
    spreads, known = matmul(squares(points - sums / sizes[:, None]), votes) / freedom, votes.any(axis=0)
    logs = jnp.where(known, jnp.log(spreads + separation / 10 + TINY), jnp.inf)
    lower = jnp.where(known.sum() > 1, jnp.maximum(jnp.sort(logs)[1] - logs, 0) ** 4, 0)
    inverse_steps = places.around(frames.follows / (steps_of(points) + 1e-4))
    return Stillness(lower / (lower + 1), places.around(frames.follows * 1.0) / (inverse_steps + TINY) / 2)


def still_evidence(
    stillness: Stillness, beliefs: Beliefs, weights: Weights, places: Places, graph: Graph
) -> Beliefs:
    """The log density of a frame under a narrow Gaussian for a still class, and a wide one for the rest."""
    weighted, shares = beliefs * weights[:, None], places.around(beliefs) + TINY
    products = matmul(graph.local, weighted) / (places.totals(weighted) + TINY)
    distances = jnp.maximum(
        squares(graph.points)[:, None] - 2 * products + places.around(beliefs * products) / shares, 0
    )
    within = places.around((beliefs * distances).sum(axis=1))[:, None] + TINY
    widths = jnp.clip(stillness.calm[:, None] / within, 1e-3, 1) ** stillness.of_classes
    return -stillness.of_classes.max() * (distances / within / widths + jnp.log(widths))


def still_naming(
    stillness: Stillness, frames: Frames, points: Rows, places: Places, beliefs: Beliefs
) -> Array:
    """From 0 to 1: how far the frames that are believed to show the still class take the smaller steps."""
    steps, weights = frames.follows * jnp.log(steps_of(points) + 1e-4), frames.follows * frames.weights
    steps -= places.around(steps) / (places.around(frames.follows * 1.0) + TINY)
    shares = matmul(beliefs - places.around(beliefs), stillness.of_classes)
    found = -correlation(shares[:, None], steps[:, None], weights)
    return jnp.maximum(stillness.of_classes.max() * found, 0) ** 2
