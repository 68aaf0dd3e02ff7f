"""The frozen part of a model: from a frame's pixels to its key."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from jaxtyping import Array, Float

from tcoh.data.files.pretrained import load_pretrained
from tcoh.data.footage.source import Pixels
from tcoh.errors import InputError, unknown_choice
from tcoh.features.backbones import BACKBONES, CHOICES, Weights
from tcoh.models.dinov2 import params_from_checkpoint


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
        """The length of a key. Working it out also checks the weights' shapes."""
        frame = jax.ShapeDtypeStruct((1, self.size, self.size, 3), jnp.uint8)
        return _encode.eval_shape(self.backbone, self.weights, frame).shape[1]

    @property
    def views(self) -> dict[str, slice]:
        """Where each view lies in a key."""
        widths = BACKBONES[self.backbone].views
        ends = itertools.accumulate(widths.values())
        return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}

    @property
    def memory_view(self) -> slice:
        return self.views[BACKBONES[self.backbone].memory_view]

    @functools.cached_property
    def digest(self) -> bytes:
        """The same for two encoders that give the same keys."""
        digest = hashlib.sha256(f"{self.backbone} {self.size}".encode())
        for leaf in jax.tree.leaves(self.weights):
            digest.update(np.asarray(leaf).tobytes())
        return digest.digest()

    def __call__(self, frames: Sequence[Pixels], chunk: int) -> Float[np.ndarray, "time feature"]:
        """The keys of at most `chunk` frames. Fewer are padded, so that nothing is compiled again."""
        keys = _encode(self.backbone, self.weights, pad_rows(np.stack(frames), chunk))
        return np.asarray(keys)[: len(frames)]


def make_encoder(choice: str, size: int | None = None, weights_path: str | None = None) -> Encoder:
    """Checks the flags' values, and downloads pretrained weights unless `weights_path` has them."""
    if choice not in CHOICES:
        raise unknown_choice("--backbone", choice, CHOICES)
    name = CHOICES[choice]
    backbone = BACKBONES[name]
    size, sizes = backbone.size if size is None else size, backbone.sizes
    if size not in sizes:
        raise InputError(f"--size for {choice} must be one of {sizes[0]}, {sizes[1]}, ..., {sizes[-1]}")
    if not backbone.pretrained:
        if weights_path:
            raise InputError("--weights needs a pretrained --backbone")
        return Encoder(name, size, {})
    checkpoint = load_pretrained(backbone.pretrained, path=weights_path)
    try:
        encoder = Encoder(name, size, jax.device_put(params_from_checkpoint(checkpoint)))
        _ = encoder.features
    except (KeyError, ValueError, FlaxError) as error:
        raise InputError(f"{weights_path}: these are not the weights of {backbone.pretrained}") from error
    return encoder


def pad_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """Adds rows of zeros, up to `count` in all."""
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


@functools.partial(jax.jit, static_argnums=0)
def _encode(backbone: str, weights: Weights, pixels: Array) -> Array:
    return BACKBONES[backbone].keys(weights, pixels / 255)
