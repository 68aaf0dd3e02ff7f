"""A watched model's file, which other commands may change meanwhile."""

import contextlib
from typing import NamedTuple

from tcoh.classifier.files.answers import journal_path
from tcoh.classifier.files.container import ModelFile, check_model_path, file_of, load_model, read_file
from tcoh.classifier.files.history import following, now
from tcoh.classifier.files.output import ModelOutput, claim_model, locked, stamp_of
from tcoh.classifier.model import Maker, StepKind, VideoModel, new_model
from tcoh.features.encoder import Encoder
from tcoh.features.registry import shared_encoder
from tcoh.plugins import trust
from tcoh.watch.plans import ModelPlan


class Change(NamedTuple):
    """A step of the model's history."""

    description: str
    maker: Maker = "person"
    kind: StepKind = "review"
    grows: bool = False  # Whether saves of it in a row make one step.


class Keeper:
    """It locks the file only while it saves. The history stays there, and out of memory.

    Attributes:
        path: The file that it follows.
        report: What the last save has to say.
    """

    def __init__(self, plan: ModelPlan, loaded: list[Encoder]) -> None:
        """Models share the backbones that are `loaded`, to which it adds."""
        self.plan, self.path, self.report, self._loaded = plan, plan.out or plan.path, "", loaded
        self._stamps: object = None
        self._start: ModelFile | None = None  # What it began from, until that has been saved elsewhere.
        self._last: Change | None = None
        self._began = now()

    def open(self, stack: contextlib.ExitStack) -> VideoModel:
        """The model to begin with. Until the `stack` closes, no other watch may save to the same file."""
        plan = self.plan
        if plan.out:
            check_model_path(plan.out)
            stack.enter_context(locked(plan.out, "watch", 0, "another `tcoh watch` is learning with it"))
        with claim_model(plan.out) if plan.out else contextlib.nullcontext():
            self._stamps = self._stamps_now()
            if plan.blank and not (plan.path.exists() and plan.path.stat().st_size):
                model = new_model(*plan.blank)
                shared = shared_encoder(model.encoder, model.encoder.digest.hex(), self._loaded)
                model = model.replace(encoder=shared or model.encoder)
            else:
                trust(plan.blank[0] if plan.blank else "")
                model = load_model(plan.path, unfinished=bool(plan.blank), loaded=self._loaded)
        if self.path.resolve() != plan.path.resolve():
            self._start = file_of(model)
        return self._bare(model)

    def changed(self) -> VideoModel | None:
        """The model in the file, if another command has saved one there."""
        if (stamps := self._stamps_now()) == self._stamps or not stamps[0]:
            return None
        model = load_model(self.path, unfinished=True, loaded=self._loaded)
        self._stamps, self._start, self._last, self._began = stamps, None, None, now()
        return self._bare(model)

    def save(self, out: ModelOutput, model: VideoModel, change: Change | None) -> None:
        """With no `change`, the model is as the file has it. Claim `out`, and ask `changed`, first."""
        is_ours = not out.is_new and self._stamps_now() == self._stamps
        old = self._start or (read_file(out.path) if is_ours else None)
        new = file_of(model.replace(maker=change.maker) if change else model)
        last: Change | None
        continues = change is None or (change.grows and change == self._last)
        if old and change and not continues and old.state.about["knowledge"]["classes"]:
            began = self._began if change.maker == "watch" else now()
            new, last = following(old, new, (began, change.description, change.kind)), change
        else:  # There is no going back to a model with no classes.
            new, last = following(old, new, None) if old else new, self._last if continues else None
        out.save(new if old else new._replace(lineage=frozenset()))
        self._stamps, self._start, self._began, self.report = self._stamps_now(), None, now(), out.report
        self._last = last

    def _bare(self, model: VideoModel) -> VideoModel:
        if not any(encoder is model.encoder for encoder in self._loaded):
            self._loaded.append(model.encoder)
        return model.replace(history=(), future=())

    def _stamps_now(self) -> tuple[object, object]:
        try:
            journal = stamp_of(journal_path(self.path))
        except OSError:  # Its name is too long.
            journal = None
        return stamp_of(self.path), journal
