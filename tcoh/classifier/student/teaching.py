"""Trains a student's network on a model's beliefs, and fits its head whenever those change."""

import collections
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tcoh.classifier.assessing import assessed, classify
from tcoh.classifier.files.examples import labelled_pictures
from tcoh.classifier.model import Knowledge, VideoModel
from tcoh.classifier.reading import Embedded
from tcoh.classifier.solving import padded_size, views_of
from tcoh.classifier.student.state import MOST_LESSONS, Lessons, Student, thinned
from tcoh.core.arrays import batched, pad_rows
from tcoh.data.footage import Frame
from tcoh.errors import InputError, some_of
from tcoh.features.relighting import varied
from tcoh.features.student import MIDDLE, pretrained_parts, shrunk, student_encoder
from tcoh.io.cores import usable_cores
from tcoh.methods import distillation
from tcoh.methods.distillation import ANCHORS, MINIBATCH
from tcoh.methods.sst_p.classifier import points_of
from tcoh.models import student as network
from tcoh.models.mobilenet import MobileNet

Progress = Callable[[Sequence[Any]], Iterable[Any]]  # Wraps the steps of some work. It may raise, to stop it.

_VARIATIONS = 4, 6144  # For each frame, and in all.
_PASSES, _FEWEST_SHOWN = 7, 3200  # Over the frames.
_STEPS_AT_ONCE, _FRAMES_AT_ONCE = 10, 64
_WHITENED = 2048  # Variations that the whitening is fitted to.
_SOON = 30  # Seconds.
_MOST_EXAMPLES = 512


class MissingClasses(InputError):
    """A student cannot learn a class that it never sees."""


class Sample:
    """Evenly spaced frames of a stream of any length, and more of a kind that is rare.

    Attributes:
        read: The frames that it has been offered.
    """

    def __init__(self, most: int) -> None:
        self.read, self._most = 0, most
        self._kept: dict[Hashable, list[tuple[int, Any]]] = collections.defaultdict(list)
        self._counts = collections.Counter[Hashable]()
        self._strides = collections.defaultdict[Hashable, int](lambda: 1)

    def offer(self, name: Hashable, keep: Callable[[], Any]) -> None:
        """`keep` gives what is to be kept of a frame of that kind. Regions take turns, so each is a kind."""
        if self._counts[name] % self._strides[name] == 0:
            self._kept[name].append((self.read, keep()))
        self.read, self._counts[name] = self.read + 1, self._counts[name] + 1
        if sum(map(len, self._kept.values())) > self._most:
            commonest = max(self._kept, key=lambda name: len(self._kept[name]))
            self._kept[commonest] = self._kept[commonest][::2]
            self._strides[commonest] *= 2

    def items(self) -> list[Any]:
        """In the order in which they came."""
        return [item for _, item in sorted(itertools.chain(*self._kept.values()), key=lambda pair: pair[0])]


def sampled(model: VideoModel, rows: Iterable[Embedded]) -> list[Embedded]:
    """As many of the frames as a student can hold, at its size."""
    sample = Sample(MOST_LESSONS)
    for batch in batched(rows, 4 * _FRAMES_AT_ONCE):
        guesses = classify(model, np.stack([embedding for _, embedding in batch])).argmax(axis=1)
        for row, guess in zip(batch, guesses, strict=True):
            sample.offer((guess, row.frame.region), functools.partial(_small, row))
    return sample.items()


def _small(row: Embedded) -> Embedded:
    return Embedded(row.frame._replace(pixels=shrunk(row.frame.pixels)), row.embedding.astype(np.float16))


