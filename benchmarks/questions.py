"""The review's questions against random ones, answered from the true labels. See docs/review.md."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from real_sets import BACKBONE, balanced_accuracy, each_turn, fitted_and_tuned
from reviewer import SETTINGS, reviewed

from tcoh.classifier.model import PlaceKnowledge, VideoModel
from tcoh.data import places
from tcoh.experiments.tuners.encoded import Encoded, clips_of
from tcoh.report.summary import mean_text

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds footage/.", required=True)
_TUNED = flags.DEFINE_list("tuned", ["parking", "letters"], "Sets on which 20 answers follow a tuning.")
_RAW = flags.DEFINE_list("raw", ["cutlery", "gestures"], "Sets on which 15 answers are all that there is.")
_SOLVE_EVERY = flags.DEFINE_integer("solve_every", 10, "Answers between two full solutions.", lower_bound=1)


def measure(
    footage: places.PlaceSet, encoded: Encoded, turn: int, *, raw: bool
) -> Iterator[tuple[str, float]]:
    (labelled, videos, test, _), truth = places.split(footage, turn), footage.labels
    rows = np.concatenate(videos)

    def score(knowledge: PlaceKnowledge | None) -> float:
        if not knowledge:
            return 100 / (truth.max() + 1)
        return balanced_accuracy(
            VideoModel(encoded.encoder, SETTINGS, knowledge), encoded.keys[test], truth[test]
        )

    before = None if raw else fitted_and_tuned(footage, encoded, turn)[1].knowledge
    if before:
        yield "tuned", score(before)
    streams, answers = [list(encoded.unlabelled([each])) for each in videos], 15 if raw else 20
    for name, rng in (("random", np.random.default_rng(turn)), ("chosen", None)):
        after = reviewed(encoded.encoder, streams, before, truth[rows], answers, rng, _SOLVE_EVERY.value)
        yield name, score(after)
    clips = [clip for each in [*labelled * (not raw), *videos] for clip in clips_of(each, truth[each])]
    yield "every label", score(encoded.fit(clips).knowledge)


def main(_: Sequence[str]) -> None:
    found = []
    for raw, sets in ((False, _TUNED.value), (True, _RAW.value)):
        for name, turn, *footage in each_turn(Path(_DATA_DIR.value), sets, BACKBONE.value) if sets else ():
            case = f"{name}, 15 answers from raw footage" if raw else f"{name}, 20 answers after `tune`"
            scores = list(measure(*footage, turn, raw=raw))
            found += [(case, *each) for each in scores]
            found += [(case, f"chosen, {'odd' if turn % 2 else 'even'} turns", dict(scores)["chosen"])]
            print(name, turn, scores, file=sys.stderr)
    table = pd.DataFrame(found, columns=["footage", "", "score"]).groupby(["footage", ""], sort=False).score
    print(table.agg(mean_text).unstack(sort=False).fillna("").to_markdown(disable_numparse=True))


if __name__ == "__main__":
    app.run(main)
