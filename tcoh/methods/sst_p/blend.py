"""Chooses the weights of the views, by how well they classify held-out parts of the labelled clips."""

from typing import NamedTuple

import numpy as np

from tcoh.methods.sst_p.algebra import Beliefs, Rows, pairwise, ridge_solve
from tcoh.methods.sst_p.links import Labels
from tcoh.methods.sst_p.metric import Blend, Views, embed, fit_metric

# A pretrained network carries over to new places best, so it leads unless edges are clearly better.
# A backbone with one view calls it "features".
GENERAL = {"dinov2": 1.0, "edges": 0.07, "colours": 0.2, "features": 1.0}
SHAPES = {"dinov2": 0.1, "edges": 1.0, "features": 1.0}
# Histograms alone carry little to new places. If tuning meets none, these fit the labelled place better.
AT_HOME, AT_HOME_SHRINKAGE = {"colours": 1.0}, 0.1
_CLEARLY = 0.1  # The share by which their margin must be the greater.
_MOST_FRAMES = 1500


class Choice(NamedTuple):
    """A blend, and the counts of held-out frames by true class (rows) and predicted class under it."""

    blend: Blend
    confusion: np.ndarray


def available(blend: Blend, views: Views) -> Blend:
    return {name: weight for name, weight in blend.items() if name in views}


def choose_blend(
    keys: Rows, labels: Labels, files: np.ndarray, joined: np.ndarray, views: Views, classes: int
) -> Choice:
    """The first halves of the clips classify the second halves, and the other way round."""
    some = slice(None, None, -(-len(keys) // _MOST_FRAMES))
    keys, labels, files = keys[some], labels[some], files[some]
    joined = joined[some] & (np.diff(files, prepend=-1) == 0)
    blends = [available(blend, views) for blend in (GENERAL, SHAPES)]
    second = _second_halves(labels, files)
    testable = np.isin(labels, np.intersect1d(labels[second], labels[~second]))
    confusion = np.zeros((classes, classes), int)
    if not testable.any():
        return Choice(blends[0], confusion)

    scores = np.zeros((len(blends), len(keys), classes), np.float32)
    for held in (second, ~second):
        each_alone = dict.fromkeys(blends[0], 1.0)
        within = joined & ~held & np.roll(~held, 1)
        metric = fit_metric(keys[~held], within[~held], views, each_alone)
        distances = {name: pairwise(embed({name: metric[name]}, views, keys)) for name in metric}
        for number, blend in enumerate(blends):
            blended = np.sum([weight * distances[name][:, ~held] for name, weight in blend.items()], axis=0)
            kernel = np.exp(blended / -max(blended[~held].mean(), 1e-6))
            targets = np.eye(classes)[labels[~held]] - 1 / classes
            scores[number, held] = kernel[held] @ ridge_solve(kernel[~held], 0.1, targets)
    general, shapes = (_margins(each[testable], labels[testable]).mean() for each in scores)
    best = int(shapes > general + _CLEARLY * abs(general))
    np.add.at(confusion, (labels[testable], scores[best, testable].argmax(axis=1)), 1)
    return Choice(blends[best], confusion)


def _second_halves(labels: Labels, files: np.ndarray) -> np.ndarray:
    """Marks the second half of each clip. A class's stills count as one clip."""
    _, numbers, lengths = np.unique(files, return_inverse=True, return_counts=True)
    clips, second = np.where(lengths[numbers] > 1, numbers, -1 - labels), np.zeros(len(files), bool)
    for clip in np.unique(clips):
        rows = np.flatnonzero(clips == clip)
        second[rows[(len(rows) + 1) // 2 :]] = True
    return second


def _margins(scores: Beliefs, labels: Labels) -> np.ndarray:
    right = np.eye(scores.shape[1], dtype=bool)[labels]
    return scores[right] - np.where(right, -np.inf, scores).max(axis=1)
