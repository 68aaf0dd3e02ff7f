"""Strategies by name."""

import functools
from collections.abc import Mapping
from typing import Any

from tcoh.core.seam import Outputs, Strategy, Targets
from tcoh.errors import unknown_choice
from tcoh.plugins import is_plugin, load_plugin, settings_of
from tcoh.strategies import asot, lame, memory, paper, pt_map, smoothing, stata, transductive


def self_taught(outputs: Outputs) -> Targets:
    """Leaves every frame undecided, for a learner that makes its own targets."""
    return Targets(outputs, undecided=True)


def follow_beliefs(outputs: Outputs, beliefs: Outputs) -> Outputs:
    """Desires what SST-P makes of the stream."""
    return beliefs


STRATEGIES: dict[str, Strategy] = {
    "supt": paper.supt,
    "suptr": paper.suptr,
    "sst_b": paper.sst_b,
    "sst_a": paper.sst_a,
    "sst_a_delta": paper.sst_a_delta,
    "sst_a_delta_notc": paper.sst_a_delta_notc,
    "sst_s": smoothing.sst_s,
    "sst_s_causal": smoothing.sst_s_causal,
    "sst_m": memory.sst_m,
    "self_training": paper.sst_a_delta_notc,
    "lame": lame.lame_on_stream,
    "self_taught": self_taught,
}


# Published methods that guess a whole stream's classes. In a config, each has a section of its own.
PEERS: dict[str, Strategy] = {
    "asot": asot.asot,
    "stata": stata.stata,
    "pt_map": pt_map.pt_map,
    "balanced_self_training": transductive.balanced_self_training,
    "label_spreading": transductive.label_spreading,
}
# Padding at the end of a flow changes nothing that these say of the frames before it.
CAUSAL = (
    "supt",
    "suptr",
    "sst_b",
    "sst_a",
    "sst_a_delta",
    "sst_a_delta_notc",
    "self_training",
    "self_taught",
)


def find_strategy(name: str, settings: Mapping[str, Any] = {}) -> Strategy:
    """A built-in strategy with those of the settings that it has, or a user's own with all of them."""
    if is_plugin(name):
        return load_plugin("strategy", name, settings)
    if name not in STRATEGIES:
        raise unknown_choice("strategy", name, STRATEGIES)
    accepted = settings_of(STRATEGIES[name])
    return functools.partial(STRATEGIES[name], **{k: v for k, v in settings.items() if k in accepted})
