"""Recognises the frames that a model already has: in a correction, an answer, or a copy of a video."""

import bisect
from collections.abc import Sequence

import numpy as np

from tcoh.classifier.archive import UNTIMED_SECONDS, Archive, Mask, Parts, plain_points
from tcoh.core.arrays import pairwise

_SHORTEST_COPY = 20  # Fewer frames could match in their order by chance.
_SAME_PICTURE = 0.01  # A squared distance between plain points that saving a picture again can cause.
_SAME_IN_8_BITS = 0.035  # That, and the rounding of DINOv2.


def contradicted(archive: Archive, corrections: Archive, parts: Parts) -> Mask:
    """The labelled frames that a correction of another class is more like than neighbouring frames are.

    A clip of which that holds for most frames is contradicted as a whole.
    """
    found = np.zeros(len(archive.embeddings), bool)
    if not (len(rows := np.flatnonzero(archive.labels >= 0)) and len(corrections.labels)):
        return found
    old, new = plain_points(archive.embeddings[rows], parts), plain_points(corrections.embeddings, parts)
    # The steps between unrelated photos can be longer than the way to another class.
    labels, apart = archive.labels[rows], class_distance(archive, parts) or np.inf
    near = max(_usual_step(new, corrections.follows) / 2, same_picture(parts))
    distances = pairwise(old, new)
    # Two classes of a fixed camera can be very near. A frame that a correction of its own class matches
    # better has been confirmed.
    found[rows] = (distances.min(axis=1) < max(_SAME_PICTURE, min(near, apart / 4))) & (
        corrections.labels[distances.argmin(axis=1)] != labels
    )
    files = np.cumsum(~archive.follows) - 1
    return found | (2 * np.bincount(files, found) > np.bincount(files))[files]


def class_distance(archive: Archive, parts: Parts) -> float:
    """The usual squared distance from a labelled frame to another class, or 0 if there is none."""
    labels = archive.labels[rows := archive.labels >= 0]
    if len(set(labels.tolist())) < 2:
        return 0.0
    distances = pairwise(plain_points(archive.embeddings[rows], parts))
    return float(np.median(np.where(labels[:, None] != labels, distances, np.inf).min(axis=1))) + 1e-12


def is_copy(piece: Archive, archive: Archive, parts: Parts, siblings: Sequence[int] = ()) -> Mask:
    """The frames that repeat the archive's unlabelled footage, trimmed or compressed again.

    A piece is a copy if most of its frames match earlier ones, at the same intervals. The files of its own
    source are its `siblings`, and do not count: the regions of one picture change together.
    """
    earlier = np.flatnonzero((archive.labels < 0) & ~np.isin(archive.files, siblings))
    if np.isin(piece.digests[0], archive.digests[earlier]):
        return np.ones(len(piece.embeddings), bool)
    if min(len(piece.embeddings), len(earlier)) < _SHORTEST_COPY:
        return np.zeros(len(piece.embeddings), bool)
    points = plain_points(piece.embeddings, parts)
    across = pairwise(points, plain_points(archive.embeddings[earlier], parts))
    alike = across.min(axis=1) < max(_usual_step(points, piece.follows) / 2, same_picture(parts))
    nearest = earlier[across.argmin(axis=1)][alike]
    shifts = archive.times[nearest] - piece.times[alike]
    together = (abs(shifts[:, None] - shifts) <= np.median(np.diff(piece.times)) / 2).sum(axis=1)
    # Frames with no times of their own, such as those of an earlier format, have only their order.
    is_untimed = np.allclose(np.diff(archive.times[nearest]), UNTIMED_SECONDS * np.diff(nearest))
    in_order = _longest_rise(nearest.tolist()) if is_untimed else 0
    return alike & (2 * max(together.max(initial=0), in_order) > len(points))


def _longest_rise(numbers: Sequence[int]) -> int:
    """The length of the longest increasing subsequence."""
    ends: list[int] = []
    for number in numbers:
        length = bisect.bisect_left(ends, number)
        ends[length : length + 1] = [number]
    return len(ends)


def matched(archive: Archive, embeddings: np.ndarray, parts: Parts, *, loosely: bool = False) -> Mask:
    """The frames within half of a usual step of one of `embeddings` or, `loosely`, within a whole step."""
    if not len(embeddings) or not len(archive.embeddings):
        return np.zeros(len(archive.embeddings), bool)
    points = plain_points(archive.embeddings, parts)
    reach = max(_usual_step(points, archive.follows) / (2 - loosely), 1e-4)
    return pairwise(points, plain_points(embeddings, parts)).min(axis=1) <= reach


def same_picture(parts: Parts) -> float:
    return _SAME_IN_8_BITS if "dinov2" in parts else _SAME_PICTURE


def _usual_step(points: np.ndarray, follows: Mask) -> float:
    steps = (np.diff(points, axis=0) ** 2).sum(axis=1)[follows[1:]]
    return float(np.median(steps)) if len(steps) else 0.0
