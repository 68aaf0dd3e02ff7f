"""The models that methods start from, after the labelled batch."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from tcoh.classifier.model import VideoModel
from tcoh.core.arrays import Features
from tcoh.core.guard import Probes
from tcoh.core.seam import Learner, State, Support
from tcoh.errors import InputError
from tcoh.experiments.config.keys import AS_CONFIGURED, Point, section
from tcoh.experiments.tuners import solvers
from tcoh.experiments.tuners.catalogue import Method, own_learner
from tcoh.experiments.tuners.encoded import Encoded, LabelledRows
from tcoh.features.trunk import tail_of
from tcoh.methods.backprop import backprop
from tcoh.methods.htm.hsr import hsr
from tcoh.methods.htm.pretraining import pretrain_htm
from tcoh.methods.lenet7.training import lenet_learner, train_lenet
from tcoh.methods.network_tuning import network_learner
from tcoh.methods.peers.frigate import frigate
from tcoh.methods.peers.kernel import kernel_learner
from tcoh.methods.peers.start import train_start
from tcoh.methods.sst_m import MemorySettings, fit_memory, probe_memory
from tcoh.methods.trainer import Variables
from tcoh.models.cnn import SmallCNN
from tcoh.models.head import Head
from tcoh.models.htm import HTM
from tcoh.models.lenet import LeNet7
from tcoh.plugins import needs
from tcoh.strategies.registry import PEERS


class Start(NamedTuple):
    """A model after the labelled batch."""

    learner: Learner  # Tunes it.
    state: State  # The learner's.
    probe: Callable[[State], Probes] | None = None  # Its own probes for the guard, if it has any.
    rebuilds: bool = True  # Whether it can be built again under `jit`, with traced settings.


class Starts:
    """Trains each network once on the labelled clips, so that all methods on it start alike."""

    def __init__(
        self,
        config: ConfigDict,
        key: PRNGKeyArray,
        clips: Sequence[LabelledRows],
        classes: int,
        coming: int,
        encode: Callable[[], Encoded],
        images: np.ndarray | None = None,
        others: Callable[[str], Any] | None = None,
        room: int = 0,
    ) -> None:
        """`encode` embeds all frames, and `images` are their grey pixels. `coming` counts the stream.

        `others` gives all frames as the model of some name takes them. `room` is for the padded labels.
        """
        self.config, self.clips, self._key, self._classes = config, clips, key, classes
        self._coming, self._encode, self._images = coming, encode, images
        self.rows = np.concatenate([clip.rows for clip in clips])
        self.labels = np.concatenate([np.full(len(clip.rows), clip.label) for clip in clips])
        self._others, self._room = others, room

    def support(self, method: Method) -> Support:
        """The rows of the labelled frames, and their classes. Any padding has -1."""
        padding = max(self._room - len(self.rows), 0) * (method.takes_padding or method.model == "mobilenet")
        return Support(
            np.pad(self.rows, (0, padding), "edge"), np.pad(self.labels, (0, padding), constant_values=-1)
        )

    @functools.cached_property
    def encoded(self) -> Encoded:
        return self._encode()

    @functools.cached_property
    def fitted(self) -> VideoModel:
        """What `tcoh fit` makes."""
        return self.encoded.fit(self.clips)

    def inputs_for(self, method: Method, rows: Any = np.s_[:]) -> Features:
        """What its learner takes for each frame."""
        return np.arange(len(self.encoded.blank))[rows] if method.solves else self.inputs(method.model, rows)

    def inputs(self, model: str, rows: Any = np.s_[:]) -> Features:
        match model:
            case "network" | "mobilenet" if self._others:
                return jax.tree.map(operator.itemgetter(rows), self._others(model))
            case "htm" | "lenet7" | "cnn" | "htm_memory" | "cnn_memory":
                return np.asarray(self._images)[rows]
            case "head" | "kernel":
                return solvers.points(self.fitted, self.encoded.embeddings[rows])
        encoder, embeddings, *_ = self._encode()
        return (
            embeddings[rows, encoder.memory_view]
            if model == "memory"
            else encoder.without_scene(embeddings[rows])
        )

    def build(self, method: Method, point: Point = AS_CONFIGURED) -> Start:
        """With the settings of a point in place of the config's."""
        settings = functools.partial(section, self.config, point=point)
        model, key = method.model, jax.random.fold_in(self._key, 1)
        rows, labels = self.support(method)
        labelled: tuple[Any, Any] = self.inputs_for(method, rows), labels
        match model:
            case "htm":
                (network, variables), chosen = self._htm, settings("hsr")
                if method.labelled:
                    chosen["step"] = jnp.minimum(chosen["step"] * self.config.supervised_boost, 1)
                return Start(hsr(network, **chosen), variables)
            case "lenet7":
                return Start(*lenet_learner(*self._lenet, key, **settings("lenet_tuning")))
            case "cnn" | "head":
                trained = self._cnn if model == "cnn" else self._head
                if method.tuner:
                    return Start(*method.tuner.learner(*trained, key, *labelled, **settings(method.name)))
                return Start(*backprop(*trained, optax.sgd(**settings("backprop"), momentum=0.9)))
            case "kernel" if method.tuner:
                made = method.tuner.learner(self.encoded, self.clips, **settings(method.name))
                return Start(*made, rebuilds=False)
            case "kernel":
                own = {"weight": settings(method.name)["weight"]} if method.name in PEERS else {}
                return Start(
                    *kernel_learner(*labelled, self._classes, self._coming, **settings("kernel") | own)
                )
            case "network":
                tail = tail_of(self.encoded.encoder, self.config.trunk.blocks)
                return Start(*network_learner(*tail, key, *labelled, self._classes, **settings("network")))
            case "mobilenet":
                return Start(*frigate(key, *labelled, self._classes, **settings("frigate")), rebuilds=False)
            case "memory" | "htm_memory" | "cnn_memory":
                encode: Callable[..., Any] = jnp.asarray
                if model != "memory":
                    frozen, weights = self._htm if model == "htm_memory" else self._cnn
                    encode = functools.partial(frozen.apply, weights, method="features")
                limits = MemorySettings(**settings("memory"))
                fitted = fit_memory(*labelled, encode=encode, classes=self._classes, settings=limits)
                return Start(*fitted, functools.partial(probe_memory, settings=limits), rebuilds=False)
        make = own_learner(self.config, model, point)
        made = make(*labelled, **self._offered(needs(make, given=2), key))
        if not (isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], Learner)):
            raise InputError(f"the learner {model} must return a tcoh.Learner and its state")
        return Start(*made, rebuilds=False)

    def _offered(self, names: list[str], key: PRNGKeyArray) -> dict[str, Any]:
        """What a user's learner asks to know of the labelled frames."""
        offered = {"classes": self._classes, "key": key}
        offered |= self.encoded.context([clip.rows for clip in self.clips], names)
        if "relit" in names:
            offered["relit"] = self.encoded.encoder.without_scene(
                self.fitted.knowledge.relit.labelled.changes
            )
        return {name: offered[name] for name in names}

    @functools.cached_property
    def _htm(self) -> tuple[HTM, Any]:
        model = HTM(self._classes, **self.config.htm)
        return pretrain_htm(model, self._key, self.inputs("htm", self.rows), self.labels)

    @functools.cached_property
    def _lenet(self) -> tuple[LeNet7, Variables]:
        model = LeNet7(self._classes, **self.config.lenet)
        train = functools.partial(train_lenet, model, **self.config.lenet_training)
        return model, jax.jit(train)(self._key, self.inputs("lenet7", self.rows), self.labels)[0]

    @functools.cached_property
    def _cnn(self) -> tuple[Any, Variables]:
        return self._trained("cnn", SmallCNN)

    @functools.cached_property
    def _head(self) -> tuple[Any, Variables]:
        return self._trained("head", Head)

    def _trained(self, name: str, module: Any) -> tuple[Any, Variables]:
        model = module(self._classes, **self.config[name])
        labelled = (self.inputs(name, self.rows), self.labels)
        return model, train_start(
            model, self._key, *map(jnp.asarray, labelled), **self.config[f"{name}_training"]
        )
