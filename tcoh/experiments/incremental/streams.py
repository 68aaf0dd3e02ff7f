"""Lays a benchmark's clips end to end, as the flows of frames that a run sees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from tcoh.data.turntable.benchmark import Benchmark, Clips


class Flow(NamedTuple):
    """Frames in time order, as rows of the benchmark's images, with no trace of the clip boundaries."""

    frames: Int[np.ndarray, "*batch time"]
    labels: Int[np.ndarray, "*batch time"]


def labelled_flow(benchmark: Benchmark, seed: int) -> Flow:
    """Batch 1, which is the same for every run."""
    first = Clips(benchmark.train.frames[0], benchmark.train.labels[0])
    return join_clips(first, np.random.default_rng([seed, 0]))


def tuning_flows(benchmark: Benchmark, seed: int, run: int) -> Flow:
    """The later batches, in this run's order."""
    rng = np.random.default_rng([seed, 1, run])
    order = 1 + rng.permutation(len(benchmark.train.frames) - 1)
    return stack([join_clips(Clips(*(part[batch] for part in benchmark.train)), rng) for batch in order])


def join_clips(clips: Clips, rng: np.random.Generator) -> Flow:
    """One batch's clips, shuffled."""
    order = rng.permutation(len(clips.frames))
    return Flow(clips.frames[order].ravel(), np.repeat(clips.labels[order], clips.frames.shape[1]))


def stack(flows: Sequence[Flow]) -> Flow:
    """Adds a leading axis."""
    return Flow(*(np.stack(parts) for parts in zip(*flows, strict=True)))
