"""A model as a program uses it. The commands call the same methods."""

import contextlib
import functools
import itertools
import math
import numbers
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from tcoh.classifier import reports
from tcoh.classifier.evaluation import confusion, scores_of
from tcoh.classifier.files.container import digest_of, load_model
from tcoh.classifier.files.examples import remembered
from tcoh.classifier.files.history import after, now
from tcoh.classifier.files.output import claim_model
from tcoh.classifier.intake.inputs import (
    Footage,
    Labelled,
    Labels,
    Name,
    is_picture,
    labelled_sources,
    pinned,
    sources_of,
    whole_sources,
)
from tcoh.classifier.intake.skimming import opening_of, skimmed
from tcoh.classifier.intake.subject import framing_of
from tcoh.classifier.learning import Tally, Tuner
from tcoh.classifier.model import CAPACITY, Maker, VideoModel, check_capacity, new_model, users_encoder
from tcoh.classifier.moving import moved
from tcoh.classifier.predicting import Predictor
from tcoh.classifier.predictions import Prediction, Reading, Segment, prediction_of, segments_of
from tcoh.classifier.reading import Embedded, clips_of, embedded, read_ahead, uncached, with_bar
from tcoh.classifier.smoothing import LAG
from tcoh.classifier.student.serving import answering_student, seen
from tcoh.classifier.student.teaching import Progress, new_student, sampled
from tcoh.core.arrays import batched
from tcoh.data.footage import Frame, Framing, Source, SourceKind, check_videos, read_all
from tcoh.data.footage.framing import parse_regions
from tcoh.data.footage.source import OnDamage
from tcoh.errors import InputError, some_of
from tcoh.features.words import as_words, parse_classes
from tcoh.io.storage import user_path
from tcoh.plugins import trust


