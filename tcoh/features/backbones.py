"""The built-in backbones. Saved models hold embeddings, so what one computes must never change."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tcoh.core.arrays import unit
from tcoh.features import views
from tcoh.io.pretrained import PRETRAINED, HubModel
from tcoh.models import dinov2, siglip
from tcoh.models.histograms import colour_histograms, gradient_histograms

Weights = dict[str, Any]


class Network(NamedTuple):
    """A pretrained network, and the input that it was trained on."""

    hub: HubModel  # Where its weights are.
    module: Any  # A Flax module from normalised frames to tokens, to maps, or to one embedding.
    # Makes the module's `params` of the downloaded arrays.
    weights: Callable[[Mapping[str, np.ndarray]], Weights]
    size: int  # The side to which a frame is scaled, unless it has one of the `sizes`.
    sizes: range  # The sides that it takes.
    mean: tuple[float, float, float]  # Taken from each RGB channel, in 0..1.
    std: tuple[float, float, float]  # Then divides it.
    prefix: str = ""  # That of its arrays in the download.

    @property
    def is_dinov2(self) -> bool:
        return isinstance(self.module, dinov2.DinoV2)

    def normalised(self, images: Array) -> Array:
        # Spelt out along a row: ONNX Runtime broadcasts three numbers at a time very slowly.
        mean, std = (
            np.tile(np.array(triple, np.float32), (images.shape[2], 1)) for triple in (self.mean, self.std)
        )
        return (images - mean) / std

    def tokens(self, weights: Weights, images: Array) -> Array:
        fitting = images if images.shape[1] in self.sizes else views.resized(images, self.size)
        return self.module.apply({"params": weights}, self.normalised(fitting))


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """A function from frames to embeddings, and what a model must know about them."""

    name: str  # As a model file has it.
    embeddings: Callable[[Array, Any], Array]  # Takes RGB frames in 0..1, and the network's tokens or None.
    # The parts of an embedding in order, by name, with their widths. A part whose name starts with `scene`
    # describes the place.
    views: Mapping[str, int]
    memory_view: str  # The part that an experiment gives to SST-M's memory.
    network: Network | None = None  # Its pretrained part, if it has one.
    size: int = 32  # The default side of a frame.
    sizes: range = range(16, 129)  # The sides that it takes.
    # Whether `embeddings` goes through `jax.jit`. A user's own function need not be JAX.
    compiled: bool = True
    # What a model's file needs besides the name, as JSON, if it is not built in.
    origin: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    scale: float = 1.0  # A power of 2, by which a user's own features have been multiplied.
    version: str = ""  # It changes with a user's own code, so that the cache notices.

    @property
    def width(self) -> int:
        """The length of an embedding."""
        return sum(self.views.values())

    @property
    def parts(self) -> dict[str, slice]:
        """Where each view lies in an embedding."""
        ends = itertools.accumulate(self.views.values())
        return {name: slice(end - self.views[name], end) for name, end in zip(self.views, ends, strict=True)}


def with_histograms(of_tokens: Callable[[Any], Array], images: Array, tokens: Array) -> Array:
    return jnp.hstack([of_tokens(tokens), _fixed_views(views.resized(images, views.SMALL_SIDE), None)])


def with_scene(of_tokens: Callable[[Any], Array], images: Array, tokens: Array) -> Array:
    return jnp.hstack([of_tokens(tokens), views.border_colours(images)])


def token_views(tokens: Array) -> Array:
    return jnp.hstack([views.object_tokens(tokens), views.border_tokens(tokens)])


def _fixed_views(images: Array, _: None) -> Array:
    return jnp.hstack([views.signed_edges(images), colour_histograms(images), views.border_colours(images)])


def _grey_views(images: Array, _: None) -> Array:
    red, green, blue = jnp.moveaxis(images, -1, 0)
    grey = green + 0.299 * (red - green) + 0.114 * (blue - green)  # A grey frame stays exactly as it is.
    return jnp.hstack([gradient_histograms(grey), views.border_colours(images)])


def _mean_tokens(_: Array, tokens: Array) -> Array:
    """The class token and the mean patch token, each of length 1."""
    return jnp.hstack([unit(tokens[:, 0]), unit(tokens[:, 1:].mean(axis=1))])


DINOV2 = Network(
    PRETRAINED["dinov2-small"],
    dinov2.DinoV2(),
    dinov2.params_from_checkpoint,
    size=112,
    sizes=range(56, 449, 14),
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
)
SIGLIP = Network(
    PRETRAINED["siglip"],
    siglip.ImageTower(),
    siglip.image_params,
    size=224,
    sizes=range(224, 225),
    mean=(0.5, 0.5, 0.5),
    std=(0.5, 0.5, 0.5),
    prefix="vision_model.",
)
SCENE = {"scene colours": 209}
_TOKENS = {"dinov2": 768, "scene tokens": 384}
HISTOGRAMS = {"edges": 768, "colours": 1097, **SCENE}
_DINOV2_ALONE = ("dinov2", DINOV2, DINOV2.size, DINOV2.sizes)
_all_views, _token_views, _pooled_views = (
    functools.partial(with_histograms, token_views),
    functools.partial(with_scene, token_views),
    functools.partial(with_scene, unit),
)

# By the names that `--backbone`, `backbone.name` and `embed` take.
BACKBONES = {
    "auto": Backbone(
        "dinov2+edges+colours", _all_views, _TOKENS | HISTOGRAMS, "colours", DINOV2, 112, range(16, 449)
    ),
    "dinov2-small": Backbone("dinov2", _token_views, _TOKENS | SCENE, *_DINOV2_ALONE),
    "siglip": Backbone(
        "siglip", _pooled_views, {"features": 768, **SCENE}, "features", SIGLIP, 224, SIGLIP.sizes
    ),
    "histograms": Backbone("edges+colours", _fixed_views, HISTOGRAMS, "colours"),
    "gradients": Backbone("gradients", _grey_views, {"features": 900, **SCENE}, "features"),
}
# Saved models can have these too.
_RETIRED = (
    Backbone("histograms", lambda images, _: colour_histograms(images), {"colours": 1097}, "colours"),
    Backbone("dinov2-small", _mean_tokens, {"dinov2": 768}, *_DINOV2_ALONE),
)
STORED = {backbone.name: backbone for backbone in (*BACKBONES.values(), *_RETIRED)}


def with_views(whole: Backbone, views: tuple[str, ...]) -> Backbone:
    """A saved model may keep only some of them."""
    return whole if views == tuple(whole.views) else _narrowed(whole, views)


@functools.cache
def _narrowed(whole: Backbone, views: tuple[str, ...]) -> Backbone:
    def embeddings(images: Array, tokens: Any) -> Array:
        every_view = whole.embeddings(images, tokens)
        return jnp.hstack([every_view[:, whole.parts[view]] for view in views])

    kept = {view: whole.views[view] for view in views}
    return dataclasses.replace(whole, embeddings=embeddings, views=kept)
