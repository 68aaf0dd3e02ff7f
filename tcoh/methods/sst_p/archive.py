"""The frames that a model keeps. Every tuning adds to them, and solves again from the start."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tcoh.methods.sst_p.algebra import Beliefs, Rows, pairwise
from tcoh.methods.sst_p.blend import GENERAL, available
from tcoh.methods.sst_p.cuts import CUT, RESTED, Chances, cut_chances
from tcoh.methods.sst_p.links import Labels, class_gap
from tcoh.methods.sst_p.metric import Views, embed, fit_metric
from tcoh.methods.sst_p.places import moves_of

Mask = Bool[np.ndarray, " frame"]

_LABEL_WEIGHT = 4  # How many times as many frames a labelled cell keeps.
_FEWEST = 6  # Frames of an unlabelled cell. Fewer would lose the order in time.
_SHORTEST_COPY = 20  # Fewer frames could match in their order by chance.
_SAME_PICTURE = 0.01  # A squared distance between plain points that saving a picture again can cause.
_SAME_IN_8_BITS = 0.035  # That, and the rounding of DINOv2.


class Archive(NamedTuple):
    """Frames in the order of their arrival. Those of one file are consecutive.

    Attributes:
        keys: All views of each frame, in float16.
        labels: The class that a user gave, or -1.
        files: The number of the file, or of the piece of one that is long or visits several places.
        cuts: The chance that the class is drawn afresh before the frame.
        digests: A hash of the whole file's keys, by which it is known if it comes again.
        hints: A teacher's class probabilities. With no teacher there are no columns.
    """

    keys: Float[np.ndarray, "frame feature"]
    labels: Labels
    files: Int[np.ndarray, " frame"]
    cuts: Chances
    digests: Int[np.ndarray, " frame"]
    hints: Beliefs


def archive_of(
    keys: Rows, views: Views, label: int = -1, left_out: Mask | None = None, rested: Mask | None = None
) -> Archive:
    """One file's frames. With no label, each place that it visits becomes a file of its own.

    Frames that are `left_out` leave a cut behind. Those that have `rested` end a while with no movement.
    """
    stored, count = keys.astype(np.float16), len(keys)
    digest = np.frombuffer(hashlib.sha256(stored.tobytes()).digest(), "<i8")[0]
    cuts = cut_chances(_plain_points(stored, views))
    if rested is not None:
        cuts[1:][rested[1:]] = RESTED
    moved = np.isin(range(count), moves_of(stored, views) if label < 0 else [])
    cuts[moved] = 1
    whole = Archive(
        stored,
        np.full(count, label),
        np.cumsum(moved),
        cuts,
        np.full(count, digest),
        np.zeros((count, 0), np.float32),
    )
    if left_out is None:
        return whole
    return subset(whole._replace(cuts=np.where(left_out, np.float32(1), cuts)), ~left_out)


def empty_archive(features: int) -> Archive:
    numbers, chances = np.zeros(0, int), np.zeros(0, np.float32)
    return Archive(
        np.zeros((0, features), np.float16), numbers, numbers, chances, numbers, chances.reshape(0, 0)
    )


def joined(archives: Sequence[Archive]) -> Archive:
    """End to end, with the files numbered from 0. Classes that a part has no hints of get zeros."""
    width = max(each.hints.shape[1] for each in archives)
    archives = [
        each._replace(hints=np.pad(each.hints, ((0, 0), (0, width - each.hints.shape[1]))))
        for each in archives
    ]
    whole = Archive(*map(np.concatenate, zip(*archives, strict=True)))
    starts = np.concatenate([np.diff(each.files, prepend=-1) != 0 for each in archives])
    return whole._replace(files=np.cumsum(starts) - 1)


def subset(archive: Archive, kept: Mask) -> Archive:
    """The frames that a mask keeps. Each takes the likeliest cut since the one before."""
    if kept.all():
        return archive
    rows = np.flatnonzero(kept)
    part = Archive(*(each[rows] for each in archive))
    if not len(rows):
        return part
    return part._replace(cuts=np.maximum.reduceat(archive.cuts[: rows[-1] + 1], np.append(0, rows[:-1] + 1)))


def contradicted(archive: Archive, corrections: Archive, views: Views) -> Mask:
    """The labelled frames that a correction of another class is more like than neighbouring frames are.

    A clip of which that holds for most frames is contradicted as a whole.
    """
    if not len(rows := np.flatnonzero(archive.labels >= 0)):
        return np.zeros(len(archive.keys), bool)
    old, new = _plain_points(archive.keys[rows], views), _plain_points(corrections.keys, views)
    steps = (np.diff(new, axis=0) ** 2).sum(axis=1)[corrections.cuts[1:] < CUT]
    # The steps between unrelated photos can be longer than the way to another class.
    gap = class_gap(pairwise(old), archive.labels[rows])
    near = max(np.median(steps) / 2 if len(steps) else 0, _SAME_IN_8_BITS * ("dinov2" in views))
    reach = max(_SAME_PICTURE, min(near, gap / 4))
    distances = pairwise(old, new)
    # Two classes of a fixed camera can be nearer than `reach`. A frame that a correction of its own class
    # matches better has been confirmed.
    found = np.zeros(len(archive.keys), bool)
    nearest = distances.argmin(axis=1)
    found[rows] = (distances.min(axis=1) < reach) & (corrections.labels[nearest] != archive.labels[rows])
    return found | (2 * np.bincount(archive.files, found) > np.bincount(archive.files))[archive.files]


def copies(archive: Archive, first_new: int, views: Views) -> Mask:
    """The frames from `first_new` on that repeat earlier unlabelled footage, trimmed or compressed again.

    A file is a copy if most of its frames match earlier ones, in their order.
    """
    points, found = _plain_points(archive.keys, views), np.zeros(len(archive.keys), bool)
    distances = pairwise(points[first_new:], points)
    for file in np.unique(archive.files[first_new:]):
        rows = np.flatnonzero(archive.files == file)
        earlier = np.flatnonzero(archive.labels[: rows[0]] < 0)
        if min(len(rows), len(earlier)) < _SHORTEST_COPY:
            continue
        across, steps = distances[np.ix_(rows - first_new, earlier)], np.diff(points[rows], axis=0)
        alike = across.min(axis=1) < max(np.median((steps**2).sum(axis=1)), _SAME_PICTURE)
        _, counts = np.unique((across.argmin(axis=1) - rows)[alike], return_counts=True)
        found[rows] = alike & (2 * counts.max(initial=0) > len(rows))
    return found


def matched(archive: Archive, keys: Rows, views: Views, *, loosely: bool = False) -> Mask:
    """The frames that are nearer to one of `keys` than half of a usual step or, `loosely`, a whole one."""
    if not len(keys) or not len(archive.keys):
        return np.zeros(len(archive.keys), bool)
    points = _plain_points(archive.keys, views)
    steps = (np.diff(points, axis=0) ** 2).sum(axis=1)[archive.cuts[1:] < CUT]
    reach = np.median(steps) / (2 - loosely) if len(steps) else 0
    return pairwise(points, _plain_points(keys, views)).min(axis=1) <= max(reach, 1e-4)


def thinning(archive: Archive, unlabelled_cells: np.ndarray, capacity: int) -> Mask:
    """Marks at most `capacity` frames to keep: as many from each cell, and evenly spaced in time.

    A labelled cell is a clip, or a class where the clips are too many. Where the unlabelled cells are too
    many, those that were seen longest ago go.
    """
    labelled = archive.labels >= 0
    if len(labelled) <= capacity:
        return np.ones(len(labelled), bool)
    few_clips = 2 * len(np.unique(archive.files[labelled])) <= capacity
    cells = np.where(labelled, -1 - (archive.files if few_clips else archive.labels), unlabelled_cells)
    order = np.argsort(cells, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
    members.sort(key=lambda rows: (not labelled[rows[0]], -rows[-1]))
    sizes, given = np.array([len(rows) for rows in members]), labelled[[rows[0] for rows in members]]
    room = capacity - min(labelled.sum(), capacity // 2)
    sizes[np.cumsum(np.minimum(sizes, _FEWEST) * ~given) > room] = 0

    # The cells take frames in turn. Each has one before any has two, so that no class is lost.
    owners = np.repeat(range(len(sizes)), sizes)
    turns = np.concatenate([np.arange(size) for size in sizes]) / np.where(given, _LABEL_WEIGHT, 1)[owners]
    quotas = np.bincount(owners[np.argsort(turns, kind="stable")[:capacity]], minlength=len(sizes))
    kept = np.zeros(len(labelled), bool)
    for rows, quota in zip(members, quotas, strict=True):
        kept[rows[((np.arange(quota) + 0.5) * len(rows) / max(quota, 1)).astype(int)]] = True
    return kept


def steady_points(archive: Archive, views: Views) -> Rows:
    """The views under the general blend, with what changes inside a run damped. It needs no labels."""
    keys = archive.keys.astype(np.float32)
    return embed(fit_metric(keys, archive.cuts < CUT, views, available(GENERAL, views)), views, keys)


def _plain_points(keys: Rows, views: Views) -> Rows:
    """The views under the general blend, with nothing learned."""
    blend = available(GENERAL, views)
    shares = {name: weight / sum(blend.values()) for name, weight in blend.items()}
    return np.hstack([keys[:, views[name]].astype(np.float32) * shares[name] ** 0.5 for name in blend])
