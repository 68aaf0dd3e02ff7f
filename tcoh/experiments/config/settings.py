"""Every config key, with its default and its range. docs/reference/experiments.md explains them."""

import dataclasses
import math
from typing import Any

from tcoh.classifier.model import CAPACITY
from tcoh.core.guard import Guard
from tcoh.experiments.config.keys import flatten
from tcoh.experiments.incremental.hard_streams import StreamSettings
from tcoh.experiments.stills.baseline import BaselineSettings
from tcoh.methods import peers
from tcoh.methods.htm.hsr import hsr
from tcoh.methods.lenet7.training import lenet_learner, train_lenet
from tcoh.methods.ma_dnn.augmentation import Augmentation
from tcoh.methods.ma_dnn.losses import ConsistencySettings, MemoryLossSettings
from tcoh.methods.ma_dnn.training import TrainingSettings
from tcoh.methods.network_tuning import network_learner
from tcoh.methods.peers.frigate import frigate
from tcoh.methods.peers.kernel import kernel_learner
from tcoh.methods.peers.replay import replaying
from tcoh.methods.peers.start import train_start
from tcoh.methods.sst_m import MemorySettings
from tcoh.methods.sst_p.settings import PlaceSettings
from tcoh.models.cnn import SmallCNN
from tcoh.models.convnet import ConvNet13
from tcoh.models.head import Head
from tcoh.models.htm import HTM
from tcoh.models.lenet import LeNet7
from tcoh.plugins import settings_of
from tcoh.strategies.registry import PEERS, STRATEGIES

# The grids on which peers are tuned in new places.
SEARCH: dict[str, tuple[Any, ...]] = {
    "strategy.self_confidence": (0.4, 0.5, 0.65, 0.8, 0.9),
    "kernel.weight": (0.1, 1.0),
    "backprop.learning_rate": (0.001, 0.01, 0.1),
    **{f"{peer}.weight": (0.1, 1.0) for peer in PEERS},
    **{f"{peer}.centred": (False, True) for peer in ("asot", "stata", "balanced_self_training", "strategy")},
    **{f"{peer}.by_video": (False, True) for peer in ("asot", "stata", "pt_map", "strategy")},
    "asot.alpha": (0.03, 0.1, 0.3),
    "asot.radius": (2, 8),
    "asot.balancing": (0.01, 0.05, 0.25),
    "stata.sharpness": (3.0, 10.0, 50.0),
    "stata.temperature": (50.0, 250.0, 1000.0),
    "stata.laplacian": (1.0, 5.0),
    "pt_map.power": (0.5, 1.0),
    "pt_map.sharpness": (10.0, 30.0, 100.0),
    "pt_map.label_weight": (0.1, 1.0),
    "strategy.weight": (0.1, 0.3, 1.0, 3.0),
    "strategy.window": (0, 64),
    "roid.learning_rate": (0.0003, 0.003, 0.03, 0.3),
    "roid.decay": (0.9, 0.99),
    "frigate.learning_rate": (0.0001, 0.001, 0.01),
    "balanced_self_training.share": (0.2, 0.5, 1.0),
    "balanced_self_training.by_class": (False, True),
    "label_spreading.neighbours": (5, 30),
    "label_spreading.alpha": (0.8, 0.99),
    "label_spreading.time": (False, True),
    "label_spreading.centred": (False, True),
    "t3a.supports": (1, 5, 20, 100, 1000),
    "tent.learning_rate": (0.0001, 0.001, 0.01, 0.03, 0.1),
    "mean_teacher.learning_rate": (0.0003, 0.003),
    "mean_teacher.consistency": (0.3, 3.0, 30.0),
    "ma_dnn.learning_rate": (0.0003, 0.003),
    "ma_dnn.weight": (0.1, 1.0),
    "ma_dnn.temperature": (4.0, 16.0),
}

_PLACES = {
    "runs": 1000,
    "model": "kernel",
    "strategies": ("sst_p", "asot", "stata", "pt_map", "lame", "head/roid", "sst_a", "every_label"),
    "data.batches": 2,
    "backbone.name": "auto",
    **{f"search.{key}": values for key, values in SEARCH.items()},
}
_SHARES = """label_weight self_confidence step familiar agreement coherence floor doubt drift collapse decay
    label_smoothing frozen blank noisy held_out unknown wrong_frames wrong_clips
    rate ramp hold average_decay share alpha shrink early_teacher_decay teacher_decay"""
