"""A video model, and its file. docs/videos.md describes the format."""

import dataclasses
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import flatten_dict, unflatten_dict

from tcoh.errors import InputError
from tcoh.guard import Health
from tcoh.learners.memory import Memory, MemorySettings
from tcoh.learners.memory.state import Entries, Metric, empty_memory
from tcoh.storage import check_writable, write_atomically
from tcoh.video.encoders import BACKBONES, Encoder

FORMAT_VERSION = 1
_HEADER = "tcoh_model"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    TypeError,
    NotImplementedError,
    RuntimeError,
    OSError,
    FlaxError,
)


class Knowledge(NamedTuple):
    """All that tuning changes, and so all that undoing it restores.

    Attributes:
        classes: Their names, in the order of the memory's values.
        memory: The learner's state.
        best: The best health that the guard has seen since labels were last added.
    """

    classes: tuple[str, ...]
    memory: Memory
    best: Health | None = None


@dataclasses.dataclass(frozen=True)
class VideoModel:
    """A frozen encoder and a memory, with the memory as it was before the last tuning."""

    encoder: Encoder
    settings: MemorySettings
    knowledge: Knowledge
    previous: Knowledge | None = None


def save_model(model: VideoModel, path: Path) -> None:
    """Writes a zip of arrays, atomically. The header is one of them, as JSON."""
    header: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "backbone": model.encoder.backbone,
        "size": model.encoder.size,
        "settings": dataclasses.asdict(model.settings),
    }
    arrays: dict[str, Any] = {"weights": model.encoder.weights}
    for name, knowledge in (("knowledge", model.knowledge), ("previous", model.previous)):
        if knowledge:
            memory, best = knowledge.memory, knowledge.best and [float(each) for each in knowledge.best]
            header[name] = {"classes": knowledge.classes, "best": best}
            arrays[name] = {
                **memory._asdict(),
                "entries": memory.entries._asdict(),
                "metric": memory.metric._asdict(),
            }
    buffer = io.BytesIO()
    np.savez(
        buffer, allow_pickle=False, **{_HEADER: np.array(json.dumps(header))}, **flatten_dict(arrays, sep="/")
    )
    write_atomically(path, buffer.getvalue())


def load_model(path: Path) -> VideoModel:
    """Reads a model. The zip's checksums and the arrays' shapes expose damage."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file. `tcoh fit` makes one.")
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                # NumPy can stop reading a member before its checksum is reached.
                if damaged := zipfile.ZipFile(file).testzip():
                    raise ValueError(damaged)
                header = json.loads(stored[_HEADER].item())
                if header["format"] > FORMAT_VERSION:
                    raise InputError(
                        f"{path}: this model has format {header['format']}, and needs a newer tcoh."
                    )
                arrays = {name: jax.device_put(stored[name]) for name in stored if name != _HEADER}
            return _assemble(path, header, unflatten_dict(arrays, sep="/"))
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{path}: this file is damaged, or is not a tcoh model.") from error


def check_model_path(path: Path) -> None:
    """Refuses a place where a model cannot be saved, or would replace a file of another kind."""
    check_writable(path)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if _HEADER.encode() not in file.read(64):  # The name of the zip's first member.
                raise InputError(f"{path} exists and is not a tcoh model. Choose another --out.")


def _assemble(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> VideoModel:
    if header["backbone"] not in BACKBONES:
        raise InputError(f"{path}: this model's backbone, {header['backbone']}, needs a newer tcoh.")
    encoder = Encoder(header["backbone"], header["size"], arrays.get("weights", {}))
    settings, features = MemorySettings(**header["settings"]), encoder.features

    def knowledge(name: str) -> Knowledge:
        parts, classes, best = arrays[name], tuple(header[name]["classes"]), header[name]["best"]
        memory = Memory(
            **{**parts, "entries": Entries(**parts["entries"]), "metric": Metric(**parts["metric"])}
        )
        expected = jax.eval_shape(lambda: empty_memory(features, len(classes), settings))
        if jax.tree.map(np.shape, memory) != jax.tree.map(np.shape, expected):
            raise ValueError("wrong shapes")
        return Knowledge(classes, memory, best and Health(*jnp.array(best)))

    return VideoModel(
        encoder, settings, knowledge("knowledge"), knowledge("previous") if "previous" in header else None
    )
