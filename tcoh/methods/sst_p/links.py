"""Carries labels through footage of a known place: to frames that look the same, then along their runs."""

import numpy as np
from jaxtyping import Int

from tcoh.methods.sst_p.algebra import Pairs

Labels = Int[np.ndarray, " frame"]  # -1 for a frame with no class.

_ROUNDS = 8
_RIVAL = 0.5  # A match is at most this share of the squared distance to any other class.


def class_distances(distances: Pairs, labels: Labels, classes: int) -> np.ndarray:
    """For each column of `distances`, the least in the rows of each class, as [column, class]."""
    return np.stack([distances[labels == k].min(axis=0, initial=np.inf) for k in range(classes)], axis=1)


def class_gap(distances: Pairs, labels: Labels) -> float:
    """The usual squared distance from a labelled frame to the nearest one of another class."""
    known = np.flatnonzero(labels >= 0)
    others = np.where(labels[known, None] != labels[known], distances[np.ix_(known, known)], np.inf)
    return max(float(np.median(others.min(axis=1))), 1e-6)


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
