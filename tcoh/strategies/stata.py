"""StatA (Zanella et al., 2025, "Realistic test-time adaptation of vision-language models")."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import matmul, unit
from tcoh.core.seam import Outputs, Support
from tcoh.strategies.stream import TINY, Features, Mask, Neighbours, Videos, aligned, nearest, prototypes_of

_STEPS, _INNER_STEPS = 10, 5
_FLOOR = 0.01  # Of the mean variance. A histogram has bins that never change.


def anchored(
    stream: Features, z: Outputs, anchors: Features, variances: Array, anchoring: float
) -> tuple[Features, Features]:
    """Each class's mean direction and variances: those of its frames, drawn toward the anchors' own.

    The frames have the share n / (n + `anchoring`), where n counts those that the class leads.
    """
    counts = (jax.nn.one_hot(z.argmax(axis=1), z.shape[1]) * z.any(axis=1, keepdims=True)).sum(axis=0)
    shares = (counts / (counts + anchoring))[:, None]
    first, second = (matmul((z / (z.sum(axis=0) + TINY)).T, part) for part in (stream, stream**2))
    means = unit(shares * unit(first) + (1 - shares) * anchors)
    own = jnp.maximum(second - 2 * first * means + means**2, 0)
    return means, shares * own + (1 - shares) * (variances + (anchors - means) ** 2)


def log_densities(stream: Features, means: Features, variances: Features) -> Outputs:
    """Under each class's diagonal Gaussian, up to a constant."""
    squares = matmul(stream**2, 1 / variances.T) - 2 * matmul(stream, (means / variances).T)
    return -(squares + (means**2 / variances + jnp.log(variances)).sum(axis=1)) / 2


def stata(
    outputs: Outputs,
    features: Features,
    support: Support,
    videos: Videos,
    mask: Mask,
    *,
    sharpness: float = 30.0,
    temperature: float = 50.0,
    anchoring: float = 1.0,
    laplacian: float = 1.0,
    neighbours: int = 3,
    centred: bool = True,
    by_video: bool = True,
) -> Outputs:
    """Fits a Gaussian to each class, held near the labelled frames' mean direction. It assumes no shares.

    z_i ∝ softmax(sharpness · cosines)_i · exp(log density_i / temperature + laplacian · mean_j w_ij z_j),
    where w has the cosines to a frame's `neighbours`.
    """
    stream, known = aligned(features, support, videos, mask, centred, by_video)
    stream, anchors = unit(stream), prototypes_of(known, support, outputs.shape[1])
    prior = jax.nn.log_softmax(sharpness * matmul(stream, anchors.T))
    rows, cosines = nearest(matmul(stream, stream.T), mask[:, None] & mask, neighbours)
    links = Neighbours(rows, jnp.where(jnp.isfinite(cosines), cosines, 0))
    start = jnp.exp(prior) * mask[:, None]
    spread = (stream**2 - 2 * stream * matmul(start, anchors) + matmul(start, anchors**2)).sum(axis=0)
    spread /= mask.sum()

    def inferred(z: Outputs, means: Features, variances: Features) -> Outputs:
        own = prior + log_densities(stream, means, variances + _FLOOR * spread.mean() + TINY) / temperature

        def agree(_: int, z: Outputs) -> Outputs:
            return jax.nn.softmax(own + laplacian / neighbours * links.sums(z)) * mask[:, None]

        return jax.lax.fori_loop(0, _INNER_STEPS, agree, z)

    return jax.lax.fori_loop(
        0,
        _STEPS,
        lambda _, z: inferred(z, *anchored(stream, z, anchors, spread, anchoring)),
        inferred(start, anchors, jnp.broadcast_to(spread, anchors.shape)),
    )
