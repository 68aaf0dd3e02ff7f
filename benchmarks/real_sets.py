"""The splits of the real sets, for the scripts that measure the commands on them."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from tcoh.classifier.assessing import classify
from tcoh.classifier.model import VideoModel
from tcoh.data import places
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.datasets import load_places
from tcoh.experiments.places.footage import encode_places
from tcoh.experiments.tuners.encoded import Encoded, LabelledRows
from tcoh.io.compilations import cache_compilations

BACKBONE = flags.DEFINE_string("backbone", "auto", "As for `tcoh fit`.")
SPLITS = flags.DEFINE_integer("splits", None, "The most splits of each set. Default: all.", lower_bound=1)


SPLICED = ("cutlery", "gestures", "letters", "parking", "signs")


def encoded_set(
    data_dir: Path, name: str, backbone: str = "auto", size: int = 0
) -> tuple[int, places.PlaceSet, Encoded]:
    """One of those, with the number of its splits, at the precision of the commands."""
    folder, _, task = name.partition("/")
    changes = {"data.folder": f"{'natural' if task else 'footage'}/{folder}", "data.task": task}
    changes |= {"backbone.name": backbone, "backbone.size": size, "backbone.precision": "int8"}
    config = load_experiment("places", changes).config
    found = load_places(config.data, data_dir)
    return found.splits, *encode_places(found, config)


def spaced(splits: int) -> list[int]:
    """As many as --splits allows."""
    count = min(splits, SPLITS.value or splits)
    return [number * splits // count for number in range(count)]


def each_split(
    data_dir: Path, sets: Sequence[str] | None, backbone: str
) -> Iterator[tuple[str, int, places.PlaceSet, Encoded]]:
    cache_compilations()
    changes = {"backbone.name": backbone} | ({"cases": sets} if sets else {})
    for name, config in load_experiment("real_footage", changes).resolved().items():
        folder = load_places(config.data, data_dir)
        for split in range(folder.splits)[: SPLITS.value]:
            print(f"{name}, split {split}", file=sys.stderr)
            yield name, split, *encode_places(folder, config)


def fitted_and_tuned(footage: places.PlaceSet, encoded: Encoded, split: int) -> tuple[VideoModel, VideoModel]:
    labelled, videos, *_ = places.split_of(footage, split)
    fitted = encoded.fit([LabelledRows(rows, footage.labels[rows[0]]) for rows in labelled])
    return fitted, encoded.tune(fitted, videos)


def predicted(model: VideoModel, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's class and confidence. The names of the model's classes are their numbers."""
    probabilities = classify(model, embeddings)
    return np.array(model.knowledge.classes, int)[probabilities.argmax(axis=1)], probabilities.max(axis=1)


def balanced_accuracy(model: VideoModel, embeddings: np.ndarray, truth: np.ndarray) -> float:
    return 100 * pd.Series(predicted(model, embeddings)[0] == truth).groupby(truth).mean().mean()
