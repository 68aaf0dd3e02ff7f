"""Reads a config file, applies the overrides, and expands its cases and its sweep."""

import io
import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict
from ruamel.yaml import YAML, YAMLError

from tcoh.errors import InputError, unknown_choice
from tcoh.experiments.config.keys import flatten
from tcoh.experiments.config.settings import DEFAULTS, KIND_DEFAULTS, TRACED
from tcoh.experiments.config.values import as_list, checked, checked_choices, with_overrides

_PACKAGE = Path(__file__).parents[2]
_MOST_POINTS = 1000


class Experiment(NamedTuple):
    """What a job runs."""

    config: ConfigDict  # Every key's value.
    cases: dict[str, dict[str, Any]]  # Each changes some dotted keys.
    sweep: dict[str, tuple[Any, ...]]  # The values of each swept key.
    overridden: frozenset[str] = frozenset()  # The keys that were set from outside its file.
    as_written: "Experiment | None" = None  # The file's own experiment, before those.

    def resolved(self) -> dict[str, ConfigDict]:
        """The whole config of each case, at each value of the swept keys that need a program of their own."""
        return {name: config for case in self.cases or [""] for name, config in self.of_case(case).items()}

    def of_case(self, case: str) -> dict[str, ConfigDict]:
        config = with_overrides(self.config, self.cases.get(case, {}))
        return {
            f"{case} {name}".strip(): with_overrides(config, point)
            for name, point in self._grid(False).items()
        }

    def points(self) -> dict[str, dict[str, Any]]:
        """Each combination of the other swept values, by name. With none there is one, which is empty."""
        return self._grid(True)

    def _grid(self, traced: bool) -> dict[str, dict[str, Any]]:
        batched = {"incremental": TRACED, "places": ("seed",)}.get(self.config.experiment, ())
        return grid({key: values for key, values in self.sweep.items() if (key in batched) == traced})


def grid(choices: Mapping[str, tuple[Any, ...]]) -> dict[str, dict[str, Any]]:
    """Every combination of the keys' values, under a name such as `a=1 b=2`."""
    if (count := math.prod(map(len, choices.values()))) > _MOST_POINTS:
        raise InputError(f"{', '.join(choices)} make {count:,} points, and the limit is {_MOST_POINTS:,}")
    points = [
        dict(zip(choices, combination, strict=True)) for combination in itertools.product(*choices.values())
    ]

    def text(value: Any) -> str:
        return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)

    return {" ".join(f"{key}={text(value)}" for key, value in point.items()): point for point in points}


def defaults(kind: str) -> ConfigDict:
    """What a config of one kind of experiment starts from."""
    if kind not in KIND_DEFAULTS:
        raise unknown_choice("experiment", kind, KIND_DEFAULTS)
    return with_overrides(ConfigDict(), DEFAULTS | {"experiment": kind} | KIND_DEFAULTS[kind])


def shipped_configs() -> dict[str, Path]:
    """The configs that come with tcoh: inside the package in a wheel, beside it in a checkout."""
    folder = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_experiment(name_or_file: str, overrides: Mapping[str, Any] | None = None) -> Experiment:
    """Resolves a shipped config or a YAML file. Overrides have dotted keys, and values as text or typed.

    An override holds in every case. The override `cases` picks cases by name, and `sweep.KEY` sweeps a key.
    """
    shipped, overrides = shipped_configs(), {k: _typed(k, v) for k, v in (overrides or {}).items()}
    path = shipped.get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise unknown_choice("config", name_or_file, [*shipped, "or the path of a YAML file"])
    start = defaults(overrides["experiment"]) if "experiment" in overrides else None
    try:
        content = _read_yaml(path)
        as_written, (config, cases, sweep, *_) = parse_experiment(content), parse_experiment(content, start)
    except (YAMLError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    chosen = as_list(overrides.pop("cases", list(cases)))
    if cases and not chosen:
        raise InputError(f"cases must name one or more of: {', '.join(cases)}")
    for name in chosen:
        if name not in cases:
            raise unknown_choice("case", name, cases)
    cases = {name: {k: v for k, v in cases[name].items() if k not in overrides} for name in chosen}
    swept = {
        key.removeprefix("sweep."): overrides.pop(key) for key in [*overrides] if key.startswith("sweep.")
    }
    sweep = _checked_sweep({key: values for key, values in sweep.items() if key not in overrides} | swept)
    return Experiment(with_overrides(config, overrides), cases, sweep, frozenset(overrides), as_written)


def parse_experiment(written: Any, start: ConfigDict | None = None) -> Experiment:
    """Checks the content of a config file. Keys that it leaves out take their defaults."""
    if not isinstance(written, dict):
        raise InputError("expected lines of the form `key: value`")
    written = dict(written)
    cases, sweep = written.pop("cases", None) or {}, written.pop("sweep", None) or {}
    config = with_overrides(
        start or defaults(str(written.get("experiment", DEFAULTS["experiment"]))), written
    )
    if not isinstance(sweep, dict):
        raise InputError("under `sweep`, expected lines of the form `key: [value, value]`")
    if not isinstance(cases, dict) or not all(isinstance(case or {}, dict) for case in cases.values()):
        raise InputError("under `cases`, expected lines of the form `name: {key: value}`")
    cases = {
        str(name): {k: checked(k, v) for k, v in flatten(changes or {}).items()}
        for name, changes in cases.items()
    }
    return Experiment(config, cases, _checked_sweep(flatten(sweep)), frozenset(flatten(written)))


def _checked_sweep(sweep: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    choices = {key: checked_choices(key, sweep[key]) for key in sorted(sweep)}
    grid(choices)
    return choices


def _read_yaml(source: Path | str) -> Any:
    # It refuses a repeated key, and reads `on` and `no` as text.
    return YAML(typ="safe", pure=True).load(source)


def _typed(key: str, value: Any) -> Any:
    """A user's own argument has no default to give its type, so a flag's text is read as YAML."""
    if not isinstance(value, str) or "arguments" not in key.split(".")[:2]:
        return value
    try:
        return _read_yaml(value if key.startswith("arguments.") or value.startswith("[") else f"[{value}]")
    except YAMLError as error:
        raise InputError(f"{key} must be a number, text or a list, not {value!r}") from error


def yaml_text(config: Mapping[str, Any]) -> str:
    """A config file, with its keys in their order."""
    YAML().dump(config, text := io.StringIO())
    return text.getvalue()
