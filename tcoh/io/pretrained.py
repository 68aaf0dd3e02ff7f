"""Pretrained weights, from the Hugging Face Hub or from a local copy."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tcoh.errors import InputError

_WEIGHTS_FILE, _CONFIG_FILE = "model.safetensors", "config.json"


class DownloadError(InputError):
    """The weights are not in the cache, and the Hub cannot be reached."""


class HubModel(NamedTuple):
    repository: str
    revision: str  # A commit: features never change under a saved model, and a cached copy needs no network.


PRETRAINED = {
    "dinov2-small": HubModel("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "siglip": HubModel("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
    "student": HubModel("timm/mobilenetv3_small_100.lamb_in1k", "76b303ec28c466e9df37f4745dfb7aef20ab87ae"),
}


def load_pretrained(
    model: HubModel = PRETRAINED["dinov2-small"], *, path: str | Path | None = None, prefix: str = ""
) -> dict[str, np.ndarray]:
    """Returns a checkpoint's arrays by name.

    Args:
        model: Its weights are downloaded once, to the Hugging Face cache.
        path: A safetensors file, or a folder with `model.safetensors`, to read instead.
        prefix: Only the names that start with it are read.
    """
    import safetensors

    file = download(model) if path is None else Path(path)
    if file.is_dir():
        file /= _WEIGHTS_FILE
    if not file.is_file():
        raise InputError(f"{file}: no such file.")
    try:
        with safetensors.safe_open(file, "np") as stored:
            names = [name for name in stored.offset_keys() if name.startswith(prefix)]
            return {name: stored.get_tensor(name).astype(np.float32, copy=False) for name in names}
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{file}: damaged, or not a safetensors file ({error}).") from error


def read_config(repository: str, path: str | Path | None = None) -> tuple[HubModel, dict[str, Any]]:
    """The newest commit of `OWNER/NAME`, or that of `OWNER/NAME@REVISION`, and what describes its network.

    With the `path` of a local copy of the weights, the description is the file beside them.
    """
    name, _, revision = repository.partition("@")
    model = next((known for known in PRETRAINED.values() if known.repository == repository), None)
    model = model or HubModel(name, revision or "main")
    if path is None:
        file = download(model, _CONFIG_FILE)
        model = model._replace(revision=file.parent.name)  # The cache has a folder for each commit.
    else:
        file = (Path(path) if Path(path).is_dir() else Path(path).parent) / _CONFIG_FILE
    try:
        return model, dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{file}: missing, or not the description of a network ({error}).") from error


def download(model: HubModel, file: str = _WEIGHTS_FILE) -> Path:
    """From the cache, if it is there."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(model.repository, file, revision=model.revision))
    except Exception as error:  # Proxies and its storage back end fail with errors of any class.
        raise DownloadError(
            f"Cannot download {model.repository}. Check its name and the network, or copy {file} from "
            f"https://huggingface.co/{model.repository} and give its path. ({error})"
        ) from error
