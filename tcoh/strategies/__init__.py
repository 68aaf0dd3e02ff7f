"""Strategies: stateless functions from a stream of outputs to desired outputs.

A strategy's first argument is the outputs. Any further argument without a default is filled by name: `labels`
by the caller of a supervised strategy, anything else by the learner's evidence. Settings are keyword-only
arguments with defaults, so `functools.partial` changes them.
"""

from tcoh.strategies.memory import sst_m
from tcoh.strategies.paper import fused_history, sst_a, sst_a_delta, sst_a_delta_notc, sst_b, supt, suptr
from tcoh.strategies.smoothing import sst_s, sst_s_causal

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
