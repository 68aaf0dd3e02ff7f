"""What a video model makes of each frame: on its own, smoothed in time, or clip by clip."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tcoh.arrays import matmul, pad_rows
from tcoh.classifier.close_calls import close_calls
from tcoh.classifier.model import MemoryKnowledge, VideoModel, WordKnowledge
from tcoh.classifier.stream import Chunk, encode_shots
from tcoh.data.footage import Frame
from tcoh.methods.sst_m import Memory, MemorySettings, memory_learner
from tcoh.methods.sst_m.recognition import recognise
from tcoh.methods.sst_p.algebra import padded
from tcoh.methods.sst_p.classifier import Classifier, points_of, probabilities, regress, reported
from tcoh.methods.sst_p.sorting import STRANGER, Verdict
from tcoh.strategies.smoothing import filtered, fixed_lag

_CLEAR = 0.7
_WORDS_SHARPNESS = 0.7  # SigLIP's own logits are too sure.
_BARE_STRANGER = 0.25  # In gaps. A bare frame has a class only if one like it was labelled.
_FAR = 1e3  # The coordinates of a support that only pads.
_KEYS_AT_ONCE = 256
_CONTEXT = 3  # Earlier frames that a chunk needs in order to judge its first steps.


class Reading(NamedTuple):
    """A frame's class probabilities, then that of "no class", and whether a cut comes before the frame."""

    source: int
    frame: Frame
    beliefs: np.ndarray
    cut: bool


class Stretch(NamedTuple):
    """Consecutive frames of one source and region, and their mean beliefs."""

    first: Frame
    last: Frame
    frames: int
    beliefs: np.ndarray


@functools.partial(jax.jit, static_argnums=(3, 4))
def assess_by_memory(
    memory: Memory, keys: Array, bare: Array, settings: MemorySettings, stranger: float | None
) -> tuple[Array, Array]:
    """Each frame's beliefs, and whether it follows a cut. With no `stranger`, all frames have a class."""
    learner = memory_learner(settings)
    outputs, known = learner.predict(memory, keys), jnp.ones(len(keys))
    if stranger:
        known = recognise(memory, keys, stranger, labelled_only=bare) * _clear(outputs)
    return _with_no_class(outputs, known), learner.evidence(memory, keys)["cuts"]


def assessor(
    model: VideoModel, unknown: bool, regions: int = 1
) -> Callable[[np.ndarray, np.ndarray], tuple[Array, Array]]:
    """The function from keys, and whether their frames are bare, to beliefs and cuts. Regions take turns."""
    knowledge, encoder = model.knowledge, model.encoder
    if isinstance(knowledge, MemoryKnowledge):
        memory, stranger = knowledge.memory, encoder.backbone.stranger if unknown else None
        return lambda keys, bare: assess_by_memory(
            memory, keys[:, encoder.memory_view], bare, model.settings, stranger
        )
    if isinstance(knowledge, WordKnowledge):
        return functools.partial(_assess_by_words, unknown, knowledge.teacher.weights)
    classifier, verdicts = knowledge.classifier, knowledge.verdicts
    classifier = classifier._replace(
        supports=padded(classifier.supports, _FAR), coefficients=padded(classifier.coefficients)
    )
    labelled = padded(verdicts[verdicts <= Verdict.GUESSED] == Verdict.LABELLED) > 0
    views = tuple((name, part.start, part.stop) for name, part in encoder.views.items())
    return functools.partial(
        _assess_by_places, views, unknown, regions, *jax.device_put((classifier, labelled))
    )


