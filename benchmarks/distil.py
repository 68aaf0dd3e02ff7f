"""What a student costs in accuracy, and how many frames it hands over, on frames that it has not seen."""

import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from real_sets import BACKBONE, SPLICED, encoded_set, fitted_and_tuned, spaced
from unbroken_sets import TASKS

from tcoh.classifier.assessing import classify
from tcoh.classifier.learning import Tuner
from tcoh.classifier.student.serving import student_answers
from tcoh.classifier.student.teaching import new_student, sampled
from tcoh.data import places
from tcoh.io.compilations import cache_compilations

_DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "The folder that holds footage/ and natural/.", required=True
)
_SETS = flags.DEFINE_list("sets", [*TASKS, *SPLICED], "The sets to measure.")
_OUT = flags.DEFINE_string("out", None, "A CSV for every split's figures.")
_PARTS = 6  # Of a video that is both streamed and tested. The student is tested on two, and sees the others.


def measure(name: str) -> Iterator[dict[str, object]]:
    splits, footage, encoded = encoded_set(Path(_DATA_DIR.value), name, BACKBONE.value)
    for split in spaced(splits):
        model = fitted_and_tuned(footage, encoded, split)[1]
        labelled, videos, test, unseen = places.split_of(footage, split)
        shown = list(labelled)
        for video in videos:
            parts = np.array_split(video, _PARTS) if np.isin(video, test).any() else [video]
            shown += [part for number, part in enumerate(parts) if number % 3 != 1 and len(part)]
        began, tuner = time.process_time(), Tuner(model)
        tuner.adopt(new_student(model, sample := sampled(model, encoded.frames(shown))))
        distilled, seconds = tuner.solve(), time.process_time() - began
        classes = np.array(model.knowledge.classes, int)
        for title, rows in (
            (name, np.setdiff1d(test, np.concatenate(shown))),
            (f"{name}, unseen places", unseen),
        ):
            if not len(rows):
                continue
            large, truth = classify(model, encoded.embeddings[rows]), footage.labels[rows]
            _, small, is_sure = student_answers(
                distilled, list(map(encoded.pixels, rows)), len(rows), unknown=False
            )
            outputs = {
                "undistilled": large,
                "served": np.where(is_sure[:, None], small, large),
                "alone": small,
            }
            found = {
                side: 100 * pd.Series(classes[chances.argmax(axis=1)] == truth).groupby(truth).mean().mean()
                for side, chances in outputs.items()
            }
            found |= {"handed": 100 * (1 - is_sure.mean()), "frames": len(sample), "seconds": seconds}
            found["confidence"] = 100 * (outputs["served"].max(axis=1) - large.max(axis=1)).mean()
            print(
                title, split, {key: round(float(value), 1) for key, value in found.items()}, file=sys.stderr
            )
            yield {"set": title.replace("/", ", "), "split": split, **found}


def table_of(found: pd.DataFrame) -> pd.DataFrame:
    def ranged(values: pd.Series, form: str) -> pd.Series:
        return values.groupby(found.set, sort=False).agg(
            lambda runs: f"{runs.mean():{form}} ({runs.min():{form}} to {runs.max():{form}})"
        )

    means = found.groupby("set", sort=False).mean()
    return pd.DataFrame(
        {
            "undistilled": means.undistilled.map("{:.1f}".format),
            "change": ranged(found.served - found.undistilled, "+z.1f"),
            "handed over, %": ranged(found.handed, ".0f"),
            "change, the student alone": ranged(found.alone - found.undistilled, "+z.1f"),
            "frames": means.frames.map("{:,.0f}".format),
            "processor seconds": means.seconds.map("{:.0f}".format),
        }
    )


def main(_: Sequence[str]) -> None:
    cache_compilations()
    found = pd.DataFrame([row for name in _SETS.value for row in measure(name)])
    if _OUT.value:
        found.to_csv(_OUT.value, index=False, float_format="%.2f")
    print(table_of(found).to_markdown(disable_numparse=True))


if __name__ == "__main__":
    app.run(main)
