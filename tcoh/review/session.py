"""The slow side of a review: it reads the footage, and then solves and saves the model as answers come."""

import dataclasses
import functools
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tcoh.classifier.answering import Lesson, Pupil, Start, relabelled, start_of
from tcoh.classifier.api import now
from tcoh.classifier.model import UNDO_STEPS, MemoryKnowledge, PlaceKnowledge, Step, VideoModel
from tcoh.classifier.model_output import ModelOutput
from tcoh.classifier.tuning import make_tuner
from tcoh.data.footage import Framing, Source
from tcoh.errors import InputError, some_of
from tcoh.features.encoder import Encoder, Keys
from tcoh.methods.sst_m import MemorySettings
from tcoh.review.answers import Answer, journal_path, read_journal
from tcoh.review.desk import Desk
from tcoh.review.reel import Stream, keys_in_span, read_reel

DESCRIPTION = "review"  # How its step begins in a model's history.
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
        if opened and isinstance(opened.knowledge, MemoryKnowledge):
            raise InputError(
                f"{out.path} learns on SST-M's memory, which cannot be reviewed. Name a new model."
            )
        self.out, self.opened, self.encoder, self.framing, self._sources = (
            out,
            opened,
            encoder,
            framing,
            sources,
        )
        self._journal, self._began = read_journal(journal_path(out.path)), now()
        self._size, self._settings = (
            (opened.size, opened.settings) if opened else (encoder.size, MemorySettings(capacity=4000))
        )
        self.desk: Desk | None = None
        self.work, self.failure, self.saved, self.saves = Work("Reading the footage"), "", False, 0
        self.run = secrets.token_hex(4)
        self._solving = threading.Lock()
        self._span_keys = functools.lru_cache(2000)(self._read_span)

    def open(self, check: Callable[[], object]) -> None:
        """Reads the footage. `check` is called often, and may raise to stop it."""

        def on_progress(done: int, total: int) -> None:
            check()
            self.work = Work("Reading the footage", done, total)

        model = self.opened
        tuner = make_tuner(model, None) if model and model.teacher else None
        reel = read_reel(
            self._sources, self.encoder, self._size, self.framing, on_progress, tuner.feed if tuner else len
        )
        if tuner:
            self.work = Work("SigLIP is looking at the footage")
            tuner.flush()
            model = tuner.model
        self.work = Work("Choosing a question")
        streams = [np.stack(reel.keys[each.rows.start : each.rows.stop]) for each in reel.streams]
        desk = Desk(
            reel,
            Pupil(self.encoder, streams, np.array(reel.bare)),
            journal_path(self.out.path),
            self._journal,
        )
        knowledge = model.knowledge if model and isinstance(model.knowledge, PlaceKnowledge) else None
        if model and not knowledge:
            raise InputError("the footage shows nothing that the words could be tried on")
        here = [each.number for each in self._journal.answers if (each.source, each.region) in desk.streams]
        self._start = start_of(knowledge, self.encoder, [*here, *self._journal.withdrawn])
        desk.given, desk.model_scores = self._start.classes, desk.pupil.scores(knowledge) if knowledge else {}
        held = set(knowledge.archive.digests.tolist()) if knowledge else set()
        wanted = {answer.number for answer, *_ in desk.parts if answer.kind == "class"}
        if wanted - held or held.intersection(self._journal.withdrawn):
            desk.lessons_changed = 0
        self.saved = bool(knowledge) and desk.lessons_changed is None
        _ = desk.question
        self.desk, self.work = desk, Work()

    def catch_up(self, *, at_once: bool = False) -> None:
        """Solves and saves, if the answers have changed and the person has paused."""
        if not (desk := self.desk):
            return
        with self._solving:
            with desk.lock:
                changed, parts = desk.lessons_changed, desk.parts
            if changed is None or not (at_once or time.monotonic() > changed + _PAUSE_SECONDS):
                return
            try:
                self._publish(desk, self._solved(desk, self._start, parts))
            except InputError as error:
                self.failure, self.saved = f"The model was not saved: {error}", False
            with desk.lock:
                desk.lessons_changed = None if desk.lessons_changed == changed else desk.lessons_changed

    def relabel(self, old: str, new: str | None) -> None:
        """Renames, merges or deletes a class, in the answers and in the model together."""
        desk = self.desk
        assert desk
        with self._solving, desk.lock:
            new = None if new is None else desk.checked_name(new)
            journal, start = desk.renamed(old, new), relabelled(self._start, {old: new})
            if self.out.path.exists() and len({*desk.classes, new} - {old, None}) < 2:
                raise InputError("A model needs two classes. Make another one first.")
            desk.given, self._start = start.classes, start
            desk.record(journal, teaches=False)
            self._publish(desk, self._solved(desk, start, desk.parts))
            desk.lessons_changed = None

    def keys_of(self, desk: Desk, answer: Answer, stream: Stream, rows: range) -> Keys:
        if rows:
            return desk.pupil.footage.keys[rows.start : rows.stop]
        return self._span_keys(stream, answer.start, answer.end)

    def _read_span(self, stream: Stream, start: float, end: float) -> Keys:
        return keys_in_span(stream, start, end, self.encoder, self._size, self.framing).astype(np.float16)

    def _solved(
        self, desk: Desk, start: Start, parts: list[tuple[Answer, Stream, range]]
    ) -> PlaceKnowledge | None:
        try:
            lessons = []
            for done, (answer, stream, rows) in enumerate(parts):
                self.work = Work("Learning", done, len(parts))
                lessons.append(
                    Lesson(answer.number, answer.label or None, self.keys_of(desk, answer, stream, rows))
                )
            self.work = Work("Learning")
            return desk.pupil.solved(start, self._settings, [each for each in lessons if len(each.keys)])
        finally:
            self.work = Work()

    def _publish(self, desk: Desk, knowledge: PlaceKnowledge | None) -> None:
        """The whole review is one step of the model's history."""
        if knowledge:
            model = VideoModel(self.encoder, self._settings, knowledge)
            if self.opened:
                step = Step(
                    self.opened.knowledge,
                    self._began,
                    f"{DESCRIPTION} {some_of([each.name for each in self._sources])}",
                )
                model = dataclasses.replace(
                    self.opened, knowledge=knowledge, history=(step, *self.opened.history)[:UNDO_STEPS]
                )
            self.out.save(dataclasses.replace(model, framing=self.framing))
            self.saves += 1
        scores = desk.pupil.scores(knowledge) if knowledge else {}
        with desk.lock:
            desk.model_scores, self.failure, self.saved = scores, "", bool(knowledge)
            desk.changed()
