"""Decodes and encodes a folder of places once, for all its splits and cases."""

import functools
import json
import tempfile
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from tcoh.classifier.reading import embedded
from tcoh.data.footage import read_all
from tcoh.data.places import Folder, PlaceSet, UnbrokenFolder
from tcoh.errors import InputError
from tcoh.experiments.config.keys import arguments_section, section
from tcoh.experiments.tuners.encoded import Encoded, encoder_of

MOST_FRAMES = 100_000


def encode_places(
    folder: Folder, config: ConfigDict, report: Callable[[str], None] = lambda _: None
) -> tuple[PlaceSet, Encoded]:
    """The frames that `tcoh tune` would learn from. The last folder's are kept for the next case."""
    backbone = config.backbone.to_dict(), section(config, arguments_section(config.backbone.name))
    if found := _last(folder, json.dumps(backbone)):
        return found[0]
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
    found.append((footage, Encoded(encoder, np.stack(embeddings), blank, pixels.__getitem__, footage.times)))
    return found[0]


@functools.lru_cache(1)
def _last(folder: Folder, backbone: str) -> list[tuple[PlaceSet, Encoded]]:
    """The slot for one folder under one backbone."""
    return []
