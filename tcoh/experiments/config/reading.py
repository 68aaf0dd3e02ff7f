"""Reads config files and applies overrides. A mistyped key or a value out of range is an error."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict
from ruamel.yaml import YAML, YAMLError

from tcoh.errors import InputError, unknown_choice
from tcoh.experiments.config.settings import RANGES, SWEEPABLE, defaults

_PACKAGE = Path(__file__).parents[1]
_MOST_POINTS = 1000
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "a name"}


class Experiment(NamedTuple):
    """A config, any named cases that each change some of its dotted keys, and any swept keys' values."""

    config: ConfigDict
    cases: dict[str, dict[str, Any]]
    sweep: dict[str, tuple[float, ...]]

    def resolved(self) -> dict[str, ConfigDict]:
        """The whole config of each case. With no cases there is one, whose name is empty."""
        return {name: with_overrides(self.config, each) for name, each in (self.cases or {"": {}}).items()}

    def points(self) -> dict[str, dict[str, float]]:
        """Each combination of the swept values, by name. With no sweep there is one, which is empty."""
        points = [
            dict(zip(self.sweep, each, strict=True)) for each in itertools.product(*self.sweep.values())
        ]
        return {" ".join(f"{key}={value}" for key, value in point.items()): point for point in points}

    def to_dict(self) -> dict[str, Any]:
        """What `parse_experiment` reads."""
        extras = {"cases": self.cases, "sweep": self.sweep}
        return self.config.to_dict() | {name: each for name, each in extras.items() if each}


def shipped_configs() -> dict[str, Path]:
    """The configs that come with tcoh: inside the package in a wheel, beside it in a checkout."""
    folder = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_experiment(name_or_file: str, overrides: Mapping[str, Any] | None = None) -> Experiment:
    """Resolves a shipped config or a YAML file. Overrides have dotted keys, and values as text or typed.

    An override holds in every case. The override `cases` picks cases by name, and `sweep.KEY` sweeps a key.
    """
    shipped = shipped_configs()
    path = shipped.get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise unknown_choice("config", name_or_file, [*shipped, "or the path of a YAML file"])
    try:
        # Unlike PyYAML, this refuses a repeated key, and reads `on` and `no` as text.
        config, cases, sweep = parse_experiment(YAML(typ="safe", pure=True).load(path))
    except (YAMLError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    overrides = dict(overrides or {})
    chosen = _as_list(overrides.pop("cases", list(cases)))
    if cases and not chosen:
        raise InputError(f"cases must name one or more of: {', '.join(cases)}")
    for name in chosen:
        if name not in cases:
            raise unknown_choice("case", name, cases)
    cases = {name: {k: v for k, v in cases[name].items() if k not in overrides} for name in chosen}
    sweep = {key: values for key, values in sweep.items() if key not in overrides}
    for key in [key for key in overrides if key.startswith("sweep.")]:
        sweep[key.removeprefix("sweep.")] = overrides.pop(key)
    config = with_overrides(config, overrides)
    return Experiment(config, cases, _checked_sweep(config, sweep))


def parse_experiment(written: Any) -> Experiment:
    """Checks the content of a config file. Keys that it leaves out take their defaults."""
    if not isinstance(written, dict):
        raise InputError("expected lines of the form `key: value`")
    written = dict(written)
    cases, sweep = written.pop("cases", None) or {}, written.pop("sweep", None) or {}
    config = with_overrides(defaults(), written)
    if not isinstance(sweep, dict):
        raise InputError("under `sweep`, expected lines of the form `key: [value, value]`")
    if not isinstance(cases, dict) or not all(isinstance(each or {}, dict) for each in cases.values()):
        raise InputError("under `cases`, expected lines of the form `name: {key: value}`")
    checked = {}
    for name, changes in cases.items():
        values = flatten(with_overrides(config, changes or {}).to_dict())
        checked[str(name)] = {key: values[key] for key in flatten(changes or {})}
    return Experiment(config, checked, _checked_sweep(config, flatten(sweep)))


def with_overrides(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """A locked copy with some values changed. Keys may be nested or dotted."""
    known = flatten(defaults().to_dict())
    changed = ConfigDict(config.to_dict()).lock()
    for key, value in flatten(overrides).items():
        if key not in known:
            raise unknown_choice("config key", key, known)
        changed.update_from_flattened_dict({key: _checked(key, value, known[key])})
    return changed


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


def _checked_sweep(config: ConfigDict, sweep: Mapping[str, Any]) -> dict[str, tuple[float, ...]]:
    if sweep and config.experiment != "incremental":
        raise InputError(f"the experiment {config.experiment} has no sweep. Use `cases` instead.")
    for key in sweep:
        if key not in SWEEPABLE:
            raise InputError(f"{unknown_choice('key to sweep', key, SWEEPABLE)}. `cases` can vary any key.")
    checked = {key: _checked(key, sweep[key], (1.0,)) for key in sorted(sweep)}
    if (points := math.prod(map(len, checked.values()))) > _MOST_POINTS:
        raise InputError(f"the sweep has {points:,} points, and the limit is {_MOST_POINTS:,}")
    return checked


def _checked(key: str, value: Any, default: Any) -> Any:
    """The value in the type of its default, within its range."""
    if isinstance(default, tuple):
        items = tuple(_checked(key, item, default[0]) for item in _as_list(value))
        if not items or len(set(items)) < len(items):
            raise InputError(f"{key} must list one or more values, each once, not {value!r}")
        return items
    kind, converted = type(default), None
    if value is not None:
        with contextlib.suppress(ValueError):
            converted = _BOOLEANS.get(str(value).lower()) if kind is bool else kind(str(value))
    if converted is None:
        raise InputError(f"{key} must be {_EXPECTED[kind]}, not {value!r}")
    if kind in (int, float):
        low, high = RANGES.get(key.rpartition(".")[2], (math.ulp(0), math.inf))
        if not (low <= converted <= high and math.isfinite(converted)):
            limits = "positive" if low == math.ulp(0) else f"from {low} to {high}"
            raise InputError(f"{key} must be {limits}, not {value}")
    return converted


def _as_list(value: Any) -> list[Any]:
    """Takes a list, or text such as `a,b`, `[a, b]` or `('a', 'b')`."""
    if isinstance(value, list | tuple):
        return list(value)
    items = (item.strip(" '\"") for item in str(value).strip(" []()").split(","))
    return [item for item in items if item]
