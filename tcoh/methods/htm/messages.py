"""HSR's backward belief-propagation messages. docs/htm.md derives them.

Each node receives π[g] = ∂L/∂log λ[g] from its parents, turns it into a gradient for its matrix, and sends
r_j = ∂L/∂log y_j on to its children. L is the squared error, summed over frames, with the desired outputs
held constant.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tcoh.arrays import Features
from tcoh.models.fusion import unfused
from tcoh.models.htm import HTM, Variables, levels
from tcoh.models.htm.levels import einsum

MATRICES = ("pcg2", "pcg3", "pcw")  # From the bottom up.


class Messages(NamedTuple):
    """One forward pass from the features. Levels below the lowest tuned matrix have None."""

    features: Features
    winners: levels.Winners | None
    groups: Float[Array, "time node group"] | None
    activations: Float[Array, "coincidence time"]


def forward(model: HTM, variables: Variables, features: Features, lowest: str) -> Messages:
    """Goes up from the input of the lowest matrix's level. A finished pass is returned as it is.

    `features` holds filter responses for `pcg2`, level 3's winners for `pcg3`, and the output node's
    activations for `pcw`.
    """
    if isinstance(features, Messages):
        return features
    if lowest == "pcw":
        return Messages(features, None, None, features.T)
    net = model.bind(variables)
    winners = features if lowest == "pcg3" else net.level3(net.level2(features))
    groups = levels.level3_groups(winners, net.pcg3)
    activations = levels.output_activations(groups, net.patterns4, net.output_sharpness)
    return Messages(features, winners, groups, activations)


def backward(
    model: HTM, variables: Variables, features: Features, desired: Float[Array, "time classes"], lowest: str
) -> dict[str, Array]:
    """∂L/∂matrix for `lowest` and every matrix above it. `features` is as in `forward`."""
    net = model.bind(variables)
    features, winners, groups, activations = forward(model, variables, features, lowest)
    pcw_gradient, to_coincidences = _output_node(net, activations, desired)
    if winners is None or groups is None:
        return {"pcw": pcw_gradient}
    pcg3_gradient, to_winners = _level3_nodes(net, winners, groups, to_coincidences)
    gradients = {"pcw": pcw_gradient, "pcg3": pcg3_gradient}
    if lowest == "pcg2":
        gradients["pcg2"] = _level2_nodes(net, features, winners, to_winners)
    return gradients


def _output_node(
    net: HTM, activations: Float[Array, "coincidence time"], desired: Float[Array, "time classes"]
) -> tuple[Float[Array, "coincidence classes"], Float[Array, "coincidence time"]]:
    """PCW's gradient, and r for each coincidence."""
    scores = levels.class_scores(activations, net.pcw, net.prior)
    chex.assert_equal_shape([scores, desired])
    outputs = levels.normalise(scores, axis=1)
    error = jnp.where(jnp.isfinite(desired).all(axis=1, keepdims=True), outputs - desired, 0)
    to_scores = net.prior * _through_normalisation(error, scores)
    return einsum("jt,tw->jw", activations, to_scores), activations * einsum("jw,tw->jt", net.pcw, to_scores)


def _level3_nodes(
    net: HTM,
    winners: levels.Winners,
    groups: Float[Array, "time node group"],
    to_coincidences: Float[Array, "coincidence time"],
) -> tuple[Float[Array, "node coincidence group"], Float[Array, "time node winner"]]:
    """Level 3's PCG gradient and r for each winner, from the output node's r.

    The output is blind to the scale of a node's activations, so r sums to 0 and their softmax keeps it.
    """

    def of_node(node: Array) -> tuple[Array, Array]:
        chosen, (rows, activations) = net.patterns4[:, node, None], (part[:, node] for part in winners)
        exponents = jnp.full(chosen.shape, net.output_sharpness)
        to_groups = _sum_by_row(chosen, exponents, to_coincidences, net.level3_groups)
        to_messages = unfused(jnp.transpose)(to_groups) / groups[:, node]
        to_winners = activations * einsum("tkg,tg->tk", net.pcg3[node, rows], to_messages)
        return _sum_by_row(rows, activations, to_messages, net.level3_coincidences), to_winners

    gradient, to_winners = jax.lax.map(of_node, jnp.arange(len(net.pcg3)))
    return gradient, to_winners.swapaxes(0, 1)


def _sum_by_row(
    rows: Int[Array, "item k"],
    weights: Float[Array, "item k"],
    values: Float[Array, "item column"],
    count: int,
) -> Float[Array, "row column"]:
    """Adds each item's values, weighted, to its k distinct rows of a table of zeros."""

    def sparse() -> Array:
        terms = (weights[:, :, None] * values[:, None]).reshape(rows.size, -1)
        table = jnp.zeros((count, values.shape[1]), values.dtype)
        return table.at[rows.ravel()].add(terms, mode="promise_in_bounds", wrap_negative_indices=False)

    def dense() -> Array:  # An accelerator would add colliding rows in a different order each time.
        table = jnp.zeros((count, len(rows)), values.dtype)
        spread = table.at[rows, np.arange(len(rows))[:, None]].set(weights, unique_indices=True)
        return einsum("ri,ic->rc", spread, values)

    return jax.lax.platform_dependent(cpu=sparse, default=dense)


def _level2_nodes(
    net: HTM,
    responses: Float[Array, "time node filter"],
    winners: levels.Winners,
    to_winners: Float[Array, "time node winner"],
) -> Float[Array, "node coincidence group"]:
    """Level 2's PCG gradient. A child sums the messages of all its parents."""
    activations = levels.level2_activations(responses, net.patterns2, net.level2_sharpness)
    groups = levels.level2_groups(activations, net.pcg2)
    floored = levels.normalise(groups, axis=2) + net.message_floor

    frame, node = np.ogrid[: len(responses), : len(levels.LEVEL3_CHILDREN)]
    chosen = net.patterns3[node[..., None], winners.coincidences]  # time, node, winner, child
    place = (frame[..., None, None], levels.LEVEL3_CHILDREN[:, None, :], chosen)
    exponents = _child_exponents(net, jnp.log(floored)[place])
    to_log_messages = jnp.zeros_like(groups).at[place].add(to_winners[..., None] * exponents)
    return einsum("tnc,tng->ncg", activations, _through_normalisation(to_log_messages / floored, groups))


def _child_exponents(net: HTM, log_messages: Float[Array, "*winner child"]) -> Float[Array, "*winner child"]:
    """Each child's exponent in a coincidence, averaged over the receptive fields by their share of it."""
    fields = levels.FIELDS if net.partial_fields else levels.FIELDS[:1]
    exponents = np.zeros((len(fields), log_messages.shape[-1]))
    for row, field in zip(exponents, fields, strict=True):
        row[field] = net.level3_sharpness / len(field)
    penalties = net.partial_penalty * (np.arange(len(fields)) > 0)
    shares = jax.nn.softmax(einsum("...k,fk->...f", log_messages, jnp.asarray(exponents)) - penalties)
    return einsum("...f,fk->...k", shares, jnp.asarray(exponents))


def _through_normalisation(gradient: Array, masses: Array) -> Array:
    """Carries a gradient with respect to m / Σm back to m, along the last axis."""
    total = masses.sum(axis=-1, keepdims=True)
    return (gradient - (gradient * masses).sum(axis=-1, keepdims=True) / total) / total
