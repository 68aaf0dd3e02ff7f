import numpy as np

from tcoh.features import cache
from tcoh.features.backbones import BACKBONES
from tcoh.features.encoder import Encoder


class CountingEncoder:
    """Its key is a frame's pixels times its weight."""

    def __init__(self, weight=2.0):
        self.weights, self.encoded = {"weight": np.float32(weight)}, []
        self.cache_name = Encoder(BACKBONES["dinov2-small"], 56, self.weights).cache_name

    def __call__(self, frames, chunk):
        self.encoded += [int(frame[0]) for frame in frames]
        return np.stack(frames) * self.weights["weight"]


def keys_of(encoder, folder, values):
    with cache.cached(encoder, folder) as encode:
        return encode([np.full(3, value, np.uint8) for value in values], 8)[:, 0].tolist()


def test_a_frame_is_encoded_once_for_each_set_of_weights(tmp_path):
    encoder = CountingEncoder()
    assert keys_of(encoder, tmp_path, [1, 2, 1]) == [2, 4, 2]
    assert keys_of(encoder, tmp_path, [3, 2]) == [6, 4]
    assert encoder.encoded == [1, 2, 3]
    assert keys_of(CountingEncoder(10), tmp_path, [1]) == [10]


def test_the_oldest_keys_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FRAMES", 2)
    keys_of(encoder := CountingEncoder(), tmp_path, [1, 2, 3])
    assert keys_of(encoder, tmp_path, [1, 2, 3]) == [2, 4, 6]
    assert encoder.encoded == [1, 2, 3, 1]


def test_a_damaged_cache_or_an_impossible_folder_only_costs_time(tmp_path):
    (tmp_path / "features.db").write_bytes(b"not a database" * 100)
    for folder in (tmp_path, tmp_path / "features.db/inside"):
        assert keys_of(CountingEncoder(), folder, [1, 2]) == [2, 4]
