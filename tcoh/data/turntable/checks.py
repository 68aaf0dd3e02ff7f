"""Argument checks that the benchmark loaders share."""

import numbers

from tcoh.errors import InputError


def require_integers(*, minimum: int, **arguments: object) -> None:
    """Raises InputError, naming the argument, unless each is a whole number of at least `minimum`."""
    for name, value in arguments.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
            raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
