"""What more than one peer needs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray


def entropy(logits: Float[Array, "time classes"]) -> Float[Array, " time"]:
    """The entropy of each row's softmax, in nats."""
    return -(jax.nn.softmax(logits) * jax.nn.log_softmax(logits)).sum(axis=-1)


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
