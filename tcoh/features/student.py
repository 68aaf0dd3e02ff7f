"""The student and its trunk as backbones, so that they run as any other does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from tcoh.data.footage.source import Pixels
from tcoh.errors import InputError
from tcoh.features.backbones import DINOV2, Backbone, Weights
from tcoh.features.encoder import Encoder
from tcoh.io.pretrained import PRETRAINED, load_pretrained
from tcoh.models import mobilenet
from tcoh.models.student import AXES, FROZEN, SIDE, Student

MIDDLE = (7, 7, 48)  # The shape of the trunk's maps.


def _backbone(name: str, module: Any, width: int) -> Backbone:
    hub, sizes = PRETRAINED["student"], range(SIDE, SIDE + 1)
    network = DINOV2._replace(hub=hub, module=module, weights=mobilenet.params_from_checkpoint, sizes=sizes)
    return Backbone(
        name, lambda _, found: found.reshape(len(found), -1), {name: width}, name, network, SIDE, sizes
    )


_STUDENT = _backbone("student", Student(), AXES + 1)
_TRUNK = _backbone("trunk", mobilenet.MobileNet(stop=FROZEN), int(np.prod(MIDDLE)))


def student_encoder(weights: Weights) -> Encoder:
    return Encoder(_STUDENT, SIDE, weights)


def pretrained_parts(path: Path | None = None) -> tuple[Encoder, Mapping[str, Any]]:
    """The trunk, and the tail's weights. They are downloaded unless the `path` has them."""
    checkpoint, hub = load_pretrained(PRETRAINED["student"], path=path), PRETRAINED["student"]
    expected = jax.eval_shape(
        mobilenet.MobileNet().init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32)
    )
    try:
        layers = mobilenet.params_from_checkpoint(checkpoint)
        jax.tree.map(lambda found, wanted: np.broadcast_to(found, wanted.shape), layers, expected["params"])
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: these are not the weights of {hub.repository}") from error
    trunk = {f"layer_{number}": layers.pop(f"layer_{number}") for number in range(FROZEN)}
    return Encoder(_TRUNK, SIDE, trunk), layers


def shrunk(pixels: Pixels) -> Pixels:
    """To the student's side."""
    if len(pixels) == SIDE:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
