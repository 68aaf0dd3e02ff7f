"""Parses one subcommand's absl flags."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from tcoh.errors import InputError
from tcoh.storage import user_path

if TYPE_CHECKING:  # It loads JAX, which --help should not wait for.
    from tcoh.experiments.config.reading import Experiment


def parse(
    defined: flags.FlagValues, usage: str, arguments: Sequence[str], *, least: int = 0, most: float = math.inf
) -> list[str]:
    """Fills `defined` and returns the positional arguments. `--help` prints the usage and exits."""
    if {"-h", "--help"} & set(arguments):
        helps = {
            name: str(defined[name].help).partition(";\n")[0] for name in defined
        }  # Less absl's own note.
        described = [flags.text_wrap(f"--{name}: {text}", indent="    ") for name, text in helps.items()]
        print(usage, *described, sep="\n")
        raise SystemExit(0)
    synopsis = f"usage: {usage.splitlines()[0]}"
    try:
        positional = defined(["tcoh", *arguments])[1:]
    except flags.Error as error:
        raise InputError(f"{error}\n{synopsis}") from error
    if len(positional) > most:
        raise InputError(f"unexpected argument {positional[int(most)]!r}\n{synopsis}")
    if len(positional) < least:
        raise InputError(f"too few arguments\n{synopsis}")
    return positional


def parse_experiment_flags(
    given: flags.FlagValues, usage: str, arguments: Sequence[str], folder: str
) -> tuple["Experiment", Path | None]:
    """Returns the config with its overrides, and any --data_dir. `folder` names a flag that is required."""
    flags.DEFINE_string("config", None, "A name from `tcoh configs`, or a YAML file.", flag_values=given)
    flags.DEFINE_string("data_dir", None, "Where the data set is. Default: download it.", flag_values=given)
    overrides = {each[2:].partition("=")[0] for each in arguments if each.startswith("--config.")}
    for name in overrides:
        flags.DEFINE_string(name, None, "Overrides a setting.", flag_values=given)
    parse(given, usage, arguments, most=0)
    require(given, "config", folder)

    from tcoh.experiments.config.reading import load_experiment

    changes = {name.removeprefix("config."): given[name].value for name in overrides}
    data_dir = user_path(given.data_dir) if given.data_dir else None
    return load_experiment(given.config, changes), data_dir


def path_or_url(name: str) -> Path | str:
    """A URL stays text, as a `Path` would lose one of its slashes."""
    return name.rstrip("/") if "://" in name else user_path(name)


def require(defined: flags.FlagValues, *names: str) -> None:
    """Refuses a flag that is missing or empty."""
    for name in names:
        if not defined[name].value:
            raise InputError(f"--{name} is required: {defined[name].help}")
