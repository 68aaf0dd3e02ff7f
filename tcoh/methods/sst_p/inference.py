"""Guesses the classes in new places, by rounds in which the other places teach each one."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import scipy.special

from tcoh.methods.sst_p.algebra import (
    Beliefs,
    Pairs,
    Rows,
    along_time,
    as_kernel,
    inverse,
    leads,
    pairwise,
    ridge_solve,
)
from tcoh.methods.sst_p.cuts import Chances
from tcoh.methods.sst_p.links import Labels
from tcoh.methods.sst_p.places import Places, familiar
from tcoh.methods.sst_p.settings import PlaceSettings

_PENALTY = 0.3
_NEIGHBOURS = 10
_FROM_NEIGHBOURS = 0.6
_LEAD = 3.0
_FLOOR = 0.02
_EVENINGS = 3
_ABSENT, _ABSENT_A_CLASS = 1.5, 0.025  # Among many classes, some lie far off by chance.
_INERTIA, _DOUBT = 0.4, 0.1
_JOINT_ROUNDS = 2  # The last rounds, in which a place also learns from itself.


def place_offsets(points: Rows, labels: Labels, places: Places, classes: int) -> Rows:
    """What each place adds to its frames, as [place, feature].

    A new place's offset is its mean. A familiar one need not show every class, so its offset comes from a fit
    of point = class mean + offset, in which the classes explain all that they can.
    """
    members = np.eye(places.max() + 1, dtype=np.float32)[places]
    offsets = members.T @ points / members.sum(axis=0)[:, None]
    homes = np.flatnonzero(familiar(labels, places))
    known = (labels >= 0) & np.isin(places, homes)
    design = np.hstack([np.eye(classes, dtype=np.float32)[labels[known]], members[known][:, homes]])
    penalties = np.diag([1e-6] * classes + [1e-1] * len(homes))
    fitted = np.linalg.solve(design.T @ design + penalties, design.T @ points[known]).astype(np.float32)
    offsets[homes] = fitted[classes:] + fitted[:classes].mean(axis=0)
    return offsets


def infer(
    centred: Rows,
    labels: Labels,
    places: Places,
    cuts: Chances,
    classes: int,
    settings: PlaceSettings,
    earlier: Beliefs | None = None,
    answered: Places | None = None,
) -> Beliefs:
    """Each frame's class probabilities. A frame with a label keeps it.

    `earlier` beliefs settle close calls, which would otherwise flip at any small change of the labels.
    The `answered` places have labels enough to tell their own shares, so they are not evened.
    """
    distances, known = pairwise(centred), labels >= 0
    members = [np.flatnonzero(places == place) for place in np.unique(places[~known])]
    graphs = [_neighbour_graph(distances, rows) for rows in members]
    certain = np.eye(classes, dtype=np.float32)[labels]
    inertia = 1 if earlier is None else (earlier + _DOUBT) ** _INERTIA
    absent = absent_classes(distances, labels, classes)
    evening = [
        settings.evening and places[rows[0]] not in ([] if answered is None else answered) for rows in members
    ]
    kernel = as_kernel(distances, max(distances.mean(), 1e-6))

    def within_places(values: Beliefs, to_beliefs: Callable[[Beliefs], Beliefs]) -> Beliefs:
        beliefs = certain.copy()
        for rows, graph, even in zip(members, graphs, evening, strict=True):
            spread = to_beliefs(diffused(values[rows], graph) if settings.neighbours else values[rows])
            beliefs[rows] = evened(spread, absent) if even else spread / spread.sum(axis=1, keepdims=True)
        return np.where(known[:, None], certain, beliefs)

    def within_runs(beliefs: Beliefs) -> Beliefs:
        return np.where(known[:, None], certain, along_time(beliefs, cuts)) if settings.time else beliefs

    def settled(scores: Beliefs) -> Beliefs:
        for rounds_left in reversed(range(settings.rounds)):
            beliefs = within_places(within_runs(within_places(scores, sharpened) * inertia), np.asarray)
            apart = settings.leave_place_out and rounds_left > _JOINT_ROUNDS
            scores = regression.scores(beliefs - 1 / classes, apart=apart)
        return within_runs(beliefs)

    def taught_by(rows: np.ndarray, beliefs: Beliefs) -> Beliefs:
        coefficients = np.zeros_like(certain)
        coefficients[rows] = ridge_solve(
            kernel[np.ix_(rows, rows)], _PENALTY, beliefs[rows] - 1 / classes, overwrite=True
        )
        return kernel @ coefficients

    start = taught_by(known, certain)
    restarts = sorted(members, key=len, reverse=True)[: settings.restarts if len(members) > 2 else 0]
    regression = PlaceRegression(kernel, members, overwrite=not restarts)
    tries = [settled(start)]
    # Places can agree on a swap of two classes. So a few try again, each the only teacher but the labels.
    for rows in restarts:
        tries.append(settled(taught_by(np.union1d(np.flatnonzero(known), rows), tries[0])))
    return min(tries, key=lambda beliefs: regression.roughness(beliefs - 1 / classes))


class PlaceRegression:
    """A kernel ridge regression that is inverted once, and then fits any targets, with or without a place."""

    def __init__(self, kernel: Pairs, places: list[np.ndarray], *, overwrite: bool = False) -> None:
        self._inverse = inverse(kernel, _PENALTY, overwrite=overwrite)
        self._blocks = [
            (rows, inverse(self._inverse[np.ix_(rows, rows)], 0, overwrite=True)) for rows in places
        ]

    def roughness(self, targets: Beliefs) -> float:
        """The loss of the best fit. It is least where like frames have like targets."""
        return float((targets * (self._inverse @ targets)).sum())

    def scores(self, targets: Beliefs, *, apart: bool) -> Beliefs:
        """The fit at every frame. With `apart`, that in each place is from all the other frames."""
        coefficients = self._inverse @ targets
        scores = targets - _PENALTY * coefficients
        if apart:
            for rows, block in self._blocks:
                scores[rows] = targets[rows] - block @ coefficients[rows]
        return scores


def diffused(values: Beliefs, graph: scipy.sparse.sparray) -> Beliefs:
    """Five times, mixes each frame's own values with the mean of its neighbours'."""
    spread = values
    for _ in range(5):
        spread = (1 - _FROM_NEIGHBOURS) * values + _FROM_NEIGHBOURS * (graph @ spread)
    return spread


def sharpened(scores: Beliefs) -> Beliefs:
    """A softmax, scaled so that the best class leads by 3 in the median frame. One scale serves any task."""
    scale = _LEAD / max(np.median(leads(scores)), 1e-9)
    return scipy.special.softmax(scale * scores, axis=1) + _FLOOR / scores.shape[1]


def absent_classes(distances: Pairs, labels: Labels, classes: int) -> np.ndarray:
    """Marks the classes that lie much farther from the unlabelled frames than most, as an empty scene may."""
    nearest = distances.min(axis=1, where=labels < 0, initial=np.inf)
    usual = np.array([np.median(nearest[labels == k]) for k in range(classes)])
    return usual > (_ABSENT + _ABSENT_A_CLASS * classes) * np.median(usual)


def evened(beliefs: Beliefs, absent: np.ndarray | bool = False) -> Beliefs:
    """Moves one place's classes toward equal shares, but raises no `absent` one.

    It stops short, because real shares are not equal.
    """
    for _ in range(_EVENINGS):
        beliefs = beliefs / np.sqrt(np.maximum(beliefs.mean(axis=0), np.float32(absent / beliefs.shape[1])))
        beliefs = beliefs / beliefs.sum(axis=1, keepdims=True)
    return beliefs


def _neighbour_graph(distances: Pairs, rows: np.ndarray) -> scipy.sparse.sparray:
    """Among `rows`, it averages each frame's nearest frames, and those to which it is one of the nearest."""
    count = min(_NEIGHBOURS + 1, len(rows))
    nearest = np.concatenate(
        [np.argpartition(distances[row, rows], count - 1)[:count].copy() for row in rows]
    )
    starts = np.arange(0, len(nearest) + 1, count)
    graph = scipy.sparse.csr_array((np.ones(len(nearest), np.float32), nearest, starts), (len(rows),) * 2)
    graph = graph + graph.T
    return scipy.sparse.diags_array(1 / graph.sum(axis=1)) @ graph
