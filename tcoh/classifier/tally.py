"""The accounts of a tuning, for its report."""

import collections
import dataclasses
from typing import NamedTuple

from tcoh.classifier.stream import Shot


@dataclasses.dataclass
class Tally:
    """What a tuning did with its frames. Each one that was read is counted once more, or is `alike`.

    Attributes:
        read: Frames that were decoded and kept by `--fps`.
        bare: Frames that show nothing.
        skipped: Frames for which the strategy had no desired output.
        repeated: Frames of a video that the model already holds.
        undecided: Frames that fitted no class when their batch ended.
        learned: Frames that did, by class.
        held: Frames that SST-P left alone, by the number of their source.
        taken_back: Frames of the batches that the guard took back, by its verdict.
        released: Frames that an earlier tuning left alone, and that are now learned from.
        shown: Frames that the teacher of a model of words looked at.
    """

    read: int = 0
    bare: int = 0
    skipped: int = 0
    repeated: int = 0
    undecided: int = 0
    learned: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    held: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    taken_back: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    released: int = 0
    shown: int = 0

    @property
    def stored(self) -> int:
        return self.learned.total() + self.undecided + self.held.total()

    @property
    def alike(self) -> int:
        """Frames that were too like others to be kept."""
        return self.read - self.stored - self.bare - self.skipped - self.repeated - self.taken_back.total()

    def novel(self, shot: Shot) -> bool:
        """Counts a shot, and says whether to learn from it."""
        self.read += 1
        return shot.novel


class Added(NamedTuple):
    """What labelled footage did.

    Attributes:
        counts: Its frames, by class.
        replaced: Earlier labels that it replaced.
        confused: Pairs of classes that held-out parts of the clips mix up, with the share mixed, worst first.
    """

    counts: collections.Counter[str]
    replaced: int
    confused: tuple[tuple[str, str, float], ...] = ()
