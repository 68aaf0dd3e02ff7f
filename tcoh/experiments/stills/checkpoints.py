"""A training in progress, as one MessagePack file: its format, its state, and its results so far."""

import collections
import json
import zlib
from pathlib import Path
from typing import TypeVar

import jax
from flax import serialization

from tcoh.errors import InputError
from tcoh.experiments.protocol import Tables
from tcoh.scale import hosts
from tcoh.storage import write_atomically

FORMAT_VERSION = 1

State = TypeVar("State")


def save(path: Path, state: object, tables: Tables) -> None:
    """Replaces the checkpoint. A kill at any moment leaves the old one or the new one."""
    content = serialization.to_bytes({"state": jax.device_get(state), "tables": json.dumps(tables)})
    wrapped = {"format": FORMAT_VERSION, "crc32": zlib.crc32(content), "content": content}
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, serialization.msgpack_serialize(wrapped))


def restore(path: Path, fresh: State) -> tuple[State, Tables]:
    """The saved state and tables or, with no checkpoint, `fresh` and no rows."""
    packed = hosts.on_writer(lambda: path.read_bytes() if path.exists() else None)
    if packed is None:
        return fresh, collections.defaultdict(list)
    try:
        wrapped = serialization.msgpack_restore(packed)
        if wrapped["format"] <= FORMAT_VERSION:
            if zlib.crc32(wrapped["content"]) != wrapped["crc32"]:
                raise ValueError("wrong checksum")
            saved = serialization.from_bytes({"state": fresh, "tables": ""}, wrapped["content"])
            return saved["state"], collections.defaultdict(list, json.loads(saved["tables"]))
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(f"{path} is damaged. Delete it, and that run will start again.") from error
    raise InputError(f"{path} has format {wrapped['format']}, which needs a newer tcoh")
