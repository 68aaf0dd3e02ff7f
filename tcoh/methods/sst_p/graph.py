"""How the frames relate, once each place's mean is taken from its points."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tcoh.arrays import matmul
from tcoh.methods.sst_p.algebra import TINY, Beliefs, Pairs, Rows, Weights, squares
from tcoh.methods.sst_p.frames import Frames
from tcoh.methods.sst_p.places import Places

Witnesses = Int[Array, "frame witness"]  # Rows of unlabelled frames, or -1 for none.

_WITNESSES = 8
_APART = 6  # Frames. Nearer ones agree whatever their class is.
_LIKELY_CHANGE = 0.85  # The expected number of times that the chain draws the class afresh.


class Graph(NamedTuple):
    """Nearness is by angle.

    Attributes:
        points: Less their place's mean.
        local: Their inner products, as far as two frames share a place.
        witnesses: Each frame's nearest others that are not close in time.
        returning: Its nearest among those that a likely change of class separates from it.
        episodes: How often the chain draws the class of an unlabelled frame afresh, in expectation.
    """

    points: Rows
    local: Pairs
    witnesses: Witnesses
    returning: Witnesses
    episodes: Float[Array, ""]


@jax.jit
def make_graph(frames: Frames, points: Rows, places: Places, stay: Weights) -> Graph:
    centred = (points - places.around(points)) * (places.weights > 0)[:, None]
    products = matmul(centred, centred.T)
    cosines = products / jnp.sqrt(squares(centred) + TINY)

    def nearest(among: Array) -> Witnesses:
        found, rows = jax.lax.top_k(jnp.where(among, cosines, -jnp.inf), min(_WITNESSES, len(points)))
        return jnp.where(jnp.isfinite(found), rows, -1)

    rows, videos, changes = jnp.arange(len(points)), jnp.cumsum(~frames.follows), jnp.cumsum(1 - stay)
    distant = ((abs(rows[:, None] - rows) > _APART) | (videos[:, None] != videos)) & (frames.weights > 0)
    separated = distant & (abs(changes[:, None] - changes) > _LIKELY_CHANGE)
    local, episodes = products * places.members[places.anchors], matmul(1 - stay, frames.weights > 0)
    return Graph(centred, local, nearest(distant), nearest(separated), episodes)


def witnessed(values: Beliefs, witnesses: Witnesses) -> Beliefs:
    """The mean of the values over each frame's witnesses, or zeros if it has none."""
    real = witnesses >= 0
    return (values[witnesses] * real[..., None]).sum(axis=1) / (real.sum(axis=1, keepdims=True) + TINY)
