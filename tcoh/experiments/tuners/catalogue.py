"""Every model and tuner that a config can name, with what each reads, needs and offers."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from tcoh.core.seam import Learner, State, Strategy
from tcoh.errors import InputError, unknown_choice
from tcoh.experiments.config.keys import AS_CONFIGURED, Point, arguments_section, keys_under, section
from tcoh.experiments.tuners import solvers
from tcoh.features.registry import kind_of
from tcoh.methods import peers
from tcoh.methods.htm.hsr import hsr
from tcoh.methods.lenet7.training import check_layers
from tcoh.methods.network_tuning import check_tuned
from tcoh.methods.peers.frigate import frigate
from tcoh.models.htm import HTM
from tcoh.plugins import is_plugin, load_plugin, needs, settings_of
from tcoh.strategies.paper import supt
from tcoh.strategies.registry import CAUSAL, PEERS, STRATEGIES, find_strategy, follow_beliefs, self_taught


class Model(NamedTuple):
    """What is tuned.

    Attributes:
        start: The config sections that decide it after the labelled batch. One with no `backbone` takes grey
            32×32 frames.
        tuning: Those of its learner.
        offers: Its learner's evidence. None stands for unknown.
        ignores: Settings in those sections, or in a peer's, that mean nothing to it.
        takes_padding: Whether its learner passes over frames that have no target.
    """

    start: tuple[str, ...]
    tuning: tuple[str, ...]
    offers: tuple[str, ...] | None = ()
    ignores: tuple[str, ...] = ()
    takes_padding: bool = False


class NamedTuner(NamedTuple):
    """Stands in a strategy's place, with its own way to learn. Its settings are a section of its name."""

    models: tuple[str, ...]  # Those that it can tune.
    # Makes its learner and state, of a network as in `peers`, or of `fit`'s model as in `solvers`.
    learner: Callable[..., tuple[Learner, State]]
    strategy: Strategy = self_taught  # The one that it runs under.
    takes_padding: bool = False  # Whether padding changes nothing for it.


_MEMORY = ("familiarity", "clips", "cuts")
MODELS = {
    "htm": Model(("htm",), ("hsr",)),
    "lenet7": Model(("lenet", "lenet_training"), ("lenet_tuning",)),
    "cnn": Model(("cnn", "cnn_training"), ("backprop",), ignores=("dropout",)),
    "memory": Model(("backbone",), ("memory",), _MEMORY),
    "htm_memory": Model(("htm",), ("memory",), _MEMORY),
    "cnn_memory": Model(("cnn", "cnn_training"), ("memory",), _MEMORY, ("dropout",)),
    "head": Model(
        ("backbone", "head", "head_training"), ("backprop",), ignores=("shift", "flip", "lighting")
    ),
    "kernel": Model(("backbone",), ("kernel",), takes_padding=True),
    "network": Model(("backbone", "trunk"), ("network",), takes_padding=True),
    "mobilenet": Model(("backbone", "mobilenet"), ()),
}
TUNERS = {
    "sst_p": NamedTuner(("kernel",), solvers.sst_p),
    "every_label": NamedTuner(("kernel",), solvers.every_label, supt),
    "frigate": NamedTuner(("mobilenet",), frigate),
    **{
        name: NamedTuner(("cnn", "head"), getattr(peers, name))
        for name in ("tent", "mean_teacher", "t3a", "ma_dnn")
    },
    "roid": NamedTuner(("cnn", "head"), peers.roid, takes_padding=True),
}
_ALWAYS_OFFERED = ("labels", "features", "key", "support", "videos", "times", "mask")
_OF_FOOTAGE = ("scenes", "beliefs")  # Offered in the experiment `places`.
OFFERED_AT_START = ("classes", "key", "videos", "times", "scenes", "relit")  # To a user's learner.
_GUARD_SCOPES = ("sst_m", "all", "none")


class Method(NamedTuple):
    """One line of a plot."""

    model: str  # A key of `MODELS`, or a user's learner.
    name: str  # A strategy, or a key of `TUNERS`.
    keys: frozenset[str]  # The config keys that it reads.
    start_keys: frozenset[str]  # Those of them that decide its start.
    tuner: NamedTuner | None  # None under a strategy.
    labelled: bool  # Whether it is given the stream's labels.
    guarded: bool  # Whether the guard watches it.
    needs: frozenset[str]  # What its strategy asks for.
    takes_padding: bool  # Whether padding changes nothing for it, so that runs of any length share a program.

    @property
    def solves(self) -> bool:
        """Whether its learner is the commands' own."""
        return bool(self.tuner) and self.model == "kernel"


def find_methods(config: ConfigDict) -> list[Method]:
    """Reads each `strategy` or `model/strategy`, and refuses bad settings before any time is spent."""
    hsr(HTM(classes=2), **config.hsr)
    check_layers(config.lenet_tuning.tuned)
    check_tuned(config.network.tuned)
    if config.guard.scope not in _GUARD_SCOPES:
        raise unknown_choice("guard.scope", config.guard.scope, _GUARD_SCOPES)
    entries = (entry.rpartition("/") for entry in config.strategies)
    return list(dict.fromkeys(_method(config, model or config.model, name) for model, _, name in entries))


