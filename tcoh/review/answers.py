"""The answers of a review, and their file beside the model. docs/review.md describes the format."""

import bisect
import collections
import dataclasses
import json
import math
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from tcoh.errors import InputError
from tcoh.storage import write_atomically

FORMAT_VERSION = 1
MOST_ANSWERS = 20_000
Kind = Literal["class", "none", "skip"]


@dataclasses.dataclass(frozen=True)
class Answer:
    """What a person said of one range of footage.

    Attributes:
        source: Its absolute path.
        region: Its name, or empty.
        start: In seconds, or in images for a folder.
        end: The range stops short of it.
        kind: It shows a class, or none of them, or the question was skipped.
        label: That class.
        guess: The model's class for a question, before it had the answer.
        fingerprint: That of the footage and the region's box, either of which may be replaced.
        number: By which a model knows the frames that it has from this answer.
    """

    source: str
    region: str
    start: float
    end: float
    kind: Kind
    label: str = ""
    guess: str | None = None
    fingerprint: str = ""
    number: int = dataclasses.field(default_factory=lambda: secrets.randbits(52))

    @property
    def stream(self) -> tuple[str, str, str]:
        return self.source, self.region, self.fingerprint


@dataclasses.dataclass(frozen=True)
class Journal:
    """A review's answers, in their order.

    Attributes:
        withdrawn: The numbers of those that were taken back, which a model may still hold.
        taught: The numbers of those that a saved model has had. If it now lacks one, that was undone.
    """

    answers: tuple[Answer, ...] = ()
    withdrawn: tuple[int, ...] = ()
    taught: tuple[int, ...] = ()

    def having(self, answers: Iterable[Answer]) -> "Journal":
        return dataclasses.replace(self, answers=tuple(answers))

    def without(self, numbers: Iterable[int]) -> "Journal":
        gone = set(numbers)
        kept = tuple(each for each in self.answers if each.number not in gone)
        return Journal(kept, (*self.withdrawn, *gone), self.taught)


def journal_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.answers.json")


def read_journal(path: Path) -> Journal:
    """With no file there are no answers."""
    if not path.exists():
        return Journal()
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT_VERSION:
            raise InputError(f"{path}: these answers have format {stored['format']}, and need a newer tcoh.")
        answers = (Answer(**each | {"end": float(each["end"] or math.inf)}) for each in stored["answers"])
        return Journal(tuple(answers), tuple(stored["withdrawn"]), tuple(stored["taught"]))
    except InputError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path}: this file is damaged, or does not hold a review's answers.") from error


def write_journal(path: Path, journal: Journal) -> None:
    if len(journal.answers) > MOST_ANSWERS:
        raise InputError(
            f"A review holds {MOST_ANSWERS:,} answers at most. Give more to `tcoh tune --labelled`."
        )
    answers = [vars(each) | {"end": each.end if each.end < math.inf else None} for each in journal.answers]
    write_atomically(path, json.dumps({"format": FORMAT_VERSION, **vars(journal), "answers": answers}))


def in_force(answers: Sequence[Answer]) -> list[Answer]:
    """The parts of the answers that no later one covers. A skip says nothing, and is left out."""
    covered: dict[tuple[str, ...], list[float]] = collections.defaultdict(list)  # Starts and ends in turn.
    parts = []
    for answer in reversed([each for each in answers if each.kind != "skip"]):
        edges = covered[answer.stream]
        first, last = bisect.bisect_left(edges, answer.start), bisect.bisect_right(edges, answer.end)
        opens, closes = [answer.start] * (first % 2 == 0), [answer.end] * (last % 2 == 0)
        free = opens + edges[first:last] + closes
        edges[first:last] = opens + closes
        for start, end in reversed(list(zip(free[::2], free[1::2], strict=True))):
            parts += [dataclasses.replace(answer, start=start, end=end)] * (start < end)
    return parts[::-1]
