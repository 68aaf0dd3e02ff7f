"""Chooses the clip whose class would teach most, and learns from an answer without solving again."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float

from tcoh.arrays import pairwise
from tcoh.classifier.archive import GENERAL, Archive, Mask, Parts
from tcoh.classifier.solving import inputs_of
from tcoh.methods.sst_p.algebra import PENALTY, steps_of
from tcoh.methods.sst_p.chain import stay_chances
from tcoh.methods.sst_p.classifier import as_views
from tcoh.methods.sst_p.metric import blended, embed, fit_metric
from tcoh.methods.sst_p.model import in_order
from tcoh.methods.sst_p.places import find_places
from tcoh.methods.sst_p.settings import DEFAULTS

Scores = Float[np.ndarray, "frame classes"]

_REACH = 6  # Frames on either side of a question's own.
_MOST_CANDIDATES = _MOST_ANSWERED = 600
_SURE_STAY = 0.7  # A question stops at a less likely step, as it must show one class.
_LEAST_DOUBT = 0.02


class Pool(NamedTuple):
    """The frames to ask about: how alike each pair is, and the chance that each keeps the class."""

    kernel: Float[np.ndarray, "frame frame"]
    stay: Float[np.ndarray, " frame"]


def make_pool(archive: Archive, parts: Parts, changes: np.ndarray) -> Pool:
    """It needs no labels. Each place's mean is taken out, so that an answer also speaks for other places."""
    inputs, count = inputs_of(archive, parts), len(archive.keys)
    views = as_views(inputs.pop("features"))
    frames, slots = in_order(views, classes=1, **inputs)
    metric = fit_metric(
        frames, as_views({name: changes[:, parts[name]] for name in views}), DEFAULTS, labels_only=False
    )
    points = embed(blended(metric, {name: GENERAL[name] for name in views}), frames.views)
    rows = np.asarray(slots)[:count]
    distances = pairwise(np.asarray(points - find_places(frames, points, DEFAULTS).around(points))[rows])
    stay = np.asarray(stay_chances(steps_of(points), frames.gaps, frames.follows, DEFAULTS))[rows]
    stay[1:][rows[1:] == rows[:-1]] = 1
    return Pool(np.exp(distances / -max(distances.mean(), 1e-6)), stay)


def corrected(pool: Pool, scores: Scores, labels: np.ndarray) -> Scores:
    """Adds a kernel ridge regression of what the `scores`, which sum to 0, miss at the labelled frames."""
    rows, classes = _spread(labels >= 0, _MOST_ANSWERED), scores.shape[1]
    missed = np.eye(classes, dtype=np.float32)[labels[rows]] - 1 / classes - scores[rows]
    return scores + pool.kernel[:, rows] @ np.linalg.solve(_penalised(pool, rows), missed)


def worth(pool: Pool, scores: Scores, settled: Mask, candidates: np.ndarray) -> np.ndarray:
    """How much an answer at each candidate would shrink the variance at the frames that are in doubt.

    With C the covariance of a Gaussian process that has seen the `settled` frames, that is
    doubt[i] · Σ doubt[j] · C[i, j]² / (C[i, i] + penalty).
    """
    rows, doubts = _spread(settled, _MOST_ANSWERED), doubt(scores) + _LEAST_DOUBT
    covariances = pool.kernel[candidates]
    if len(rows):
        factor = np.linalg.cholesky(_penalised(pool, rows))
        explained = scipy.linalg.solve_triangular(factor, pool.kernel[rows], lower=True)
        covariances = covariances - explained[:, candidates].T @ explained
    own = covariances[np.arange(len(candidates)), candidates]
    return doubts[candidates] * (covariances**2 @ doubts) / (own + PENALTY)


def doubt(scores: Scores) -> np.ndarray:
    """1 where the two best classes tie, and 0 where one leads as at a label."""
    if scores.shape[1] < 2:
        return np.ones(len(scores), np.float32)
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return (1 - (best - second)).clip(0, 1)


def next_question(pool: Pool, scores: Scores, settled: Mask) -> range:
    """The frames of the best clip that has none that is `settled`. It is empty if all are."""
    candidates = _spread(~settled, _MOST_CANDIDATES)
    if not len(candidates):
        return range(0)
    return clip_around(pool, scores, settled, candidates[worth(pool, scores, settled, candidates).argmax()])


def clip_around(pool: Pool, scores: Scores, settled: Mask, frame: int) -> range:
    """A few frames on either side, as far as the run and the guessed class last."""
    guesses = scores.argmax(axis=1) if scores.shape[1] else np.zeros(len(scores))
    runs = np.cumsum(pool.stay < _SURE_STAY)
    joins = (runs == runs[frame]) & (guesses == guesses[frame]) & ~settled
    first = last = int(frame)
    while first > max(frame - _REACH, 0) and joins[first - 1]:
        first -= 1
    while last < min(frame + _REACH, len(joins) - 1) and joins[last + 1]:
        last += 1
    return range(first, last + 1)


def _spread(mask: Mask, most: int) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return rows[:: max(-(-len(rows) // most), 1)]


def _penalised(pool: Pool, rows: np.ndarray) -> np.ndarray:
    return pool.kernel[np.ix_(rows, rows)] + PENALTY * np.eye(len(rows), dtype=np.float32)
