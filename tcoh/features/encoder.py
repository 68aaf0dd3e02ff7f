"""The frozen part of a model: from a frame's pixels to its key."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from jaxtyping import Array, Float

from tcoh.arrays import pad_rows
from tcoh.data.files.pretrained import load_pretrained
from tcoh.errors import InputError, unknown_choice
from tcoh.features import own_backbone, views
from tcoh.features.backbones import BACKBONES, SIGLIP, Backbone, Weights
from tcoh.plugins import is_plugin

Keys = Float[np.ndarray, "time feature"]


@dataclasses.dataclass(frozen=True)
class Encoder:
    """A backbone, the side of the frames that it gets, and its weights."""

    backbone: Backbone
    size: int
    weights: Weights

    @property
    def is_light(self) -> bool:
        """Whether encoding a frame is quicker than looking it up."""
        return self.backbone.compiled and not self.backbone.network

    @property
    def chunk(self) -> int:
        """Frames encoded at once."""
        if (
            self.backbone.network is SIGLIP
        ):  # One frame fills a CPU, and padding a lone photo would cost seconds.
            return 2
        return 64 if self.is_light else own_backbone.CHUNK

    @property
    def features(self) -> int:
        """The length of a key. Working it out also checks the weights' shapes."""
        frame = jax.ShapeDtypeStruct((1, self.size, self.size, 3), jnp.uint8)
        return _compiled_keys.eval_shape(self.backbone, self.size, self.weights, frame).shape[1]

    @property
    def views(self) -> dict[str, slice]:
        """Where each view lies in a key."""
        widths = self.backbone.views
        ends = itertools.accumulate(widths.values())
        return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}

    @property
    def memory_view(self) -> slice:
        return self.views[self.backbone.memory_view]

    @functools.cached_property
    def digest(self) -> bytes:
        """The same for two encoders that give the same keys."""
        digest = hashlib.sha256(f"{self.backbone.name} {self.size}".encode())
        for leaf in jax.tree.leaves(self.weights):
            digest.update(np.asarray(leaf).tobytes())
        return digest.digest()

    def without_scene(self, keys: Keys) -> Keys:
        """The views that describe the object."""
        return np.hstack([keys[:, part] for name, part in self.views.items() if not name.startswith("scene")])

    def __call__(self, frames: Sequence[np.ndarray], chunk: int) -> Keys:
        """The keys of at most `chunk` square RGB frames, in bytes or in 0..1.

        Fewer are padded, so that nothing is compiled again.
        """
        encode = _compiled_keys if self.backbone.compiled else keys_of
        padded = pad_rows(np.stack(frames), chunk, "edge")
        return np.asarray(encode(self.backbone, self.size, self.weights, padded))[: len(frames)]


def make_encoder(
    name: str, size: int | None = None, weights_path: str | None = None, arguments: Mapping[str, Any] = {}
) -> Encoder:
    """For a name in the registry, or a user's `package.module:name` with its keyword `arguments`.

    It downloads pretrained weights unless `weights_path` has them.
    """
    if not is_plugin(name) and name not in BACKBONES:
        raise unknown_choice("backbone", name, BACKBONES)
    known = BACKBONES.get(name)
    default, sizes = (known.size, known.sizes) if known else (views.SMALL_SIDE, own_backbone.SIZES)
    if (size := default if size is None else size) not in sizes:
        allowed = f"one of {sizes[0]}, {sizes[1]}, ..., {sizes[-1]}" if len(sizes) > 1 else sizes[0]
        raise InputError(f"--size, or backbone.size, for {name} must be {allowed}")
    if known and arguments:
        raise InputError(f"the backbone {name} takes no argument {next(iter(arguments))}")
    backbone = known or own_backbone.own_backbone(name, size, arguments)
    if not (network := backbone.network):
        if weights_path:
            raise InputError("--weights needs a pretrained --backbone")
        return Encoder(backbone, size, {})
    checkpoint = load_pretrained(network.name, path=weights_path, prefix=network.prefix)
    try:
        encoder = Encoder(backbone, size, jax.device_put(network.weights(checkpoint)))
        _ = encoder.features
    except (KeyError, ValueError, FlaxError) as error:
        raise InputError(f"{weights_path}: these are not the weights of {network.name}") from error
    return encoder


def keys_of(backbone: Backbone, size: int, weights: Weights, pixels: Any) -> Array:
    images = views.resized(pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels, size)
    return backbone.keys(images, backbone.network and backbone.network.tokens(weights, images))


_compiled_keys = jax.jit(keys_of, static_argnums=(0, 1))
