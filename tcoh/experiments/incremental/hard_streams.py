"""Streams that break label-free tuning: out of order, lopsided, frozen, spoilt, or full of strangers."""

import dataclasses

import numpy as np

from tcoh.data import coil
from tcoh.data.turntable import walk_clips
from tcoh.data.turntable.benchmark import Benchmark, Clips
from tcoh.errors import InputError
from tcoh.experiments.incremental import streams
from tcoh.experiments.incremental.streams import Flow

_NOISE = 0.15  # The standard deviation of what is added to a noisy frame.
UNKNOWN = -1  # The label of a frame whose class was held out.


@dataclasses.dataclass(frozen=True, kw_only=True)
class StreamSettings:
    """How a run's stream departs from the benchmark's. Unless only labels change, runs draw fresh walks.

    Attributes:
        unlabelled_batches: How many there are; 0 keeps the benchmark's number.
        clip_length: Frames a clip; 0 keeps the benchmark's. A batch keeps its number of frames.
        shuffled: Puts each batch's frames in a random order.
        one_class: Each batch shows a single class.
        skew: The class of rank r, in an order drawn for each run, is shown in proportion to r^−skew.
        frozen: The share of each batch for which the camera holds one frame.
        blank: The share of frames that are one flat grey.
        noisy: The share of frames that are spoilt: half with noise added, half replaced by noise.
        held_out: The share of classes that are left out of the labelled batch and the tests.
        unknown: The share of clips that come from those classes.
        wrong_frames: The share of labelled frames that get another class.
        wrong_clips: The share of labelled clips that get another class.
    """

    unlabelled_batches: int = 0
    clip_length: int = 0
    shuffled: bool = False
    one_class: bool = False
    skew: float = 0.0
    frozen: float = 0.0
    blank: float = 0.0
    noisy: float = 0.0
    held_out: float = 0.0
    unknown: float = 0.0
    wrong_frames: float = 0.0
    wrong_clips: float = 0.0

    @property
    def departs(self) -> bool:
        """Whether the unlabelled batches differ from the benchmark's."""
        return dataclasses.replace(self, wrong_frames=0, wrong_clips=0) != StreamSettings()


class Scenario:
    """What one case shows a learner: the frames, the labelled flow, each run's later flows, and the tests."""

    def __init__(self, benchmark: Benchmark, settings: StreamSettings, seed: int) -> None:
        self._benchmark, self._settings, self._seed = benchmark, settings, seed
        rng = np.random.default_rng([seed, 2])
        every_class = len(benchmark.class_names)
        self.classes = every_class - round(settings.held_out * every_class)
        if self.classes < 2 or (settings.unknown and self.classes == every_class):
            raise InputError("stream.held_out must leave two classes, and hold one out for stream.unknown")
        self._renamed = np.full(every_class, UNKNOWN)
        self._renamed[np.sort(rng.permutation(every_class)[: self.classes])] = np.arange(self.classes)

        self.tests = {name: self._known(clips) for name, clips in benchmark.tests.items()}
        self.first_batch = first = self._known(Clips(benchmark.train.frames[0], benchmark.train.labels[0]))
        first = first._replace(labels=self._mislabelled(first.labels, settings.wrong_clips, rng))
        relabelled = dataclasses.replace(benchmark, train=Clips(first.frames[None], first.labels[None]))
        flow = streams.labelled_flow(relabelled, seed)
        self.labelled = flow._replace(labels=self._mislabelled(flow.labels, settings.wrong_frames, rng))
        self.images = self._spoilt(rng) if settings.blank or settings.noisy else benchmark.images

    def flows(self, run: int) -> Flow:
        """The unlabelled batches of one run."""
        settings, train = self._settings, self._benchmark.train
        if not settings.departs:
            return streams.tuning_flows(self._benchmark, self._seed, run)
        rng = np.random.default_rng([self._seed, 3, run])
        batches = settings.unlabelled_batches or len(train.frames) - 1
        length, time = settings.clip_length or train.frames.shape[2], train.frames[0].size
        objects = self._objects(rng, batches, -(-time // length))
        extra_clips = (
            coil.extra_clips if self._benchmark.provenance["data"] == "coil" else walk_clips.extra_clips
        )
        clips = extra_clips(self._benchmark, objects, clip_length=length, seed=int(rng.integers(2**31)))

        moments = np.tile(np.arange(time), (batches, 1))
        held = round(settings.frozen * time)
        freeze = rng.integers(time - held + 1, size=(batches, 1))
        moments = np.where((moments >= freeze) & (moments < freeze + held), freeze, moments)
        if settings.shuffled:
            moments = rng.permuted(moments, axis=1)
        frames = np.take_along_axis(clips.frames.reshape(batches, -1), moments, axis=1)
        return Flow(frames, np.take_along_axis(self._renamed[clips.labels], moments // length, axis=1))

    def _objects(self, rng: np.random.Generator, batches: int, clips: int) -> np.ndarray:
        """The object in each clip of each batch."""
        labels = self._renamed[self._benchmark.train.labels[0]]
        known = labels != UNKNOWN
        frequency = (1.0 + rng.permutation(self.classes)) ** -self._settings.skew
        objects = []
        for _ in range(batches):
            if self._settings.one_class:
                frequency = np.eye(self.classes)[rng.integers(self.classes)]
            weights = known * frequency[labels]
            chances = (1 - self._settings.unknown) * weights / weights.sum()
            chances += self._settings.unknown * ~known / max((~known).sum(), 1)
            objects.append(rng.choice(len(labels), clips, p=chances))
        return np.stack(objects)

    def _known(self, clips: Clips) -> Clips:
        labels = self._renamed[clips.labels]
        return Clips(clips.frames[labels != UNKNOWN], labels[labels != UNKNOWN])

    def _mislabelled(self, labels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        wrong = rng.permutation(len(labels)) < round(share * len(labels))
        return (labels + wrong * rng.integers(1, self.classes, len(labels))) % self.classes

    def _spoilt(self, rng: np.random.Generator) -> np.ndarray:
        """The frames, with some of those that are neither labelled nor tested blanked or made noisy."""
        images, (blank, noisy) = self._benchmark.images.copy(), (self._settings.blank, self._settings.noisy)
        lot = rng.random(len(images))
        for frames, _ in (self.labelled, *self.tests.values()):
            lot[frames] = np.inf
        flat, static, speckled = (
            np.digitize(lot, np.cumsum([blank, noisy / 2, noisy / 2])) == k for k in range(3)
        )
        images[flat] = rng.random((flat.sum(), 1, 1))
        images[static] = rng.random(images[static].shape)
        images[speckled] = rng.normal(images[speckled], _NOISE).clip(0, 1)
        return images