def strategy_of(config: ConfigDict, model: str, name: str, point: Point = AS_CONFIGURED) -> Strategy:
    """With its settings. On another model than its own, SST-P is a teacher."""
    if name in TUNERS:
        return TUNERS[name].strategy if _tuner(model, name) else follow_beliefs
    if name in PEERS:
        settings = section(config, name, point)
        return functools.partial(PEERS[name], **{key: settings[key] for key in settings_of(PEERS[name])})
    if not is_plugin(name) and name not in STRATEGIES:
        raise unknown_choice("strategy", name, (*STRATEGIES, *PEERS, *TUNERS))
    return find_strategy(
        name, section(config, arguments_section(name) if is_plugin(name) else "strategy", point)
    )


def own_learner(config: ConfigDict, name: str, point: Point = AS_CONFIGURED) -> Callable[..., Any]:
    """A user's `(features, labels) -> (learner, state)`, with its arguments. It may ask for more."""
    function = load_plugin("learner", name, section(config, arguments_section(name), point), given=2)
    if missing := [need for need in needs(function, given=2) if need not in OFFERED_AT_START]:
        raise InputError(f"the learner {name} needs a value for {arguments_section(name)}.{missing[0]}")
    return function


def _tuner(model: str, name: str) -> NamedTuner | None:
    return None if name == "sst_p" and model != "kernel" else TUNERS.get(name)


def _method(config: ConfigDict, model_name: str, name: str) -> Method:
    model, tuner = _model(config, model_name), _tuner(model_name, name)
    # A search supplies its keys' values.
    tried = {key: values[0] for key, values in searched(config).items()}
    needed = needs(strategy := strategy_of(config, model_name, name, tried))
    if tuner and model_name not in tuner.models:
        choices = " or ".join(f"{model}/{name}" for model in tuner.models)
        raise InputError(f"{name} cannot tune the model {model_name}. Write it as {choices}.")
    if model_name == "mobilenet" and not tuner:
        raise InputError(f"the model mobilenet learns nothing from {name}. Write it as mobilenet/frigate.")
    if config.experiment != "places" and (lacking := {*needed} & {*_OF_FOOTAGE}):
        advice = f" Write it as kernel/{name}." * (name in TUNERS)
        raise InputError(
            f"{model_name}/{name} needs {min(lacking)}, which only the experiment places offers.{advice}"
        )
    for need in needed if model.offers is not None else ():
        if need not in (*_ALWAYS_OFFERED, *_OF_FOOTAGE, *(model.offers or ())):
            choices = " or ".join(
                f"{other}/{name}" for other, kind in MODELS.items() if need in (kind.offers or ())
            )
            advice = f"Write it as {choices}" if choices else f"Give it as {arguments_section(name)}.{need}"
            raise InputError(f"{name} needs {need}, which the model {model_name} does not offer. {advice}.")

    labelled = "labels" in needed
    compiled = not (tuner and model_name == "kernel")
    guarded = compiled and config.guard.scope in ("all", name)
    own = [arguments_section(name)] if is_plugin(name) else [name]
    if name in STRATEGIES:
        own = [f"strategy.{setting}" for setting in settings_of(strategy)]
    # A peer has a `weight` of its own for the kernel.
    tuning = ("kernel.capacity",) if name in PEERS and model_name == "kernel" else model.tuning
    sections = ([name] if tuner else [*tuning, *own]) + ["sst_p"] * ("beliefs" in needed)
    sections += ["guard"] if guarded else ["guard.scope"] * compiled
    sections += ["supervised_boost"] * (labelled and "hsr" in sections)
    start = [*model.start]
    if "backbone" in start and is_plugin(config.backbone.name):
        start.append(arguments_section(config.backbone.name))

    def keys(names: list[str]) -> frozenset[str]:
        return frozenset(
            key for key in keys_under(config, *names) if key.rpartition(".")[2] not in model.ignores
        )

    searches = keys([f"search.{section}" for section in sections])
    is_safe = model.takes_padding and ("mask" in needed or name in (*CAUSAL, "sst_p"))
    padded = not guarded and (tuner.takes_padding if tuner else is_safe)
    read = keys(start + sections) | searches
    return Method(model_name, name, read, keys(start), tuner, labelled, guarded, frozenset(needed), padded)


def searched(config: ConfigDict) -> dict[str, tuple[Any, ...]]:
    """The values to try, by key."""
    return {key.removeprefix("search."): config[key] for key in sorted(keys_under(config, "search"))}


def _model(config: ConfigDict, name: str) -> Model:
    if is_plugin(name):
        own_learner(config, name, {key: values[0] for key, values in searched(config).items()})
        model = Model(("backbone",), (arguments_section(name),), None)
    elif name not in MODELS:
        raise unknown_choice("model", name, MODELS)
    else:
        model = MODELS[name]
    if name in ("network", "mobilenet") and config.experiment != "places":
        raise InputError(f"the model {name} takes footage, so it needs the experiment places")
    if "backbone" not in model.start:
        if config.experiment == "places":
            choices = ", ".join(other for other, kind in MODELS.items() if "backbone" in kind.start)
            raise InputError(f"the model {name} takes grey 32×32 frames, not footage. Choose from: {choices}")
    elif kind_of(backbone := config.backbone.name, "backbone.name") == "code":
        load_plugin("backbone", backbone, section(config, arguments_section(backbone)))
    return model