@functools.partial(jax.jit, static_argnums=0)
def _assess_by_words(unknown: bool, weights: Array, keys: Array, bare: Array) -> tuple[Array, Array]:
    outputs = jax.nn.softmax(_WORDS_SHARPNESS * matmul(keys[:, : len(weights)], weights))
    known = _clear(outputs) * ~bare if unknown else jnp.ones(len(keys))
    return _with_no_class(outputs, known), jnp.zeros(len(keys), bool)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _assess_by_places(
    views: tuple[tuple[str, int, int], ...],
    unknown: bool,
    regions: int,
    classifier: Classifier,
    labelled: Array,
    keys: Array,
    bare: Array,
) -> tuple[Array, Array]:
    points = points_of(classifier, {name: slice(start, stop) for name, start, stop in views}, keys)
    (scores, gaps), known = regress(classifier, points), jnp.ones(len(keys))
    if unknown:
        nearest = jnp.where(labelled | ~bare[:, None], gaps, jnp.inf).min(axis=1)
        near = jax.nn.sigmoid(10 * (1 - nearest / jnp.where(bare, _BARE_STRANGER, STRANGER)))
        known = near * _clear(probabilities(scores))
    steps = ((points - jnp.roll(points, regions, axis=0)) ** 2).sum(axis=1)
    return _with_no_class(reported(classifier, scores), known), steps > classifier.gap


def classify_keys(model: VideoModel, keys: np.ndarray) -> np.ndarray:
    """Each key's class probabilities, as `predict` gives them for a frame on its own."""
    assess, bare = assessor(model, unknown=False), np.zeros(_KEYS_AT_ONCE, bool)
    chunks = (
        pad_rows(keys[row : row + _KEYS_AT_ONCE], _KEYS_AT_ONCE) for row in range(0, len(keys), _KEYS_AT_ONCE)
    )
    return np.concatenate([assess(chunk, bare)[0] for chunk in chunks])[: len(keys), :-1]


def _clear(outputs: Array) -> Array:
    """A frame that has appeared beside several classes, such as an empty scene, has none."""
    return jax.nn.sigmoid(30 * (outputs.max(axis=1) - _CLEAR))


def _with_no_class(outputs: Array, known: Array) -> Array:
    return jnp.column_stack([known[:, None] * outputs, 1 - known])


class Reader:
    """Classifies a stream chunk by chunk. The model may change between chunks.

    A model of words that has not been tuned takes its teacher's keys, which are made here if need be.
    If it `settles` close calls, those frames are encoded again in floats.
    """

    def __init__(self, chunk: int, unknown: bool, settles: bool = True) -> None:
        self._chunk, self._unknown, self._settles = chunk, unknown, settles
        self._context: np.ndarray | None = None
        self._model: VideoModel | None = None

    def read(self, model: VideoModel, chunk: Chunk) -> list[Reading]:
        regions = len(model.framing.names)
        context = max(_CONTEXT, regions)
        keys, encoder = chunk.keys, model.reading_encoder
        if keys.shape[1] != encoder.backbone.width:
            keys = np.concatenate([each.keys for each in encode_shots(chunk.shots, encoder)])
        if self._context is None or self._context.shape[1] != keys.shape[1]:
            self._context = np.zeros((context, keys.shape[1]), np.float32)
        keys = np.concatenate([self._context, keys])
        self._context = keys[-context:]
        if model is not self._model:
            self._model, self._assess = model, assessor(model, self._unknown, regions)
        bare = np.array([False] * context + [self._unknown and shot.bare for shot in chunk.shots])

        def assess(keys: np.ndarray) -> list[np.ndarray]:
            assessed = self._assess(*(pad_rows(part, context + self._chunk) for part in (keys, bare)))
            return [np.asarray(part)[context : len(keys)] for part in assessed]

        beliefs, cuts = assess(keys)
        if self._settles and encoder.is_rounded and len(close := close_calls(beliefs)):
            again = encode_shots((chunk.shots[row] for row in close), encoder.exact)
            keys = keys.copy()
            keys[context + close] = np.concatenate([each.keys for each in again])
            beliefs, _ = assess(keys)
        return [
            Reading(shot.source, shot.frame, beliefs[row], bool(cuts[row]) and shot.frame.index > 0)
            for row, shot in enumerate(chunk.shots)
        ]


