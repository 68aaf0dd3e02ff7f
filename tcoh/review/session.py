"""The slow side of a review: it reads the footage, and then solves and saves the model as answers come."""

import copy
import dataclasses
import functools
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tcoh.classifier.answering import Lesson, Pupil, Start, relabelled, start_of, without
from tcoh.classifier.api import now
from tcoh.classifier.migration import to_learn_from
from tcoh.classifier.model import Knowledge, MemoryKnowledge, PlaceKnowledge, VideoModel, WordKnowledge
from tcoh.classifier.model_output import ModelOutput
from tcoh.classifier.place_tuning import handed_over, room_for
from tcoh.classifier.solving import solve
from tcoh.classifier.stream import Keyed
from tcoh.classifier.tuning import make_tuner
from tcoh.data.footage import Framing, Source
from tcoh.errors import InputError, some_of
from tcoh.features.encoder import Encoder
from tcoh.methods.sst_m import MemorySettings
from tcoh.review.answers import in_force, journal_path, read_journal
from tcoh.review.desk import Desk, Part
from tcoh.review.ledger import Ledger, reconciled
from tcoh.review.reel import Reel, Stream, frames_in_span, read_reel

DESCRIPTION = "review"  # How its step begins in a model's history.
_MOST_SPANS = 500  # Ranges between the reel's frames that are decoded for one solution.
_PAUSE_SECONDS = 1.5  # After an answer, for the next one, before solving.


class Work(NamedTuple):
    """What the session is doing. A `total` of 0 means that it cannot tell how far it is."""

    what: str = ""
    done: int = 0
    total: int = 0


