"""An experiment's frames as the keys that a user's classifier would see."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from ml_collections import ConfigDict

from tcoh.classifier.model import VideoModel
from tcoh.classifier.place_tuning import fit
from tcoh.classifier.stream import Keyed, LabelledKey, LabelledKeys
from tcoh.experiments.config.keys import arguments_section, section
from tcoh.features.cache import encode_all
from tcoh.features.encoder import Encoder, Keys, make_encoder
from tcoh.features.precision import checked_precision
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings
from tcoh.plugins import is_plugin

Rows = Int[np.ndarray, " frame"]


class Clip(NamedTuple):
    """Consecutive frames of one class."""

    rows: Rows
    label: int


class Encoded(NamedTuple):
    """Every frame's key, whether it shows nothing, and a way to its pixels, for relighting it."""

    encoder: Encoder
    keys: Keys
    bare: Bool[np.ndarray, " frame"]
    pixels: Callable[[int], np.ndarray | None] = lambda _: None

    def fit(
        self, clips: Sequence[Clip], capacity: int = 4000, settings: PlaceSettings = DEFAULTS
    ) -> VideoModel:
        """What `tcoh fit` makes of the clips."""
        return fit(self.encoder, capacity, self.labelled(clips), settings)[0]

    def labelled(self, clips: Sequence[Clip]) -> LabelledKeys:
        """The clips as a labelled folder has them, class by class."""
        ordered = sorted(clips, key=lambda clip: clip.label)
        frames = (
            LabelledKey(str(label), k, self.keys[row], pixels=self.pixels(row))
            for k, (rows, label) in enumerate(ordered)
            for row in rows
        )
        return LabelledKeys(tuple(dict.fromkeys(str(clip.label) for clip in ordered)), frames)

    def unlabelled(self, videos: Sequence[Rows]) -> Iterable[Keyed]:
        """The videos as `tcoh tune` reads them."""
        return (
            Keyed(k, self.keys[row], self.bare[row], pixels=self.pixels(row))
            for k, rows in enumerate(videos)
            for row in rows
        )

    def scaled(self, rows: Rows) -> "Encoded":
        """Gives a user's own features a typical length of 1 at some rows, as the built-in views have.

        Their frames are not relit.
        """
        if self.encoder.backbone.compiled:
            return self
        keys, view = self.keys.copy(), self.encoder.memory_view
        keys[:, view] /= np.sqrt(np.square(keys[rows, view], dtype=float).sum(axis=1).mean()) or 1
        return Encoded(self.encoder, keys, self.bare)


def encoder_of(config: ConfigDict) -> Encoder:
    """The backbone that a config names."""
    name = config.backbone.name
    arguments = section(config, arguments_section(name)) if is_plugin(name) else {}
    precision = checked_precision(config.backbone.precision, "backbone.precision")
    encoder = make_encoder(name, config.backbone.size or None, arguments=arguments)
    return dataclasses.replace(encoder, precision=precision)


def encode_grey(config: ConfigDict, images: np.ndarray) -> Encoded:
    """A benchmark's grey frames, scaled to the backbone's size."""
    encoder = encoder_of(config)
    chunks = encode_all(images, lambda grey: grey[..., None].repeat(3, axis=2), encoder)

    def pixels(row: int) -> np.ndarray:
        grey = images[row] if images.dtype == np.uint8 else (255 * images[row]).round().astype(np.uint8)
        return grey[..., None].repeat(3, axis=2)

    return Encoded(encoder, np.concatenate([keys for _, keys in chunks]), np.zeros(len(images), bool), pixels)


def encode_stills(config: ConfigDict, images: np.ndarray) -> np.ndarray:
    """The backbone's features. Of a stereo pair it sees the left image."""
    encoder = encoder_of(config)
    colour = images if images.shape[3] == 3 else np.broadcast_to(images[..., :1], (*images.shape[:3], 3))
    return np.concatenate(
        [encoder.without_scene(keys) for _, keys in encode_all(colour, np.asarray, encoder)]
    )


def clips_of(rows: Rows, labels: np.ndarray) -> list[Clip]:
    """Splits a flow wherever its label changes."""
    starts = np.flatnonzero(np.diff(labels)) + 1
    return [Clip(*each) for each in zip(np.split(rows, starts), labels[np.append(0, starts)], strict=True)]
