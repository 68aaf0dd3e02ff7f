"""One review's state. An answer goes to the disk, then to the quick regression, and later to the model."""

import copy
import dataclasses
import functools
import threading
import time
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tcoh.classifier.answering import Pupil
from tcoh.data.footage.ranges import Range
from tcoh.errors import InputError
from tcoh.review.answers import Answer, Journal, Kind, in_force, write_journal
from tcoh.review.reel import Reel, Stream

MOST_CLASSES = 500
_LONGEST_NAME = 200

Part = tuple[Answer, Stream, range]  # With its frames.


class OutOfDate(InputError):
    """Another tab has changed what this request is about."""


class Desk:
    """Callers hold `lock`.

    Attributes:
        journal: The answers, as they are on the disk.
        given: The classes that the model has apart from the answers.
        hidden: The numbers of the answers that the model has had and lost. They are only exported.
        model_scores: Those of the last solution, by class.
        revision: Counts every change that a page should show.
        lessons_changed: When the model last fell behind the answers, or None once it has caught up.
    """

    def __init__(self, reel: Reel, pupil: Pupil, path: Path, journal: Journal) -> None:
        self.reel, self.pupil, self.journal, self._path = reel, pupil, journal, path
        self.streams = {(each.path, each.region, each.fingerprint): each for each in reel.streams}
        self.lock = threading.RLock()
        self.given: tuple[str, ...] = ()
        self.hidden: frozenset[int] = frozenset()
        self.model_scores: dict[str, np.ndarray] = {}
        self.revision, self._question = 0, range(0)
        self.lessons_changed: float | None = None

    @functools.cached_property
    def answers(self) -> list[Answer]:
        """Those that are about this footage."""
        return [
            each
            for each in self.journal.answers
            if each.stream in self.streams and each.number not in self.hidden
        ]

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys([*self.given, *(each.label for each, *_ in self.parts if each.kind == "class")])
        )

    @functools.cached_property
    def parts(self) -> list[Part]:
        """The answers that are in force. A remnant between two frames of the reel does not count."""
        return self.parts_of(self.answers)

    def parts_of(self, answers: Sequence[Answer]) -> list[Part]:
        whole = set(answers)
        return [part for part in self._placed(in_force(answers)) if part[2] or part[0] in whole]

    @functools.cached_property
    def labels(self) -> np.ndarray:
        labels = np.full(len(self.reel.times), -1)
        for answer, _, rows in self.parts:
            labels[rows.start : rows.stop] = (
                self.classes.index(answer.label) if answer.kind == "class" else -1
            )
        return labels

    @functools.cached_property
    def settled(self) -> np.ndarray:
        """The frames that are not to be asked about."""
        settled = np.zeros(len(self.reel.times), bool)
        for *_, rows in self._placed(self.answers):
            settled[rows.start : rows.stop] = True
        return settled

    @functools.cached_property
    def scores(self) -> np.ndarray:
        return self.pupil.corrected(self.model_scores, self.classes, self.labels)

    @property
    def question(self) -> range:
        """It stays until it is settled, so that no solution changes it under a person's hand."""
        if not self._question or self.settled[self._question].any():
            self._question = self.pupil.question(self.scores, self.settled)
        return self._question

    def guess(self, rows: range) -> str | None:
        return self.classes[self.scores[rows].mean(axis=0).argmax()] if len(self.classes) > 1 else None

    def changed(self) -> None:
        for name in ("answers", "classes", "parts", "labels", "settled", "scores"):
            vars(self).pop(name, None)
        self.revision += 1

    def answer(self, rows: range, kind: Kind, label: str, *, asked: bool) -> Answer:
        """For a question, or for a range that was selected, which overrules earlier answers."""
        stream = self.reel.stream_at(rows[0])
        if rows[-1] not in stream.rows:
            raise InputError("A range must lie in one video.")
        if asked and self.settled[rows].any():
            raise OutOfDate("That clip has been answered in another tab.")
        name = self.checked_name(label) if kind == "class" else ""
        guess = self.guess(rows) if asked else None
        answer = Answer(
            stream.path,
            stream.region,
            *self.reel.span_of(stream, rows),
            kind,
            name,
            guess,
            stream.fingerprint,
        )
        self.record(self.journal.having([*self.journal.answers, answer]), teaches=kind != "skip")
        return answer

    def take_back(self, number: int) -> None:
        """Its clip is asked again."""
        if not (found := [each for each in self.journal.answers if each.number == number]):
            raise OutOfDate("That answer has been taken back already.")
        self.record(self.journal.without([number]), teaches=found[0].kind != "skip")
        for answer, _, rows in self._placed(found):
            self._question = rows if answer.guess is not None or len(rows) < 20 else self._question

    def add_ranges(self, ranges: Iterable[Range]) -> int:
        """Returns how many were new. One bad row leaves the answers as they were."""
        known, streams_of = (
            {(*each.stream, each.start, each.end, each.label) for each, *_ in self.parts},
            functools.cache(self._streams_of),
        )
        rows = (
            Answer(
                stream.path,
                stream.region,
                each.start,
                each.end,
                "class",
                self.checked_name(each.label),
                None,
                stream.fingerprint,
            )
            for each in ranges
            for stream in self._checked(each, streams_of(each.source))
        )
        new = [each for each in rows if (*each.stream, each.start, each.end, each.label) not in known]
        if len({*self.classes, *(each.label for each in new)}) > MOST_CLASSES:
            raise InputError(f"A review has {MOST_CLASSES} classes at most.")
        self.record(self.journal.having([*self.journal.answers, *new]), teaches=bool(new))
        return len(new)

    def supposing(self, journal: Journal) -> "Desk":
        """A copy with other answers, which are not saved."""
        other = copy.copy(self)
        other.journal = journal
        other.changed()
        return other

    def renamed(self, old: str, new: str | None) -> Journal:
        """The journal with a class renamed, merged into another or, for None, deleted."""
        if old not in self.classes:
            raise OutOfDate("That class is gone.")
        journal = self.journal
        if new is None:
            return journal.without(each.number for each in journal.answers if each.label == old)
        answers = (
            dataclasses.replace(
                each,
                label=new if each.label == old else each.label,
                guess=new if each.guess == old else each.guess,
            )
            for each in journal.answers
        )
        return journal.having(answers)

    def record(self, journal: Journal, *, teaches: bool) -> None:
        write_journal(self._path, journal)
        self.journal = journal
        self.lessons_changed = time.monotonic() if teaches else self.lessons_changed
        self.changed()

    def checked_name(self, text: str) -> str:
        name = unicodedata.normalize("NFC", text.strip())
        if not 0 < len(name) <= _LONGEST_NAME or any(unicodedata.category(each) == "Cs" for each in name):
            raise InputError(f"The name of a class must be text of 1 to {_LONGEST_NAME} characters.")
        if name not in self.classes and len(self.classes) >= MOST_CLASSES:
            raise InputError(f"A review has {MOST_CLASSES} classes at most.")
        return name

    def _placed(self, answers: Iterable[Answer]) -> list[Part]:
        here = ((each, self.streams.get(each.stream)) for each in answers)
        return [
            (each, stream, self.reel.rows_in(stream, each.start, each.end)) for each, stream in here if stream
        ]

    def _streams_of(self, name: str) -> list[Stream]:
        """A browser does not say where a CSV lies, so a path may also be the end of one that was named."""
        parts = Path(name).parts
        exact = [each for each in self.reel.streams if name in (each.path, each.source.name)]
        return exact or [each for each in self.reel.streams if Path(each.path).parts[-len(parts) :] == parts]

    def _checked(self, row: Range, streams: list[Stream]) -> list[Stream]:
        if len({each.path for each in streams}) != 1:
            problem = "could be several of the files" if streams else "is not among the footage"
            raise InputError(f"{row.cited}: {row.source} {problem} under review.")
        if row.start >= streams[0].length:
            raise InputError(f"{row.cited}: {row.source} has no frame in this range.")
        if not (found := [each for each in streams if row.region in ("", each.region)]):
            raise InputError(f"{row.cited}: there is no region {row.region!r}.")
        return found
