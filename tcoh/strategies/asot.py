"""ASOT (Xu and Gould, 2024, "Temporally consistent unbalanced optimal transport for ... segmentation")."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import matmul, unit
from tcoh.core.seam import Outputs, Support
from tcoh.strategies.stream import TINY, Features, Mask, Videos, aligned, group_means, prototypes_of

_STEPS, _ROUNDS = 25, 6


def transport(
    costs: Outputs, videos: Videos, mask: Mask, *, alpha: float, radius: int, balancing: float, entropy: float
) -> Outputs:
    """Each frame's shares z of the classes, by mirror descent. In each video it lowers

    mean_i [(1 − α) z_i·costs_i + α/2 Σ_j (1 − z_i·z_j) / radius − entropy · H(z_i)] + balancing · KL(z̄ ‖ 1/K)

    where j runs over the other frames within the `radius` of i, and z̄ is the video's mean.
    """
    frames, classes = jnp.arange(len(costs)), costs.shape[1]
    videos = jnp.where(mask, videos, len(costs) - 1)
    first = jnp.maximum(frames - radius, jnp.searchsorted(videos, videos))
    last = jnp.minimum(frames + radius + 1, jnp.searchsorted(videos, videos, side="right"))

    def gradient(log_z: Array) -> Array:
        z = jnp.exp(log_z)
        totals = jnp.cumulative_sum(1 - z, axis=0, include_initial=True)
        disagreement = (totals[last] - totals[first] - (1 - z)) / radius
        excess = jnp.log(classes * group_means(z, videos, mask) + TINY)
        return (1 - alpha) * costs + alpha * disagreement + balancing * excess + entropy * log_z

    # The authors' step is 4 over the largest gradient. A longer one than the second term would oscillate.
    rate = jnp.minimum(4 / (1 + alpha), 1 / (balancing + entropy + TINY))
    start = jnp.full_like(costs, -jnp.log(classes))
    return jnp.exp(
        jax.lax.fori_loop(0, _STEPS, lambda _, z: jax.nn.log_softmax(z - rate * gradient(z)), start)
    )


def asot(
    outputs: Outputs,
    features: Features,
    support: Support,
    videos: Videos,
    mask: Mask,
    *,
    alpha: float = 0.3,
    radius: int = 3,
    balancing: float = 0.05,
    entropy: float = 0.02,
    rate: float = 0.5,
    centred: bool = True,
    by_video: bool = True,
) -> Outputs:
    """Alternates between `transport`, with cosine distances as costs, and the classes' embeddings.

    An embedding is the labelled frames' mean direction, mixed with the share `rate` of the stream's.
    """
    stream, known = aligned(features, support, videos, mask, centred, by_video)
    stream, anchors = unit(stream), prototypes_of(known, support, outputs.shape[1])

    def alternate(_: int, z: Outputs) -> Outputs:
        embeddings = unit((1 - rate) * anchors + rate * unit(matmul(z.T, stream)) + 1e-6 * anchors)
        costs = 1 - matmul(stream, embeddings.T)
        return transport(
            costs, videos, mask, alpha=alpha, radius=radius, balancing=balancing, entropy=entropy
        )

    return jax.lax.fori_loop(0, _ROUNDS, alternate, jnp.zeros_like(outputs))
