import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy

from tcoh.errors import InputError
from tcoh.io.pretrained import PRETRAINED, load_pretrained


@pytest.fixture(autouse=True)
def offline_with_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))


def save_weights(folder):
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file({"bias": np.float32([1, 2])}, folder / "model.safetensors")
    return folder / "model.safetensors"


def test_reads_a_local_file_or_folder(tmp_path):
    for path in (save_weights(tmp_path), str(tmp_path)):
        assert load_pretrained(path=path)["bias"].tolist() == [1, 2]


def test_a_cached_copy_needs_no_network(tmp_path):
    save_weights(tmp_path / "models--facebook--dinov2-small/snapshots" / PRETRAINED["dinov2-small"].revision)
    assert load_pretrained()["bias"].tolist() == [1, 2]


def test_offline_says_what_to_do():
    with pytest.raises(InputError, match=r"Cannot download facebook/dinov2-small.*give its path"):
        load_pretrained()


def test_bad_input_is_named(tmp_path):
    with pytest.raises(InputError, match=r"model\.safetensors: no such file"):
        load_pretrained(path=tmp_path)
    file = save_weights(tmp_path)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"model\.safetensors: damaged"):
        load_pretrained(path=file)
