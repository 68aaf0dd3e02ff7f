"""What 8-bit arithmetic costs on the real footage, and what settling close calls in floats wins back."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from absl import app, flags
from real_sets import BACKBONE, TURNS, tuned

from tcoh.classifier.close_calls import close_calls
from tcoh.classifier.readings import classify_keys
from tcoh.data import places
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.datasets import load_places
from tcoh.experiments.places.footage import encode_places
from tcoh.experiments.tuners.encoded import Clip
from tcoh.features.precision import FLOAT32, INT8, PRECISIONS

_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with footage/.", required=True)
_SETS = flags.DEFINE_list("sets", None, "Default: all five.")
_RUNS = flags.DEFINE_integer("runs", 10, "The least for a set. Its turns repeat with other splits.", 1)


def outcomes(name: str) -> Iterator[dict[str, Any]]:
    """A row for each run, after `fit` and after `tune`."""
    encoded = {}
    for precision in PRECISIONS:
        changes = {"backbone.name": BACKBONE.value, "backbone.precision": precision, "cases": [name]}
        config = load_experiment("real_footage", changes).resolved()[name]
        folder = load_places(config.data, Path(_DATA_DIR.value))
        footage, encoded[precision] = encode_places(folder, config)
    turns = min(folder.turns, TURNS.value or folder.turns)
    for seed, turn in np.ndindex(-(-_RUNS.value // turns), turns):
        labelled, videos, test, _ = places.split(footage, turn, seed=seed)
        clips, truth = [Clip(rows, footage.labels[rows[0]]) for rows in labelled], footage.labels[test]
        fitted = {precision: each.fit(clips) for precision, each in encoded.items()}
        improved = {precision: tuned(fitted[precision], each, videos) for precision, each in encoded.items()}
        for stage, models in (("fit", fitted), ("tune", improved)):
            rounded, exact = (
                classify_keys(models[INT8], encoded[each].keys[test]) for each in (INT8, FLOAT32)
            )
            close = close_calls(rounded)
            rounded[close] = exact[close]
            both = rounded, classify_keys(models[FLOAT32], encoded[FLOAT32].keys[test])
            ours, floats = (
                100 * pd.Series(each.argmax(1) == truth).groupby(truth).mean().mean() for each in both
            )
            agreed = 100 * np.mean(rounded.argmax(1) == exact.argmax(1))
            yield {
                "stage": stage,
                "floats": floats,
                "change": ours - floats,
                "close": 100 * len(close) / len(test),
                "agreed": agreed,
            }


def main(_: Sequence[str]) -> None:
    print("| footage | runs | after | float32 | change with int8 | close calls | same label as in floats |")
    print("|---" * 7 + "|")
    for name in _SETS.value or load_experiment("real_footage", {}).cases:
        for stage, rows in pd.DataFrame(outcomes(name)).groupby("stage"):
            means, half = (
                rows.mean(numeric_only=True),
                scipy.stats.t.ppf(0.975, len(rows) - 1) * rows.change.sem(),
            )
            cells = f"{means.floats:.1f} | {means.change:+.1f} ± {half:.1f} | {means.close:.0f} | {means.agreed:.1f}"
            print(f"| {name} | {len(rows)} | `{stage}` | {cells} |", flush=True)


if __name__ == "__main__":
    app.run(main)
