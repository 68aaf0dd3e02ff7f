"""Makes a backbone of a network on the Hugging Face Hub. Only its description and its weights are read."""

import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from tcoh.core.arrays import unit
from tcoh.errors import InputError
from tcoh.features import backbones
from tcoh.features.backbones import BACKBONES, DINOV2, HISTOGRAMS, SCENE, SIGLIP, Backbone, Network
from tcoh.io.pretrained import HubModel, read_config
from tcoh.models import dinov2, mobilenet, siglip

BLENDED = "+histograms"  # After a name, it adds the edges and colours that the default backbone has.
_BUILT_IN = {
    DINOV2.hub.repository: "dinov2-small",
    DINOV2.hub.repository + BLENDED: "auto",
    SIGLIP.hub.repository: "siglip",
}


def hub_backbone(name: str, weights_path: str | Path | None = None) -> Backbone:
    """For `OWNER/NAME`, with any `@REVISION`, and then any `+histograms`."""
    if name in _BUILT_IN:
        return BACKBONES[_BUILT_IN[name]]
    hub, config = read_config(name.removesuffix(BLENDED), weights_path)
    try:
        return from_origin(name, {"kind": "hub", **hub._asdict(), "network": _described(config)})
    except (LookupError, TypeError) as error:
        raise InputError(
            f"{hub.repository} is not DINOv2, SigLIP, or timm's MobileNetV2 or V3, which are the families "
            "that tcoh has. Give another network as an ONNX file, or as package.module:name."
        ) from error


def from_origin(name: str, origin: Mapping[str, Any]) -> Backbone:
    """It needs no network. Equal arguments give the same object, so nothing is compiled twice."""
    return _backbone(name, json.dumps(origin, sort_keys=True))


def _described(config: Mapping[str, Any]) -> dict[str, Any]:
    """The family, and the fields of its Flax module."""
    if config.get("model_type") in ("dinov2", "dinov2_with_registers"):
        fields = {
            "width": config["hidden_size"],
            "depth": config["num_hidden_layers"],
            "num_heads": config["num_attention_heads"],
            "mlp_ratio": config["mlp_ratio"],
            "patch_size": config["patch_size"],
            "position_grid": config["image_size"] // config["patch_size"],
            "registers": config.get("num_register_tokens", 0),
            "gated": config["use_swiglu_ffn"],
        }
        return {"family": "dinov2", "fields": fields}
    if config.get("model_type") == "siglip":
        tower = config["vision_config"]  # It leaves out what is as in the base model.
        names = {
            "width": "hidden_size",
            "depth": "num_hidden_layers",
            "num_heads": "num_attention_heads",
            "hidden": "intermediate_size",
            "patch_size": "patch_size",
        }
        fields = {field: tower[key] for field, key in names.items() if key in tower}
        return {"family": "siglip", "fields": fields, "size": tower.get("image_size", SIGLIP.size)}
    if not mobilenet.ARCHITECTURES.fullmatch(config["architecture"]):
        raise KeyError(config["architecture"])
    inputs = {key: config["pretrained_cfg"][key] for key in ("mean", "std")}
    return {"family": "mobilenet", "fields": {"architecture": config["architecture"]}, **inputs}


@functools.cache
def _backbone(name: str, as_json: str) -> Backbone:
    origin = json.loads(as_json)
    hub, described = HubModel(origin["repository"], origin["revision"]), origin["network"]
    network, of_tokens, widths = _FAMILIES[described["family"]](hub, described)
    join, added = backbones.with_scene, SCENE
    if name.endswith(BLENDED):
        join, added = backbones.with_histograms, HISTOGRAMS
    embeddings, first = functools.partial(join, of_tokens), next(iter(widths))
    return Backbone(
        name, embeddings, widths | added, first, network, network.size, network.sizes, origin=origin
    )


_Family = tuple[Network, Callable[[Array], Array], dict[str, int]]  # With its views, and their widths.


def _dinov2(hub: HubModel, described: Mapping[str, Any]) -> _Family:
    module = dinov2.DinoV2(**described["fields"])
    patch = module.patch_size
    network = DINOV2._replace(
        hub=hub, module=module, size=8 * patch, sizes=range(4 * patch, 32 * patch + 1, patch)
    )
    return network, backbones.token_views, {"dinov2": 2 * module.width, "scene tokens": module.width}


def _siglip(hub: HubModel, described: Mapping[str, Any]) -> _Family:
    module = siglip.ImageTower(**described["fields"])
    size = described["size"] // module.patch_size * module.patch_size
    network = SIGLIP._replace(hub=hub, module=module, size=size, sizes=range(size, size + 1))
    return network, unit, {"features": module.width}


def _mobilenet(hub: HubModel, described: Mapping[str, Any]) -> _Family:
    module = mobilenet.MobileNet(**described["fields"])
    mean, std, width = *(tuple(described[key]) for key in ("mean", "std")), module.channels
    network = Network(hub, module, mobilenet.params_from_checkpoint, 224, range(96, 449), mean, std)
    return network, _map_views, {"features": 2 * width, "scene tokens": width}


def _map_views(maps: Array) -> Array:
    """The mean of the cells stands in for a class token."""
    cells = maps.reshape(len(maps), -1, maps.shape[3])
    return backbones.token_views(jnp.concatenate([cells.mean(axis=1, keepdims=True), cells], axis=1))


_FAMILIES = {"dinov2": _dinov2, "siglip": _siglip, "mobilenet": _mobilenet}
