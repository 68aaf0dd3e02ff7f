"""LAME (Boudiaf et al., "Parameter-free online test-time adaptation"): makes like frames agree."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import matmul, unit
from tcoh.core.seam import Outputs, Support
from tcoh.strategies.stream import Features, Mask, Neighbours, Videos, aligned, nearest, prototypes_of

_SHARPNESS = 20


def lame(
    outputs: Outputs,
    features: Features,
    *,
    neighbours: int = 10,
    weight: float = 0.5,
    steps: int = 30,
    linked: Array | bool = True,
) -> Outputs:
    """Makes the frames of one batch agree with their nearest neighbours, whatever their order in time.

    It seeks the z that minimises Σ_i KL(z_i ‖ N_i) − ½ Σ_ij w_ij z_i·z_j, by repeating
    z_i ∝ N_i · exp(Σ_j w_ij z_j) from z = N.

    Args:
        outputs: The class probabilities N.
        features: What the classifier's last layer reads.
        neighbours: How many frames each one is linked to; all the others in a smaller batch.
        weight: Scales the affinities w. The paper has no such setting, which amounts to 1.
        steps: Repeats of the update.
        linked: Marks the pairs of frames that may be neighbours.
    """
    chex.assert_rank(outputs, 2)
    chex.assert_equal_shape_prefix([outputs, features], 1)
    links = neighbour_links(features.reshape(len(outputs), -1), neighbours, linked)
    log_outputs = jnp.log(outputs + 1e-10)
    return jax.lax.fori_loop(
        0, steps, lambda _, z: jax.nn.softmax(log_outputs + weight * links.sums(z)), outputs
    )


def neighbour_links(features: Features, neighbours: int, linked: Array | bool = True) -> Neighbours:
    """Their `sums` have 1 where two frames are each among the other's nearest by cosine, ½ where one is."""
    directions = unit(features)
    rows, cosines = nearest(matmul(directions, directions.T), jnp.asarray(linked), neighbours)
    return Neighbours(rows, jnp.isfinite(cosines) * 1.0)


def lame_on_stream(
    outputs: Outputs,
    features: Features,
    support: Support,
    videos: Videos,
    mask: Mask,
    *,
    neighbours: int = 10,
    weight: float = 0.5,
    steps: int = 30,
    window: int = 0,
    centred: bool = False,
    by_video: bool = True,
) -> Outputs:
    """LAME on each `window` of consecutive frames or, with 0, on them all.

    With `centred` it starts from the cosines between the `aligned` features and the classes' means.
    """
    stream, known = aligned(features, support, videos, mask, centred, by_video)
    cosines = matmul(unit(stream), prototypes_of(known, support, outputs.shape[1]).T)
    batches = jnp.arange(len(mask)) // jnp.where(window > 0, window, len(mask))
    return lame(
        jnp.where(centred, jax.nn.softmax(_SHARPNESS * cosines), outputs),
        jnp.where(centred, stream, features.reshape(stream.shape)),
        neighbours=neighbours,
        weight=weight,
        steps=steps,
        linked=(batches[:, None] == batches) & mask[:, None] & mask,
    )
