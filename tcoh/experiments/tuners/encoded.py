"""An experiment's frames as the embeddings that a user's classifier would see."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from ml_collections import ConfigDict

from tcoh.classifier.archive import UNTIMED_SECONDS
from tcoh.classifier.learning import Tuner
from tcoh.classifier.model import CAPACITY, VideoModel, blank_model
from tcoh.classifier.reading import Clip, Embedded
from tcoh.classifier.solving import scenes_of
from tcoh.data.footage import Frame
from tcoh.errors import InputError
from tcoh.experiments.config.keys import arguments_section, section
from tcoh.features.cache import embeddings_of, encode_all
from tcoh.features.encoder import Embeddings, Encoder, checked_precision
from tcoh.features.registry import kind_of, make_encoder
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings

Rows = Int[np.ndarray, " frame"]


class LabelledRows(NamedTuple):
    """Consecutive frames of one class."""

    rows: Rows
    label: int


class Encoded(NamedTuple):
    """Every frame's embedding, whether it shows nothing, and a way to its pixels, for relighting it."""

    encoder: Encoder
    embeddings: Embeddings
    blank: Bool[np.ndarray, " frame"]
    pixels: Callable[[int], np.ndarray]
    times: np.ndarray | None = None  # Each frame's second within its clip, if it has one.

    def labelled(
        self, clips: Sequence[LabelledRows], capacity: int = CAPACITY, settings: PlaceSettings = DEFAULTS
    ) -> Tuner:
        """One that has been given the clips, class by class as in a labelled folder."""
        tuner = Tuner(blank_model(self.encoder, capacity), settings=settings)
        tuner.add_labels(
            Clip(str(label), self.frames([rows]))
            for rows, label in sorted(clips, key=lambda clip: clip.label)
        )
        return tuner

    def fit(
        self, clips: Sequence[LabelledRows], capacity: int = CAPACITY, settings: PlaceSettings = DEFAULTS
    ) -> VideoModel:
        """What `tcoh fit` makes of the clips."""
        return self.labelled(clips, capacity, settings).solve()

    def tune(
        self, model: VideoModel, videos: Sequence[Rows], settings: PlaceSettings = DEFAULTS
    ) -> VideoModel:
        """What `tcoh tune` makes of the videos."""
        (tuner := Tuner(model, settings=settings)).add_footage(self.frames(videos))
        return tuner.solve()

    def context(self, videos: Sequence[Rows], names: Collection[str]) -> dict[str, np.ndarray]:
        """The `videos` and `times` that SST-P gets of the frames, and its `scenes` if those are named."""
        numbers = np.repeat(np.arange(len(videos)), list(map(len, videos)))
        times = [
            UNTIMED_SECONDS * np.arange(len(rows))
            if self.times is None
            else self.times[rows] - self.times[rows[0]]
            for rows in videos
        ]
        context: dict[str, np.ndarray] = {
            "videos": numbers,
            "times": np.concatenate(times).astype(np.float32),
        }
        if "scenes" in names:
            if (scenes := scenes_of(self.embeddings[np.concatenate(videos)], self.encoder.views)) is None:
                raise InputError(f"the backbone {self.encoder.backbone.name} has no scenes to give")
            context["scenes"] = scenes
        return context

    def frames(self, videos: Sequence[Rows]) -> Iterator[Embedded]:
        for number, rows in enumerate(videos):
            for row in rows:
                seconds = None if self.times is None else float(self.times[row] - self.times[rows[0]])
                frame = Frame(self.pixels(row), seconds=seconds, source=number, blank=self.blank[row])
                yield Embedded(frame, self.embeddings[row])


def encoder_of(config: ConfigDict) -> Encoder:
    """The backbone that a config names."""
    name = config.backbone.name
    arguments = section(config, arguments_section(name)) if kind_of(name) == "code" else {}
    precision = checked_precision(config.backbone.precision, "backbone.precision")
    encoder = make_encoder(name, config.backbone.size or None, arguments=arguments)
    return dataclasses.replace(encoder, precision=precision)


def encode_grey(config: ConfigDict, images: np.ndarray) -> Encoded:
    """A benchmark's grey frames, scaled to the backbone's size."""
    encoder = encoder_of(config)
    embeddings = embeddings_of((grey[..., None].repeat(3, axis=2) for grey in images), encoder)

    def pixels(row: int) -> np.ndarray:
        grey = images[row] if images.dtype == np.uint8 else (255 * images[row]).round().astype(np.uint8)
        return grey[..., None].repeat(3, axis=2)

    return Encoded(encoder, embeddings, np.zeros(len(images), bool), pixels)


def encode_stills(config: ConfigDict, images: np.ndarray) -> np.ndarray:
    """The backbone's features. Of a stereo pair it sees the left image."""
    encoder = encoder_of(config)
    colour = images if images.shape[3] == 3 else np.broadcast_to(images[..., :1], (*images.shape[:3], 3))
    return np.stack(
        [encoder.without_scene(row[None])[0] for _, row in encode_all(colour, np.asarray, encoder)]
    )


def split_by_label(rows: Rows, labels: np.ndarray) -> list[LabelledRows]:
    """Splits a flow wherever its label changes."""
    starts = np.flatnonzero(np.diff(labels)) + 1
    return [
        LabelledRows(*clip) for clip in zip(np.split(rows, starts), labels[np.append(0, starts)], strict=True)
    ]
