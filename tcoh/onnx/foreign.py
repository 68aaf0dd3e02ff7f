"""Runs a user's ONNX file as a function from frames to features."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tcoh.errors import InputError
from tcoh.onnx.runtime import open_session, run_each

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


class ForeignGraph:
    """It has one input of RGB images, with the channels first or last, and its first output is the features.

    Attributes:
        side: That of the images, or 0 if it takes any.
    """

    def __init__(self, name: str, content: bytes) -> None:
        import onnx

        try:
            if any(
                map(onnx.external_data_helper.uses_external_data, _tensors(onnx.load_from_string(content)))
            ):
                raise ValueError("it names other files")  # A model that is shared must not read the user's.
            self._session = open_session(content, threads=1)
            metadata = self._session.get_modelmeta().custom_metadata_map
            self._mean, self._std = (
                np.broadcast_to(np.array(json.loads(metadata.get(key, unset)), np.float32), 3)
                for key, unset in (("mean", "0"), ("std", "1"))
            )
        except Exception as error:  # ONNX Runtime's errors have no base class.
            raise InputError(f"{name}: not an ONNX file that can be run ({error}).") from error
        given, *others = self._session.get_inputs() or [None]
        shape = [length if isinstance(length, int) else 0 for length in given.shape] if given else []
        self._channels_first = shape[1:2] == [3]
        sides = set(shape[2:] if self._channels_first else shape[1:3]) - {0}
        if (
            others
            or len(shape) != 4
            or shape[0] > 1
            or 3 not in shape[1::2]
            or len(sides) > 1
            or given.type not in _TYPES
        ):
            found = ", ".join(f"{one.type} {one.shape}" for one in self._session.get_inputs()) or "none"
            raise InputError(
                f"{name} must take one square RGB image, of floats or bytes, as [1, 3, side, side] or "
                f"[1, side, side, 3]. Its inputs: {found}."
            )
        self.side, self._type = max(sides, default=0), _TYPES[given.type]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """From [frame, side, side, 3] in 0..1. Maps, as [frame, channel, row, column], are averaged."""
        scaled = (255 * images).round() if self._type is np.uint8 else (images - self._mean) / self._std
        arranged = scaled.transpose(0, 3, 1, 2) if self._channels_first else scaled
        found = run_each(self._session, list(np.ascontiguousarray(arranged, self._type))).astype(np.float32)
        if found.ndim == 3:  # Tokens.
            return found.mean(axis=1)
        return found.mean(axis=(2, 3) if self._channels_first else (1, 2)) if found.ndim == 4 else found


def read_graph(path: Path) -> bytes:
    """With any weights that lie in files beside it."""
    import onnx

    try:
        return onnx.load(path, format="protobuf").SerializeToString()
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file.") from error
    except Exception as error:  # From Protobuf, from ONNX's checker, or from the system.
        raise InputError(f"{path}: not an ONNX file of under 2 GB ({error}).") from error


def _tensors(message: Any) -> Iterator[Any]:
    """At any depth: in attributes, in branches and in functions too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field in message.DESCRIPTOR.fields:
        if field.message_type and (field.is_repeated or message.HasField(field.name)):
            parts = getattr(message, field.name)
            for part in parts if field.is_repeated else [parts]:
                yield from _tensors(part)
