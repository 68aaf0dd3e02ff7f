"""Classes in words. A slow teacher looks at a few frames of each run, and time carries what it sees."""

from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from tcoh.methods.sst_p.algebra import Beliefs, Rows, along_time, leads, pairwise
from tcoh.methods.sst_p.archive import Archive, Mask, steady_points
from tcoh.methods.sst_p.cuts import Chances, runs_of
from tcoh.methods.sst_p.inference import sharpened
from tcoh.methods.sst_p.links import Labels
from tcoh.methods.sst_p.metric import Views
from tcoh.methods.sst_p.places import varied_enough, variety
from tcoh.methods.sst_p.sorting import places_of

EVERY = 5  # Frames of a short run for each one that the teacher sees.
_SHORT_RUN = 40
_LOGIT_SCALE = 117.33  # SigLIP's own.
_SPREAD = 10.0  # How far the examples may move a class's weights, as a standard deviation.
_EXAMPLES_WEIGHT = 4.0  # A class's examples are so alike that they count as this many.
_STEPS = 300
_CENTRINGS = 4
_CLEAR_LEAD, _NEARLY_ALL = 3.0, 0.9


class Teacher(NamedTuple):
    """logits(x) = x · weights, for an image's embedding of length 1.

    Attributes:
        words: The embedding of each class's words.
        examples: The embeddings of a few labelled frames, which may be none.
        labels: Their classes.
        weights: The words, scaled, and moved as far as the examples demand.
    """

    words: Float[np.ndarray, "classes feature"]
    examples: Rows
    labels: Labels
    weights: Float[np.ndarray, "feature classes"]


def fit_teacher(words: Float[np.ndarray, "classes feature"], examples: Rows, labels: Labels) -> Teacher:
    """A logistic regression on the examples, under a Gaussian prior around the words."""
    prior, targets = _LOGIT_SCALE * words.T, np.eye(len(words))[labels]
    shares = _EXAMPLES_WEIGHT / np.bincount(labels)[labels, None]
    step, moved = 1 / (shares.sum() / 2 + _SPREAD**-2), np.zeros(prior.shape)
    ahead = moved
    for number in range(_STEPS * bool(len(labels))):  # Nesterov's method.
        errors = shares * (scipy.special.softmax(examples @ (prior + ahead), axis=1) - targets)
        moved, last = ahead - step * (examples.T @ errors + ahead / _SPREAD**2), moved
        ahead = moved + number / (number + 3) * (moved - last)
    return Teacher(words, examples, labels, (prior + moved).astype(np.float32))


def to_show(cuts: Chances, every: float = EVERY) -> Mask:
    """Evenly spaced frames of each run. For a long run their number grows with the root of its length."""
    shown, lengths = np.zeros(len(cuts), bool), np.bincount(runs_of(cuts))
    counts = np.ceil(np.minimum(lengths, np.sqrt(_SHORT_RUN * lengths)) / every)
    for end, length, count in zip(np.cumsum(lengths), lengths, counts, strict=True):
        shown[end - length + ((np.arange(count) + 0.5) * length / count).astype(int)] = True
    return shown


def hints_of(archive: Archive, views: Views) -> Beliefs:
    """Each frame's class probabilities, from `hints` of the teacher's logits, with NaN for frames unseen.

    A place and a wording favour some classes. Where a place shows several, that bias is taken out.
    """
    distances, classes = pairwise(steady_points(archive, views)), archive.hints.shape[1]

    def variety_of(rows: np.ndarray) -> float:
        return variety(distances[np.ix_(rows, rows)], archive.cuts[rows], classes)

    places = places_of(archive, np.arange(len(distances)), views, variety_of, classes)
    members = [np.flatnonzero(places == place) for place in np.unique(places)]
    logits, seen = archive.hints.copy(), ~np.isnan(archive.hints[:, 0])
    for rows, varied in zip(members, varied_enough(np.array(list(map(variety_of, members)))), strict=True):
        if varied and not _is_unanimous(logits[rows[seen[rows]]]):
            logits[rows] -= bias(logits[rows[seen[rows]]])
    evidence = np.ones_like(logits)
    evidence[seen] = sharpened(logits[seen])
    return along_time(evidence / evidence.sum(axis=1, keepdims=True), archive.cuts)


def _is_unanimous(logits: Beliefs) -> bool:
    """Whether nearly all frames clearly show one class, which a bias would hardly explain."""
    clear = logits.argmax(axis=1)[leads(logits) > _CLEAR_LEAD]
    return bool(np.bincount(clear, minlength=1).max() >= _NEARLY_ALL * len(logits))


def bias(logits: Beliefs) -> Float[np.ndarray, " classes"]:
    """The mean of the classes' mean logits, so that a common class does not pass for a bias."""
    found = logits.mean(axis=0)
    for _ in range(_CENTRINGS):
        guesses = (logits - found).argmax(axis=1)
        found = np.mean([logits[guesses == k].mean(axis=0) for k in np.unique(guesses)], axis=0)
    return found
