"""Where two models differ, and which of them is right there."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import scipy.stats

from tcoh.classifier.api import Model
from tcoh.classifier.predictions import prediction_of
from tcoh.data.footage import Frame, Source
from tcoh.errors import InputError

_CHANCE = 0.05


class Pair(NamedTuple):
    """Two models' labels of one frame, and the true one if it is known."""

    source: int
    frame: Frame
    old: str
    new: str
    truth: str


class Difference(NamedTuple):
    """Consecutive frames with the same two, different labels."""

    first: Pair
    last: Frame


@dataclasses.dataclass
class Score:
    """The counts of a comparison. `right` has each model's frames, and `leads` the new one's lead by clip."""

    frames: int = 0
    differing: int = 0
    labelled: int = 0
    right: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    leads: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)

    def count(self, pair: Pair) -> Pair:
        self.frames, self.differing = self.frames + 1, self.differing + (pair.old != pair.new)
        self.labelled += bool(pair.truth)
        self.right.update(old=pair.old == pair.truth, new=pair.new == pair.truth)
        self.leads[pair.source] += (pair.new == pair.truth) - (pair.old == pair.truth)
        return pair

    def report(self, old: str, new: str) -> list[str]:
        lines = [f"The models differ on {self.differing:,} of {self.frames:,} frames."]
        if not self.labelled:
            return lines
        before, after = (self.right[side] / self.labelled for side in ("old", "new"))
        lines.append(
            f"Of {self.labelled:,} labelled frames, {old} gets {before:.1%} and {new} gets {after:.1%}."
        )
        if not (lead := self.right["new"] - self.right["old"]):
            return [*lines, "They are right equally often."]
        # The frames of a clip are alike, so a sign test counts clips.
        won, lost = (sum(sign * lead * each > 0 for each in self.leads.values()) for sign in (1, -1))
        chance = scipy.stats.binomtest(won, won + lost).pvalue
        verdict = f"{new if lead > 0 else old} is right more often. It wins {won:,} clips and loses {lost:,}"
        return [*lines, verdict + (", which could be chance." if chance > _CHANCE or won < lost else ".")]


def pairs(
    old: Model, new: Model, sources: Sequence[Source], truths: Sequence[str], fps: float | None, smooth: bool
) -> Iterator[Pair]:
    """`truths` has each source's class, or an empty name."""
    if old.regions != new.regions:
        raise InputError("the two models have different regions, so their frames cannot be paired")
    both = zip(*(model.read(sources, fps, smooth=smooth) for model in (old, new)), strict=True)
    return (
        Pair(
            one.source,
            one.frame,
            prediction_of(one, old.classes).label,
            prediction_of(other, new.classes).label,
            truths[one.source],
        )
        for one, other in both
    )


def differences(found: Iterable[Pair]) -> Iterator[Difference]:
    """Each region's runs, in the order of their ends."""
    growing: dict[str, Difference] = {}
    for pair in found:
        run = growing.pop(pair.frame.region, None)
        if run and (run.first.source, run.first.old, run.first.new) != (pair.source, pair.old, pair.new):
            yield run
            run = None
        if pair.old != pair.new:
            growing[pair.frame.region] = Difference(run.first if run else pair, pair.frame)
    yield from growing.values()
