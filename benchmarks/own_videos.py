"""Accuracy of `tcoh fit` and `tcoh tune` on benchmarks written as mp4 files, beside nearest neighbour."""

import itertools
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

from tcoh.classifier.model_file import load_model
from tcoh.classifier.stream import encode_shots, flatten_labelled, read_shots
from tcoh.data.footage import find_labelled
from tcoh.features.backbones import BACKBONES
from tcoh.features.encoder import Encoder
from tcoh.report.summary import mean_text

_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where NORB and COIL-100 are. Default: download them.")
_SETS = flags.DEFINE_list("sets", list(SETS), "Which footage to measure.")
_BACKBONE = flags.DEFINE_enum("backbone", "auto", list(BACKBONES), "The model's frozen part.")
_STRATEGIES = flags.DEFINE_list("strategies", ["sst_p", "sst_m"], "The tuners to measure.")
_ORDERS = flags.DEFINE_integer("orders", 3, "Orders of the unlabelled batches and clips.", 1)
_BATCHES = flags.DEFINE_integer("batches", 10, "Counting the labelled one.", 2, 10)
_VALIDATION = flags.DEFINE_bool("validation", False, "Uses the validation splits.")


def tcoh(*arguments: object) -> str:
    """Runs the command as a user would."""
    return subprocess.check_output([sys.executable, "-m", "tcoh", *map(str, arguments)], text=True)


def nearest_neighbour(encoder: Encoder, folder: Path) -> float:
    """The accuracy of the most similar labelled frame's class, by the cosine between frozen features."""

    def encoded(part: str) -> tuple[np.ndarray, np.ndarray]:
        sources, names = flatten_labelled(find_labelled(folder / part))
        chunks = list(encode_shots(read_shots(sources, encoder.size, fps=0), encoder))
        keys = np.concatenate([chunk.keys[:, encoder.memory_view] for chunk in chunks])
        labels = np.array([names[shot.source] for chunk in chunks for shot in chunk.shots])
        return keys / np.linalg.norm(keys, axis=1, keepdims=True), labels

    (keys, labels), (queries, truth) = encoded("labelled"), encoded("test")
    return float((labels[(queries @ keys.T).argmax(axis=1)] == truth).mean())


def measure(name: str) -> str:
    """A row of the table. Only the unlabelled files depend on the order, so the model is fitted once."""
    data_dir = _DATA_DIR.value and Path(_DATA_DIR.value)
    ends: dict[str, list[float]] = {strategy: [] for strategy in _STRATEGIES.value}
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
        for folder, strategy in itertools.product(folders, ends):
            report = tcoh("tune", fitted, folder / "unlabelled", f"--out={tuned}", f"--strategy={strategy}")
            print(report, file=sys.stderr)
            ends[strategy].append(json.loads(tcoh("evaluate", tuned, first / "test"))["accuracy"])
    cells = " | ".join(mean_text(100 * pd.Series(each)) for each in ends.values())
    return f"| {name} | {100 * frozen:.1f} | {100 * start:.1f} | {cells} |"


def main(_: Sequence[str]) -> None:
    if unknown := set(_SETS.value) - set(SETS):
        raise app.UsageError(f"unknown --sets {sorted(unknown)}. Valid choices: {', '.join(SETS)}")
    columns = ["footage", "nearest neighbour", "after fit", *_STRATEGIES.value]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name in _SETS.value:
        print(measure(name), flush=True)


if __name__ == "__main__":
    app.run(main)
