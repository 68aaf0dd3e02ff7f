"""Pretrained weights, from the Hugging Face Hub or from a local copy."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcoh.errors import InputError

_WEIGHTS_FILE = "model.safetensors"


class DownloadError(InputError):
    """The weights are not in the cache, and the Hub cannot be reached."""


class HubModel(NamedTuple):
    repository: str
    revision: str  # A commit: features never change under a saved model, and a cached copy needs no network.


PRETRAINED = {"dinov2-small": HubModel("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")}


def load_pretrained(name: str = "dinov2-small", *, path: str | Path | None = None) -> dict[str, np.ndarray]:
    """Returns a checkpoint's arrays by name.

    Args:
        name: A key of `PRETRAINED`. Its weights are downloaded once, to the Hugging Face cache.
        path: A safetensors file, or a folder with `model.safetensors`, to read instead.
    """
    import safetensors.numpy

    if name not in PRETRAINED:
        raise InputError(f"There is no pretrained model '{name}'. Choose from: {', '.join(PRETRAINED)}.")
    file = _download(PRETRAINED[name]) if path is None else Path(path)
    if file.is_dir():
        file /= _WEIGHTS_FILE
    if not file.is_file():
        raise InputError(f"{file}: no such file.")
    try:
        return safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{file}: damaged, or not a safetensors file ({error}).") from error


def _download(model: HubModel) -> Path:
    import huggingface_hub
    from huggingface_hub.errors import HTTPError

    try:
        return Path(huggingface_hub.hf_hub_download(model.repository, _WEIGHTS_FILE, revision=model.revision))
    except (OSError, HTTPError) as error:
        raise DownloadError(
            f"Cannot download {model.repository}. Check the network, or copy {_WEIGHTS_FILE} from "
            f"https://huggingface.co/{model.repository} and give its path. ({error})"
        ) from error
