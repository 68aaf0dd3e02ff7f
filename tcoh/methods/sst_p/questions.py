"""Chooses the clip whose class would teach most, and learns from an answer without solving again."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Int

from tcoh.methods.sst_p.algebra import Beliefs, Pairs, leads, pairwise
from tcoh.methods.sst_p.archive import Archive, Mask, steady_points
from tcoh.methods.sst_p.links import Labels
from tcoh.methods.sst_p.metric import Views
from tcoh.methods.sst_p.places import cluster, scenes_of

_PENALTY = 0.1
_REACH = 6  # Frames on either side of a question's own.
_MOST_CANDIDATES = _MOST_ANSWERED = 600
_POSSIBLE_CUT = 0.1  # A question stops short of less than a run does, as it must show one class.
_LEAST_DOUBT = 0.02


class Pool(NamedTuple):
    """The frames that may be asked about: how alike each pair is, and the run of each."""

    kernel: Pairs
    runs: Int[np.ndarray, " frame"]


def make_pool(archive: Archive, views: Views) -> Pool:
    """It needs no labels. Each place's mean is taken out, so that an answer also speaks for other places."""
    points = steady_points(archive, views)
    places = cluster(scenes_of(archive.keys.astype(np.float32), archive.files, views), 1)[archive.files]
    for place in np.unique(places):
        points[places == place] -= points[places == place].mean(axis=0)
    distances = pairwise(points)
    return Pool(np.exp(distances / -max(distances.mean(), 1e-6)), np.cumsum(archive.cuts >= _POSSIBLE_CUT))


def corrected(pool: Pool, scores: Beliefs, labels: Labels) -> Beliefs:
    """Adds a kernel ridge regression of what the `scores`, which sum to 0, miss at the labelled frames."""
    rows, classes = _spread(labels >= 0, _MOST_ANSWERED), scores.shape[1]
    missed = np.eye(classes, dtype=np.float32)[labels[rows]] - 1 / classes - scores[rows]
    return scores + pool.kernel[:, rows] @ np.linalg.solve(_penalised(pool, rows), missed)


def worth(pool: Pool, scores: Beliefs, settled: Mask, candidates: np.ndarray) -> np.ndarray:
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
    return doubts[candidates] * (covariances**2 @ doubts) / (own + _PENALTY)


def doubt(scores: Beliefs) -> np.ndarray:
    """1 where the two best classes tie, and 0 where one leads as at a label."""
    if scores.shape[1] < 2:
        return np.ones(len(scores), np.float32)
    return (1 - leads(scores)).clip(0, 1)


def next_question(pool: Pool, scores: Beliefs, settled: Mask) -> range:
    """The frames of the best clip that has none that is `settled`. It is empty if all are."""
    candidates = _spread(~settled, _MOST_CANDIDATES)
    if not len(candidates):
        return range(0)
    return clip_around(pool, scores, settled, candidates[worth(pool, scores, settled, candidates).argmax()])


def clip_around(pool: Pool, scores: Beliefs, settled: Mask, frame: int) -> range:
    """A few frames on either side, as far as the run and the guessed class last."""
    guesses = scores.argmax(axis=1) if scores.shape[1] else np.zeros(len(scores))
    joins = (pool.runs == pool.runs[frame]) & (guesses == guesses[frame]) & ~settled
    first = last = int(frame)
    while first > max(frame - _REACH, 0) and joins[first - 1]:
        first -= 1
    while last < min(frame + _REACH, len(joins) - 1) and joins[last + 1]:
        last += 1
    return range(first, last + 1)


def _spread(mask: Mask, most: int) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return rows[:: max(-(-len(rows) // most), 1)]


def _penalised(pool: Pool, rows: np.ndarray) -> Pairs:
    return pool.kernel[np.ix_(rows, rows)] + _PENALTY * np.eye(len(rows), dtype=np.float32)
