"""What 8-bit arithmetic costs on the real footage, and what settling close calls in floats wins back."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.stats
from absl import app, flags
from real_sets import BACKBONE, SPLITS

from tcoh.classifier.assessing import classify
from tcoh.classifier.predicting import close_calls
from tcoh.core.arrays import batched, pad_rows
from tcoh.data import places
from tcoh.data.footage import read_all
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.datasets import load_places
from tcoh.experiments.places.footage import encode_places
from tcoh.experiments.tuners.encoded import Encoded, LabelledRows
from tcoh.features.encoder import FLOAT32, INT8, PRECISIONS
from tcoh.io.pretrained import load_pretrained

_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with footage/.", required=True)
_SETS = flags.DEFINE_list("sets", None, "Default: all five.")
_PEER = flags.DEFINE_bool("peer", False, "Also try the peer of benchmarks/run.py, which needs PyTorch.")
_RUNS = flags.DEFINE_integer("runs", 10, "The least for a set. Its splits repeat with other seeds.", 1)


def by_peer(folder: places.PlaceFolder, like: Encoded) -> Encoded:
    """With tokens from PyTorch's export, which ONNX Runtime's own tool has quantised."""
    from speed import pytorch_vit

    backbone, size = like.encoder.backbone, like.encoder.size
    frames = [frame.pixels for frame in read_all(folder.clips, size)]
    inputs = {"frames": np.stack(frames[:64]), "dinov2": load_pretrained(), "backend": "cpu"}
    tokens, forward = pytorch_vit.encoder(inputs, "ONNX Runtime", INT8), jax.jit(backbone.embeddings)
    chunks = (pad_rows(np.stack(chunk), 64, "edge") for chunk in batched(frames, 64))
    return like._replace(
        embeddings=np.concatenate([forward(chunk / np.float32(255), tokens(chunk)) for chunk in chunks])[
            : len(frames)
        ]
    )


def outcomes(name: str) -> Iterator[dict[str, Any]]:
    """A row for each run, after `fit` and after `tune`."""
    encoded = {}
    for precision in PRECISIONS:
        changes = {"backbone.name": BACKBONE.value, "backbone.precision": precision, "cases": [name]}
        config = load_experiment("real_footage", changes).resolved()[name]
        folder = load_places(config.data, Path(_DATA_DIR.value))
        footage, encoded[precision] = encode_places(folder, config)
    if _PEER.value:
        encoded["peer"] = by_peer(folder, encoded[FLOAT32])
    splits = min(folder.splits, SPLITS.value or folder.splits)
    for seed, split in np.ndindex(-(-_RUNS.value // splits), splits):
        labelled, videos, test, _ = places.split_of(footage, split, seed=seed)
        clips, truth = (
            [LabelledRows(rows, footage.labels[rows[0]]) for rows in labelled],
            footage.labels[test],
        )
        fitted = {precision: at_precision.fit(clips) for precision, at_precision in encoded.items()}
        improved = {
            precision: at_precision.tune(fitted[precision], videos)
            for precision, at_precision in encoded.items()
        }
        for stage, models in (("fit", fitted), ("tune", improved)):
            found = {name: classify(model, encoded[name].embeddings[test]) for name, model in models.items()}
            exact = classify(models[INT8], encoded[FLOAT32].embeddings[test])
            close = close_calls(found[INT8])
            found[INT8][close] = exact[close]
            right = pd.DataFrame({name: outputs.argmax(axis=1) == truth for name, outputs in found.items()})
            yield {
                "stage": stage,
                **100 * right.groupby(truth).mean().mean(),
                "close": 100 * len(close) / len(test),
                "agreed": 100 * np.mean(found[INT8].argmax(axis=1) == exact.argmax(axis=1)),
            }


def change(rows: pd.DataFrame, name: str) -> str:
    """From float32, with its 95 % interval."""
    if name not in rows:
        return ""
    changes = rows[name] - rows[FLOAT32]
    return f"{changes.mean():+.1f} ± {scipy.stats.t.ppf(0.975, len(rows) - 1) * changes.sem():.1f}"


def main(_: Sequence[str]) -> None:
    print("| footage | runs | after | float32 | int8 | the peer's int8 | close calls | same label |")
    print("|---" * 8 + "|")
    for name in _SETS.value or load_experiment("real_footage", {}).cases:
        for stage, rows in pd.DataFrame(outcomes(name)).groupby("stage"):
            accuracies = f"{rows[FLOAT32].mean():.1f} | {change(rows, INT8)} | {change(rows, 'peer')}"
            shares = f"{rows.close.mean():.0f} | {rows.agreed.mean():.1f}"
            print(f"| {name} | {len(rows)} | `{stage}` | {accuracies} | {shares} |", flush=True)


if __name__ == "__main__":
    app.run(main)
