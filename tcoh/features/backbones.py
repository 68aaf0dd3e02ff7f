"""The registry of backbones. Saved models hold their keys, so what a name computes must never change."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from tcoh.features import views
from tcoh.models.dinov2 import DinoV2
from tcoh.models.histograms import colour_histograms

Weights = dict[str, Any]

DINOV2_SIZES = range(56, 449, 14)
_DINOV2_SIZE = 112


@dataclasses.dataclass(frozen=True)
class Backbone:
    """A function from frames to keys, and what a model must know about them.

    Attributes:
        keys: Takes the weights, and RGB frames in 0..1.
        views: The parts of a key in order, by name, with their widths. A part whose name starts with `scene`
            describes the place. A backbone with no such part serves SST-M alone.
        size: The default side of a frame.
        sizes: The sides that it takes.
        chunk: Frames encoded at once.
        memory_view: The part that SST-M's memory keeps.
        stranger: A squared distance in that part beyond which two frames show different things.
        pretrained: The name of its weights, if it has any.
    """

    keys: Callable[[Weights, Array], Array]
    views: Mapping[str, int]
    size: int
    sizes: range
    chunk: int
    memory_view: str
    stranger: float
    pretrained: str | None = None


def _tokens(weights: Weights, images: Array) -> Array:
    fitting = images if images.shape[1] in DINOV2_SIZES else views.resized(images, _DINOV2_SIZE)
    return jnp.asarray(DinoV2().apply({"params": weights}, fitting))


def _all_views(weights: Weights, images: Array) -> Array:
    tokens, small = _tokens(weights, images), views.resized(images, views.SMALL_SIDE)
    return jnp.hstack([views.object_tokens(tokens), views.border_tokens(tokens), _fixed_views({}, small)])


def _dinov2_views(weights: Weights, images: Array) -> Array:
    tokens = _tokens(weights, images)
    return jnp.hstack(
        [views.object_tokens(tokens), views.border_tokens(tokens), views.border_colours(images)]
    )


def _fixed_views(_: Weights, images: Array) -> Array:
    return jnp.hstack([views.signed_edges(images), colour_histograms(images), views.border_colours(images)])


def _format_1_histograms(_: Weights, images: Array) -> Array:
    return colour_histograms(images)


def _format_1_dinov2(weights: Weights, images: Array) -> Array:
    """The class token and the mean patch token, each of length 1."""
    tokens = _tokens(weights, images)
    parts = jnp.stack([tokens[:, 0], tokens[:, 1:].mean(axis=1)], axis=1)
    return (parts / jnp.linalg.norm(parts, axis=2, keepdims=True)).reshape(len(images), -1)


_TOKENS = {"dinov2": 768, "scene tokens": 384}
_SCENE = {"scene colours": 209}
_FIXED = {"edges": 768, "colours": 1097, **_SCENE}

BACKBONES = {
    "dinov2+edges+colours": Backbone(
        _all_views, _TOKENS | _FIXED, _DINOV2_SIZE, range(16, 449), 8, "colours", 1.0, "dinov2-small"
    ),
    "dinov2": Backbone(
        _dinov2_views, _TOKENS | _SCENE, _DINOV2_SIZE, DINOV2_SIZES, 8, "dinov2", 1.5, "dinov2-small"
    ),
    "edges+colours": Backbone(_fixed_views, _FIXED, 32, range(16, 129), 64, "colours", 1.0),
    "histograms": Backbone(_format_1_histograms, {"colours": 1097}, 32, range(16, 129), 64, "colours", 1.0),
    "dinov2-small": Backbone(
        _format_1_dinov2, {"dinov2": 768}, _DINOV2_SIZE, DINOV2_SIZES, 8, "dinov2", 1.5, "dinov2-small"
    ),
}

# What each value of --backbone gives a new model.
CHOICES = {"auto": "dinov2+edges+colours", "histograms": "edges+colours", "dinov2-small": "dinov2"}
