"""Parses one subcommand's absl flags."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from tcoh.errors import InputError


def parse(
    defined: flags.FlagValues, usage: str, arguments: Sequence[str], *, least: int = 0, most: float = math.inf
) -> list[str]:
    """Fills `defined` and returns the positional arguments. `--help` prints the usage and exits."""
    if {"-h", "--help"} & set(arguments):
        described = [flags.text_wrap(f"--{name}: {defined[name].help}", indent="    ") for name in defined]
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


def user_path(name: str) -> Path:
    """Expands the `~` that a shell leaves after `--flag=`. `Path.expanduser` would fail on a file `~old`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def require(defined: flags.FlagValues, *names: str) -> None:
    """Refuses a flag that is missing or empty."""
    for name in names:
        if not defined[name].value:
            raise InputError(f"--{name} is required: {defined[name].help}")
