"""The frozen part of a video model: from a frame's pixels to its key."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from jaxtyping import Array, Float

from tcoh.data.footage.source import Pixels
from tcoh.data.pretrained import load_pretrained
from tcoh.errors import InputError, unknown_choice
from tcoh.models.dinov2 import DinoV2, params_from_checkpoint
from tcoh.models.histograms import colour_histograms

Weights = dict[str, Any]


def _histogram_keys(_: Weights, images: Array) -> Array:
    return colour_histograms(images)


def _dinov2_keys(weights: Weights, images: Array) -> Array:
    """The class token and the mean patch token, each of length 1."""
    tokens = jnp.asarray(DinoV2().apply({"params": weights}, images))
    parts = jnp.stack([tokens[:, 0], tokens[:, 1:].mean(axis=1)], axis=1)
    return (parts / jnp.linalg.norm(parts, axis=2, keepdims=True)).reshape(len(images), -1)


@dataclasses.dataclass(frozen=True)
class Backbone:
    """Saved models hold keys, so what a name computes must never change."""

    keys: Callable[[Weights, Array], Array]
    size: int  # The default side of a frame.
    sizes: range
    chunk: int  # Frames encoded at once.
    stranger: float  # A squared distance between keys beyond which two frames show different things.


BACKBONES = {
    "histograms": Backbone(_histogram_keys, 32, range(16, 129), chunk=64, stranger=1.0),
    "dinov2-small": Backbone(_dinov2_keys, 112, range(56, 449, 14), chunk=8, stranger=1.5),
}


@dataclasses.dataclass(frozen=True)
class Encoder:
    """A backbone's name, the side of the frames that it gets, and its weights."""

    backbone: str
    size: int
    weights: Weights

    @property
    def chunk(self) -> int:
        return BACKBONES[self.backbone].chunk

    @property
    def stranger(self) -> float:
        return BACKBONES[self.backbone].stranger

    @property
    def features(self) -> int:
        """The length of a key."""
        frame = jax.ShapeDtypeStruct((1, self.size, self.size, 3), jnp.uint8)
        return _encode.eval_shape(self.backbone, self.weights, frame).shape[1]

    def __call__(self, frames: Sequence[Pixels], chunk: int) -> Float[np.ndarray, "time feature"]:
        """The keys of at most `chunk` frames. Fewer are padded, so that nothing is compiled again."""
        return np.asarray(_encode(self.backbone, self.weights, pad_rows(np.stack(frames), chunk)))[
            : len(frames)
        ]


def make_encoder(backbone: str, size: int | None = None, weights_path: str | None = None) -> Encoder:
    """Checks the choices, and downloads pretrained weights unless `weights_path` has them."""
    if backbone not in BACKBONES:
        raise unknown_choice("--backbone", backbone, BACKBONES)
    size, sizes = BACKBONES[backbone].size if size is None else size, BACKBONES[backbone].sizes
    if size not in sizes:
        raise InputError(f"--size for {backbone} must be one of {sizes[0]}, {sizes[1]}, ..., {sizes[-1]}")
    if backbone == "histograms":
        if weights_path:
            raise InputError("--weights needs a pretrained --backbone")
        return Encoder(backbone, size, {})
    checkpoint = load_pretrained(backbone, path=weights_path)
    try:
        encoder = Encoder(backbone, size, jax.device_put(params_from_checkpoint(checkpoint)))
        _ = encoder.features
    except (KeyError, ValueError, FlaxError) as error:
        raise InputError(f"{weights_path}: these are not the weights of {backbone}") from error
    return encoder


def pad_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """Adds rows of zeros, up to `count` in all."""
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


@functools.partial(jax.jit, static_argnums=0)
def _encode(backbone: str, weights: Weights, pixels: Array) -> Array:
    return BACKBONES[backbone].keys(weights, pixels / 255)
