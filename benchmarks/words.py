"""Accuracy against speed for classes in words, on real footage. See docs/reference/results.md."""

import functools
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from real_sets import SPLITS, balanced_accuracy

from tcoh.classifier.learning import Tuner
from tcoh.classifier.model import WORDS_SIZE, blank_model
from tcoh.classifier.reading import embedded
from tcoh.data import places
from tcoh.data.footage import read_all
from tcoh.features.backbones import SIGLIP
from tcoh.features.cache import embeddings_of
from tcoh.features.registry import make_encoder
from tcoh.features.teacher import EVERY, teacher_of
from tcoh.io.compilations import cache_compilations
from tcoh.report.summary import mean_text

# In the order of the classes' names. The first wording of each set is the one that the designs are tried on.
_WORDINGS = {
    "cutlery": (
        ("fork", "knife", "spoon"),
        ("a fork", "a table knife", "a spoon"),
        ("a metal fork on a table", "a metal knife on a table", "a metal spoon on a table"),
    ),
    "gestures": (
        ("an open hand", "a fist", "a hand showing two fingers"),
        ("a flat palm", "a closed fist", "a peace sign"),
        ("paper", "rock", "scissors"),
    ),
}
_DESIGNS = {  # The backbone, its size, and the frames for each one that the teacher sees.
    "words alone": ("siglip", SIGLIP.size, None),
    "`--size=112`": ("auto", 112, EVERY),
    "the default, with half as many frames shown": ("auto", WORDS_SIZE, 2 * EVERY),
    "the default": ("auto", WORDS_SIZE, EVERY),
    "`--backbone=siglip`": ("siglip", SIGLIP.size, 1),
}
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds footage/.", required=True)
_SETS = flags.DEFINE_list("sets", list(_WORDINGS), "The sets to measure.")
_QUICK = flags.DEFINE_integer(
    "frames", None, "A quick trial, on about this many frames of two videos and of the test."
)
_SLOW_STRIDE = 4  # SigLIP is tested on one frame in this many.

encoder_of = functools.cache(make_encoder)


@functools.cache
def seconds_a_frame(backbone: str, size: int) -> float:
    """Processor time, with no cache."""
    encoder = encoder_of(backbone, size)
    frames, times = [np.zeros((SIGLIP.size, SIGLIP.size, 3), np.uint8)] * encoder.chunk, []
    for _ in range(2 if _QUICK.value else 6):
        began = time.process_time()
        encoder(frames, encoder.chunk)
        times.append(time.process_time() - began)
    return min(times) / encoder.chunk


def measure(name: str) -> Iterator[tuple[str, str, int, float, float, float]]:
    """The design or wording, the split, the accuracy, and the seconds a frame to tune and to predict."""
    folder = places.read_folder(Path(_DATA_DIR.value, "footage", name), "none")
    frames = list(read_all(folder.clips, SIGLIP.size))
    footage = folder.laid_out(frames)
    for number, wording in enumerate(_WORDINGS[name][: 1 if _QUICK.value else None]):
        teacher = teacher_of({str(k): words for k, words in enumerate(wording)})
        designs = {"the default": _DESIGNS["the default"]} if number or _QUICK.value else _DESIGNS
        for design, (backbone, size, every) in designs.items():
            encoder = encoder_of(backbone, size)
            for split in range(folder.splits)[: SPLITS.value]:
                _, videos, test, _ = places.split_of(footage, split)
                if _QUICK.value:
                    test, *videos = (rows[:: len(rows) // _QUICK.value] for rows in (test, *videos[:2]))
                test = test[test % _SLOW_STRIDE == 0] if backbone == "siglip" else test
                tuner = Tuner(
                    blank_model(encoder, teacher=teacher, classes=("0", "1", "2")), every=every or 1
                )
                for source, rows in enumerate(videos if every else ()):
                    tuner.add_footage(
                        embedded((frames[row]._replace(source=source, seconds=None) for row in rows), encoder)
                    )
                tested = embeddings_of((frames[row].pixels for row in test), encoder)
                score = balanced_accuracy(tuner.solve(), tested, footage.labels[test])
                own, shown = seconds_a_frame(backbone, size), tuner.tally.shown / sum(map(len, videos))
                print(name, design, wording, split, score, file=sys.stderr)
                tuning = own + shown * seconds_a_frame("siglip", SIGLIP.size) if every else np.nan
                yield design, " / ".join(wording), split, score, tuning, own


def main(_: Sequence[str]) -> None:
    cache_compilations()
    columns = ["footage", "design", "words", "split", "score", "`tune`", "`predict`"]
    found = pd.DataFrame([(name, *row) for name in _SETS.value for row in measure(name)], columns=columns)
    first = found[found.words.isin([" / ".join(wordings[0]) for wordings in _WORDINGS.values()])]
    scores = first.groupby(["design", "footage"], sort=False).score.agg(mean_text).unstack(sort=False)
    speeds = 1 / first.groupby("design", sort=False)[columns[-2:]].mean()
    speeds = speeds.map(lambda speed: "" if np.isnan(speed) else f"{speed:.1f}").add_suffix(
        ", frames a second"
    )
    print(scores.join(speeds).to_markdown(disable_numparse=True), end="\n\n")
    default = found[found.design == "the default"].set_index(["footage", "words"])
    splits = {
        "all splits": default,
        "even": default[default.split % 2 == 0],
        "odd": default[default.split % 2 == 1],
    }
    table = {
        name: scores.groupby(level=[0, 1], sort=False).score.agg(mean_text) for name, scores in splits.items()
    }
    print(pd.DataFrame(table).reset_index().to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    app.run(main)
