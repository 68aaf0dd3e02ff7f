"""Learns from a model's cameras and from its answers, and saves, so that predictions need not wait."""

import collections
import contextlib
import functools
import math
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np

from tcoh.classifier.files.container import file_of
from tcoh.classifier.files.output import InUse, ModelOutput, claim_model, save_beside
from tcoh.classifier.learning import Tuner
from tcoh.classifier.model import MOST_FRAMES, VideoModel
from tcoh.classifier.reading import Embedded
from tcoh.classifier.solving import padded_size
from tcoh.data.footage import Source, SourceKind
from tcoh.data.footage.live.sources import is_real_time
from tcoh.errors import InputError, some_of
from tcoh.watch.learning.answers import Answers, refitted
from tcoh.watch.learning.distilling import Distiller
from tcoh.watch.learning.keeping import Change, Keeper
from tcoh.watch.learning.queueing import FrameQueue
from tcoh.watch.learning.worker import Worker, release_memory
from tcoh.watch.loop import outlook_of
from tcoh.watch.moments import Moment, Moments

FIRST_BATCH = 125
_SAVE_SECONDS = 300
_RETRY_SECONDS = 20
_ANSWERS = Change("answers while watching", grows=True)


class BackgroundTuner:
    """Feeds a tuner. The source decides what happens when frames come faster than it learns.

    A file waits for each step, so that its rows are the same every time. A pipe waits when the queue is full.
    A camera never waits, and the frames that find the queue full are not learned from.

    Attributes:
        model: The newest one that is ready to predict.
        tally: The tuner's.
        queue: That of its frames.
        failure: What has stopped it, if anything has.
        unsaved: Why its last save failed, if it did.
        warm_ups: Each is given a new model before it is used.
        edits: Counts the changes that a person or another command has made.
    """

    def __init__(
        self,
        model: VideoModel,
        keeper: Keeper,
        moments: Moments | None,
        worker: Worker,
        sources: Sequence[Source],
        say: Callable[[str], object],
        room: int = MOST_FRAMES,
        distiller: Distiller | None = None,
    ) -> None:
        self._distiller = distiller
        files = [source for source in sources if source.kind is not SourceKind.LIVE]
        self.model, self.keeper, self.moments, self.sources = (
            model.derived_from(files),
            keeper,
            moments,
            sources,
        )
        self._new_tuner = functools.partial(Tuner, first_batch=FIRST_BATCH, room=room)
        self._tuner, self._worker, self._say = self._new_tuner(self.model), worker, say
        self.tally, self.queue, self.edits = self._tuner.tally, FrameQueue(self._tuner.tally), 0
        self.failure: Exception | None = None
        self.warm_ups: list[Callable[[VideoModel], object]] = []
        self._looking: Future[object] | None = None
        self._answers, self._has_answers = Answers(), False  # Whether it has learned any that are not saved.
        self._watching = Change(
            f"watch {', '.join(source.name for source in sources)}", "watch", "tuning", grows=True
        )
        self._taught: dict[int, Moment] = {}  # The replies that the tuner has, and the file lacks.
        self._solved, self._publishing = (self.model, dict(self._taught)), threading.Lock()
        self.unsaved, self._unreadable, self._retry_at = "", "", 0.0
        self._note_saved(self.model)

    @property
    def is_behind(self) -> bool:
        """Whether the model's file lacks a reply."""
        return bool(self.moments and self.moments.pending())

    def feed(self, camera: str, source: Source, model: VideoModel, frames: Sequence[Embedded]) -> None:
        """Takes whole pictures of one connection, as that `model` saw them. It raises any failure."""
        if self.failure:
            raise self.failure
        if rows := self.queue.admitted(camera, frames, may_wait=not is_real_time(source)):
            job = self._submit(functools.partial(self._learn, outlook_of(model), rows))
            job.add_done_callback(functools.partial(lambda count, _: self.queue.release(count), len(rows)))
            if source.kind is not SourceKind.LIVE:
                job.result()

    def wrap_up(self) -> None:
        """Its cameras have ended, so it learns what they gave, and saves at the next look."""

        def job() -> None:
            self._publish(self._tuner.solve())
            self._saved_at = -math.inf

        self._submit(job)

    def look(self) -> None:
        """Takes up new replies and changes to the file, and saves if that is due. Call it often."""
        if not self._looking or self._looking.done():
            self._looking = self._submit(self._catch_up, urgent=True)

    def answered(self) -> None:
        """Makes a new reply take effect before it returns, whatever the learning thread is doing."""
        self._publish()
        self.edits += 1
        self.look()

    def edit(self, edited: Callable[[VideoModel], VideoModel], change: Change) -> None:
        """Changes the classes or the regions, and saves, before it returns. An error changes nothing."""

        def job() -> None:
            with claim_model(self.keeper.path, wait=False) as out:
                self._take_up()
                self._teach()
                if self._taught:
                    self._save(out)
                model = Tuner(edited(self._tuner.solve())).solve()
                self.keeper.save(out, model, change)
                self._answers.forget()
                self._begin_again(model)
                self._note_saved(model)

        self._worker.submit(job, urgent=True).result()

    def finish(self) -> VideoModel | None:
        """Learns all that is waiting, and saves. It returns what it saved, and keeps any `failure`."""

        def job() -> VideoModel:
            self._teach()
            self._tuner.solve()
            try:
                with claim_model(self.keeper.path) as out:
                    self._take_up()
                    self._teach()
                    self._tuner.solve()
                    model = self._save(out)
            except InUse as error:
                if self._tuner.model is self._saved():
                    return self._tuner.model
                other = save_beside(self.keeper.path, file_of(self._tuner.model))
                raise InputError(
                    f"another command holds {self.keeper.path}, so this model is saved as {other}"
                ) from error
            self._tuner = self._new_tuner(self.model)  # Or every model would be in memory twice.
            return model

        saved = self._submit(job).result() if self.keeper.plan.out else None
        self.tally.left_alone = +collections.Counter({0: self.tally.left_alone.total()})
        return saved if isinstance(saved, VideoModel) and self.keeper.report else None

    def _submit(self, work: Callable[[], object], *, urgent: bool = False) -> Future[object]:
        """Nothing more is done after a failure."""

        def job() -> object:
            try:
                return None if self.failure else work()
            except Exception as error:
                self.failure = error
                return None

        return self._worker.submit(job, urgent=urgent)

    def _learn(self, outlook: object, frames: list[Embedded]) -> None:
        if outlook == outlook_of(self._tuner.model):
            before = self._tuner.model
            self._tuner.add_footage(frames)
            if self._distiller:
                self._distiller.offer(before, frames)
            if self._tuner.model is not before:
                self._publish(self._tuner.model)
                if self._distiller:
                    self._distiller.note_solved(self._tuner.model)

    def _publish(self, solved: VideoModel | None = None) -> None:
        """The newest solution, with the replies that it lacks. Any thread may call it with none."""
        with self._publishing:
            if solved:
                self._solved = solved, dict(self._taught)
            model, taught = self._solved
            if self.moments and self.keeper.plan.out:
                new = self.moments.pending(taught)
                model = refitted(
                    model, [(one, self.moments.embeddings[one.number]) for one in new if one.fits(model)]
                )
            if model is not self.model:
                for warm_up in self.warm_ups:
                    warm_up(model)
                self.model = model
        if solved:
            labels, classes = solved.knowledge.archive.labels, solved.knowledge.classes
            self._worker.note_solved(
                (padded_size(len(labels)), padded_size((labels >= 0).sum()), len(classes))
            )
        release_memory()

    def _catch_up(self) -> None:
        self._take_up()
        self._teach()
        if self._distiller and (student := self._distiller.finished(self._tuner.model)):
            self._tuner.adopt(student)
            self._publish(self._tuner.solve())
            self._say(f"{self.keeper.path} has settled, so a small, quick student now answers first.")
        now, may_save = time.monotonic(), self.keeper.plan.out and not self._unreadable
        is_due = now >= self._saved_at + _SAVE_SECONDS and self._tuner.model is not self._saved()
        if may_save and (self._taught or is_due) and now >= self._retry_at:
            try:
                with contextlib.suppress(InUse), claim_model(self.keeper.path, wait=False) as out:
                    self._take_up()
                    self._teach()
                    self._save(out)
                    self.unsaved = ""
            except (InputError, OSError) as error:  # A full disk need not stop the sensors.
                if not self.unsaved:
                    self._say(f"The model is not saved: {error}. Trying again.")
                self.unsaved, self._retry_at = f"The model is not saved: {error}", now + _RETRY_SECONDS
        if self.moments:
            self.moments.prune()

    def _take_up(self) -> None:
        """A file that cannot be read may be half copied, so it is tried again."""
        try:
            model, self._unreadable = self.keeper.changed(), ""
        except InputError as error:
            if self._unreadable != str(error):
                self._say(f"{error} The model from before goes on.")
            self._unreadable = str(error)
            return
        if model:
            self._say(f"{self.keeper.path} has changed, and is now in use.")
            self._begin_again(model.replace(origins=model.origins | self.model.origins))
            self._note_saved(self._tuner.model)

    def _begin_again(self, model: VideoModel) -> None:
        """Footage that has not been saved carries over, if the new model sees it in the same way."""
        old, self._taught, self._has_answers = self._tuner.model, {}, False
        is_alike = (outlook_of(old), old.capacity) == (outlook_of(model), model.capacity)
        if is_alike and not (old.knowledge.teacher or model.knowledge.teacher):
            self._tuner.rebase(model, self._saved_digests)
        else:
            self._tuner = self._new_tuner(model)
            self._tuner.tally = self.tally
            self._answers.forget()
        self._publish(model)
        self.edits += 1

    def _teach(self) -> None:
        tuner, moments = self._tuner, self.moments
        if not (moments and self.keeper.plan.out):
            return
        before = tuner.known
        for moment in moments.pending(self._taught):
            with contextlib.suppress(InputError):  # Someone has deleted its file.
                if moment.fits(tuner.model) or not moment.reply:
                    tuner.known = self._answers.taught(
                        tuner.model, tuner.known, moment, moments.row_of(moment)
                    )
                self._taught[moment.number] = moment
        if tuner.known is not before:
            if lost := [name for name in before.classes if name not in tuner.known.classes]:
                self._say(
                    f"{self.keeper.path}: an answer left no example of {some_of(lost)}, which is dropped."
                )
            self._publish(tuner.solve())
            self.edits, self._has_answers = self.edits + 1, True

    def _save(self, out: ModelOutput) -> VideoModel:
        """A new model with nothing in it has no file."""
        model, change = self._tuner.model, _ANSWERS if self._has_answers else self._watching
        if model.knowledge.classes or model.framing.regions or not out.is_new:
            self.keeper.save(out, model, None if model is self._saved() else change)
        if self.moments:
            self.moments.confirm(list(self._taught.values()))
        self._taught, self._has_answers = {}, False
        self._note_saved(model)
        release_memory()
        return model

    def _note_saved(self, model: VideoModel) -> None:
        self._saved, self._saved_at = weakref.ref(model), time.monotonic()
        self._saved_digests = np.unique(model.knowledge.archive.digests).tolist()