class Session:
    """Reviews some footage, for a model or for none yet.

    Attributes:
        opened: The model as it was at the start.
        desk: It is None until the footage has been read.
        failure: Why the footage could not be read, or the model could not be saved.
        run: Tells this review's pages and pictures from those of an earlier one at the same address.
        saved: Whether the model's file has all the answers.
    """

    def __init__(
        self,
        out: ModelOutput,
        opened: VideoModel | None,
        encoder: Encoder,
        framing: Framing,
        sources: Sequence[Source],
    ) -> None:
        self._knowledge = to_learn_from(opened) if opened else None
        if isinstance(self._knowledge, MemoryKnowledge):
            raise InputError(
                f"{out.path} learns on SST-M's memory, which cannot be reviewed. Name a new model."
            )
        self.out, self.opened, self.encoder, self.framing = out, opened, encoder, framing
        self._sources, self._journal, self._began = sources, read_journal(journal_path(out.path)), now()
        self._size = opened.size if opened else encoder.size
        self._settings = opened.settings if opened else MemorySettings(capacity=4000)
        self._start, self._ledger = start_of(None, encoder), Ledger()
        self.desk: Desk | None = None
        self.work, self.failure, self.saved, self.saves = Work("Reading the footage"), "", False, 0
        self.run = secrets.token_hex(4)
        self._solving = threading.Lock()
        self._span_frames = functools.lru_cache(4 * _MOST_SPANS)(self._read_span)

    def open(self, check: Callable[[], object]) -> None:
        """Reads the footage. `check` is called often, and may raise to stop it."""

        def on_progress(done: int, total: int) -> None:
            check()
            self.work = Work("Reading the footage", done, total)

        tuner = make_tuner(self.opened, None) if self.opened and self.opened.teacher else None
        reel = read_reel(
            self._sources, self.encoder, self._size, self.framing, on_progress, tuner.feed if tuner else len
        )
        if tuner:
            self.work = Work("SigLIP is looking at the footage")
            tuner.flush()
        self.work = Work("Choosing a question")
        model, known = (tuner.model, tuner.model.knowledge) if tuner else (self.opened, self._knowledge)
        knowledge = self._classifying(known) if known else None
        self._start = start_of(knowledge, self.encoder)
        desk = self._desk_for(reel, knowledge)
        learned = self._ledger.learned
        untaught = any(each.kind != "skip" and each.number not in learned for each in desk.answers)
        changed = model is not self.opened or (model and model.framing != self.framing)
        if untaught or changed or learned.intersection(desk.journal.withdrawn):
            desk.lessons_changed = 0
        self.saved, _ = bool(knowledge), desk.question
        self.desk, self.work = desk, Work()

    def catch_up(self, *, at_once: bool = False) -> None:
        """Solves and saves, if the answers have changed and the person has paused."""
        if not (desk := self.desk):
            return
        with self._solving:
            with desk.lock:
                changed, then = desk.lessons_changed, copy.copy(desk)
            if changed is None or not (at_once or time.monotonic() > changed + _PAUSE_SECONDS):
                return
            try:
                self._publish(desk, self._start, self._solved(then, self._start))
            except InputError as error:
                self.failure, self.saved = f"The model was not saved. {error}", False
            with desk.lock:
                desk.lessons_changed = None if desk.lessons_changed == changed else desk.lessons_changed

    def relabel(self, old: str, new: str | None) -> None:
        """Renames, merges or deletes a class in the model and, if that succeeds, in the answers."""
        desk = self.desk
        assert desk
        with self._solving, desk.lock:
            new = None if new is None else desk.checked_name(new)
            journal, start = desk.renamed(old, new), relabelled(self._start, {old: new})
            knowledge = self._solved(desk.supposing(journal), start)
            self._publish(desk, start, knowledge)
            desk.record(dataclasses.replace(journal, taught=desk.journal.taught), teaches=False)
            self._start, desk.lessons_changed = start, None

    def _classifying(self, knowledge: Knowledge) -> PlaceKnowledge:
        """The page needs the backbone's view, even of words whose teacher has not handed over."""
        if isinstance(knowledge, PlaceKnowledge):
            return knowledge
        if not isinstance(knowledge, WordKnowledge) or not knowledge.archive.hints.any():
            raise InputError("the footage shows nothing that the words could be tried on")
        capacity = room_for(self._settings, len(knowledge.classes))
        solved = solve(knowledge.classes, knowledge.archive, knowledge.relit, self.encoder.views, capacity)
        return solved.knowledge._replace(teacher=knowledge.teacher)

    def _desk_for(self, reel: Reel, knowledge: PlaceKnowledge | None) -> Desk:
        journal = self._journal
        if self._knowledge and not isinstance(self._knowledge, MemoryKnowledge):
            journal, self._ledger = reconciled(journal, self._start, frozenset(self._knowledge.answers))
        streams = [reel.frames[each.rows.start : each.rows.stop] for each in reel.streams]
        pupil, ledger = Pupil(self.encoder, streams), self._ledger
        desk = Desk(reel, pupil, journal_path(self.out.path), journal)
        desk.given, desk.hidden = (
            without(self._start, journal.withdrawn).classes,
            ledger.corrected | ledger.undone,
        )
        desk.model_scores = pupil.scores(knowledge) if knowledge else {}

        lacking = [
            each for each in in_force(journal.answers) if each.label and each.number not in ledger.learned
        ]
        if any(each.stream in desk.streams and each.number in ledger.undone for each in lacking):
            reel.notices.append(
                "Some earlier answers were undone. To bring them back, export the CSV and import it."
            )
        if names := list(dict.fromkeys(each.source for each in lacking if each.stream not in desk.streams)):
            reel.notices.append(
                f"The model lacks your answers on {some_of(names)}. Name that footage too, as it was."
            )
        return desk

    def _solved(self, desk: Desk, start: Start) -> PlaceKnowledge | None:
        """What the model had learned stays as it is, unless it has been taken back or overruled."""
        learned, again = self._ledger.learned, self._ledger.changed(desk.answers)
        kept = learned - again
        parts = [part for part in desk.parts if part[0].kind == "none" or part[0].number not in kept]
        between = [part for part in parts if not part[2]]
        parts = [part for part in parts if part[2]] + between[:: len(between) // _MOST_SPANS + 1]
        try:
            lessons = []
            for done, part in enumerate(parts):
                self.work, answer = Work("Learning", done, len(parts)), part[0]
                frames = self._frames_of(desk, part)
                lessons.append(Lesson(answer.number, answer.label or None, frames, answer.number not in kept))
            self.work = Work("Learning")
            start = without(start, again.union(desk.journal.withdrawn))
            knowledge = desk.pupil.solved(start, self._settings, [each for each in lessons if each.frames])
        finally:
            self.work = Work()
        numbers = learned.union(each.number for each in desk.answers).difference(desk.journal.withdrawn)
        return knowledge and knowledge._replace(answers=tuple(sorted(numbers)))

    def _frames_of(self, desk: Desk, part: Part) -> list[Keyed]:
        answer, stream, rows = part
        if rows:
            return desk.reel.frames[rows.start : rows.stop]
        return self._span_frames(stream, answer.start, answer.end)

    def _read_span(self, stream: Stream, start: float, end: float) -> list[Keyed]:
        return frames_in_span(stream, start, end, self.encoder, self._size, self.framing)

    def _publish(self, desk: Desk, start: Start, knowledge: PlaceKnowledge | None) -> None:
        """The whole review is one step of the model's history."""
        if knowledge:
            model = VideoModel(self.encoder, self._settings, knowledge)
            if before := self.opened:
                model = dataclasses.replace(model, knowledge=handed_over(knowledge, before.knowledge))
                description = f"{DESCRIPTION} {some_of([each.name for each in self._sources])}"
                model = before.after(model, self._began, description, knowledge.answers)
            self.out.save(dataclasses.replace(model, framing=self.framing))
            self.saves += 1
        elif self.opened or self.saves:
            raise InputError("A model needs two classes, so its file stays as it was. Make another class.")
        scores = desk.pupil.scores(knowledge) if knowledge else {}
        with desk.lock:
            desk.given = without(start, desk.journal.withdrawn).classes
            desk.model_scores, self.failure, self.saved = scores, "", bool(knowledge)
            taught = tuple(sorted({*desk.journal.taught, *(knowledge.answers if knowledge else ())}))
            desk.record(dataclasses.replace(desk.journal, taught=taught), teaches=False)
