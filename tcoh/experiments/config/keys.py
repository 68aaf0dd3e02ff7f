"""Dotted keys: how they are listed, picked and read."""

from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from tcoh.errors import InputError

Point = Mapping[str, Any]  # Values that stand in for a config's, by dotted key. They may be traced.
AS_CONFIGURED: Point = {}


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""

    def leaves(prefix: str, branch: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in branch.items():
            if isinstance(value, Mapping):
                yield from leaves(f"{prefix}{key}.", value)
            else:
                yield f"{prefix}{key}", value

    flat = {}
    for key, value in leaves("", nested):
        if key in flat:
            raise InputError(f"{key} is given twice")
        flat[key] = value
    return flat


def keys_under(config: ConfigDict, *names: str) -> frozenset[str]:
    """The config's keys that are among the names, or in a section that is."""
    sections = tuple(f"{name}." for name in names)
    return frozenset(key for key in flatten(config.to_dict()) if f"{key}.".startswith(sections))


def section(config: ConfigDict, name: str, point: Point = AS_CONFIGURED) -> dict[str, Any]:
    """The values in one section, with those of a point in their places. A section may be absent."""
    values = config.get(name, ConfigDict()).to_dict()
    return values | {key.removeprefix(f"{name}."): point[key] for key in point if key.startswith(f"{name}.")}


def arguments_section(plugin: str) -> str:
    """Where the keyword arguments of `package.module:name` are."""
    return f"arguments.{plugin.rpartition(':')[2]}"
