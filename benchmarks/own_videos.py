"""Accuracy of `tcoh fit` and `tcoh tune` on benchmarks written as mp4 files, beside nearest neighbour."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from footage_sets import SETS, write_set

from tcoh.classifier.files.container import load_model
from tcoh.classifier.intake.inputs import labelled_sources
from tcoh.classifier.reading import embedded
from tcoh.data.footage import WHOLE, read_all
from tcoh.features.backbones import BACKBONES
from tcoh.features.encoder import Encoder
from tcoh.report.summary import mean_text

_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where NORB and COIL-100 are. Default: download them.")
_SETS = flags.DEFINE_list("sets", list(SETS), "Which footage to measure.")
_BACKBONE = flags.DEFINE_enum("backbone", "auto", list(BACKBONES), "The model's frozen part.")
_ORDERS = flags.DEFINE_integer("orders", 3, "Orders of the unlabelled batches and clips.", 1)
_BATCHES = flags.DEFINE_integer("batches", 10, "Counting the labelled one.", 2, 10)
_VALIDATION = flags.DEFINE_bool("validation", False, "Uses the validation splits.")


def tcoh(*arguments: object) -> str:
    """Runs the command as a user would."""
    return subprocess.check_output([sys.executable, "-m", "tcoh", *map(str, arguments)], text=True)


def nearest_neighbour(encoder: Encoder, folder: Path) -> float:
    """The accuracy of the most similar labelled frame's class, by the cosine between frozen features."""

    def encoded(part: str) -> tuple[np.ndarray, np.ndarray]:
        sources, names = labelled_sources(folder / part, WHOLE, print)
        rows = list(embedded(read_all(sources, encoder.size), encoder))
        features = np.stack([embedding[encoder.memory_view] for _, embedding in rows])
        labels = np.array([names[frame.source] for frame, _ in rows])
        return features / np.linalg.norm(features, axis=1, keepdims=True), labels

    (features, labels), (queries, truth) = encoded("labelled"), encoded("test")
    return float((labels[(queries @ features.T).argmax(axis=1)] == truth).mean())


def measure(name: str) -> str:
    """A row of the table. Only the unlabelled files depend on the order, so the model is fitted once."""
    data_dir = _DATA_DIR.value and Path(_DATA_DIR.value)
    ends = []
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, str(order)) for order in range(_ORDERS.value)]
        for order, folder in enumerate(folders):
            write_set(
                name, data_dir, folder, validation=_VALIDATION.value, order=order, batches=_BATCHES.value
            )
        first, fitted, tuned = folders[0], Path(temporary, "fitted"), Path(temporary, "tuned")
        tcoh("fit", first / "labelled", f"--out={fitted}", f"--backbone={_BACKBONE.value}")
        frozen = nearest_neighbour(load_model(fitted).encoder, first)
        start = json.loads(tcoh("evaluate", fitted, first / "test"))["accuracy"]
        for folder in folders:
            report = tcoh("tune", fitted, folder / "unlabelled", f"--out={tuned}")
            print(report, file=sys.stderr)
            ends.append(json.loads(tcoh("evaluate", tuned, first / "test"))["accuracy"])
    return f"| {name} | {100 * frozen:.1f} | {100 * start:.1f} | {mean_text(100 * pd.Series(ends))} |"


def main(_: Sequence[str]) -> None:
    if unknown := set(_SETS.value) - set(SETS):
        raise app.UsageError(f"unknown --sets {sorted(unknown)}. Valid choices: {', '.join(SETS)}")
    columns = ["footage", "nearest neighbour", "after `fit`", "after `tune`"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name in _SETS.value:
        print(measure(name), flush=True)


if __name__ == "__main__":
    app.run(main)
