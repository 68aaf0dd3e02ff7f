"""Which answers a model had when its review began, and so which it has yet to learn."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from tcoh.classifier.answering import Start
from tcoh.review.answers import Answer, Journal, in_force

Span = tuple[int, float, float]  # An answer's number, and a part of it that is in force.


class Ledger(NamedTuple):
    """Answers by their numbers.

    Attributes:
        learned: Those that the model says that it has learned.
        spans: The parts of those that were in force.
        corrected: Those of them whose frames it has since lost, as to a later correction.
        undone: Those that an earlier state of the model had, and that `undo` or a new `fit` has removed.
    """

    learned: frozenset[int] = frozenset()
    spans: frozenset[Span] = frozenset()
    corrected: frozenset[int] = frozenset()
    undone: frozenset[int] = frozenset()

    def changed(self, answers: list[Answer]) -> set[int]:
        """Those of `answers` that were learned, and have since been overruled or uncovered in some part."""
        now = _spans(each for each in in_force(answers) if each.number in self.learned)
        return {number for number, *_ in now ^ self.spans} & {each.number for each in answers}


def reconciled(journal: Journal, start: Start, learned: frozenset[int]) -> tuple[Journal, Ledger]:
    """Where the model and the journal differ on an answer's class, as after `undo`, the model holds."""
    frames = zip(start.archive.digests.tolist(), start.archive.labels, strict=True)
    held = {number: start.classes[label] for number, label in frames if label >= 0}
    answers = [dataclasses.replace(each, label=held.get(each.number, each.label)) for each in journal.answers]
    had = in_force([each for each in answers if each.number in learned])
    corrected = frozenset(each.number for each in had if each.kind == "class" and each.number not in held)
    return journal.having(answers), Ledger(
        learned, _spans(had), corrected, frozenset(journal.taught) - learned
    )


def _spans(parts: Iterable[Answer]) -> frozenset[Span]:
    return frozenset((each.number, each.start, each.end) for each in parts)
