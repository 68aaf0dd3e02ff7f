"""Decides how each unlabelled frame can be used: linked to a label, guessed, or not yet."""

import enum
from typing import NamedTuple

import numpy as np

from tcoh.methods.sst_p.algebra import Pairs
from tcoh.methods.sst_p.archive import Archive
from tcoh.methods.sst_p.cuts import runs_of
from tcoh.methods.sst_p.links import Labels, class_gap, link
from tcoh.methods.sst_p.metric import Views
from tcoh.methods.sst_p.places import (
    Places,
    cluster,
    familiar,
    group_files,
    lopsided,
    scenes_of,
    varied_enough,
    variety,
)
from tcoh.methods.sst_p.settings import PlaceSettings

STRANGER = 2.0  # In gaps. A frame that is farther from all that has a class shows something else.
_REACH_IN_STEPS = 20
_LEAST_REACH, _STILL_REACH = 0.03, 0.3  # In gaps.


class Verdict(enum.IntEnum):
    """What became of a frame. The classifier learns from the first three kinds."""

    LABELLED = 0
    LINKED = 1  # It took the class of a labelled frame, through like frames and runs.
    GUESSED = 2  # Its class was inferred.
    UNDECIDED = 3  # It is in a familiar place, and nothing safely gives it a class.
    HELD = 4  # Its place shows too few classes to be learned from safely.


class Sorting(NamedTuple):
    """For each frame: its given or linked label, its verdict, and its place."""

    labels: Labels
    verdicts: np.ndarray
    places: Places


def labelled_only(archive: Archive, views: Views) -> Sorting:
    """Gives the labelled frames their places, and holds the others back in one more."""
    labelled = archive.labels >= 0
    groups = cluster(scenes_of(archive.keys[labelled], archive.files[labelled], views), 1)
    places = np.full(len(labelled), groups.max() + 1)
    places[labelled] = groups[np.unique(archive.files[labelled], return_inverse=True)[1]]
    return Sorting(archive.labels, np.where(labelled, Verdict.LABELLED, Verdict.HELD), places)


def sort_frames(
    archive: Archive, distances: Pairs, views: Views, classes: int, settings: PlaceSettings
) -> Sorting:
    """`distances` are between the frames' points."""
    labels, verdicts, places = (part.copy() for part in labelled_only(archive, views))
    gap, unlabelled = class_gap(distances, labels), np.flatnonzero(labels < 0)
    files = np.split(unlabelled, np.flatnonzero(np.diff(archive.files[unlabelled])) + 1)

    def variety_of(rows: np.ndarray) -> float:
        return variety(distances[np.ix_(rows, rows)], archive.cuts[rows], classes)

    scenes = scenes_of(archive.keys[unlabelled], archive.files[unlabelled], views)
    groups = group_files(scenes, np.array([variety_of(rows) for rows in files]), classes)
    places[unlabelled] += np.repeat(groups if settings.grouping else range(len(files)), list(map(len, files)))

    # In a still scene a match must be close. Otherwise a change of light would pass for one.
    runs, reach = runs_of(archive.cuts), np.full(len(labels), gap)
    for rows in (rows for rows in files if len(rows) > 1):
        usual = np.median(distances[rows[1:], rows[:-1]])
        reach[rows] = np.clip(_REACH_IN_STEPS * usual, _LEAST_REACH * gap, gap)
    grown = link(distances, labels, runs, classes, reach) if settings.links else labels
    homes, linked = familiar(grown, places), (grown >= 0) & (labels < 0)
    # More of one class alone would only tilt the classifier toward it.
    if len(np.unique(grown[linked])) > 1 or not settings.holding:
        labels, verdicts[linked] = grown, Verdict.LINKED
        # Evening is wrong where the classes are lopsided, and what a still scene does not link is new.
        near = np.isin(runs, runs[distances[labels >= 0].min(axis=0) < STRANGER * gap])
        guessable = near & ~lopsided(labels, places)[places] & (reach > _STILL_REACH * gap)
        rest = homes[places] & (labels < 0)
        verdicts[rest] = np.where(guessable[rest], Verdict.GUESSED, Verdict.UNDECIDED)

    new = np.flatnonzero(~homes)
    safe = varied_enough(np.array([variety_of(np.flatnonzero(places == place)) for place in new]))
    verdicts[np.isin(places, new[safe | (not settings.holding)]) & (labels < 0)] = Verdict.GUESSED
    return Sorting(labels, verdicts, places)
