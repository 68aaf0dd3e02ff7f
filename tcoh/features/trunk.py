"""Cuts DINOv2 into a frozen trunk, which encodes each frame once, and a tail that can be tuned."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array

from tcoh.core.arrays import batched, pad_rows
from tcoh.data.footage.source import Pixels
from tcoh.errors import InputError
from tcoh.features import views
from tcoh.features.backbones import Network, Weights
from tcoh.features.encoder import Encoder
from tcoh.features.relighting import varied
from tcoh.methods.network_tuning import Tail, Trunk

_CHUNK, _MOST_BYTES = 16, 8e9


def tail_of(encoder: Encoder, blocks: int) -> tuple[Tail, Weights]:
    """The function of the last `blocks`, and their weights."""
    network, first = _cut(encoder, blocks)
    names = ["final_norm", *(f"block_{first + number}" for number in range(blocks))]

    def tail(weights: Weights, tokens: Array) -> Array:
        return views.object_tokens(network.module.apply({"params": weights}, tokens, first, method="rest"))

    return tail, {name: encoder.weights[name] for name in names}


def trunks_of(
    encoder: Encoder, pixels: Callable[[int], Pixels], count: int, *, blocks: int, augmented: int
) -> Trunk:
    """Of `count` frames: each as it is, and `augmented` times in another light and framing."""
    (network, first), (tail, own) = _cut(encoder, blocks), tail_of(encoder, blocks)
    side = encoder.size if encoder.size in network.sizes else network.size

    def encode(weights: Weights, frames: Array) -> Trunk:
        images = network.normalised(views.resized(frames / np.float32(255), side))
        tokens = network.module.apply({"params": weights}, images, until=first).astype(np.float16)
        return Trunk(tokens, tail({name: weights[name] for name in own}, tokens.astype(np.float32)))

    def view(row: int, number: int) -> Pixels:
        return varied(pixels(row), np.random.default_rng([row, number])) if number else pixels(row)

    compiled = functools.partial(jax.jit(encode), jax.device_put(encoder.weights))
    shapes = jax.eval_shape(compiled, pixels(0)[None])
    if (size := count * (1 + augmented) * 2 * shapes.tokens.size) > _MOST_BYTES:
        raise InputError(
            f"tuning the network would hold {size / 1e9:.0f} GB of tokens, and the limit is "
            f"{_MOST_BYTES / 1e9:.0f}. Lower trunk.augmented or backbone.size, or use less footage."
        )
    trunk = Trunk._make(np.empty((count, 1 + augmented, *part.shape[1:]), part.dtype) for part in shapes)
    for chunk in batched(np.ndindex(count, 1 + augmented), _CHUNK):
        encoded = compiled(pad_rows(np.stack([view(*place) for place in chunk]), _CHUNK))
        for whole, part in zip(trunk, encoded, strict=True):
            whole[tuple(np.transpose(chunk))] = np.asarray(part)[: len(chunk)]
    return trunk


def _cut(encoder: Encoder, blocks: int) -> tuple[Network, int]:
    network = encoder.backbone.network
    if not (network and network.is_dinov2):
        raise InputError(
            f"the model network tunes DINOv2, so backbone.name cannot be {encoder.backbone.name}"
        )
    if blocks > network.module.depth:
        raise InputError(f"trunk.blocks is {blocks}, but the backbone has only {network.module.depth}")
    return network, network.module.depth - blocks
