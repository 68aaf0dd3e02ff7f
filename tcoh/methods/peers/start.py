"""Supervised training of a CNN with batch norm on the labelled batch."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tcoh.methods.backprop import Variables

Images = Float[Array, "time height width"]
Labels = Int[Array, " time"]


def train_cnn(
    model: nn.Module,
    key: PRNGKeyArray,
    images: Images,
    labels: Labels,
    *,
    steps: int = 800,
    minibatch: int = 40,
    learning_rate: float = 0.01,
    weight_decay: float = 0.05,
    label_smoothing: float = 0.1,
    shift: int = 2,
    flip: bool = True,
    lighting: float = 0.2,
) -> Variables:
    """Initialises the model and fits it to jittered frames by AdamW, with warm-up and cosine decay.

    `shift`, `flip` and `lighting` go to `jitter`.
    """
    images, labels = jnp.asarray(images), jnp.asarray(labels)
    schedule = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 10, steps)
    optimizer = optax.adamw(schedule, weight_decay=weight_decay)

    def step(carry: tuple[Variables, optax.OptState], key: PRNGKeyArray) -> tuple[Any, None]:
        variables, optimizer_state = carry
        rows_key, jitter_key = jax.random.split(key)
        rows = jax.random.randint(rows_key, (minibatch,), 0, len(labels))
        views = jitter(jitter_key, images[rows], shift=shift, flip=flip, lighting=lighting)

        def loss(params: Any) -> tuple[Array, Variables]:
            logits, statistics = training_logits(model, {**variables, "params": params}, views)
            return smoothed_cross_entropy(logits, labels[rows], label_smoothing), statistics

        gradients, statistics = jax.grad(loss, has_aux=True)(variables["params"])
        changes, optimizer_state = optimizer.update(gradients, optimizer_state, variables["params"])
        params = optax.apply_updates(variables["params"], changes)
        return ({"params": params, **statistics}, optimizer_state), None

    @jax.jit
    def train(key: PRNGKeyArray) -> Variables:
        init_key, steps_key = jax.random.split(key)
        variables = model.init(init_key, images[:1])
        start = (variables, optimizer.init(variables["params"]))
        return jax.lax.scan(step, start, jax.random.split(steps_key, steps))[0][0]

    return train(key)


def training_logits(model: nn.Module, variables: Variables, images: Images) -> tuple[Array, Variables]:
    """Logits under the batch's own statistics, and the `batch_stats` collection moved toward them."""
    return model.apply(variables, images, train=True, mutable=["batch_stats"])


def smoothed_cross_entropy(logits: Float[Array, "time classes"], labels: Labels, smoothing: float) -> Array:
    """The mean cross-entropy to labels mixed with a share `smoothing` of the uniform distribution."""
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[1]), smoothing)
    return optax.softmax_cross_entropy(logits, targets).mean()


def jitter(key: PRNGKeyArray, images: Images, *, shift: int, flip: bool, lighting: float) -> Images:
    """A random view of each frame.

    Args:
        key: Decides the views.
        images: The frames.
        shift: The longest move along each axis, in pixels. Edge pixels fill the gap.
        flip: Whether half of the frames are mirrored, left to right.
        lighting: Contrast is scaled by up to exp(±lighting), and brightness moved by up to ±lighting / 2.
    """
    count, height, width = images.shape
    move, mirror, light = jnp.split(jax.random.uniform(key, (5, count, 1)), [2, 3])
    down, right = jnp.floor(move * (2 * shift + 1)).astype(int) - shift
    rows = jnp.clip(jnp.arange(height) - down, 0, height - 1)
    columns = jnp.clip(jnp.arange(width) - right, 0, width - 1)
    columns = jnp.where(flip & (mirror[0] < 0.5), columns[:, ::-1], columns)
    views = jax.vmap(lambda image, rows, columns: image[rows][:, columns])(images, rows, columns)

    log_contrast, brightness = lighting * (2 * light[..., None] - 1)
    mean = views.mean(axis=(1, 2), keepdims=True)
    return views + jnp.expm1(log_contrast) * (views - mean) + brightness / 2
