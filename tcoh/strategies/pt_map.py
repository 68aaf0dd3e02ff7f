"""PT-MAP (Hu, Gripon and Pateux, 2021, "Leveraging the feature distribution in ... few-shot learning")."""

import jax
import jax.numpy as jnp

from tcoh.core.arrays import matmul, unit
from tcoh.core.seam import Outputs, Support
from tcoh.strategies.stream import TINY, Features, Mask, Videos, aligned, class_sums, group_means

_STEPS, _SCALINGS = 20, 20


def sinkhorn(logits: Outputs, groups: Videos, mask: Mask) -> Outputs:
    """Scales exp(logits) so that each row sums to 1, and the classes have equal shares in each group."""

    def scale(_: int, z: Outputs) -> Outputs:
        z /= group_means(z, groups, mask) + TINY
        return z / z.sum(axis=1, keepdims=True)

    return jax.lax.fori_loop(0, _SCALINGS, scale, jax.nn.softmax(logits) + TINY)


def pt_map(
    outputs: Outputs,
    features: Features,
    support: Support,
    videos: Videos,
    mask: Mask,
    *,
    power: float = 0.5,
    sharpness: float = 10.0,
    rate: float = 0.2,
    label_weight: float = 1.0,
    by_video: bool = False,
) -> Outputs:
    """Raises the features to a `power`, and then fits a Gaussian to each class with equal shares of frames.

    A step allots the frames by `sinkhorn` of −`sharpness` · squared distance, and moves each centre by the
    share `rate` toward the mean of its frames. With `by_video`, each video is centred and shared on its own.
    """

    def transformed(rows: Features) -> Features:
        return unit(jnp.sign(rows) * jnp.abs(rows) ** power)

    support = support._replace(features=transformed(support.features))
    stream, known = map(unit, aligned(transformed(features), support, videos, mask, True, by_video))
    sums, counts = class_sums(known, support, outputs.shape[1])

    def allotted(centres: Features) -> Outputs:
        nearness = 2 * matmul(stream, centres.T) - (centres**2).sum(axis=1)
        return sinkhorn(sharpness * nearness, videos * by_video, mask) * mask[:, None]

    def step(_: int, centres: Features) -> Features:
        z = allotted(centres)
        means = (label_weight * sums + matmul(z.T, stream)) / (label_weight * counts + z.sum(axis=0)[:, None])
        return centres + rate * (means - centres)

    return allotted(jax.lax.fori_loop(0, _STEPS, step, sums / jnp.maximum(counts, 1)))
