"""From what a user names, or a model's file records, to an encoder."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from flax.errors import FlaxError

from tcoh.errors import InputError, some_of, unknown_choice
from tcoh.features import hub, own_backbone
from tcoh.features.backbones import BACKBONES, STORED, Backbone, Weights, with_views
from tcoh.features.encoder import Encoder
from tcoh.io.pretrained import load_pretrained
from tcoh.io.storage import user_path
from tcoh.onnx.foreign import read_graph
from tcoh.plugins import TRUSTED, is_plugin, is_trusted

# Arrays of a checkpoint that its features do not depend on.
_IDLE = ("mask_token", "position_ids", "num_batches_tracked", "classifier.", "conv_head.")
_OTHERS = "A backbone can also be OWNER/NAME on Hugging Face, FILE.onnx, or package.module:name."


def kind_of(name: str, setting: str = "backbone") -> str:
    """`built in`, `onnx`, `hub` or `code`. An error names the `setting`."""
    if name in BACKBONES:
        return "built in"
    if name.lower().endswith(".onnx"):
        return "onnx"
    if "/" in name or is_plugin(name):
        return "hub" if "/" in name else "code"
    raise InputError(f"{unknown_choice(setting, name, BACKBONES)}. {_OTHERS}")


def make_encoder(
    name: str, size: int | None = None, weights_path: str | None = None, arguments: Mapping[str, Any] = {}
) -> Encoder:
    """It downloads pretrained weights unless `weights_path` has them. `arguments` are for a user's code."""
    kind, weights = kind_of(name), Weights()
    if arguments and kind != "code":
        raise InputError(f"the backbone {name} takes no argument {next(iter(arguments))}")
    if kind == "onnx":
        weights = {"graph": np.frombuffer(content := read_graph(path := user_path(name)), np.uint8)}
        backbone = own_backbone.graph_backbone(path.name, size, content)
    elif kind == "code":
        backbone = own_backbone.code_backbone(name, size, arguments)
    else:
        backbone = BACKBONES.get(name) or hub.hub_backbone(name, weights_path)
    size = own_backbone.checked_size(name, size, backbone.size, backbone.sizes)
    if not (network := backbone.network):
        if weights_path:
            raise InputError("--weights needs a pretrained --backbone")
        return Encoder(backbone, size, weights)
    checkpoint = _Checkpoint(load_pretrained(network.hub, path=weights_path, prefix=network.prefix))
    where, repository = weights_path or name, network.hub.repository
    try:
        encoder = Encoder(backbone, size, jax.device_put(network.weights(checkpoint)))
        if weights_path or backbone.origin:
            _ = encoder.features
    except (KeyError, ValueError, TypeError, FlaxError) as error:
        raise InputError(f"{where}: these are not the weights of {repository}") from error
    unused = [array for array in checkpoint if array not in checkpoint.used]
    unused = [array for array in unused if not any(part in array for part in _IDLE)]
    unused += ["embeddings.register_tokens"] * (
        "registers" in encoder.weights and not network.module.registers
    )
    if unused:
        raise InputError(f"{where}: {repository} has no place for {some_of(unused)}")
    return encoder


def record_of(encoder: Encoder) -> dict[str, Any]:
    """What a model's file says of it."""
    backbone = encoder.backbone
    return {
        "backbone": backbone.name,
        **({"origin": backbone.origin} if backbone.origin else {}),
        "views": list(encoder.views),
        "size": encoder.size,
        "encoder_sha256": encoder.digest.hex(),
    }


def recorded_encoder(record: Mapping[str, Any], weights: Weights, loaded: Iterable[Encoder] = ()) -> Encoder:
    """With the `weights` from the model's file, those of an encoder that is `loaded`, or the Hub's.

    It imports no code that the user has not named.
    """
    backbone = with_views(_recorded_backbone(record, weights), tuple(record["views"]))
    encoder = Encoder(backbone, record["size"], jax.device_put(weights) if backbone.network else weights)
    if shared := shared_encoder(encoder, digest := record["encoder_sha256"], loaded):
        return shared
    if not (network := backbone.network):
        return encoder
    if weights:
        if encoder.features != backbone.width:  # Tracing the network checks its weights.
            raise ValueError("wrong shapes")
        return encoder
    name, advice = (
        network.hub.repository,
        "`tcoh pack`, on a computer where the model opens, puts them into its file.",
    )
    try:
        weights = network.weights(load_pretrained(network.hub, prefix=network.prefix))
    except InputError as error:
        raise InputError(f"it needs the weights of {name}. {advice}\n{error}") from error
    if (encoder := dataclasses.replace(encoder, weights=jax.device_put(weights))).digest.hex() != digest:
        raise InputError(f"the cached weights of {name} are not those that it was made with. {advice}")
    return encoder


def shared_encoder(wanted: Encoder, digest: str, loaded: Iterable[Encoder]) -> Encoder | None:
    """One of those that are `loaded`, or one with its weights, if that gives the `digest`."""

    def identity(encoder: Encoder) -> tuple[Any, ...]:
        return encoder.backbone.name, encoder.backbone.views, encoder.backbone.origin, encoder.size

    alike = [other for other in loaded if other.backbone.network is wanted.backbone.network]
    same = [other for other in alike if identity(other) == identity(wanted)]
    lent = [dataclasses.replace(wanted, weights=other.weights) for other in alike if other.backbone.network]
    return next((encoder for encoder in [*same, *lent] if encoder.digest.hex() == digest), None)


def _recorded_backbone(record: Mapping[str, Any], weights: Weights) -> Backbone:
    name, origin = record["backbone"], record.get("origin", {})
    match origin.get("kind"):
        case "hub":
            return hub.from_origin(name, origin)
        case "onnx":
            content = np.asarray(weights["graph"]).tobytes()
            return own_backbone.as_recorded(
                own_backbone.graph_backbone(name, record["size"], content), origin
            )
        case "code" if is_trusted(name):
            return own_backbone.as_recorded(own_backbone.code_backbone(name, record["size"]), origin)
        case "code":
            raise InputError(
                f"this model's backbone is the Python code {name!a}, which its file may not run by itself. "
                f"If you trust that code, set the variable {TRUSTED} to its name, or give that to "
                "`tcoh.load` as `backbone`."
            )
        case None if name in STORED:
            return STORED[name]
    raise InputError(f"this model's backbone, {name}, needs a newer tcoh.")


class _Checkpoint(collections.UserDict[str, np.ndarray]):
    """Notes which arrays were `used`."""

    used: frozenset[str] = frozenset()

    def __getitem__(self, name: str) -> np.ndarray:
        self.used |= {name}
        return self.data[name]
