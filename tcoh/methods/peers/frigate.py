"""The classifier that Frigate trains on a frozen MobileNetV2. It learns nothing from unlabelled frames."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from tcoh.core.seam import Learner
from tcoh.methods.backprop import class_probabilities
from tcoh.methods.peers.start import Labels
from tcoh.methods.trainer import Loss, Variables, descend

Features = Float[Array, "time feature"]
_MINIBATCH = 16


class FrigateHead(nn.Module):
    """128 hidden units, with dropout, on the mean of the network's last maps."""

    classes: int

    @nn.compact
    def __call__(self, features: Features, *, train: bool = False) -> Float[Array, "time classes"]:
        hidden = nn.relu(nn.Dense(128, kernel_init=nn.initializers.glorot_uniform())(features))
        hidden = nn.Dropout(0.3, deterministic=not train)(hidden)
        return nn.Dense(self.classes, kernel_init=nn.initializers.glorot_uniform())(hidden)


def frigate(
    key: PRNGKeyArray,
    features: Features,
    labels: Labels,
    classes: int,
    *,
    learning_rate: float = 0.001,
    epochs: int = 50,
) -> tuple[Learner, Variables]:
    """Adam, in minibatches of 16. Padding comes last, with the label -1."""
    predict = functools.partial(class_probabilities, FrigateHead(classes))
    learner = Learner(predict, lambda state, _features, _desired: state)
    return learner, _trained(key, features, labels, classes, learning_rate, epochs)


@functools.partial(jax.jit, static_argnums=3)
def _trained(
    key: PRNGKeyArray, features: Features, labels: Labels, classes: int, learning_rate: float, epochs: int
) -> Variables:
    model, optimizer, count = FrigateHead(classes), optax.adam(learning_rate), (labels >= 0).sum()
    steps, (init_key, order_key, dropout_key) = -(-count // _MINIBATCH), jax.random.split(key, 3)

    def step(number: Array, state: tuple[Variables, optax.OptState]) -> tuple[Variables, optax.OptState]:
        ranks = jax.random.uniform(jax.random.fold_in(order_key, number // steps), labels.shape)
        rows = jnp.argsort(ranks + (labels < 0))[
            (number % steps * _MINIBATCH + jnp.arange(_MINIBATCH)) % count
        ]
        rngs = {"dropout": jax.random.fold_in(dropout_key, number)}

        def loss(variables: Variables) -> Loss:
            logits: Array = model.apply(variables, features[rows], train=True, rngs=rngs)  # type: ignore[assignment]
            return Loss(optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean())

        return descend(optimizer, loss, *state)[:2]

    variables = model.init(init_key, features[:1])
    return jax.lax.fori_loop(0, epochs * steps, step, (variables, optimizer.init(variables["params"])))[0]
