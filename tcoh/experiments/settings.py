"""Every config key, with its default and its range. docs/configs.md says what each one means."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from tcoh.learners.hsr import hsr
from tcoh.models.htm import HTM
from tcoh.strategies.registry import STRATEGIES

# Inclusive ranges, by a key's last part. Any other number must be positive.
RANGES = {
    "seed": (0, 2**32 - 1),
    "runs": (1, 10_000),
    "chunk": (0, 10_000),
    "batches": (2, 1000),
    "validation": (0, 1000),
    "mindists": (1, 4),
    "label_weight": (0, 1),
    "self_confidence": (0, 1),
    "step": (0, 1),
    "iterations": (0, 10_000),
    "partial_penalty": (0, math.inf),
    "level2_coincidences": (2, 4096),
    "level3_coincidences": (2, 10_000),
    "winners": (1, 128),
}


def defaults() -> ConfigDict:
    """The settings that a config file starts from. A model's own signature holds its defaults."""
    return ConfigDict(
        {
            "seed": 0,
            "runs": 10,
            "chunk": 0,
            "model": "htm",
            "strategies": ("supt", "sst_a"),
            "data": {"name": "norb", "batches": 10, "mindists": (1,), "validation": 0},
            "strategy": {k: v for each in STRATEGIES.values() for k, v in _keyword_defaults(each).items()},
            "htm": _field_defaults(HTM),
            "hsr": {**_keyword_defaults(hsr), "iterations": 4},
        }
    )


def _keyword_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def _field_defaults(module: Any) -> dict[str, Any]:
    fields = dataclasses.fields(module)
    return {each.name: each.default for each in fields if isinstance(each.default, int | float)}
