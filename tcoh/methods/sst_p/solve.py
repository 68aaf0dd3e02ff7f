"""SST-P from end to end: an archive of frames in, a classifier and a verdict on each frame out."""

import functools
from typing import NamedTuple

import numpy as np

from tcoh.methods.sst_p.algebra import Beliefs, Rows, pairwise
from tcoh.methods.sst_p.archive import Archive, Mask, subset, thinning
from tcoh.methods.sst_p.blend import AT_HOME, AT_HOME_SHRINKAGE, GENERAL, available, choose_blend
from tcoh.methods.sst_p.classifier import Classifier, fit_classifier
from tcoh.methods.sst_p.cuts import CUT, Chances, revised_for_file, with_swings
from tcoh.methods.sst_p.inference import infer, place_offsets
from tcoh.methods.sst_p.links import STILL_REACH, class_gap
from tcoh.methods.sst_p.metric import SHRINKAGE, Blend, Metric, Views, embed, fit_metric
from tcoh.methods.sst_p.places import Places, cluster, familiar, scenes_of
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings
from tcoh.methods.sst_p.sorting import Verdict, labelled_only, sort_frames

_GUESS_WEIGHT = 0.1  # Of a guessed frame in the classifier, where a labelled or linked one has 1.
_LONE_GUESS_WEIGHT = 0.02
_ANSWERS_A_CLASS = 4  # Corrections of one place from which it needs no evening.


class Solution(NamedTuple):
    """A classifier, and what became of each frame.

    Attributes:
        confusion: Counts of held-out labelled frames, by true class (rows) and predicted class.
        verdicts: Values of `Verdict`.
        beliefs: Class probabilities. A frame that was not learned from has zeros.
        places: The number of each frame's place.
        cuts: The chances of a cut, revised.
        kept: The frames to keep. Those among them that were learned from are the classifier's supports.
    """

    classifier: Classifier
    confusion: np.ndarray
    verdicts: np.ndarray
    beliefs: Beliefs
    places: Places
    cuts: Chances
    kept: Mask


def solve(
    archive: Archive,
    views: Views,
    classes: int,
    capacity: int,
    settings: PlaceSettings = DEFAULTS,
    earlier: Beliefs | None = None,
    trusted: Mask | None = None,
) -> Solution:
    """Learns from all of `archive`, and keeps `capacity` frames. Every class needs a label or hints.

    `earlier` is what was believed of each frame before a correction. `trusted` marks the frames that were
    guessed before, whose places other footage must not cause to be held back.
    """
    archive, labelled = archive._replace(keys=archive.keys.astype(np.float32)), archive.labels >= 0
    if archive.hints.any():
        return _solve_taught(archive, views, classes, capacity)
    clips = subset(archive, labelled)
    choice = choose_blend(clips.keys, clips.labels, clips.files, clips.cuts < CUT, views, classes)
    if not settings.blending:
        choice = choice._replace(blend={next(iter(available(GENERAL, views))): 1.0})

    space = functools.partial(_space, views, choice.blend, SHRINKAGE, settings)
    metric, points = space(archive, labelled)
    sorting = labelled_only(archive, views)
    if not labelled.all():
        trusted = np.zeros_like(labelled) if trusted is None else trusted
        archive = archive._replace(cuts=_revised_cuts(archive, points, classes))
        metric, points = space(archive, np.ones_like(labelled))
        sorting = sort_frames(archive, pairwise(points), views, classes, settings, trusted)
        at_home = familiar(sorting.labels, sorting.places).all() and Verdict.GUESSED in sorting.verdicts
        if at_home and not sorting.corrected.any() and choice.blend.keys() == {"edges", "colours"}:
            space = functools.partial(_space, views, AT_HOME, AT_HOME_SHRINKAGE, settings)
            metric, points = space(archive, np.ones_like(labelled))
            sorting = sort_frames(archive, pairwise(points), views, classes, settings, trusted)

    # From here on, frames that are not learned from have no say at all.
    used, guessed = sorting.verdicts <= Verdict.GUESSED, sorting.verdicts == Verdict.GUESSED
    if not used.all():
        metric, points = space(archive, used)
    labels, places = sorting.labels[used], np.unique(sorting.places[used], return_inverse=True)[1]
    # Corrections are no fair sample of a new place, so they have no part in its offset or its evening.
    corrected, given = sorting.corrected[used], labelled[used]
    fair = ~(corrected & given)
    offsets = place_offsets(points[used][fair], np.where(corrected, -1, labels)[fair], places[fair], classes)
    offsets *= settings.offsets
    beliefs = (sorting.labels[:, None] == np.arange(classes)).astype(np.float32)
    if guessed.any():
        centred, cuts = points[used] - offsets[places], subset(archive, used).cuts
        earlier = None if earlier is None else earlier[used]
        firsts = (np.diff(archive.files, prepend=-1) != 0)[used]
        answered = np.flatnonzero(np.bincount(places, firsts & ~fair) >= _ANSWERS_A_CLASS * classes)
        beliefs[used] = infer(
            centred, labels, np.where(given, -1, places), cuts, classes, settings, earlier, answered
        )

    cells = (classes + 1) * sorting.places + np.where(used, beliefs.argmax(axis=1), classes)
    kept = thinning(archive, cells, capacity)
    rows, weights = kept & used, np.where(guessed, _GUESS_WEIGHT, 1)
    if classes == 2:
        # Varied things of one class can pass for two. A place's offset is then mostly that class, so it is
        # not damped, and a place that no other confirms counts for less.
        offsets, alone = offsets[:1], len(np.unique(sorting.places[guessed])) == 1
        weights = np.where(guessed & alone, _LONE_GUESS_WEIGHT, weights)
    classifier = fit_classifier(
        metric, points[rows], beliefs[rows], weights[rows], archive.labels[rows], offsets
    )
    return Solution(
        classifier, choice.confusion, sorting.verdicts, beliefs, sorting.places, archive.cuts, kept
    )