class Model:
    """An image classifier that learns from video. `tcoh.load` and `tcoh.fit` make one.

    Attributes:
        report: What the last `fit`, `tune`, `distil` or `move` did, in sentences.
    """

    def __init__(
        self,
        state: VideoModel,
        *,
        verbose: bool = False,
        bars: bool = True,
        on_damage: OnDamage | None = None,
    ) -> None:
        self.state, self.report, self._on_damage = state, "", on_damage
        self._progress: Callable[[Iterable[Frame]], Iterable[Frame]] = with_bar if verbose and bars else iter
        self._steps: Progress = functools.partial(with_bar, unit="step") if verbose and bars else iter
        self._say = functools.partial(_say, verbose)

    def __repr__(self) -> str:
        return f"Model(classes={self.classes}, regions={self.regions})"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.state.knowledge.classes

    @property
    def regions(self) -> tuple[str, ...]:
        return self.state.framing.named

    def predict(self, images: Footage, *, unknown: bool = False) -> Any:
        """Classifies each frame on its own.

        One image, as a uint8 RGB array [height, width, 3] or as a file, gives a `Prediction`. A batch, a
        video, a folder or a model with regions gives a list of them.
        """
        sources = sources_of(images, self._say)
        found = [
            prediction_of(reading, self.classes) for reading in self.read(sources, None, unknown=unknown)
        ]
        is_file = isinstance(images, str | os.PathLike) and sources[0].kind is SourceKind.STILL
        return found[0] if (is_picture(images) or is_file) and not self.regions else found

    def predictions(
        self, footage: Footage, *, fps: float | None = None, smooth: bool = False, unknown: bool = False
    ) -> Iterator[Prediction]:
        """As `tcoh predict`: a `Prediction` at a time, so footage of any length fits in memory."""
        found = self.read(sources_of(footage, self._say), fps, smooth=smooth, unknown=unknown)
        return (prediction_of(reading, self.classes) for reading in found)

    def segments(
        self, footage: Footage, *, fps: float | None = None, unknown: bool = False
    ) -> Iterator[Segment]:
        """As `tcoh predict --segments`: the segments of one smoothed label."""
        found = self.read(sources_of(footage, self._say), fps, smooth=True, unknown=unknown)
        return segments_of(found, self.classes)

    def evaluate(self, labelled: Labels, *, fps: float | None = None) -> dict[str, Any]:
        """What `tcoh evaluate` prints."""
        return scores_of(self.confusion(labelled, fps), self.classes)

    def tune(
        self,
        footage: Footage = (),
        *,
        labelled: Labels | None = None,
        regions: Sequence[str] = (),
        fps: float | None = None,
        on_damage: OnDamage | None = None,
        stop: Callable[[], bool] = lambda: False,
    ) -> "Model":
        """Learns from corrections, then from footage, and returns itself. An error changes nothing.

        Args:
            footage: Videos and folders, or the frames of one video as arrays.
            labelled: Corrections and new classes: a folder of classes, a CSV of ranges, or a dict from each
                class to its footage.
            regions: Each is `NAME:x,y,w,h`. They replace the model's.
            fps: Video frames to use each second. By default, as many as the picture's changes call for.
            on_damage: Is given the error of each file that cannot be read to its end, in place of raising it.
            stop: Is asked at every frame. Once it says True, the model learns from what has been read.
        """
        before = self.state
        framing = Framing(regions=parse_regions(_listed(regions))) if regions else before.framing
        sources = sources_of(footage, self._say)
        clips = Labelled([], []) if labelled is None else labelled_sources(labelled, framing, self._say)
        if not (sources or clips.sources or regions):
            raise InputError("nothing to learn from: name a video or a folder, or give --labelled")
        if framing.regions and not framing.named:
            self._check_crop(clips, fps)
        framing = pinned(framing, clips.sources + sources)
        model, tally = self._learned(before.replace(framing=framing), clips, sources, fps, on_damage, stop)
        if len(classes := model.knowledge.classes) < 2:
            raise InputError(f"--labelled would turn every labelled frame into '{classes[0]}'")
        lines = reports.regions_report(framing) if regions else []
        lines += reports.labelled_report(tally, self.classes, classes)
        lines += reports.tally_report(tally, sources) if sources else []
        named = [f"--labelled={_described(labelled)[0]}"] * bool(clips.sources) + _described(footage)
        named += [f"--region={spec}" for spec in _listed(regions)]
        maker: Maker = "person" if tally.labelled or regions else "tune"
        self.state = after(before, model, now(), f"tune {some_of(named)}", maker)
        self.report = "\n".join([*lines, *reports.method_report(model.knowledge)])
        return self

    def distil(
        self,
        footage: Footage,
        *,
        fps: float | None = None,
        weights: Name | None = None,
        on_damage: OnDamage | None = None,
    ) -> "Model":
        """Teaches a small network what the model believes of the footage, and returns itself.

        From then on that student answers, and hands a frame to the backbone when it is unsure.

        Args:
            footage: As for `tune`. It should show every class, in the places where the model is to work.
            fps: As for `tune`.
            weights: The safetensors file of the student's start, instead of a download.
            on_damage: As for `tune`.
        """
        model, sources = self.state, sources_of(footage, self._say)
        if model.knowledge.teacher_predicts:
            raise InputError("this model still predicts from words alone. Run `tcoh tune` on it first.")
        if not on_damage:
            check_videos(sources)
        with contextlib.ExitStack() as reading:
            rows = sampled(model, self._novel(reading, model, sources, fps, on_damage))
        if not rows:
            raise InputError(
                "none of this footage can be read." if sources else "name some footage to distil on"
            )
        student = new_student(model, rows, user_path(os.fspath(weights)) if weights else None, self._steps)
        (tuner := Tuner(model.derived_from(sources))).adopt(student)
        self.state = after(model, tuner.solve(), now(), f"distil {some_of(_described(footage))}", "tune")
        self.report = "\n".join(reports.distilling_report(self.state, len(rows)))
        return self

    def move(
        self,
        footage: Footage,
        backbone: str,
        *,
        size: int | None = None,
        weights: Name | None = None,
        partial: bool = False,
    ) -> "Model":
        """Moves to another backbone with every label, and returns itself. An error changes nothing.

        Args:
            footage: All that the model has learned from, labelled or not. A CSV of ranges stands for its
                videos.
            backbone: As for `fit`.
            size: Likewise.
            weights: Likewise.
            partial: Does without the labelled frames that cannot be found.
        """
        before, sources = self.state, whole_sources(footage, self._say)
        if not sources:
            raise InputError("name the footage that the model has learned from")
        check_videos(sources)
        stored = user_path(os.fspath(weights)) if weights else None
        encoder = users_encoder(backbone, stored, size, has_words=bool(before.knowledge.teacher))
        model, cached = moved(
            before.derived_from(sources), encoder, sources, partial=partial, shown=self._progress
        )
        model = model.replace(self_contained=before.self_contained or bool(weights))
        self.state = after(before, model, now(), f"move to {backbone}", "person")
        self.report = "\n".join(reports.moving_report(before, model, cached))
        return self

    def save(self, path: Name) -> None:
        """Writes it atomically. It replaces only a model, which `tcoh undo` can then bring back."""
        with claim_model(user_path(os.fspath(path))) as out:
            out.save(self.state)
            saved = load_model(out.path) if out.replaced else self.state  # That has the other in its history.
            self.state = saved.replace(lineage=self.state.lineage | {digest_of(out.path)})

    def export(self, path: Name, *, int8: bool = False, student: bool | None = None) -> None:
        """As `tcoh export`."""
        from tcoh.export.writing import export_model

        export_model(self.state, user_path(os.fspath(path)), int8=int8, student=student)

    def confusion(self, labelled: Labels, fps: float | None) -> np.ndarray:
        """Counts of frames by true class and predicted class. It is not public."""
        sources, truths = labelled_sources(labelled, self.state.framing, self._say)
        return confusion(self.read(sources, fps), truths, self.classes)

    def read(
        self, sources: Sequence[Source], fps: float | None, *, smooth: bool = False, unknown: bool = False
    ) -> Iterator[Reading]:
        """The readings behind every prediction. It is not public."""
        model, encoder = self.state, self.state.reading_encoder
        frames = self._shown(
            read_all(sources, model.size, model.framing, fps=fps, on_damage=self._on_damage), model
        )
        pictures = sum(len(source.pictures or source.paths) for source in sources)
        if pictures == 1 and sources[0].kind is not SourceKind.VIDEO:  # It is not worth padding, or caching.
            size = min(len(model.framing.names), encoder.chunk)
            embed = functools.partial(uncached, encoder=encoder, size=size)
        else:  # The few frames that a student hands over should still fill the cores.
            size = encoder.chunk * (4 if answering_student(model) else 1)
            embed, frames = functools.partial(embedded, encoder=encoder), read_ahead(frames)
        predictor = Predictor(encoder, size, len(model.framing.names), unknown=unknown, lag=LAG * smooth)
        for batch in batched(frames, size):
            yield from predictor.feed(model, seen(model, batch, embed, size, unknown=unknown))
        yield from predictor.finish()

    def _shown(self, frames: Iterable[Frame], model: VideoModel) -> Iterator[Frame]:
        """With any progress bar, and with a notice of the first picture that stretches the regions."""
        notice = ""
        for frame in self._progress(frames):
            if not notice and (notice := model.framing.stretch_notice(frame.shape)):
                self._say(f"{frame.name or 'the footage'}: {notice}")
            yield frame

    def _check_crop(self, clips: Labelled, fps: float | None) -> None:
        """Refuses a new class that differs from the known ones only outside the box that `fit` chose."""
        quiet = Model(self.state, on_damage=str)
        for name in sorted(set(clips.labels) - set(self.classes)):
            sources = [source for source, label in zip(*clips, strict=True) if label == name]
            known = [reading.beliefs[-1] < 0.5 for reading in quiet.read(sources, fps, unknown=True)]
            if 2 * sum(known) > len(known):
                raise InputError(
                    f"the new class {name!r} looks like a known one in the part of the picture that `fit` "
                    "cropped to. Fit again, with the clips of all the classes."
                )

    def _novel(
        self,
        reading: contextlib.ExitStack,
        model: VideoModel,
        sources: Sequence[Source],
        fps: float | None,
        on_damage: OnDamage | None,
        stop: Callable[[], bool] = lambda: False,
        keep: Callable[[Frame], bool] = lambda frame: frame.novel,
        is_labelled: bool = False,
    ) -> Iterator[Embedded]:
        """The frames to learn from. Decoding ends when `reading` closes."""
        frames = read_all(sources, model.size, model.framing, fps=fps, purpose="learn", on_damage=on_damage)
        wanted = itertools.takewhile(lambda _: not stop(), self._shown(frames, model) if sources else ())
        ahead = reading.enter_context(contextlib.closing(read_ahead(wanted, keep)))
        skims = fps is None and not (is_labelled or model.encoder.is_light)
        openings = [opening_of(source) if skims else math.inf for source in sources]
        return skimmed(ahead, model, openings)

    def _learned(
        self,
        model: VideoModel,
        clips: Labelled,
        sources: Sequence[Source],
        fps: float | None,
        on_damage: OnDamage | None,
        stop: Callable[[], bool] = lambda: False,
    ) -> tuple[VideoModel, Tally]:
        if not on_damage:  # An error is best raised at once.
            check_videos([*clips.sources, *sources])
        tuner = Tuner(model.derived_from([*clips.sources, *sources]))
        with contextlib.ExitStack() as reading:
            novel = functools.partial(self._novel, reading, model, fps=fps, on_damage=on_damage, stop=stop)
            tuner.add_labels(remembered(clips_of(novel(clips.sources, is_labelled=True), clips.labels)))
            tuner.add_footage(novel(sources, keep=tuner.tally.novel))
        if (clips.sources or sources) and not (tuner.tally.labelled or tuner.tally.read or stop()):
            raise InputError("none of this footage can be read.")
        model = tuner.solve()
        self._say(*reports.confusion_warnings(tuner.tally, model.knowledge.classes))
        return model, tuner.tally


