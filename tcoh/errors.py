"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable, Sequence

_MOST_NAMED = 3


class InputError(ValueError):
    """A file, flag or setting is wrong. The message names it; the command line prints no traceback."""


class Stopped(Exception):
    """A job has saved its work after SIGTERM."""


def some_of(names: Sequence[str], separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    more = [f"and {len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return separator.join([*names[:_MOST_NAMED], *more])


def unknown_choice(kind: str, given: str, choices: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest valid one and the whole list."""
    valid = list(choices)
    hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(given, valid, n=1))
    return InputError(f"unknown {kind} {given!r}.{hint} Valid choices: {', '.join(valid)}")
