"""Strategies by name, and what each one asks for."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from jaxtyping import Array

from tcoh.errors import InputError, unknown_choice
from tcoh.strategies import memory, paper, smoothing

Strategy = Callable[..., Array]

STRATEGIES: dict[str, Strategy] = {
    strategy.__name__: strategy
    for strategy in (
        paper.supt,
        paper.suptr,
        paper.sst_b,
        paper.sst_a,
        paper.sst_a_delta,
        paper.sst_a_delta_notc,
        smoothing.sst_s,
        smoothing.sst_s_causal,
        memory.sst_m,
    )
} | {"self_training": paper.sst_a_delta_notc}


def find_strategy(name: str, settings: Mapping[str, Any] | None = None) -> Strategy:
    """A built-in strategy, or the function that `module:function` names, with the settings that it takes."""
    if ":" in name:
        try:
            strategy = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"cannot import the strategy {name!r}: {error}") from error
        try:
            needs(strategy)
        except (TypeError, ValueError) as error:
            raise InputError(f"the strategy {name!r} is not a function of the outputs") from error
        return strategy
    if name not in STRATEGIES:
        raise unknown_choice("strategy", name, STRATEGIES)
    accepted = inspect.signature(STRATEGIES[name]).parameters
    return functools.partial(STRATEGIES[name], **{k: v for k, v in (settings or {}).items() if k in accepted})


def needs(strategy: Strategy) -> list[str]:
    """The names of the arguments that a strategy requires beside the outputs."""
    _, *further = inspect.signature(strategy).parameters.values()
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [each.name for each in further if each.default is each.empty and each.kind in named]
