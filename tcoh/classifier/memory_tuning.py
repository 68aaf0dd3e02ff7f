"""Tunes a model on SST-M's memory, with any label-free strategy, a batch at a time."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from tcoh.arrays import batched, pad_rows
from tcoh.classifier.model import MemoryKnowledge, VideoModel, check_capacity
from tcoh.classifier.readings import assess_by_memory
from tcoh.classifier.stream import Keyed, LabelledKeys
from tcoh.classifier.tally import Added, Tally
from tcoh.guard import VERDICTS, Guard, Health
from tcoh.methods.sst_m import Memory, MemorySettings, memory_learner, probe_memory, remember
from tcoh.methods.sst_m.recognition import overruled
from tcoh.methods.sst_m.state import EMPTY, empty_memory
from tcoh.strategies.registry import Strategy
from tcoh.tuning import Tuned, tune

# Rows of every update. A shorter batch is padded with blank rows, so one compilation serves all.
BATCH = 1000


def as_memory(model: VideoModel) -> MemoryKnowledge:
    """The model's memory. One that has none gets a memory of its labelled frames."""
    if isinstance(model.knowledge, MemoryKnowledge):
        return model.knowledge
    classes, archive = model.knowledge.classes, model.knowledge.archive
    keys = archive.keys[:, model.encoder.memory_view].astype(np.float32)
    frames = (
        (archive.labels[row], archive.files[row], keys[row]) for row in np.flatnonzero(archive.labels >= 0)
    )
    memory = empty_memory(keys.shape[1], len(classes), model.settings)
    for batch in _labelled_batches(frames):
        memory = jax.block_until_ready(remember(memory, *batch, model.settings))
    return MemoryKnowledge(classes, memory)


def add_labelled(
    model: VideoModel, knowledge: MemoryKnowledge, labelled: LabelledKeys
) -> tuple[VideoModel, Added]:
    """Remembers labelled footage, and erases the earlier labels that it contradicts."""
    known, memory = knowledge.classes, knowledge.memory
    classes = tuple(dict.fromkeys([*known, *labelled.classes]))
    check_capacity(model.settings, len(classes))
    values = jnp.pad(memory.entries.values, ((0, 0), (0, len(classes) - len(known))))
    memory = memory._replace(entries=memory.entries._replace(values=values))

    frames = (
        (classes.index(name), source, key[model.encoder.memory_view])
        for name, source, key, *_ in labelled.frames
    )
    counts: collections.Counter[str] = collections.Counter()
    earlier_clips, replaced = memory.entries.clips.max(), 0
    key_reach = jnp.minimum(memory.metric.key_reach, 2 * model.encoder.backbone.stranger)
    for keys, labels in _labelled_batches(frames):
        counts.update(classes[label] for label in labels[keys.any(axis=1)])
        old = overruled(memory, keys, labels, key_reach) & (memory.entries.clips <= earlier_clips)
        kinds = jnp.where(old, EMPTY, memory.entries.kinds)
        memory, replaced = memory._replace(entries=memory.entries._replace(kinds=kinds)), replaced + old.sum()
        # Without the wait, queued batches would pile up.
        memory = jax.block_until_ready(remember(memory, keys, labels, model.settings))
    added = Added(counts, int(replaced))
    return dataclasses.replace(model, knowledge=MemoryKnowledge(classes, memory)), added


class MemoryTuner:
    """Collects keys, and passes each full batch through `tcoh.tune` under the guard."""

    def __init__(self, model: VideoModel, strategy: Strategy, first_batch: int | None = None) -> None:
        """Batches double in size from `first_batch` up to `BATCH`."""
        self._before, self._knowledge = model, as_memory(model)
        self.model, self.tally = dataclasses.replace(model, knowledge=self._knowledge), Tally()
        self._strategy, self._due = strategy, first_batch or BATCH
        self._rows, self._key = _Rows(), jax.random.key(0)
        self._waiting: list[np.ndarray] = []

    def result(self) -> VideoModel:
        """The tuned model or, if nothing was stored, the one that it began with."""
        return self.model if self.tally.stored else self._before

    def feed(self, frames: Iterable[Keyed]) -> None:
        """A bare frame counts as a cut, so that it never takes a class."""
        for source, key, bare, *_ in frames:
            self.tally.bare += int(bare)
            for row in self._rows.of(source, key[self.model.encoder.memory_view] * (not bare)):
                self._waiting.append(row)
                if len(self._waiting) == self._due:
                    self.flush()

    def flush(self) -> None:
        """Learns from the keys that are waiting."""
        if not self._waiting:
            return
        keys, (classes, memory, best) = pad_rows(np.stack(self._waiting), BATCH), self._knowledge
        self._waiting, self._due = [], min(2 * self._due, BATCH)
        best = best or Health(*jnp.array([-np.inf, 0]))  # The same shapes as later, so one compilation.
        self._key, key = jax.random.split(self._key)
        tuned = _tune(self._strategy, self.model.settings, memory, best, keys, key)
        self._knowledge = MemoryKnowledge(classes, tuned.state, tuned.best)
        self.model = dataclasses.replace(self.model, knowledge=self._knowledge)

        log, real = jax.tree.map(lambda part: np.asarray(part[0]), tuned.log), keys.any(axis=1)
        if log.verdict:
            self.tally.taken_back[VERDICTS[log.verdict]] += int(real.sum())
            return
        outputs = np.asarray(
            assess_by_memory(
                tuned.state, keys, ~real, self.model.settings, self.model.encoder.backbone.stranger
            )[0]
        )[:, :-1]
        used = real & log.taught
        decided = used & (outputs.max(axis=1) > 0.5)
        self.tally.skipped += int((real & ~used).sum())
        self.tally.undecided += int((used & ~decided).sum())
        self.tally.learned.update(classes[label] for label in outputs.argmax(axis=1)[decided])


class _Rows:
    """Lays keys end to end, with a blank row, a certain cut, between two sources."""

    def __init__(self) -> None:
        self._source: int | None = None

    def of(self, source: int, key: np.ndarray) -> list[np.ndarray]:
        same, self._source = self._source in (None, source), source
        return [key] if same else [np.zeros_like(key), key]


def _labelled_batches(
    frames: Iterable[tuple[int, int, np.ndarray]],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Padded keys and labels, from each frame's label, source and key."""
    rows = _Rows()
    for batch in batched(
        ((row, label) for label, source, key in frames for row in rows.of(source, key)), BATCH
    ):
        keys, labels = map(np.array, zip(*batch, strict=True))
        yield pad_rows(keys, BATCH), pad_rows(labels, BATCH)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _tune(
    strategy: Strategy,
    settings: MemorySettings,
    memory: Memory,
    best: Health,
    keys: np.ndarray,
    key: jax.Array,
) -> Tuned:
    guard = Guard(functools.partial(probe_memory, settings=settings), best=best)
    return tune(memory_learner(settings), strategy, memory, keys[None], guard=guard, key=key)