# Inclusive ranges, by a key or its last part. Any other number must be positive.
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
        ["partial_penalty", "consistency", "lag", "skew", "lighting", "weight_decay", "clip", "first_spread"],
        (0, math.inf),
    ),
    **dict.fromkeys(
        ["labels", "weight", "rotation", "colour", "pi_model", "temporal_ensembling", "mean_teacher"],
        (0, math.inf),
    ),
    **dict.fromkeys(_SHARES.split(), (0, 1)),
    "level2_coincidences": (2, 4096),
    "level3_coincidences": (2, 10_000),
    "winners": (1, 128),
    "backbone.size": (0, 1024),
    "places.frames": (0, 10**7),
    **{f"sst_p.{field.name}": (0, 10**6) for field in dataclasses.fields(PlaceSettings)},
    **{f"sst_p.{name}": (0, 1) for name in ("teaching", "neighbours", "caution")},
    "sst_p.rounds": (0, 1000),
    "kernel.capacity": (1, 20_000),
    **{f"{name}.weight": (1e-6, 1000) for name in ("kernel", *PEERS)},
    **dict.fromkeys(["asot.balancing", "asot.entropy", "stata.laplacian", "memory_weight"], (0, 1000)),
    **dict.fromkeys(["stata.sharpness", "pt_map.sharpness"], (0, 1000)),
    "pt_map.label_weight": (1e-6, 1),
    "window": (0, 10**6),
    "places.online": (0, 100),
    "trunk.augmented": (0, 100),
    "network.steps": (0, 10**7),
    "network.minibatch": (2, 4096),
}
# They change neither a shape nor the start, so one compiled program serves all their values.
TRACED = (
    *(f"strategy.{key}" for key in ("self_confidence", "label_weight", "stay", "floor")),
    *(f"strategy.{key}" for key in ("familiar", "agreement", "coherence")),
    "hsr.step",
    "hsr.knee",
    "lenet_tuning.learning_rate",
    "backprop.learning_rate",
    "kernel.weight",
    *(f"{peer}.learning_rate" for peer in ("tent", "mean_teacher", "ma_dnn")),
    "mean_teacher.consistency",
    "ma_dnn.weight",
    "ma_dnn.temperature",
    "roid.learning_rate",
    "roid.decay",
    "balanced_self_training.share",
    "network.pace",
    "network.memory_weight",
)
_OF_FEATURES = ("centred", "by_video", "power", "window")
_OF_PEERS = [
    *(f"{peer}.{key}" for peer in ("asot", "stata", "pt_map") for key in settings_of(PEERS[peer])),
    *(f"strategy.{key}" for key in ("weight", "window", "centred", "by_video")),
    *(f"balanced_self_training.{key}" for key in ("centred", "by_class")),
]
# On the model `kernel`, a search tries the values of these in one call. Each group has a `vmap` of its own,
# so only the first repeats the kernel's factorisation, and only the second the distances of a strategy.
MAPPED_GROUPS = (
    [f"{name}.weight" for name in ("kernel", *PEERS)],
    [key for key in _OF_PEERS if key.endswith(_OF_FEATURES)],
    [key for key in _OF_PEERS if not key.endswith((*_OF_FEATURES, "neighbours"))],
)
MAPPED = frozenset().union(*MAPPED_GROUPS)


def _fields(module: Any) -> dict[str, Any]:
    fields = dataclasses.fields(module)
    return {field.name: field.default for field in fields if isinstance(field.default, int | float)}


def _without(settings: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}


# By dotted key. A function's or a class's own signature holds its defaults, and so gives their types.
DEFAULTS = flatten(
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
            "twins": True,
            "folder": "",
            "ignored": "none",
            "task": "",
        },
        "places": {"stream": "mixed", "frames": 0, "online": 4},
        "backbone": {"name": "gradients", "size": 0, "precision": "float32"},
        "stream": _fields(StreamSettings),
        "guard": {"scope": "sst_m", **{key: Guard._field_defaults[key] for key in ("drift", "collapse")}},
        "strategy": {k: v for strategy in STRATEGIES.values() for k, v in settings_of(strategy).items()},
        "sst_p": {"capacity": CAPACITY, **_fields(PlaceSettings)},
        "htm": _fields(HTM),
        "hsr": settings_of(hsr),
        "supervised_boost": 1.0,
        "memory": _fields(MemorySettings),
        "lenet": _fields(LeNet7),
        "lenet_training": settings_of(train_lenet),
        "lenet_tuning": settings_of(lenet_learner),
        "baseline": _fields(BaselineSettings),
        "cnn": _fields(SmallCNN),
        "cnn_training": _without(settings_of(train_start), "dropout"),
        "head": _fields(Head),
        "head_training": _without(settings_of(train_start), "shift", "flip", "lighting") | {"steps": 200},
        "backprop": {"learning_rate": 0.001},
        "kernel": settings_of(kernel_learner),
        "convnet": _fields(ConvNet13),
        "training": _fields(TrainingSettings),
        "augmentation": _fields(Augmentation),
        "memory_loss": _fields(MemoryLossSettings),
        "consistency": _fields(ConsistencySettings),
        "tent": settings_of(peers.tent),
        "mean_teacher": settings_of(peers.mean_teacher) | settings_of(replaying),
        "t3a": settings_of(peers.t3a),
        "ma_dnn": settings_of(peers.ma_dnn) | settings_of(replaying),
        "roid": settings_of(peers.roid),
        **{name: {"weight": 0.1} | settings_of(peer) for name, peer in PEERS.items()},
        "mobilenet": {"name": "timm/mobilenetv2_100.ra_in1k"},
        "frigate": settings_of(frigate),
        "trunk": {"blocks": 4, "augmented": 2},
        "network": settings_of(network_learner),
    }
)
# Where a kind of experiment differs from those.
KIND_DEFAULTS: dict[str, dict[str, Any]] = {
    "incremental": {},
    "places": _PLACES,
    "baseline": {},
    "semi_supervised": {},
}
