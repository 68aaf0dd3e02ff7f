"""Strategies: stateless functions from a stream of outputs to what a learner should make of it.

A strategy's first argument is the outputs. It declares anything else that it needs as an argument with no
default: `labels`, `features`, `key`, or a part of the learner's evidence. Settings are keyword-only arguments
with defaults, so `functools.partial` changes them.

A strategy returns `Targets`, or an array if every frame has weight 1. The names here all give an array, as
the papers' equations do, so that they compose. Configs and commands use the weighted forms in the submodules.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from tcoh.seam import Outputs, Targets
from tcoh.strategies import memory, paper
from tcoh.strategies.paper import fused_history, sst_b, supt, suptr
from tcoh.strategies.smoothing import sst_s, sst_s_causal


def _as_array(strategy: Callable[..., Targets]) -> Callable[..., Outputs]:
    @functools.wraps(strategy, assigned=("__name__", "__qualname__", "__doc__"))
    def desired(outputs: Outputs, *arguments: Any, **named: Any) -> Outputs:
        targets = strategy(outputs, *arguments, **named)
        return jnp.where(targets.arrays()[2][:, None], 0, targets.blended(outputs)).astype(outputs.dtype)

    return desired


sst_a = _as_array(paper.sst_a)
sst_a_delta = _as_array(paper.sst_a_delta)
sst_a_delta_notc = _as_array(paper.sst_a_delta_notc)
sst_m = _as_array(memory.sst_m)

__all__ = [
    "fused_history",
    "sst_a",
    "sst_a_delta",
    "sst_a_delta_notc",
    "sst_b",
    "sst_m",
    "sst_s",
    "sst_s_causal",
    "supt",
    "suptr",
]
