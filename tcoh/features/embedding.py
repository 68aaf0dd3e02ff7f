"""The features of any footage, for a researcher's own use."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from tcoh.data.footage import find_sources, read_frames
from tcoh.errors import InputError
from tcoh.features.cache import encode_all
from tcoh.features.registry import make_encoder
from tcoh.io.storage import user_path

Name = str | os.PathLike[str]


class Embedding(NamedTuple):
    """A row for each frame, in the order of the paths and then of time."""

    features: Float[np.ndarray, "frame feature"]  # The backbone's.
    sources: Shaped[np.ndarray, " frame"]  # The file that the frame came from.
    times: Float[np.ndarray, " frame"]  # Seconds since its video began. An image has NaN.


def embed(
    paths: Name | Sequence[Name],
    backbone: str = "auto",
    *,
    size: int | None = None,
    fps: float | None = None,
    **arguments: Any,
) -> Embedding:
    """Encodes footage as the commands do, through their cache.

    Args:
        paths: Videos, images and folders of them, or just one.
        backbone: `auto`, `dinov2-small`, `siglip`, `histograms`, `gradients`, `OWNER/NAME` on Hugging Face,
            `FILE.onnx`, or your own `package.module:name`.
        size: The side of a frame. The default is the backbone's.
        fps: The most video frames to take from each second. The default is all.
        **arguments: Keyword arguments of your own backbone.
    """
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not (sources := find_sources([str(user_path(os.fspath(name))) for name in names])):
        raise InputError("embed needs one or more paths")
    encoder = make_encoder(backbone, size, arguments=arguments)
    frames = (frame for source in sources for frame in read_frames(source, size=encoder.size, fps=fps))
    encoded = encode_all(frames, lambda frame: frame.pixels, encoder, cache=True)
    rows = [(embedding, frame.name, frame.seconds) for frame, embedding in encoded]
    embeddings, files, times = zip(*rows, strict=True)
    return Embedding(encoder.without_scene(np.stack(embeddings)), np.array(files), np.array(times, float))