def new_student(
    model: VideoModel, footage: Sequence[Embedded], weights: Path | None = None, progress: Progress = iter
) -> Student:
    """With no head yet. It also learns from the labelled frames whose pictures are still in the cache."""
    examples = [
        Embedded(Frame(pixels, source=-1), row) for pixels, row in labelled_pictures(model, _MOST_EXAMPLES)
    ]
    rows = list(map(_small, [*examples, *sorted(footage, key=lambda row: row.frame.region)]))
    frames, embeddings = [frame for frame, _ in rows], np.stack([embedding for _, embedding in rows])
    beliefs = classify(model, embeddings.astype(np.float32))
    if unseen := _unseen(model.knowledge.classes, beliefs):
        raise MissingClasses(
            f"the model sees no {some_of(list(map(repr, unseen)))} in this footage, so a student could not "
            "learn that. Add footage of it, such as its labelled clips."
        )
    trunk, tail = pretrained_parts(weights)
    rng, count = np.random.default_rng(0), len(frames)
    guesses = beliefs.argmax(axis=1)
    chances = np.bincount(guesses)[guesses] ** -0.5  # Halfway to equal shares.
    extra = rng.choice(count, min(_VARIATIONS[0] * count, _VARIATIONS[1]), p=chances / chances.sum())
    origins = np.append(np.arange(count), extra)

    def picture(number: int) -> np.ndarray:
        pixels = frames[origins[number]].pixels
        return pixels if number < count else varied(pixels, np.random.default_rng(number))

    middles = np.zeros((len(origins), *MIDDLE), np.float16)
    with ThreadPoolExecutor(usable_cores()) as pool:
        for numbers in progress(list(batched(range(len(origins)), trunk.chunk))):
            middles[numbers] = trunk(list(pool.map(picture, numbers)), trunk.chunk).reshape(-1, *MIDDLE)

    term = model.knowledge.classifier.terms[-1]
    points = np.asarray(points_of(term, views_of(embeddings.astype(np.float32), model.encoder.views)))
    size = padded_size(count)
    filled = np.arange(size) % count
    desired = np.asarray(
        distillation.desired_outputs(beliefs[filled], points[filled], points[rng.choice(count, ANCHORS)])
    )
    rounds = max(_PASSES * count, _FEWEST_SHOWN) // (_STEPS_AT_ONCE * MINIBATCH)
    chances = np.append(chances / chances.mean(), np.ones(len(extra)))
    order = rng.choice(len(origins), (rounds, _STEPS_AT_ONCE, MINIBATCH), p=chances / chances.sum())
    state = jax.jit(lambda tail: distillation.tail_learner(tail, desired.shape[1], 1)[1])(tail)
    for chosen in progress(list(order)):
        state = jax.block_until_ready(
            distillation.trained(state, middles[chosen], desired[origins[chosen]], rounds * _STEPS_AT_ONCE)
        )

    tail, whitened = state.variables["params"]["tail"], count + np.arange(_WHITENED) % len(extra)
    views = _views(tail, middles[: count + _WHITENED])
    readout = distillation.fit_readout(
        {name: pad_rows(part[:count], size) for name, part in views.items()},
        {name: part[whitened] for name, part in views.items()},
        origins[whitened],
        pad_rows(np.array([False, *itertools.starmap(_follows, itertools.pairwise(frames))]), size),
        pad_rows(np.ones(count, np.float32), size),
    )
    encoder = student_encoder(jax.device_get({"trunk": trunk.weights, "tail": tail, **readout}))
    none = Lessons(embeddings[:0], np.zeros((0, encoder.backbone.width), np.float16), np.zeros(0, bool))
    return Student(encoder, none).shown(
        [frame.pixels for frame in frames], embeddings, np.arange(count) < len(examples)
    )


def taught(model: VideoModel) -> Knowledge:
    """The model's, with a head for any student. It gets none while the lessons lack a class."""
    known = model.knowledge
    if not (student := known.student) or student.head or not known.classifier.terms:
        return known
    lessons = thinned(student.lessons)
    beliefs, is_known = assessed(model, lessons.embeddings.astype(np.float32), unknown=True)
    if _unseen(known.classes, beliefs):
        return known
    count = len(beliefs)
    padded = (
        pad_rows(part, padded_size(count))
        for part in (lessons.features.astype(np.float32), beliefs, is_known > 0.5)
    )
    head = jax.tree.map(
        lambda part: part[:count] if part.ndim else part, jax.device_get(distillation.fit_head(*padded))
    )
    return known._replace(student=student._replace(lessons=lessons, head=head))


def forget_training() -> None:
    """Frees its compiled programs."""
    for program in (distillation.trained, distillation.fit_readout, _compiled_views):
        program.clear_cache()  # type: ignore[attr-defined]


def _unseen(classes: Sequence[str], beliefs: np.ndarray) -> list[str]:
    return [name for label, name in enumerate(classes) if label not in beliefs.argmax(axis=1)]


def _follows(before: Frame, after: Frame) -> bool:
    is_soon = abs((after.seconds or 0) - (before.seconds or 0)) < _SOON
    return is_soon and (before.source, before.region) == (after.source, after.region) and after.source >= 0


def _views(tail: Any, middles: np.ndarray) -> dict[str, np.ndarray]:
    chunks = np.split(middles, range(_FRAMES_AT_ONCE, len(middles), _FRAMES_AT_ONCE))
    found = [_compiled_views(tail, np.float32(pad_rows(chunk, _FRAMES_AT_ONCE))) for chunk in chunks]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(middles)], *found)


@jax.jit
def _compiled_views(tail: Any, middle: Any) -> Any:
    maps: Any = MobileNet(start=network.FROZEN).apply({"params": tail}, middle)
    return network.views_of(middle, network.gist_of(maps))
