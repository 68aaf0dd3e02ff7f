"""What more than one peer needs."""

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, path_aware_map
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tcoh.methods.trainer import Variables


def entropy(logits: Float[Array, "time classes"]) -> Float[Array, " time"]:
    """The entropy of each row's softmax, in nats."""
    return -(jax.nn.softmax(logits) * jax.nn.log_softmax(logits)).sum(axis=-1)


def norms_only(optimizer: optax.GradientTransformation, variables: Variables) -> optax.GradientTransformation:
    """It then moves only the batch norms' scales and biases."""
    layers = {path[:-1] for path in flatten_dict(variables["batch_stats"])}
    frozen = path_aware_map(lambda path, _: path[:-1] not in layers, variables["params"])
    return optax.selective_transform(optimizer, freeze_mask=frozen)


def shuffled_minibatches(
    key: PRNGKeyArray, count: int, minibatch: int, passes: int
) -> Int[Array, "step row"]:
    """Row numbers for some passes over a flow, each in a fresh order, in equal steps of at most `minibatch`.

    Where the steps do not divide the flow, the first rows of a pass fill up its last step.
    """
    steps = -(-count // minibatch)
    size = -(-count // steps)
    orders = jax.vmap(lambda key: jax.random.permutation(key, count))(jax.random.split(key, passes))
    return orders[:, jnp.arange(steps * size) % count].reshape(-1, size)
