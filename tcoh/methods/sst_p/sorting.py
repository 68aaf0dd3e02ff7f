"""Decides how each unlabelled frame can be used: linked to a label, guessed, or not yet."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tcoh.methods.sst_p.algebra import Pairs
from tcoh.methods.sst_p.archive import Archive, Mask
from tcoh.methods.sst_p.cuts import RESTED, runs_of
from tcoh.methods.sst_p.links import STILL_REACH, Labels, class_gap, link, misleading, step_and_reach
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
_STATE_FRAMES = 8  # A shorter run may be the middle of a movement.


class Verdict(enum.IntEnum):
    """What became of a frame. The classifier learns from the first three kinds."""

    LABELLED = 0
    LINKED = 1  # It took the class of a labelled frame, through like frames and runs.
    GUESSED = 2  # Its class was inferred.
    UNDECIDED = 3  # It is in a familiar place, and nothing safely gives it a class.
    HELD = 4  # Its place shows too few classes to be learned from safely.


class Sorting(NamedTuple):
    """Each frame's given or linked label, verdict and place, and whether corrections came after its guess."""

    labels: Labels
    verdicts: np.ndarray
    places: Places
    corrected: Mask


def labelled_only(archive: Archive, views: Views) -> Sorting:
    """Gives the labelled frames their places, and holds the others back in one more."""
    labelled = archive.labels >= 0
    groups = cluster(scenes_of(archive.keys[labelled], archive.files[labelled], views), 1)
    places = np.full(len(labelled), groups.max() + 1)
    places[labelled] = groups[np.unique(archive.files[labelled], return_inverse=True)[1]]
    return Sorting(
        archive.labels, np.where(labelled, Verdict.LABELLED, Verdict.HELD), places, np.zeros_like(labelled)
    )


def places_of(
    archive: Archive, rows: np.ndarray, views: Views, variety_of: Callable[[np.ndarray], float], classes: int
) -> Places:
    """The place of each of some rows, which make up whole files."""
    files = np.split(rows, np.flatnonzero(np.diff(archive.files[rows])) + 1)
    scenes = scenes_of(archive.keys[rows], archive.files[rows], views)
    return np.repeat(
        group_files(scenes, np.array(list(map(variety_of, files))), classes), list(map(len, files))
    )


def sort_frames(
    archive: Archive, distances: Pairs, views: Views, classes: int, settings: PlaceSettings, trusted: Mask
) -> Sorting:
    """`distances` are between the frames' points. A place with a `trusted` frame is not held back."""
    labels, verdicts, places, _ = (part.copy() for part in labelled_only(archive, views))
    gap, unlabelled = class_gap(distances, labels), np.flatnonzero(labels < 0)
    files = np.split(unlabelled, np.flatnonzero(np.diff(archive.files[unlabelled])) + 1)

    def variety_of(rows: np.ndarray) -> float:
        return variety(distances, archive.cuts[rows], classes, rows)

    places[unlabelled] += (
        places_of(archive, unlabelled, views, variety_of, classes)
        if settings.grouping
        else np.repeat(range(len(files)), list(map(len, files)))
    )

    def varied_and_new(grown: Labels) -> Mask:
        """Marks the unlabelled frames of places that are not familiar, and can be learned from."""
        new = np.setdiff1d(places[unlabelled], np.flatnonzero(familiar(grown, places)))
        safe = varied_enough(np.array([variety_of(np.flatnonzero(places == place)) for place in new]))
        return np.isin(places, new[safe | np.isin(new, places[trusted]) | (not settings.holding)])

    # In a still scene a match must be close. Otherwise a change of light would pass for one.
    runs, steps, reach = runs_of(archive.cuts), np.full(len(labels), gap), np.full(len(labels), gap)
    for rows in (rows for rows in files if len(rows) > 1):
        steps[rows], reach[rows] = step_and_reach(distances[np.ix_(rows, rows)], gap, archive.cuts[rows])
    still = reach <= STILL_REACH * gap

    def grow(given: Labels, reach: np.ndarray) -> Labels:
        return link(distances, given, runs, classes, reach) if settings.links else given

    # Labels that came after unlabelled footage are corrections. A place that was new before them stays so.
    order, corrected = np.arange(len(labels)), np.zeros(len(labels), bool)
    corrections = (labels >= 0) & (order > unlabelled[0])
    if corrections.any():
        earlier = order < order[corrections][-1]
        if (
            unlabelled[0] == 0
        ):  # With answers alone, holding back a moving scene has no good start to protect.
            trusted = trusted | (earlier & ~still & (labels < 0))
        corrected = varied_and_new(grow(np.where(corrections, -1, labels), reach)) & earlier
    grown = grow(labels, np.where(corrected, 0, reach))
    if corrected.any():
        # They need not show every class of the place that they join, so they label only their own pictures.
        across = distances[np.ix_(corrections, corrected)]
        same, joins = across.min(axis=0) <= steps[corrected] / 2, across.min(axis=1) < gap
        grown[corrected] = np.where(same, labels[corrections][across.argmin(axis=0)], -1)
        places[corrections] = np.where(joins, places[corrected][across.argmin(axis=1)], places[corrections])
        corrected[corrections] = joins

    verdicts[(corrected | varied_and_new(grown)) & (labels < 0)] = Verdict.GUESSED
    linked = (grown >= 0) & (labels < 0)
    # More of one class alone would only tilt the classifier toward it.
    if len(np.unique(grown[linked])) > 1 or (linked & corrected).any() or not settings.holding:
        labels, verdicts[linked] = grown, Verdict.LINKED
        # Evening is wrong where the classes are lopsided, and what a still scene does not link is new.
        near = np.isin(runs, runs[distances[labels >= 0].min(axis=0) < STRANGER * gap])
        guessable = near & ~lopsided(labels, places)[places] & ~still
        rest = familiar(labels, places)[places] & (labels < 0) & ~corrected
        verdicts[rest] = np.where(guessable[rest], Verdict.GUESSED, Verdict.UNDECIDED)
        lengths = np.bincount(runs, np.where(archive.cuts == RESTED, _STATE_FRAMES, 1))
        other_states = still & (verdicts >= Verdict.UNDECIDED) & (lengths[runs] >= _STATE_FRAMES)
        unsafe = misleading(distances, archive.labels, labels, other_states, classes)
        labels[unsafe], verdicts[unsafe] = -1, Verdict.UNDECIDED
    return Sorting(labels, verdicts, places, corrected)
