"""Makes a backbone of a user's own function, or of an ONNX file."""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from tcoh.errors import InputError
from tcoh.features import views
from tcoh.features.backbones import SCENE, Backbone
from tcoh.onnx.foreign import ForeignGraph
from tcoh.plugins import load_plugin, needs

SIZES = range(8, 1025)
CHUNK = 8
MOST_FEATURES = 20_000
_GRAPH_SIDE = 224  # For a file that takes any.
_PROJECTIONS, _TOLERANCE = 4, 0.02  # Another processor rounds differently.
_border_colours = jax.jit(views.border_colours)


def code_backbone(name: str, size: int | None, arguments: Mapping[str, Any] = {}) -> Backbone:
    """The function gets `[CHUNK, size, size, 3]` in 0..1, and does its own normalising."""
    function = load_plugin("backbone", name, arguments)
    if missing := needs(function):
        raise InputError(f"the backbone {name} needs a value for its argument {missing[0]}")
    file = getattr(inspect.getmodule(getattr(function, "func", function)), "__file__", None)
    code = ascii(arguments).encode() + (Path(file).read_bytes() if file else b"")
    return _backbone(name, "code", function, checked_size(name, size, views.SMALL_SIDE, SIZES), code)


def graph_backbone(name: str, size: int | None, content: bytes) -> Backbone:
    """For the `content` of an ONNX file."""
    graph = ForeignGraph(name, content)
    sizes = range(graph.side, graph.side + 1) if graph.side else SIZES
    return _backbone(name, "onnx", graph, checked_size(name, size, graph.side or _GRAPH_SIDE, sizes), b"")


def checked_size(name: str, size: int | None, default: int, sizes: range) -> int:
    if (size := default if size is None else size) not in sizes:
        allowed = f"one of {sizes[0]}, {sizes[1]}, ..., {sizes[-1]}" if len(sizes) > 1 else sizes[0]
        raise InputError(f"--size, or backbone.size, for {name} must be {allowed}")
    return size


def as_recorded(backbone: Backbone, origin: Mapping[str, Any]) -> Backbone:
    """Refuses one that no longer gives the features that a model was made with."""
    found, recorded = (np.array(one["probe"]) for one in (backbone.origin, origin))
    if backbone.views["features"] != origin["width"] or not (
        np.linalg.norm(found - recorded)
        <= _TOLERANCE * np.linalg.norm(recorded - recorded.mean(axis=0)) + 1e-5 * np.linalg.norm(recorded)
    ):
        raise InputError(
            f"the backbone {backbone.name} no longer gives the features that this model was made with. "
            "Restore its code and its weights, or fit again."
        )
    assert isinstance(backbone.embeddings, functools.partial)
    embeddings = functools.partial(backbone.embeddings, scale=origin["scale"])
    return dataclasses.replace(backbone, embeddings=embeddings, scale=origin["scale"], origin=origin)


def _backbone(
    name: str, kind: str, function: Callable[[np.ndarray], Any], size: int, code: bytes
) -> Backbone:
    """Its features of some test cards are its fingerprint, and give it the scale of the built-in views."""

    def features(images: Array | np.ndarray) -> np.ndarray:
        try:
            found = np.asarray(function(np.array(images)), np.float32)
        except InputError:
            raise
        except Exception as error:  # It is the user's code.
            raise InputError(f"the backbone {name} failed on frames of {size} px: {error!r}") from error
        if found.shape[:1] != images.shape[:1] or not found.size or not np.isfinite(found).all():
            raise InputError(
                f"the backbone {name} must give finite features for each frame. For {len(images)} frames it "
                f"gave shape {found.shape}, with {np.sum(~np.isfinite(found))} numbers that are not finite."
            )
        return found.reshape(len(images), -1)

    def embeddings(images: Array, _: None, scale: float) -> Any:
        return np.hstack([scale * features(images), _border_colours(images)])

    probed = features(_test_cards(size))
    width, spread = probed.shape[1], probed.astype(float).var(axis=0).sum() ** 0.5
    if width > MOST_FEATURES:
        raise InputError(
            f"the backbone {name} gives {width:,} features. Pool them to {MOST_FEATURES:,} at most."
        )
    scale = float(2 ** -np.round(np.log2(spread))) if spread else 1.0
    probe = probed @ np.sin(np.arange(width * _PROJECTIONS) ** 2).reshape(width, -1)
    return Backbone(
        name,
        functools.partial(embeddings, scale=scale),
        {"features": width, **SCENE},
        "features",
        size=size,
        sizes=SIZES,
        compiled=False,
        origin={"kind": kind, "width": width, "scale": scale, "probe": probe.tolist()},
        scale=scale,
        version=hashlib.sha256(probed.tobytes() + code).hexdigest(),
    )


def _test_cards(size: int) -> np.ndarray:
    """Waves of colour, from coarse to fine. A saved model has their features, so they must not change."""
    card, down, across, channel = np.ogrid[1 : CHUNK + 1, :size, :size, 1:4]
    phases = 1.6**card * (np.sin(card * channel) * down + np.cos(2 * card) * across) * 2 / size
    return (0.5 + 0.2 * np.sin(card**2 * channel) + 0.3 * np.sin(phases + card * channel)).astype(np.float32)
