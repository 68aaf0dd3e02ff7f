"""SST-P's settings."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class PlaceSettings:
    """One set serves all footage. Each switch turns off one part of the method, for the ablation.

    Attributes:
        rounds: Rounds of guessing in the new places.
        restarts: Further tries of those rounds, of which the most consistent is kept.
        whitening: Damps the directions that change inside a run.
        blending: Chooses the views' weights. Without it the leading view serves alone.
        links: Carries labels to frames that look the same.
        grouping: Joins files into places. Without it each file is a place.
        holding: Holds back places that show no change of class.
        offsets: Takes each place's mean from its frames.
        leave_place_out: Scores a place by a classifier that was fitted without it.
        neighbours: Shares scores between like frames of a place.
        evening: Moves each place's classes toward equal shares.
        time: Smooths the guesses between cuts.
    """

    rounds: int = 8
    restarts: int = 4
    whitening: bool = True
    blending: bool = True
    links: bool = True
    grouping: bool = True
    holding: bool = True
    offsets: bool = True
    leave_place_out: bool = True
    neighbours: bool = True
    evening: bool = True
    time: bool = True


DEFAULTS = PlaceSettings()
