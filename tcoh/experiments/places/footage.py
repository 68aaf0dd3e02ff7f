"""Decodes and encodes a folder of places once, for all its splits and cases."""

import dataclasses
import json
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from tcoh.classifier.reading import embedded
from tcoh.core.arrays import Features
from tcoh.data.footage import read_all
from tcoh.data.places import Folder, PlaceSet, UnbrokenFolder
from tcoh.errors import InputError
from tcoh.experiments.config.keys import arguments_section, section
from tcoh.experiments.tuners.encoded import Encoded, encoder_of
from tcoh.features.cache import embeddings_of
from tcoh.features.registry import make_encoder
from tcoh.features.trunk import trunks_of
from tcoh.models.mobilenet import MobileNet

MOST_FRAMES = 100_000
_POOLED_LENGTH = 20  # About that of a MobileNet's pooled maps, which an embedding has at length 1.


@dataclasses.dataclass
class _Kept:
    """One folder under one backbone."""

    footage: PlaceSet
    encoded: Encoded
    chosen: set[tuple[int, int]]  # Each frame's source and index.
    others: dict[str, tuple[dict[str, Any], Features]] = dataclasses.field(default_factory=dict)  # By model.


_last: dict[tuple[Folder, str], _Kept] = {}  # Holds one at most.


def encode_places(
    folder: Folder, config: ConfigDict, report: Callable[[str], None] = lambda _: None
) -> tuple[PlaceSet, Encoded]:
    """The frames that `tcoh tune` would learn from. The last folder's are kept for the next case."""
    kept = _kept(folder, config, report)
    return kept.footage, kept.encoded


def other_inputs(folder: Folder, config: ConfigDict, model: str) -> Features:
    """The same frames, as the model `network` or `mobilenet` takes them."""
    kept = _kept(folder, config, lambda _: None)
    settings = section(config, "trunk" if model == "network" else model)
    if model in kept.others and kept.others[model][0] == settings:
        return kept.others[model][1]
    kept.others.pop(model, None)
    if model == "network":
        encoded = kept.encoded
        inputs: Features = trunks_of(encoded.encoder, encoded.pixels, len(encoded.blank), **settings)
    else:
        encoder = make_encoder(settings["name"], None)
        frames = (
            frame
            for frame in read_all(folder.clips, encoder.size)
            if (frame.source, frame.index) in kept.chosen
        )
        if not isinstance(module := getattr(encoder.backbone.network, "module", None), MobileNet):
            raise InputError(f"mobilenet.name must name a MobileNet, not {settings['name']}")
        inputs = (
            _POOLED_LENGTH * embeddings_of((frame.pixels for frame in frames), encoder)[:, : module.channels]
        )
    kept.others[model] = settings, inputs
    return inputs


def _encoded(folder: Folder, config: ConfigDict, report: Callable[[str], None]) -> _Kept:
    encoder, rows = encoder_of(config), []
    if isinstance(folder, UnbrokenFolder):
        every = read_all(folder.clips, encoder.size)
        novel = (frame for frame in every if (frame.source, frame.index) in folder.chosen)
    else:
        novel = (frame for frame in read_all(folder.clips, encoder.size, purpose="learn") if frame.novel)
    with tempfile.TemporaryFile() as file:  # The pixels would take more memory than all the rest.
        for frame, embedding in embedded(novel, encoder):
            rows.append((frame._replace(pixels=np.zeros(0, np.uint8)), embedding))
            file.write(frame.pixels.tobytes())
            if len(rows) > MOST_FRAMES:
                raise InputError(
                    f"{folder.name} has over {MOST_FRAMES:,} frames to learn from. Use fewer clips."
                )
            if len(rows) % 500 == 1:
                report(f"encoding clip {frame.source + 1:,} of {len(folder.clips):,}")
        file.flush()
        pixels = np.memmap(file, np.uint8, "r", shape=(len(rows), encoder.size, encoder.size, 3))
    frames, embeddings = zip(*rows, strict=True)
    footage, blank = folder.laid_out(frames), np.array([frame.blank for frame in frames])
    encoded = Encoded(encoder, np.stack(embeddings), blank, pixels.__getitem__, footage.times)
    return _Kept(footage, encoded, {(frame.source, frame.index) for frame in frames})


def _kept(folder: Folder, config: ConfigDict, report: Callable[[str], None]) -> _Kept:
    backbone = config.backbone.to_dict(), section(config, arguments_section(config.backbone.name))
    if (key := (folder, json.dumps(backbone))) not in _last:
        _last.clear()
        _last[key] = _encoded(folder, config, report)
    return _last[key]