def read_all(model: VideoModel, chunks: Iterable[Chunk], *, unknown: bool) -> Iterator[Reading]:
    """Each frame on its own. Without `unknown`, "no class" has probability 0."""
    reader = Reader(model.encoder.chunk, unknown)
    for chunk in chunks:
        yield from reader.read(model, chunk)


def smooth(
    readings: Iterable[Reading], *, unknown: bool, lag: int = 32, regions: int = 1
) -> Iterator[Reading]:
    """Fixed-lag smoothing within each source and region. It takes `lag` pictures at a time.

    Frames with mostly cuts between them, such as unrelated photos, are left as they are.
    """
    for _, source in itertools.groupby(readings, operator.attrgetter("source")):
        window, priors = list(itertools.islice(source, regions)), dict[int, Array]()
        streams = (
            len({each.frame.region for each in window}) if regions > 1 else 1
        )  # A source may have one alone.
        step = lag * streams
        window += itertools.islice(source, max(2 * step - len(window), 0))  # noqa: B031
        while window:
            done = window[:step]
            for first in range(min(streams, len(window))):
                done[first::streams], priors[first] = _smoothed(
                    window[first : 2 * step : streams], priors.get(first), unknown, lag
                )
            yield from done
            window = window[step:] + list(itertools.islice(source, step))  # noqa: B031


def _smoothed(
    window: list[Reading], prior: Array | None, unknown: bool, lag: int
) -> tuple[list[Reading], Array]:
    """The first `lag` readings of one stream, and the belief after them."""
    states = len(window[0].beliefs) - (not unknown)
    uniform = np.full(states, 1 / states, np.float32)
    rows = np.stack([each.beliefs[:states] for each in window] + [uniform] * (2 * lag - len(window)))
    smoothed, after = _smooth_window(rows, uniform if prior is None else prior)
    if 2 * sum(each.cut for each in window) >= len(window):
        return window[:lag], after
    whole = np.pad(smoothed, ((0, 0), (0, int(not unknown))))
    return [each._replace(beliefs=beliefs) for each, beliefs in zip(window, whole, strict=False)], after


def label_runs(readings: Iterable[Reading]) -> Iterator[Stretch]:
    """One stretch for each run of frames with the same label."""
    return _stretches(readings, at_cuts=False)


def clips(readings: Iterable[Reading]) -> Iterator[Stretch]:
    """One stretch from each cut, or change of label, to the next."""
    return _stretches(readings, at_cuts=True)


def _stretches(readings: Iterable[Reading], *, at_cuts: bool) -> Iterator[Stretch]:
    """Each region's runs of one label, in the order of their ends."""
    for _, source in itertools.groupby(readings, operator.attrgetter("source")):
        growing: dict[str, tuple[Stretch, Reading]] = {}  # With the sum of the beliefs, and the last reading.
        for reading in source:
            frame, beliefs = reading.frame, reading.beliefs
            run, last = growing.get(frame.region, (None, reading))
            if run and (last.beliefs.argmax() != beliefs.argmax() or (at_cuts and reading.cut)):
                yield run._replace(beliefs=run.beliefs / run.frames)
                run = None
            run = run or Stretch(frame, frame, 0, np.zeros(len(beliefs)))
            growing[frame.region] = Stretch(run.first, frame, run.frames + 1, run.beliefs + beliefs), reading
        yield from (run._replace(beliefs=run.beliefs / run.frames) for run, _ in growing.values())


@jax.jit
def _smooth_window(rows: Array, prior: Array) -> tuple[Array, Array]:
    """The first half of the rows, smoothed, and the filter's belief at the end of that half."""
    lag = len(rows) // 2
    return fixed_lag(rows, prior, lag=lag)[:lag], filtered(jnp.asarray(rows)[:lag], prior)[-1]
