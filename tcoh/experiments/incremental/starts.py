"""The methods that a config names, and the models that they start from."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from tcoh.errors import InputError, unknown_choice
from tcoh.guard import Probes
from tcoh.methods import peers
from tcoh.methods.backprop import backprop
from tcoh.methods.htm.hsr import hsr
from tcoh.methods.htm.pretraining import pretrain_htm
from tcoh.methods.lenet7.training import check_layers, lenet_learner, train_lenet
from tcoh.methods.peers.start import train_cnn
from tcoh.methods.sst_m import MemorySettings, fit_memory, probe_memory
from tcoh.models.cnn import SmallCNN
from tcoh.models.histograms import gradient_histograms
from tcoh.models.htm import HTM, Variables
from tcoh.models.lenet import LeNet7
from tcoh.seam import Learner, State
from tcoh.strategies.registry import STRATEGIES, Strategy, find_strategy, needs

NETWORKS = ("htm", "lenet7", "cnn")
MODELS = (*NETWORKS, "memory", "htm_memory", "cnn_memory")
PEERS: dict[str, Callable[..., tuple[Learner, State]]] = {
    "tent": peers.tent,
    "mean_teacher": peers.mean_teacher,
    "t3a": peers.t3a,
    "ma_dnn": peers.ma_dnn,
}
_TUNED_BY = {"hsr": "htm", "lenet_tuning": "lenet7", "backprop": "cnn"}
_GUARD_SCOPES = ("sst_m", "all", "none")


class Method(NamedTuple):
    """One line of a plot. A peer stands in the place of a strategy, and brings a learner of its own."""

    model: str
    name: str
    strategy: Strategy
    guarded: bool


class Start(NamedTuple):
    """A model after the labelled batch. It may have its own probe."""

    learner: Learner
    state: State
    probe: Callable[[State], Probes] | None = None


def find_methods(config: ConfigDict) -> list[Method]:
    """Reads each `strategy` or `model/strategy`, and refuses bad settings before any time is spent."""
    hsr(HTM(classes=2), **config.hsr)
    check_layers(config.lenet_tuning.tuned)
    if config.guard.scope not in _GUARD_SCOPES:
        raise unknown_choice("guard.scope", config.guard.scope, _GUARD_SCOPES)
    methods: dict[tuple[str, str], Method] = {}
    for entry in config.strategies:
        model, _, name = entry.rpartition("/")
        model = model or config.model
        if model not in MODELS:
            raise unknown_choice("model", model, MODELS)
        if name in PEERS and model != "cnn":
            raise InputError(f"{name} tunes the model cnn, not {model}. Write it as cnn/{name}.")
        if ":" not in name and name not in (*STRATEGIES, *PEERS):
            raise unknown_choice("strategy", name, (*STRATEGIES, *PEERS))
        strategy = _own_outputs if name in PEERS else find_strategy(name, config.strategy.to_dict())
        if {"familiarity", "clips", "cuts"} & set(needs(strategy)) and not model.endswith("memory"):
            choices = " or ".join(f"{each}/{name}" for each in MODELS if each.endswith("memory"))
            raise InputError(f"{name} needs a memory. Write it as {choices}.")
        methods[model, name] = Method(model, name, strategy, config.guard.scope in ("all", name))
    return list(methods.values())


def reads(method: Method, key: str) -> bool:
    """Whether a key that can be swept has any effect on a method."""
    group, name = key.split(".")
    if group == "strategy":
        return method.name in STRATEGIES and name in inspect.signature(method.strategy).parameters
    return method.name not in PEERS and method.model == _TUNED_BY[group]


class Starts:
    """Trains each network once on the labelled batch, so that all methods on it start alike."""

    def __init__(self, config: ConfigDict, images: np.ndarray, labels: np.ndarray, classes: int) -> None:
        self._config, self._images, self._labels, self._classes = config, images, labels, classes
        self._key = jax.random.key(config.seed)

    def build(self, kind: str) -> Start:
        """The start of a model, or of a peer."""
        config = self._config
        if kind in PEERS:
            key, labelled = jax.random.fold_in(self._key, 1), map(jnp.asarray, (self._images, self._labels))
            return Start(*PEERS[kind](*self._cnn, key, *labelled, **config[kind]))
        if kind in NETWORKS:
            return self.network(kind, {}, labelled=False)
        encode: Callable[..., Any] = gradient_histograms
        if kind != "memory":
            network, variables = self._htm if kind == "htm_memory" else self._cnn
            encode = functools.partial(network.apply, variables, method="features")
        settings = MemorySettings(**config.memory)
        fitted = fit_memory(
            self._images, self._labels, encode=encode, classes=self._classes, settings=settings
        )
        return Start(*fitted, functools.partial(probe_memory, settings=settings))

    def network(self, kind: str, swept: Mapping[str, Any], *, labelled: bool) -> Start:
        """The start of a network, with the learner for a point of a sweep, whose values may be traced."""
        settings = functools.partial(section, self._config, swept)
        if kind == "htm":
            (model, variables), chosen = self._htm, settings("hsr")
            if labelled:
                chosen["step"] = jnp.minimum(chosen["step"] * self._config.supervised_boost, 1)
            return Start(hsr(model, **chosen), variables)
        if kind == "lenet7":
            key = jax.random.fold_in(self._key, 1)
            return Start(*lenet_learner(*self._lenet, key, **settings("lenet_tuning")))
        return Start(*backprop(*self._cnn, optax.sgd(**settings("backprop"), momentum=0.9)))

    @functools.cached_property
    def _htm(self) -> tuple[HTM, Variables]:
        return pretrain_htm(HTM(self._classes, **self._config.htm), self._key, self._images, self._labels)

    @functools.cached_property
    def _lenet(self) -> tuple[LeNet7, Any]:
        model = LeNet7(self._classes, **self._config.lenet)
        train = functools.partial(train_lenet, model, **self._config.lenet_training)
        return model, jax.jit(train)(self._key, self._images, self._labels)[0]

    @functools.cached_property
    def _cnn(self) -> tuple[SmallCNN, Any]:
        model = SmallCNN(self._classes, **self._config.cnn)
        images, labels = jnp.asarray(self._images), jnp.asarray(self._labels)
        return model, train_cnn(model, self._key, images, labels, **self._config.cnn_training)


def section(config: ConfigDict, swept: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The keys of one section of a config, with any swept values in their places."""
    return {key: swept.get(f"{name}.{key}", value) for key, value in config[name].items()}


def _own_outputs(outputs: Array) -> Array:
    return outputs
