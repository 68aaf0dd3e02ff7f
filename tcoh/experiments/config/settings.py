"""Every config key, with its default and its range. docs/configs.md says what each one means."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from tcoh.experiments.incremental.hard_streams import StreamSettings
from tcoh.experiments.incremental.starts import PEERS
from tcoh.experiments.stills.baseline import BaselineSettings
from tcoh.guard import Guard
from tcoh.methods.htm.hsr import hsr
from tcoh.methods.lenet7.training import lenet_learner, train_lenet
from tcoh.methods.ma_dnn.augmentation import Augmentation
from tcoh.methods.ma_dnn.losses import ConsistencySettings, MemoryLossSettings
from tcoh.methods.ma_dnn.training import TrainingSettings
from tcoh.methods.peers.start import train_cnn
from tcoh.methods.sst_m import MemorySettings
from tcoh.models.cnn import SmallCNN
from tcoh.models.convnet import ConvNet13
from tcoh.models.htm import HTM
from tcoh.models.lenet import LeNet7
from tcoh.strategies.registry import STRATEGIES

_SHARES = """label_weight self_confidence step familiar agreement coherence floor doubt drift collapse decay
    label_smoothing frozen blank noisy held_out unknown wrong_frames wrong_clips
    rate ramp hold average_decay"""
# Inclusive ranges, by a key's last part. Any other number must be positive.
RANGES = {
    "seed": (0, 2**32 - 1),
    "runs": (1, 10_000),
    "chunk": (0, 10_000),
    "batches": (2, 1000),
    "unlabelled_batches": (0, 1000),
    "clip_length": (0, 1000),
    "validation": (0, 1000),
    "mindists": (1, 4),
    "iterations": (1, 10_000),
    "capacity": (4, 100_000),
    "open_clips": (0, 5000),
    "neighbours": (1, 64),
    "sharpness": (0, 60),
    "shift": (0, 16),
    "dropout": (0, 0.99),
    "pretraining_steps": (0, 10**7),
    "jittered": (8, 10**6),
    "stay": (0.001, 0.9999),
    **dict.fromkeys(
        ["partial_penalty", "consistency", "lag", "skew", "lighting", "weight_decay"], (0, math.inf)
    ),
    **dict.fromkeys(
        ["labels", "weight", "rotation", "colour", "pi_model", "temporal_ensembling", "mean_teacher"],
        (0, math.inf),
    ),
    **dict.fromkeys(_SHARES.split(), (0, 1)),
    "level2_coincidences": (2, 4096),
    "level3_coincidences": (2, 10_000),
    "winners": (1, 128),
}
# They change neither a shape nor the start, so one compiled program serves all their values.
SWEEPABLE = (
    *(f"strategy.{key}" for key in ("self_confidence", "label_weight", "stay", "floor")),
    *(f"strategy.{key}" for key in ("familiar", "agreement", "coherence")),
    "hsr.step",
    "hsr.knee",
    "lenet_tuning.learning_rate",
    "backprop.learning_rate",
)


def defaults() -> ConfigDict:
    """The settings that a config file starts from. A model's own signature holds its defaults."""
    return ConfigDict(
        {
            "experiment": "incremental",
            "seed": 0,
            "runs": 10,
            "chunk": 0,
            "model": "htm",
            "strategies": ("supt", "sst_a"),
            "data": {
                "name": "norb",
                "source": "files",
                "batches": 10,
                "mindists": (1,),
                "validation": 0,
                "unlabelled": "",
            },
            "stream": _field_defaults(StreamSettings),
            "guard": {"scope": "sst_m", **{key: Guard._field_defaults[key] for key in ("drift", "collapse")}},
            "strategy": {k: v for each in STRATEGIES.values() for k, v in _keyword_defaults(each).items()},
            "htm": _field_defaults(HTM),
            "hsr": _keyword_defaults(hsr),
            "supervised_boost": 1.0,
            "memory": _field_defaults(MemorySettings),
            "lenet": _field_defaults(LeNet7),
            "lenet_training": _keyword_defaults(train_lenet),
            "lenet_tuning": _keyword_defaults(lenet_learner),
            "baseline": _field_defaults(BaselineSettings),
            "cnn": _field_defaults(SmallCNN),
            "cnn_training": _keyword_defaults(train_cnn),
            "backprop": {"learning_rate": 0.001},
            "convnet": _field_defaults(ConvNet13),
            "training": _field_defaults(TrainingSettings),
            "augmentation": _field_defaults(Augmentation),
            "memory_loss": _field_defaults(MemoryLossSettings),
            "consistency": _field_defaults(ConsistencySettings),
            **{name: _keyword_defaults(peer) for name, peer in PEERS.items()},
        }
    )


def _keyword_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def _field_defaults(module: Any) -> dict[str, Any]:
    fields = dataclasses.fields(module)
    return {each.name: each.default for each in fields if isinstance(each.default, int | float)}
