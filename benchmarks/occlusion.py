"""Accuracy of the pre-trained HTM on occluded NORB frames, with and without partial receptive fields.

uv run python benchmarks/occlusion.py --data_dir=DIR
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from absl import app, flags
from tabulate import tabulate
from tqdm import trange

from tcoh.data import norb
from tcoh.data.turntable.benchmark import Benchmark, Clips
from tcoh.errors import InputError
from tcoh.methods.htm.hsr import hsr
from tcoh.methods.htm.pretraining import pretrain_htm
from tcoh.models.htm import HTM
from tcoh.report.summary import half_width

DATA_DIR = flags.DEFINE_string("data_dir", None, "Where NORB is. Default: download it.")
SEEDS = flags.DEFINE_integer("seeds", 10, "Each draws a model, test frames and occluders.", lower_bound=2)
FRAMES = flags.DEFINE_integer("frames", 1500, "Test frames for each seed.", lower_bound=1)

SIDES = (8, 12, 16)


def occlude(images: np.ndarray, side: int, fill: str, rng: np.random.Generator) -> np.ndarray:
    """Covers a square of each frame, anywhere inside it, with one random grey or with uniform noise."""
    offsets = np.arange(32) - rng.integers(32 - side + 1, size=(2, len(images), 1))
    rows, columns = (offsets >= 0) & (offsets < side)
    cover = rng.random(images.shape if fill == "noise" else (len(images), 1, 1), np.float32)
    return np.where(rows[:, :, None] & columns[:, None, :], cover, images)


def shuffled(clips: Clips, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The clips as one flow in a random order: frame numbers, and a label for each."""
    order = rng.permutation(len(clips.labels))
    return clips.frames[order].ravel(), np.repeat(clips.labels[order], clips.frames.shape[1])


def measure(data: Benchmark, seed: int, count: int) -> Iterator[tuple[str, int, bool, float]]:
    """Yields occluder, seed, use of partial fields and accuracy. Both models see the same frames."""
    rng = np.random.default_rng(seed)
    frames, labels = shuffled(Clips(data.train.frames[0], data.train.labels[0]), rng)
    test_frames, truth = shuffled(data.tests["mindist1"], rng)
    sample = rng.permutation(len(truth))[:count]
    tests = {"none": data.images[test_frames[sample]]}
    for fill in ("grey", "noise"):
        tests |= {f"{side} px, {fill}": occlude(tests["none"], side, fill, rng) for side in SIDES}

    for partial in (False, True):
        untrained = HTM(len(data.class_names), partial_fields=partial)
        model, state = pretrain_htm(untrained, jax.random.key(seed), data.images[frames], labels)
        learner = hsr(model)
        encode, predict = jax.jit(learner.encode), jax.jit(learner.predict)
        for occluder, images in tests.items():
            guesses = np.argmax(predict(state, encode(state, images)), axis=1)
            yield occluder, seed, partial, 100 * float(np.mean(guesses == truth[sample]))


def interval(values: pd.Series, sign: str = "") -> str:
    return f"{values.mean():{sign}.1f} ± {half_width(values):.1f}"


def main(arguments: list[str]) -> None:
    if len(arguments) > 1:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}")
    try:
        data = norb.load_benchmark(Path(DATA_DIR.value) if DATA_DIR.value else None, mindists=(1,))
    except InputError as error:
        sys.exit(str(error))
    measured = [row for seed in trange(SEEDS.value, leave=False) for row in measure(data, seed, FRAMES.value)]
    results = pd.DataFrame(measured, columns=["occluder", "seed", "partial", "accuracy"])
    rows = []
    for occluder, tested in results.groupby("occluder", sort=False):
        by_seed = tested.pivot(index="seed", columns="partial", values="accuracy")
        whole, partial = by_seed[False], by_seed[True]
        rows.append([occluder, interval(whole), interval(partial), interval(partial - whole, "+")])
    print(f"{data.description}: accuracy on mindist1 in %, with 95 % intervals over {SEEDS.value} seeds\n")
    print(tabulate(rows, ["occluder", "whole field only", "partial fields", "difference"], tablefmt="github"))


if __name__ == "__main__":
    app.run(main)
