"""The kinds of experiment: for each, its methods, its data and its protocol."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from tcoh.experiments import datasets
from tcoh.experiments.config.keys import keys_under
from tcoh.experiments.incremental.hard_streams import StreamSettings
from tcoh.experiments.incremental.protocol import Incremental
from tcoh.experiments.places.protocol import Places
from tcoh.experiments.protocol import Protocol
from tcoh.experiments.stills import baseline, semi_supervised
from tcoh.experiments.tuners import catalogue


class Kind(NamedTuple):
    """A value of the config key `experiment`."""

    # Each has a `model`, a `name` and the config `keys` that it reads.
    find_methods: Callable[[ConfigDict], Sequence[Any]]
    keys: tuple[str, ...]  # The keys and sections that the protocol reads, whatever the method.
    load: Callable[[ConfigDict, Path | None], Any]  # From a config and any `--data_dir` to the data.
    protocol: Callable[[ConfigDict, Any], Protocol]  # From a config and its data.


def _clips(config: ConfigDict, data_dir: Path | None) -> Any:
    return datasets.load_benchmark(config.data, data_dir, every_frame=StreamSettings(**config.stream).departs)


def _stills(config: ConfigDict, data_dir: Path | None) -> Any:
    return datasets.load_stills(config.data, data_dir)


def _places(config: ConfigDict, data_dir: Path | None) -> Any:
    return datasets.load_places(config.data, data_dir)


_NAMED = ("data.name", "data.source", "data.validation")
KINDS = {
    "incremental": Kind(
        catalogue.find_methods,
        (*_NAMED, "data.batches", "data.mindists", "data.twins", "stream", "chunk"),
        _clips,
        Incremental,
    ),
    "places": Kind(
        catalogue.find_methods,
        ("data.folder", "data.ignored", "data.task", "data.batches", "places", "chunk"),
        _places,
        Places,
    ),
    "baseline": Kind(baseline.find_methods, _NAMED, _stills, baseline.Baseline),
    "semi_supervised": Kind(
        semi_supervised.find_methods, (*_NAMED, "data.unlabelled"), _stills, semi_supervised.SemiSupervised
    ),
}


def find_methods(config: ConfigDict) -> Sequence[Any]:
    """The methods that a config names. Bad settings are refused before any time is spent."""
    return KINDS[config.experiment].find_methods(config)


def keys_read(config: ConfigDict, method: Any) -> frozenset[str]:
    """All the keys that have a bearing on one method's runs."""
    keys = keys_under(config, "experiment", "seed", "runs", "strategies", *KINDS[config.experiment].keys)
    keys |= {"model"} if method.model == config.model else set()
    searches = {key for key in method.keys if key.startswith("search.") and config.experiment != "places"}
    return (keys | method.keys) - searches - datasets.idle_keys(config.data.name)
