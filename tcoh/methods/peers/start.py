"""The network that the peers start from: supervised training on the labelled batch."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tcoh.methods.trainer import Loss, Variables, smoothed_cross_entropy, train

Frames = Float[Array, "time height width"] | Float[Array, "time feature"]
Labels = Int[Array, " time"]


def train_start(
    model: nn.Module,
    key: PRNGKeyArray,
    images: Frames,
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
    dropout: float = 0.2,
) -> Variables:
    """Initialises the model and fits it to jittered frames by AdamW, with warm-up and cosine decay.

    The last four settings go to `jitter`.
    """
    images, labels = jnp.asarray(images), jnp.asarray(labels)
    schedule = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 10, steps)
    optimizer = optax.adamw(schedule, weight_decay=weight_decay)

    def loss(variables: Variables, key: PRNGKeyArray) -> Loss:
        rows_key, jitter_key = jax.random.split(key)
        rows = jax.random.randint(rows_key, (minibatch,), 0, len(labels))
        views = jitter(jitter_key, images[rows], shift=shift, flip=flip, lighting=lighting, dropout=dropout)
        (_, logits), statistics = look(model, variables, views)
        return Loss(smoothed_cross_entropy(logits, labels[rows], label_smoothing), statistics)

    @jax.jit
    def fit(key: PRNGKeyArray) -> Variables:
        init_key, steps_key = jax.random.split(key)
        return train(optimizer, loss, model.init(init_key, images[:1]), jax.random.split(steps_key, steps))[0]

    return fit(key)


def look(model: nn.Module, variables: Variables, frames: Frames) -> Any:
    """Embeddings and logits under the batch's own statistics, and `batch_stats` moved toward those."""

    def both(net: Any) -> tuple[Array, Array]:
        embeddings = net.embedding(frames, train=True)
        return embeddings, net.head(embeddings)

    return model.apply(variables, method=both, mutable=["batch_stats"])


def jitter(
    key: PRNGKeyArray, images: Frames, *, shift: int, flip: bool, lighting: float, dropout: float
) -> Frames:
    """A random view of each frame.

    Args:
        key: Decides the views.
        images: Grey frames, or their features.
        shift: The longest move along each axis, in pixels. Edge pixels fill the gap.
        flip: Whether half of the frames are mirrored, left to right.
        lighting: Contrast is scaled by up to exp(±lighting), and brightness moved by up to ±lighting / 2.
        dropout: The share of a feature vector that is dropped. It stands in for the other three.
    """
    if images.ndim == 2:
        return images * jax.random.bernoulli(key, 1 - dropout, images.shape) / (1 - dropout)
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
