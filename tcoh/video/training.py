"""Fits a video model to labelled footage, and tunes it on unlabelled footage, a batch at a time."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tcoh.data.footage import Source
from tcoh.errors import InputError, unknown_choice
from tcoh.guard import VERDICTS, Guard, Health
from tcoh.learners.memory import Memory, MemorySettings, memory_learner, probe_memory, remember
from tcoh.learners.memory.recognition import overruled
from tcoh.learners.memory.state import EMPTY, empty_memory
from tcoh.strategies.registry import STRATEGIES, Strategy, find_strategy, needs
from tcoh.tuning import Tuned, tune
from tcoh.video.encoders import Encoder, pad_rows
from tcoh.video.model import Knowledge, VideoModel
from tcoh.video.readings import assess
from tcoh.video.stream import Chunk, Shot, batched, encode_shots, read_shots

BATCH = (
    1000  # Rows of every update. A shorter batch is padded with blank rows, so one compilation serves all.
)

Labelled = Mapping[str, Sequence[Source]]
Progress = Callable[[Iterable[Shot]], Iterable[Shot]]


def empty_model(encoder: Encoder, settings: MemorySettings) -> VideoModel:
    """A model with no classes yet."""
    return VideoModel(encoder, settings, Knowledge((), empty_memory(encoder.features, 0, settings)))


def add_labelled(
    model: VideoModel, labelled: Labelled, fps: float | None, progress: Progress = iter
) -> tuple[VideoModel, collections.Counter[str], int]:
    """Remembers labelled footage, adding any new classes. A new label replaces an earlier one.

    Returns the model, the frames of each class, and the number of earlier labels that were replaced.
    """
    known, memory = model.knowledge.classes, model.knowledge.memory
    classes = tuple(dict.fromkeys([*known, *labelled]))
    if 2 * len(classes) > model.settings.capacity:
        raise InputError(
            f"{len(classes)} classes need a model fitted with --capacity={2 * len(classes)} or more"
        )
    values = jnp.pad(memory.entries.values, ((0, 0), (0, len(classes) - len(known))))
    memory = memory._replace(entries=memory.entries._replace(values=values))

    sources, names = flatten_labelled(labelled)
    shots = (shot for shot in progress(read_shots(sources, model.encoder.size, fps)) if shot.novel)
    source_labels = np.array([classes.index(name) for name in names])
    counts: collections.Counter[str] = collections.Counter()
    earlier_clips, replaced = memory.entries.clips.max(), 0
    key_reach = jnp.minimum(memory.metric.key_reach, 2 * model.encoder.stranger)
    for batch in batched(_Rows().of(encode_shots(shots, model.encoder)), BATCH):
        numbers, keys = map(np.array, zip(*batch, strict=True))
        counts.update(names[number] for number in numbers[keys.any(axis=1)])
        keys, labels = pad_rows(keys, BATCH), pad_rows(source_labels[numbers], BATCH)
        if known:
            old = overruled(memory, keys, labels, key_reach) & (memory.entries.clips <= earlier_clips)
            memory = memory._replace(
                entries=memory.entries._replace(kinds=jnp.where(old, EMPTY, memory.entries.kinds))
            )
            replaced += int(old.sum())
        # Without the wait, queued batches would pile up.
        memory = jax.block_until_ready(remember(memory, keys, labels, model.settings))
    return dataclasses.replace(model, knowledge=Knowledge(classes, memory)), counts, replaced


def flatten_labelled(labelled: Labelled) -> tuple[list[Source], list[str]]:
    """Every source, and the class of each."""
    sources = [source for some in labelled.values() for source in some]
    return sources, [name for name, some in labelled.items() for _ in some]


def label_free_strategy(name: str) -> Strategy:
    """Refuses a strategy that needs labels."""
    label_free = [each for each, strategy in STRATEGIES.items() if "labels" not in needs(strategy)]
    if ":" not in name and name not in label_free:
        raise unknown_choice("label-free --strategy", name, label_free)
    return find_strategy(name)


@dataclasses.dataclass
class Tally:
    """What a tuning did with its frames. Each one that was read is counted once more, in one other field.

    Attributes:
        read: Frames that were decoded and kept by `--fps`.
        thinned: Frames too like the one before.
        bare: Frames that show nothing.
        skipped: Frames for which the strategy had no desired output.
        undecided: Frames that fitted no class when their batch ended.
        learned: Frames that did, by class.
        taken_back: Frames of the batches that the guard took back, by its verdict.
        cuts: Cuts found inside the sources.
    """

    read: int = 0
    thinned: int = 0
    bare: int = 0
    skipped: int = 0
    undecided: int = 0
    learned: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    taken_back: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    cuts: int = 0

    @property
    def stored(self) -> int:
        return self.learned.total() + self.undecided


class Tuner:
    """Collects keys, and passes each full batch through `tcoh.tune` under the guard."""

    def __init__(self, model: VideoModel, strategy: Strategy, first_batch: int = BATCH) -> None:
        """Batches double in size from `first_batch` up to `BATCH`."""
        self.model, self.tally = model, Tally()
        self._before = model.knowledge
        self._strategy, self._due = strategy, first_batch
        self._rows = _Rows()
        self._waiting: list[np.ndarray] = []

    def result(self) -> VideoModel:
        """The model to save. A tuning that stored nothing leaves the one before it to be undone."""
        return dataclasses.replace(self.model, previous=self._before) if self.tally.stored else self.model

    def novel(self, shot: Shot) -> bool:
        """Counts a shot, and says whether to feed it."""
        self.tally.read += 1
        self.tally.thinned += not shot.novel
        return shot.novel

    def feed(self, chunk: Chunk) -> None:
        """Takes the novel shots of a chunk. A bare one counts as a cut, so that it never takes a class."""
        bare = np.array([shot.novel and shot.bare for shot in chunk.shots])
        self.tally.bare += int(bare.sum())
        for _, key in self._rows.of([chunk._replace(keys=chunk.keys * ~bare[:, None])]):
            self._waiting.append(key)
            if len(self._waiting) == self._due:
                self.flush()

    def flush(self) -> None:
        """Learns from the keys that are waiting."""
        if not self._waiting:
            return
        keys, (classes, memory, best) = pad_rows(np.stack(self._waiting), BATCH), self.model.knowledge
        self._waiting, self._due = [], min(2 * self._due, BATCH)
        best = best or Health(*jnp.array([-np.inf, 0]))  # The same shapes as later, so one compilation.
        tuned = _tune(self._strategy, self.model.settings, memory, best, keys)
        self.model = dataclasses.replace(self.model, knowledge=Knowledge(classes, tuned.state, tuned.best))

        log, real = jax.tree.map(lambda part: np.asarray(part[0]), tuned.log), keys.any(axis=1)
        self.tally.cuts += int(log.cuts)
        if log.verdict:
            self.tally.taken_back[VERDICTS[log.verdict]] += int(real.sum())
            return
        outputs = np.asarray(
            assess(tuned.state, keys, ~real, self.model.settings, self.model.encoder.stranger)[0]
        )[:, :-1]
        used = real & log.taught
        decided = used & (outputs.max(axis=1) > 0.5)
        self.tally.skipped += int((real & ~used).sum())
        self.tally.undecided += int((used & ~decided).sum())
        self.tally.learned.update(classes[label] for label in outputs.argmax(axis=1)[decided])


class _Rows:
    """Lays the novel shots' keys end to end, with a blank row, a certain cut, between two sources."""

    def __init__(self) -> None:
        self._source: int | None = None

    def of(self, chunks: Iterable[Chunk]) -> Iterator[tuple[int, np.ndarray]]:
        """Each row's source and key."""
        for chunk in chunks:
            for shot, key in zip(*chunk, strict=True):
                if not shot.novel:
                    continue
                if self._source not in (None, shot.source):
                    yield shot.source, np.zeros_like(key)
                self._source = shot.source
                yield shot.source, key


@functools.partial(jax.jit, static_argnums=(0, 1))
def _tune(
    strategy: Strategy, settings: MemorySettings, memory: Memory, best: Health, keys: np.ndarray
) -> Tuned:
    guard = Guard(functools.partial(probe_memory, settings=settings), best=best)
    return tune(memory_learner(settings), strategy, memory, keys[None], guard=guard)
