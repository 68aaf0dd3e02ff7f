"""Decodes and encodes a folder of places once, for all its turns and cases."""

import functools
import json
import tempfile
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from tcoh.classifier.stream import encode_shots, read_shots
from tcoh.data.footage import Framing
from tcoh.data.places import PlaceFolder, PlaceSet
from tcoh.errors import InputError
from tcoh.experiments.config.keys import arguments_section, section
from tcoh.experiments.tuners.encoded import Encoded, encoder_of

MOST_FRAMES = 100_000


def encode_places(
    folder: PlaceFolder, config: ConfigDict, report: Callable[[str], None] = lambda _: None
) -> tuple[PlaceSet, Encoded]:
    """The frames that `tcoh tune` would learn from. The last folder's are kept for the next case."""
    backbone = config.backbone.to_dict(), section(config, arguments_section(config.backbone.name))
    if found := _last(folder, json.dumps([backbone, config.data.whole])):
        return found[0]
    encoder, keys, shots = encoder_of(config), [], []
    novel = (
        shot
        for shot in read_shots(folder.clips, encoder.size, None, None, Framing(config.data.whole))
        if shot.novel
    )
    with tempfile.TemporaryFile() as file:  # The pixels would take more memory than all the rest.
        for chunk in encode_shots(novel, encoder):
            keys.append(chunk.keys)
            shots += [(shot.source, shot.frame.name, shot.bare) for shot in chunk.shots]
            file.writelines(shot.frame.pixels.tobytes() for shot in chunk.shots)
            if len(shots) > MOST_FRAMES:
                raise InputError(
                    f"{folder.name} has over {MOST_FRAMES:,} frames to learn from. Use fewer clips."
                )
            if len(keys) % 10 == 1:
                report(f"encoding clip {shots[-1][0] + 1:,} of {len(folder.clips):,}")
        file.flush()
        pixels = np.memmap(file, np.uint8, "r", shape=(len(shots), encoder.size, encoder.size, 3))
    clips, files, bare = zip(*shots, strict=True)
    encoded = Encoded(encoder, np.concatenate(keys), np.array(bare), pixels.__getitem__)
    found.append((folder.laid_out(np.array(clips), files), encoded))
    return found[0]


@functools.lru_cache(1)
def _last(folder: PlaceFolder, backbone: str) -> list[tuple[PlaceSet, Encoded]]:
    """The slot for one folder under one backbone."""
    return []