def _solve_taught(archive: Archive, views: Views, classes: int, capacity: int) -> Solution:
    """Regresses on the hints as they are. Rounds of guessing would only add the student's errors."""
    labelled, hints = (
        archive.labels >= 0,
        np.pad(archive.hints, ((0, 0), (0, classes - archive.hints.shape[1]))),
    )
    beliefs = np.where(labelled[:, None], np.eye(classes, dtype=np.float32)[archive.labels], hints)
    metric, points = _space(
        views, available(GENERAL, views), SHRINKAGE, DEFAULTS, archive, np.ones_like(labelled)
    )
    places, guesses = (
        cluster(scenes_of(archive.keys, archive.files, views), 1)[archive.files],
        beliefs.argmax(axis=1),
    )
    kept = thinning(archive, classes * places + guesses, capacity)
    offsets, weights = place_offsets(points, guesses, places, classes), np.where(labelled, 1, _GUESS_WEIGHT)
    classifier = fit_classifier(metric, points[kept], beliefs[kept], weights[kept], guesses[kept], offsets)
    verdicts = np.where(labelled, Verdict.LABELLED, Verdict.GUESSED)
    return Solution(
        classifier, np.zeros((classes, classes), int), verdicts, beliefs, places, archive.cuts, kept
    )


def _revised_cuts(archive: Archive, points: Rows, classes: int) -> Chances:
    """Revises the unlabelled files' cuts by what the labels say of the distances between classes."""
    labelled = archive.labels >= 0
    means = np.stack([points[archive.labels == k].mean(axis=0) for k in range(classes)])
    gap = class_gap(pairwise(points[labelled]), archive.labels[labelled])
    files = np.split(np.arange(len(points)), np.flatnonzero(np.diff(archive.files)) + 1)
    at_home = pairwise(points, points[labelled]).min(axis=1) < STILL_REACH * gap
    cuts = np.concatenate(
        [
            revised_for_file(archive.cuts[rows], points[rows], gap, at_home=at_home[rows].any())
            for rows in files
        ]
    )
    return np.where(labelled, archive.cuts, with_swings(cuts, points, means))


def _space(
    views: Views, blend: Blend, shrinkage: float, settings: PlaceSettings, archive: Archive, rows: Mask
) -> tuple[Metric, Rows]:
    """The metric of some frames' runs, and every frame's point in it."""
    part = subset(archive, rows)
    metric = fit_metric(part.keys, (part.cuts < CUT) & settings.whitening, views, blend, shrinkage)
    return metric, embed(metric, views, archive.keys)
