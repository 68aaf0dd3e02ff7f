"""The frames that a model keeps. Every tuning adds to them, and SST-P solves again from the start."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tcoh.core.arrays import pairwise

Mask = Bool[np.ndarray, " frame"]
Parts = Mapping[str, slice]  # Where each view lies in an embedding.

UNTIMED_SECONDS = 0.2  # Between images that do not say when they were taken.
_STRETCH = 16  # Consecutive frames that thinning keeps or drops together.


class Archive(NamedTuple):
    """Frames, file by file and in time order."""

    embeddings: Float[np.ndarray, "frame feature"]  # All views of each frame, in float16.
    labels: Int[np.ndarray, " frame"]  # The class that a user gave, or -1.
    # The same for the frames of one video and region. It is a hash of how that begins.
    files: Int[np.ndarray, " frame"]
    times: Float[np.ndarray, " frame"]  # Seconds within the file.
    held: Float[np.ndarray, " frame"]  # The seconds for which the picture then stayed as it was.
    # A hash of the piece of footage or the answer that brought the frame, by which it is known.
    digests: Int[np.ndarray, " frame"]
    # A teacher's class probabilities, or zeros. With no teacher there are no columns.
    hints: Float[np.ndarray, "frame classes"]

    @property
    def follows(self) -> Mask:
        """Whether each frame continues the file of the one before."""
        return np.append(False, self.files[1:] == self.files[:-1])[: len(self.files)]


def archive_of(embeddings: np.ndarray, times: Sequence[float] | np.ndarray, label: int = -1) -> Archive:
    """One file's frames."""
    stored, count = embeddings.astype(np.float16), len(embeddings)
    digest = np.frombuffer(hashlib.sha256(stored.tobytes()).digest(), "<i8")[0]
    return Archive(
        stored,
        np.full(count, label),
        np.full(count, digest ^ (label + 1)),
        np.array(times, float),
        np.zeros(count, np.float32),
        np.full(count, digest),
        np.zeros((count, 0), np.float32),
    )


def empty_archive(features: int) -> Archive:
    return archive_of(np.zeros((0, features)), [])


def joined(archives: Sequence[Archive]) -> Archive:
    """End to end. Classes that a part has no hints of get zeros."""
    width = max(archive.hints.shape[1] for archive in archives)
    archives = [
        archive._replace(hints=np.pad(archive.hints, ((0, 0), (0, width - archive.hints.shape[1]))))
        for archive in archives
    ]
    return Archive(*map(np.concatenate, zip(*archives, strict=True)))


def subset(archive: Archive, rows: np.ndarray) -> Archive:
    """For a mask, or the numbers of some rows."""
    return Archive(*(column[rows] for column in archive))


def arranged(archive: Archive) -> Archive:
    """In an order that depends on the content alone, and with a clip that came twice only once."""
    archive = subset(archive, np.lexsort((archive.times, archive.files, archive.labels < 0)))
    again = (
        archive.follows
        & (np.diff(archive.times, prepend=0) == 0)
        & (np.diff(archive.digests, prepend=0) == 0)
    )
    again[again] = (archive.embeddings[again] == archive.embeddings[np.roll(again, -1)]).all(axis=1)
    return subset(archive, ~again)


def thinned(archive: Archive, parts: Parts, capacity: int) -> Archive:
    """At most `capacity` frames. No label makes room for footage, which always has a quarter as many."""
    labelled = archive.labels >= 0
    kept = np.zeros(len(labelled), bool)
    kept[labelled] = _evenly(archive.labels[labelled], archive.files[labelled], capacity)
    room = max(capacity - kept.sum(), capacity // 4)
    if (~labelled).sum() > room:
        kept[~labelled] = _most_varied(subset(archive, ~labelled), parts, room)
    else:
        kept |= ~labelled
    return archive if kept.all() else subset(archive, kept)


def _evenly(labels: np.ndarray, files: np.ndarray, room: int) -> Mask:
    """The classes take frames in turn, and so do a class's clips, so that none is lost to a longer one."""
    kept = np.zeros(len(labels), bool)
    for of_class, share in _shares(labels, room):
        for of_clip, count in _shares(files[of_class], share):
            spaced = (np.arange(count) + 0.5) * len(of_clip) / max(count, 1)
            kept[of_class[of_clip[spaced.astype(int)]]] = True
    return kept


def _shares(groups: np.ndarray, room: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each group's rows, and how many it gets when the groups take turns."""
    sizes = np.unique(groups, return_counts=True)[1]
    turns = np.concatenate([[], *(np.arange(size) for size in sizes)])
    owners = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(turns, kind="stable")[:room]]
    rows = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    return zip(rows, np.bincount(owners, minlength=len(sizes)).tolist(), strict=False)


def _most_varied(archive: Archive, parts: Parts, room: int) -> Mask:
    """Takes short stretches, each the farthest from those before it.

    Whole stretches keep the steps between frames as they were, which is what SST-P learns from.
    """
    rows = np.arange(len(archive.embeddings))
    within = rows - np.maximum.accumulate(rows * ~archive.follows)
    starts = np.flatnonzero(within % min(_STRETCH, max(room // _STRETCH, 1)) == 0)
    sizes = np.diff(starts, append=len(rows))
    distances = pairwise(np.add.reduceat(plain_points(archive.embeddings, parts), starts) / sizes[:, None])
    taken, farness = np.zeros(len(starts), bool), distances.mean(axis=1)
    while (fitting := ~taken & (sizes <= room)).any():
        chosen = np.where(fitting, farness, -1).argmax()
        farness = np.minimum(farness, distances[chosen]) if taken.any() else distances[chosen]
        taken[chosen], room = True, room - sizes[chosen]
    return taken.repeat(sizes)


# A pretrained network carries over to new places best, so it leads unless another blend is clearly better.
# Any network but DINOv2 calls its view "features".
GENERAL = {"dinov2": 1.0, "edges": 0.07, "colours": 0.05, "features": 1.0}
SHAPES = {"dinov2": 0.1, "edges": 1.0, "colours": 0.0, "features": 0.1}
COLOURS = {"dinov2": 1.0, "edges": 0.1, "colours": 0.5, "features": 1.0}


def plain_points(embeddings: np.ndarray, parts: Parts) -> np.ndarray:
    """The views under the general blend, with nothing learned."""
    blend = {name: weight for name, weight in GENERAL.items() if name in parts}
    shares = {name: weight / sum(blend.values()) for name, weight in blend.items()}
    return np.hstack([embeddings[:, parts[name]].astype(np.float32) * shares[name] ** 0.5 for name in blend])
