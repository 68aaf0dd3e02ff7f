"""Balanced accuracy on real footage, when the same stream is brought in other ways. See docs/sst_p.md."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags

from tcoh.classifier.model import VideoModel
from tcoh.classifier.readings import classify_keys
from tcoh.classifier.tuning import add_labelled, make_tuner
from tcoh.cli.footage import cache_compilations
from tcoh.data import places
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.datasets import load_places
from tcoh.experiments.places.footage import encode_places
from tcoh.experiments.tuners.encoded import Clip, Encoded
from tcoh.report.summary import mean_text

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds footage/.", required=True)
_SETS = flags.DEFINE_list("sets", None, "Cases of the config real_footage. Default: all.")
_BACKBONE = flags.DEFINE_string("backbone", "auto", "As for `tcoh fit`.")
_CORRECTED = 100  # Frames at the start of the first video.


def habits(footage: places.PlaceSet, encoded: Encoded, turn: int) -> Iterator[tuple[str, float]]:
    labelled, videos, test, _ = places.split(footage, turn)
    labels, first = footage.labels, videos[0][:_CORRECTED]
    clips = [Clip(rows, labels[rows[0]]) for rows in labelled]
    corrections = [Clip(first[labels[first] == k], k) for k in np.unique(labels[first])]

    def tune(model: VideoModel, videos: list[np.ndarray]) -> VideoModel:
        tuner = make_tuner(model, None)
        tuner.feed(encoded.unlabelled(videos))
        tuner.flush()
        return tuner.result()

    fitted = daily = encoded.fit(clips)
    for video in videos:
        daily = tune(daily, [video])
    tuned = tune(fitted, videos)
    for name, model in {
        "one call": tuned,
        "a call for each video": daily,
        "all videos joined into one": tune(fitted, [np.hstack(videos)]),
        "one call, then a trimmed copy of a video": tune(tuned, [videos[0][1:]]),
        "one call, then a correction": add_labelled(tuned, encoded.labelled(corrections))[0],
        "a fresh fit with that correction": encoded.fit(clips + corrections),
    }.items():
        right = classify_keys(model, encoded.keys[test]).argmax(axis=1) == labels[test]
        yield name, 100 * pd.Series(right).groupby(labels[test]).mean().mean()


def main(_: Sequence[str]) -> None:
    cache_compilations()
    found = []
    changes = {"backbone.name": _BACKBONE.value} | ({"cases": _SETS.value} if _SETS.value else {})
    for name, config in load_experiment("real_footage", changes).resolved().items():
        folder = load_places(config.data, Path(_DATA_DIR.value))
        for turn in range(folder.turns):
            print(f"{name}, turn {turn}", file=sys.stderr)
            found += [(name, *each) for each in habits(*encode_places(folder, config), turn)]
    scores = (
        pd.DataFrame(found, columns=["set", "habit", "score"]).groupby(["habit", "set"], sort=False).score
    )
    print(scores.agg(mean_text).unstack(sort=False).to_markdown(disable_numparse=True))


if __name__ == "__main__":
    app.run(main)
