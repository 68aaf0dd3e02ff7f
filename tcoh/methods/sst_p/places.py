"""Groups files into places, and finds whether a place shows more than one class."""

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance
from jaxtyping import Bool, Int

from tcoh.methods.sst_p.algebra import Pairs, Rows
from tcoh.methods.sst_p.cuts import CUT, Chances
from tcoh.methods.sst_p.links import Labels
from tcoh.methods.sst_p.metric import Views

Groups = Int[np.ndarray, " file"]
Places = Int[np.ndarray, " frame"]

# The distance in each view of the scene up to which two files show one place.
_SAME_PLACE = {"scene tokens": 0.66, "scene colours": 0.45}
_VERY_LIKE, _LIKE, _MOVE = 0.5, 0.82, 0.92  # Of that distance.
_STAY = 32  # The frames for which a video must stay in a place.
_MANY_FILES = 12
_DISTINCT = 0.4  # The median silhouette of places that are really apart.
_TELLING = 0.2  # A share of a place's frames.
_WINDOW = 4
_FRAMES_A_CLASS = 2
_VARIED_AT_ALL, _VARIED_COMPANY, _VARIED_FILE, _VARIED_ALONE = 0.15, 0.35, 0.6, 0.8


def scenes_of(keys: Rows, files: np.ndarray, views: Views) -> Rows:
    """The mean scene of each file, in units of the distance at which places part. `files` is sorted."""
    names = [name for name in _SAME_PLACE if name in views]
    unit = np.linalg.norm([_SAME_PLACE[name] for name in names])
    _, starts, lengths = np.unique(files, return_index=True, return_counts=True)
    sums = np.add.reduceat(np.hstack([keys[:, views[name]] for name in names]), starts, dtype=np.float32)
    return sums / (unit * lengths[:, None]).astype(np.float32)


def moves_of(keys: Rows, views: Views) -> Int[np.ndarray, " move"]:
    """The frames at which one video goes on to another place.

    There the mean scenes before and after differ as two places do, and by more than their frames vary.
    """
    scenes = scenes_of(keys, np.arange(len(keys)), views)
    totals = np.cumsum(np.pad(np.column_stack([scenes, (scenes**2).sum(axis=1)]), ((1, 0), (0, 0))), 0, float)
    windows = (totals[_STAY:] - totals[:-_STAY]) / _STAY
    means, spreads = windows[:, :-1], windows[:, -1] - (windows[:, :-1] ** 2).sum(axis=1)
    jumps = ((means[_STAY:] - means[:-_STAY]) ** 2).sum(axis=1)
    jumps[jumps < np.maximum(_MOVE**2, spreads[_STAY:] + spreads[:-_STAY])] = 0
    moves = []
    while jumps.any():
        moves.append((best := int(jumps.argmax())) + _STAY)
        jumps[max(best - _STAY, 0) : best + _STAY] = 0
    return np.array(sorted(moves), int)


def cluster(scenes: Rows, height: float) -> Groups:
    """Average-link clusters, numbered from 0."""
    if len(scenes) < 2:
        return np.zeros(len(scenes), int)
    tree = scipy.cluster.hierarchy.linkage(scenes, "average")
    return scipy.cluster.hierarchy.fcluster(tree, height, "distance") - 1


def group_files(scenes: Rows, varieties: np.ndarray, classes: int) -> Groups:
    """Each file's place.

    Files join only as far as they need to. Where most are varied by themselves, those join only their very
    like. A group with a file for each class stops early. But many files whose scenes shade into each other,
    such as the spaces of a car park, are one place.
    """
    groups = cluster(scenes, 1)
    if len(scenes) >= _MANY_FILES and _shade_into_each_other(scenes, groups):
        return np.zeros(len(scenes), int)
    tight, close = cluster(scenes, _VERY_LIKE), cluster(scenes, _LIKE)
    varied = varieties > _VARIED_FILE
    alone = np.isin(tight, tight[varied]) & (2 * np.bincount(groups, varied) >= np.bincount(groups))[groups]
    levels = np.select([alone, np.bincount(close)[close] >= classes], [0, 1], 2)
    numbers = np.choose(levels, [tight, close, groups])
    return np.unique(3 * numbers + levels, return_inverse=True)[1]


def familiar(labels: Labels, places: Places) -> Bool[np.ndarray, " place"]:
    """The places in which half of the frames have a label, given or linked, or which are lopsided."""
    return (2 * np.bincount(places, labels >= 0) >= np.bincount(places)) | lopsided(labels, places)


def lopsided(labels: Labels, places: Places) -> Bool[np.ndarray, " place"]:
    """The places whose labels are many enough to tell, and are mostly of one class, like a door's."""
    counts = np.zeros((places.max() + 1, labels.max() + 1))
    np.add.at(counts, (places[labels >= 0], labels[labels >= 0]), 1)
    known = counts.sum(axis=1)
    return (known >= _TELLING * np.bincount(places)) & (2 * counts.max(axis=1, initial=0) >= known)


def variety(distances: Pairs, cuts: Chances, classes: int, rows: np.ndarray | None = None) -> float:
    """How plainly some frames change from one thing to another, as the mean of their strongest changes.

    A change is the chance of a cut, times the least squared distance between the frames on its two sides.
    It counts for 1 at most. The more classes there are, the more changes it takes.
    `rows` are the frames' numbers in `distances`, if it has others too.
    """
    if len(cuts) < _FRAMES_A_CLASS * classes:
        return 0.0
    rows = np.arange(len(cuts)) if rows is None else rows
    # Frames in the middle of a movement would bridge its two sides.
    settled = np.flatnonzero((cuts < CUT) | (np.append(cuts[1:], 0) < CUT))
    if 2 * len(settled) > len(cuts):
        rows, cuts = rows[settled], cuts[settled]
    changes = [
        cuts[row] * distances[rows[max(row - _WINDOW, 0) : row, None], rows[row : row + _WINDOW]].min()
        for row in range(1, len(cuts))
    ]
    count = max(3, classes // 3)
    return float(np.sort(changes)[-count:].clip(max=1).sum() / count)


def varied_enough(varieties: np.ndarray) -> Bool[np.ndarray, " place"]:
    """The new places that can be learned from. One that changes little passes only in varied company."""
    company = len(varieties) > 0 and np.median(varieties) > _VARIED_COMPANY
    return varieties > (_VARIED_AT_ALL if company else _VARIED_ALONE)


def _shade_into_each_other(scenes: Rows, groups: Groups) -> bool:
    from sklearn.metrics import silhouette_samples

    shared = np.bincount(groups)[groups] > 1
    if groups.max() == 0 or shared.mean() <= 0.5:
        return False
    return bool(np.median(silhouette_samples(scenes, groups)) < _DISTINCT)
