"""Carries labels through footage of a known place: to frames that look the same, then along their runs."""

import numpy as np
from jaxtyping import Int

from tcoh.methods.sst_p.algebra import Pairs
from tcoh.methods.sst_p.cuts import RESTED, Chances, is_thinned

Labels = Int[np.ndarray, " frame"]  # -1 for a frame with no class.

STILL_REACH = 0.3  # In gaps.
_LEAST_REACH, _MOST_NOISE = 0.03, 0.15  # In gaps.
_REACH_IN_STEPS = 20
_LAG = 8
_ROUNDS = 8
_RIVAL = 0.5  # A match is at most this share of the squared distance to any other class.


def class_distances(distances: Pairs, labels: Labels, classes: int) -> np.ndarray:
    """For each column of `distances`, the least in the rows of each class, as [column, class]."""
    return np.stack([distances[labels == k].min(axis=0, initial=np.inf) for k in range(classes)], axis=1)


def class_gap(distances: Pairs, labels: Labels) -> float:
    """The usual squared distance from a labelled frame to the nearest one of another class."""
    known = np.flatnonzero(labels >= 0)
    others = np.where(labels[known, None] != labels[known], distances[np.ix_(known, known)], np.inf)
    gap = np.median(others.min(axis=1)) if np.isfinite(others).any() else distances.max(initial=0)
    return max(float(gap), 1e-6)


def step_and_reach(distances: Pairs, gap: float, cuts: Chances) -> tuple[float, float]:
    """One file's median step, and how far from a label its frames may be to take it.

    Steps that add up to nothing over several frames are a still scene's noise, and earn no long reach.
    """
    steps, thinned = distances.diagonal(1), is_thinned(cuts)
    step = float(np.median(steps[cuts[1:] == RESTED] if thinned else steps))
    noise = thinned or (
        len(distances) > 2 * _LAG and np.median(distances.diagonal(_LAG)) < 2 * step < 2 * _MOST_NOISE * gap
    )
    return step, float(
        np.clip(_REACH_IN_STEPS * step, _LEAST_REACH * gap, STILL_REACH * gap if noise else gap)
    )


def link(distances: Pairs, labels: Labels, runs: np.ndarray, classes: int, reach: np.ndarray) -> Labels:
    """Grows the labels, to frames within their `reach`. A run whose matches disagree keeps only those."""
    grown, nearest = labels.copy(), class_distances(distances, labels, classes)
    for _ in range(_ROUNDS):
        best, rival = np.partition(nearest, 1, axis=1)[:, :2].T
        matches = np.where((grown < 0) & (best < reach) & (best < _RIVAL * rival), nearest.argmin(1), grown)
        votes = np.zeros((runs.max() + 1, classes))
        np.add.at(votes, (runs[matches >= 0], matches[matches >= 0]), 1)
        agreed = np.where((votes > 0).sum(axis=1) == 1, votes.argmax(axis=1), -1)
        matches = np.where(matches >= 0, matches, agreed[runs])
        if not (new := matches != grown).any():
            break
        grown, nearest = matches, np.minimum(nearest, class_distances(distances[new], matches[new], classes))
    return grown


def misleading(
    distances: Pairs, given: Labels, grown: Labels, others: np.ndarray, classes: int
) -> np.ndarray:
    """Marks the linked frames that would change which class is nearest to one of the `others`.

    If only a door's open state is linked in a new light, its shut state in that light would pass for open.
    """
    across, found = distances[:, others], np.zeros(len(given), bool)
    before, nearest = (
        class_distances(across, given, classes).argmin(axis=1),
        class_distances(across, grown, classes),
    )
    for label in np.unique(before):
        nearer = across[:, before == label] < nearest[before == label, label]
        found |= nearer.any(axis=1) & (grown != label)
    return found & (grown >= 0) & (given < 0)
