"""A user's own strategy, learner or backbone, named as `package.module:name`."""

import functools
import inspect
import os
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from tcoh.errors import InputError, unknown_choice

TRUSTED = "TCOH_BACKBONE"  # A variable with the code that models may run, between commas.
_trusted: set[str] = set()
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def is_plugin(name: str) -> bool:
    return ":" in name


def trust(name: str) -> None:
    """Notes that the user has named this code."""
    _trusted.add(name)


def is_trusted(name: str) -> bool:
    return name in _trusted or name in map(str.strip, os.environ.get(TRUSTED, "").split(","))


def load_plugin(kind: str, name: str, arguments: Mapping[str, Any], given: int = 1) -> Callable[..., Any]:
    """Imports a function that takes `given` arguments by position, and binds its keyword `arguments`."""
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's code.
        hint = ". Is its folder in PYTHONPATH?" if isinstance(error, ModuleNotFoundError) else ""
        raise InputError(f"cannot import the {kind} {name!r}: {error}{hint}") from error
    try:
        signature = inspect.signature(function)
        signature.bind_partial(*range(given))
    except (TypeError, ValueError) as error:
        raise InputError(f"the {kind} {name!r} is not a function of the right arguments: {error}") from error
    for key in arguments:
        try:
            signature.bind_partial(*range(given), **{key: None})
        except TypeError as error:
            raise unknown_choice(f"argument of {name}", key, list(signature.parameters)[given:]) from error
    return functools.partial(function, **arguments) if arguments else function


def needs(function: Callable[..., Any], given: int = 1) -> list[str]:
    """What a function declares that it needs: its arguments with no default, after the first `given`."""
    further = list(inspect.signature(function).parameters.values())[given:]
    return [
        parameter.name
        for parameter in further
        if parameter.default is parameter.empty and parameter.kind in _NAMED
    ]


def settings_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Its keyword-only arguments that have a default."""
    parameters = inspect.signature(function).parameters.values()
    return {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is not parameter.empty
    }