def load(path: Name, *, verbose: bool = False, backbone: str | None = None) -> Model:
    """Opens a model's file. With `verbose`, its methods show progress and notices on standard error.

    A model that was fitted on your own `package.module:name` opens only if you give that as `backbone`.
    """
    if backbone:
        trust(backbone)
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a model, not {type(path).__name__}")
    return Model(load_model(user_path(os.fspath(path))), verbose=verbose)


def fit(
    labelled: Labels | None = None,
    *,
    classes: Sequence[str] = (),
    regions: Sequence[str] = (),
    backbone: str = "auto",
    size: int | None = None,
    weights: Name | None = None,
    capacity: int = CAPACITY,
    fps: float | None = None,
    verbose: bool = False,
    on_damage: OnDamage | None = None,
    crop: bool = True,
) -> Model:
    """Makes a model. The arguments are the flags of `tcoh fit`.

    Args:
        labelled: A folder of classes, a CSV of ranges, or a dict from each class to its footage.
        classes: Classes in words. Each is `NAME` or `NAME=WORDS`.
        regions: Where to look. Each is `NAME:x,y,w,h`. The default is the whole frame, or the
            surroundings of a small subject that alone differs between the classes.
        backbone: `auto`, `dinov2-small`, `siglip`, `histograms` or `gradients`; `OWNER/NAME` on Hugging
            Face; `FILE.onnx`; or your own `package.module:name`.
        size: The side to which the backbone's frames are scaled.
        weights: The backbone's safetensors file, instead of a download.
        capacity: The most frames that the model keeps.
        fps: As for `Model.tune`.
        verbose: As for `load`.
        on_damage: As for `Model.tune`. Every class needs some footage that can be read.
        crop: With False and no regions, the model sees the whole frame however small the subject is.
    """
    if not isinstance(capacity, numbers.Integral) or not isinstance(size, numbers.Integral | None):
        raise InputError(f"capacity and size must be whole numbers, not {capacity!r} and {size!r}")
    phrases, framing = parse_classes(_listed(classes)), Framing(regions=parse_regions(_listed(regions)))
    clips, say = Labelled([], []), functools.partial(_say, verbose)
    if labelled is not None:
        clips = labelled_sources(labelled, framing, say, min_classes=1 if phrases else 2)
    if len(names := dict.fromkeys([*clips.labels, *phrases])) < 2:
        raise InputError("a model needs two classes or more: give labelled footage, or a --class for each")
    check_capacity(capacity, len(names))
    framing = pinned(framing, clips.sources) if regions or phrases or not crop else framing_of(clips)
    words = {name: phrases.get(name, as_words(name)) for name in names if phrases}
    stored = user_path(os.fspath(weights)) if weights else None
    model = Model(new_model(backbone, stored, size and int(size), int(capacity), words), verbose=verbose)
    model.state, tally = model._learned(model.state.replace(framing=framing), clips, (), fps, on_damage)
    if lost := [name for name in clips.labels if not tally.labelled[name]]:
        raise InputError(f"no footage of the class {lost[0]!r} can be read.")
    model.report = "\n".join(
        [*reports.fit_report(model.state, phrases, tally), *reports.regions_report(framing)]
    )
    return model


def _listed(specs: Sequence[str]) -> list[str]:
    listed = [specs] if isinstance(specs, str) else specs
    if not isinstance(listed, Sequence) or not all(isinstance(spec, str) for spec in listed):
        raise InputError(f"classes and regions are lists of text, such as ['rock=a fist'], not {specs!r}")
    return list(listed)


def _described(given: Any) -> list[str]:
    named = given if isinstance(given, list | tuple) else [given]
    return list(
        dict.fromkeys(os.fspath(item) if isinstance(item, str | os.PathLike) else "arrays" for item in named)
    )


def _say(verbose: bool, *lines: str) -> None:
    if lines and verbose:
        tqdm.write("\n".join(lines), file=sys.stderr)
    elif lines:
        warnings.warn("\n".join(lines), stacklevel=3)
