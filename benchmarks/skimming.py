"""What skimming saves and costs, if every video counts as long. Spliced footage plays at 10 fps."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from real_sets import BACKBONE, balanced_accuracy, encoded_set, spaced

from tcoh.classifier.intake.skimming import OPENING, skimmed
from tcoh.classifier.learning import Tuner
from tcoh.data import places
from tcoh.experiments.tuners.encoded import LabelledRows
from tcoh.io.compilations import cache_compilations

_DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "The folder that holds footage/ and natural/.", required=True
)
_SETS = flags.DEFINE_list(
    "sets",
    "presence/home,presence/away,letters,signs",
    "The default's videos outlast the opening.",
)
_OPENING = flags.DEFINE_integer("opening", OPENING, "A short one skims more.", lower_bound=1)


def measure(name: str) -> Iterator[dict[str, object]]:
    splits, footage, encoded = encoded_set(Path(_DATA_DIR.value), name, BACKBONE.value)
    for split in spaced(splits):
        labelled, videos, test, _ = places.split_of(footage, split)
        fitted = encoded.fit([LabelledRows(rows, footage.labels[rows[0]]) for rows in labelled])
        rows = [
            row._replace(
                frame=row.frame._replace(
                    index=k, seconds=k / 10 if footage.times is None else row.frame.seconds
                )
            )
            for k, row in enumerate(encoded.frames(videos))
        ]
        kept, accuracies = (
            list(skimmed((frame for frame, _ in rows), fitted, [_OPENING.value] * len(videos))),
            [],
        )
        for stream in (rows, kept):
            (tuner := Tuner(fitted)).add_footage(stream)
            accuracies.append(
                balanced_accuracy(tuner.solve(), encoded.embeddings[test], footage.labels[test])
            )
        found = {
            "share": 100 * len(kept) / len(rows),
            "whole": accuracies[0],
            "change": np.diff(accuracies)[0],
        }
        print(name, split, found, file=sys.stderr)
        yield {"set": name.replace("/", ", "), **found}


def main(_: Sequence[str]) -> None:
    cache_compilations()
    sets = pd.DataFrame([row for name in _SETS.value for row in measure(name)]).groupby("set", sort=False)
    table = {
        "frames encoded, %": sets.share.mean().map("{:.0f}".format),
        "with every frame": sets.whole.mean().map("{:.1f}".format),
        "change": sets.change.agg(
            lambda runs: f"{runs.mean():+z.1f} ({runs.min():+z.1f} to {runs.max():+z.1f})"
        ),
    }
    print(pd.DataFrame(table).to_markdown(disable_numparse=True))


if __name__ == "__main__":
    app.run(main)
