"""Balanced accuracy on real footage, when the same stream is brought in other ways. See docs/sst_p.md."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from real_sets import BACKBONE, balanced_accuracy, each_turn, tuned

from tcoh.classifier.tuning import add_labelled
from tcoh.data import places
from tcoh.experiments.tuners.encoded import Clip, Encoded
from tcoh.report.summary import mean_text

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds footage/.", required=True)
_SETS = flags.DEFINE_list("sets", None, "Cases of the config real_footage. Default: all.")
_CORRECTED = 100  # Frames at the start of the first video.


def habits(footage: places.PlaceSet, encoded: Encoded, turn: int) -> Iterator[tuple[str, float]]:
    labelled, videos, test, _ = places.split(footage, turn)
    labels, first = footage.labels, videos[0][:_CORRECTED]
    clips = [Clip(rows, labels[rows[0]]) for rows in labelled]
    corrections = [Clip(first[labels[first] == k], k) for k in np.unique(labels[first])]

    fitted = daily = encoded.fit(clips)
    for video in videos:
        daily = tuned(daily, encoded, [video])
    at_once = tuned(fitted, encoded, videos)
    for name, model in {
        "one call": at_once,
        "a call for each video": daily,
        "all videos joined into one": tuned(fitted, encoded, [np.hstack(videos)]),
        "one call, then a trimmed copy of a video": tuned(at_once, encoded, [videos[0][1:]]),
        "one call, then a correction": add_labelled(at_once, encoded.labelled(corrections))[0],
        "a fresh fit with that correction": encoded.fit(clips + corrections),
    }.items():
        yield name, balanced_accuracy(model, encoded.keys[test], labels[test])


def main(_: Sequence[str]) -> None:
    turns = each_turn(Path(_DATA_DIR.value), _SETS.value, BACKBONE.value)
    found = [(name, *each) for name, turn, *footage in turns for each in habits(*footage, turn)]
    scores = (
        pd.DataFrame(found, columns=["set", "habit", "score"]).groupby(["habit", "set"], sort=False).score
    )
    print(scores.agg(mean_text).unstack(sort=False).to_markdown(disable_numparse=True))


if __name__ == "__main__":
    app.run(main)
