"""Where the class may change along a video: at a cut, and where one class turns into another."""

import numpy as np
from jaxtyping import Float, Int

from tcoh.methods.sst_p.algebra import Rows

Chances = Float[np.ndarray, " frame"]

CUT = 0.2  # From this chance up, a frame starts a new run.
RESTED = np.float32(1e-4)  # The chance after a while with no movement. No other frame has one so low.
_REST_FRAMES = 40  # About how many frames of footage such a one stands for.
_ORDINARY = 0.02  # The chance at an ordinary step.
_EVENT = 0.9  # The chance during a movement that may change the class.
_LEAST_MOVEMENT, _STILL, _SMALL_STEP = 0.003, 0.15, 0.5  # Steps, in gaps.
_MOVEMENT = 4  # In median steps.
_NEIGHBOURS = 5  # Steps on either side that show what an ordinary step is.
_SWING_SPANS = (3, 12, 48)
_SWING = 0.4
_SMALLEST_HEAP, _HEAP_ORDER = 10, 0.9


def cut_chances(rows: Rows) -> Chances:
    """The chance that the class is drawn afresh before each frame of one video.

    It is 0.02 · (step / ordinary step)⁵, where a step is a squared distance.
    """
    steps = (np.diff(rows, axis=0) ** 2).sum(axis=1)
    if not len(steps):
        return np.ones(len(rows), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(steps, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1
    )
    ordinary = np.median(windows, axis=1) + 0.2 * np.median(steps) + 1e-4
    return np.append(1, (_ORDINARY * np.minimum(steps / ordinary, 10) ** 5).clip(0.001, 0.9)).astype(
        np.float32
    )


def runs_of(cuts: Chances) -> Int[np.ndarray, " frame"]:
    """Numbers the stretches between cuts from 0."""
    return np.cumsum(np.append(False, cuts[1:] >= CUT))[: len(cuts)]


def is_thinned(cuts: Chances) -> bool:
    """Whether a file mostly stood still, in frames that were left out."""
    return bool(_REST_FRAMES * np.sum(cuts[1:] == RESTED) > len(cuts))


def revised_for_file(cuts: Chances, points: Rows, gap: float, *, at_home: bool = False) -> Chances:
    """Revises one file's cuts, now that the distance between classes is known.

    A step that is too small to reach another class is no cut. But in a still scene any movement may be a
    change of state. A heap of stills, whose neighbours are as far apart as any two, is all cuts.

    Pauses make a scene still only `at_home`, where labels can be linked. Elsewhere the movements between them
    are all that there is to learn from.
    """

    def moves(lag: int) -> np.ndarray:
        return ((points - np.roll(points, lag, axis=0)) ** 2).sum(axis=1)

    steps, certain = moves(1), cuts == 1
    usual = np.median(steps)
    if len(cuts) >= _SMALLEST_HEAP and usual > _STILL * gap:
        far = np.mean([np.median(moves(int(share * len(cuts)))) for share in (0.23, 0.37, 0.5)])
        if usual > _HEAP_ORDER * far:
            return np.ones_like(cuts)
    cuts = np.where((steps < _SMALL_STEP * gap) & ~certain, np.minimum(cuts, _ORDINARY), cuts)
    moving = (usual < _STILL * gap) & (steps > _MOVEMENT * usual) & (steps > _LEAST_MOVEMENT * gap)
    if at_home and is_thinned(cuts):  # Once thinning has begun, any frame that has not rested has moved.
        noise = np.median(steps[: np.argmax(cuts == RESTED)])
        moving = (steps > max(_MOVEMENT * noise, _LEAST_MOVEMENT * gap)) | (np.cumsum(cuts == RESTED) > 0)
    return np.where(moving & (cuts != RESTED), np.maximum(cuts, _EVENT), cuts)


def with_swings(cuts: Chances, points: Rows, means: Rows) -> Chances:
    """Also cuts where the picture moves from one class's mean toward another's, as when a door opens.

    A move counts if it covers much of the way between the two, and is mostly in that direction.
    """
    cuts, runs, scores, products = cuts.copy(), runs_of(cuts), points @ means.T, means @ means.T
    for span in _SWING_SPANS:
        starts = np.flatnonzero(runs[span:] == runs[:-span])
        moves = scores[starts + span] - scores[starts]
        to, away = moves.argmax(axis=1), moves.argmin(axis=1)
        along = np.ptp(moves, axis=1)
        gaps = products[to, to] + products[away, away] - 2 * products[to, away]
        lengths = ((points[starts + span] - points[starts]) ** 2).sum(axis=1)
        for row in np.flatnonzero((along > _SWING * gaps) & (along**2 > _SWING * gaps * lengths)):
            window = scores[starts[row] : starts[row] + span + 1]
            moving = np.diff(window[:, to[row]] - window[:, away[row]]) >= along[row] / span
            steps = starts[row] + 1 + np.flatnonzero(moving)
            cuts[steps] = np.maximum(cuts[steps], _EVENT)
    return cuts
