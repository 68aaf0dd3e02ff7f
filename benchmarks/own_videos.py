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

from tcoh.data.footage import find_labelled
from tcoh.report.summary import mean_text
from tcoh.video.encoders import BACKBONES, Encoder
from tcoh.video.model import load_model
from tcoh.video.stream import encode_shots, read_shots
from tcoh.video.training import flatten_labelled

_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where NORB and COIL-100 are. Default: download them.")
_SETS = flags.DEFINE_list("sets", list(SETS), "Which footage to measure.")
_BACKBONE = flags.DEFINE_enum("backbone", "histograms", list(BACKBONES), "The model's frozen part.")
_ORDERS = flags.DEFINE_integer("orders", 3, "Orders of the unlabelled batches and clips.", 1)
_VALIDATION = flags.DEFINE_bool("validation", False, "Uses the validation splits.")


def tcoh(*arguments: object) -> str:
    """Runs the command as a user would."""
    return subprocess.check_output([sys.executable, "-m", "tcoh", *map(str, arguments)], text=True)


def nearest_neighbour(encoder: Encoder, folder: Path) -> float:
    """The accuracy of the most similar labelled frame's class, by the cosine between frozen features."""

    def encoded(part: str) -> tuple[np.ndarray, np.ndarray]:
        sources, names = flatten_labelled(find_labelled(folder / part))
        chunks = list(encode_shots(read_shots(sources, encoder.size, fps=0), encoder))
        keys = np.concatenate([chunk.keys for chunk in chunks])
        labels = np.array([names[shot.source] for chunk in chunks for shot in chunk.shots])
        return keys / np.linalg.norm(keys, axis=1, keepdims=True), labels

    (keys, labels), (queries, truth) = encoded("labelled"), encoded("test")
    return float((labels[(queries @ keys.T).argmax(axis=1)] == truth).mean())


def measure(name: str) -> str:
    """A row of the table. Only the unlabelled files depend on the order, so the model is fitted once."""
    data_dir, ends = _DATA_DIR.value and Path(_DATA_DIR.value), []
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, str(order)) for order in range(_ORDERS.value)]
        for order, folder in enumerate(folders):
            write_set(name, data_dir, folder, validation=_VALIDATION.value, order=order)
        first, fitted, tuned = folders[0], Path(temporary, "fitted"), Path(temporary, "tuned")
        tcoh("fit", first / "labelled", f"--out={fitted}", f"--backbone={_BACKBONE.value}")
        frozen = nearest_neighbour(load_model(fitted).encoder, first)
        start = json.loads(tcoh("evaluate", fitted, first / "test"))["accuracy"]
        for folder in folders:
            print(tcoh("tune", fitted, folder / "unlabelled", f"--out={tuned}"), file=sys.stderr)
            ends.append(json.loads(tcoh("evaluate", tuned, first / "test"))["accuracy"])
    return f"| {name} | {100 * frozen:.1f} | {100 * start:.1f} | {mean_text(100 * pd.Series(ends))} |"


def main(_: Sequence[str]) -> None:
    if unknown := set(_SETS.value) - set(SETS):
        raise app.UsageError(f"unknown --sets {sorted(unknown)}. Valid choices: {', '.join(SETS)}")
    print("| footage | nearest neighbour | after fit | after tune |\n|---|---|---|---|")
    for name in _SETS.value:
        print(measure(name), flush=True)


if __name__ == "__main__":
    app.run(main)
