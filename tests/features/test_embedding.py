import sys

import numpy as np
import pytest
from PIL import Image

import tcoh
from tcoh.data.footage import write_video

OWN = """
import numpy as np
seen = []

def means(images, *, scale=1.0):
    seen.append(images.shape)
    return scale * images.mean(axis=(1, 2))

def wrong(images):
    return np.zeros(3)
"""


@pytest.fixture
def footage(tmp_path, monkeypatch):
    monkeypatch.setenv("TCOH_CACHE", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_features", raising=False)
    (tmp_path / "own_features.py").write_text(OWN)
    write_video(tmp_path / "grey.mp4", (np.full((48, 64, 3), 20 * k, np.uint8) for k in range(10)), 5)
    Image.new("RGB", (30, 20), (255, 0, 51)).save(tmp_path / "red.png")
    return [tmp_path / "grey.mp4", str(tmp_path / "red.png")]


def test_each_frame_has_its_features_source_and_time(footage):
    features, sources, times = tcoh.embed(footage, "own_features:means", scale=255)
    np.testing.assert_allclose(features, [*([20 * k] * 3 for k in range(10)), [255, 0, 51]], atol=3)
    assert sources.tolist() == [str(footage[0])] * 10 + [footage[1]]
    np.testing.assert_allclose(times, [*(np.arange(10) / 5), np.nan])
    assert tcoh.embed(footage[0], "own_features:means", fps=1).times.tolist() == [0, 1]


def test_frames_are_encoded_again_only_when_the_backbone_changes(footage, tmp_path):
    def calls(**arguments):
        tcoh.embed(footage, "own_features:means", **arguments)
        count, sys.modules["own_features"].seen[:] = len(sys.modules["own_features"].seen), []
        return count - 1  # One call probes the function.

    assert [calls(), calls(), calls(scale=2), calls(size=16)] == [2, 0, 2, 2]
    (tmp_path / "own_features.py").write_text(OWN + "# changed")
    assert calls() == 2


def test_a_built_in_backbone_gives_the_features_of_its_public_function(footage):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8)
    Image.fromarray(pixels).save(footage[1])
    expected = tcoh.gradient_histograms(pixels[None] / 255)
    np.testing.assert_allclose(tcoh.embed(footage[1], backbone="gradients").features, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("backbone", "arguments", "message"),
    [
        ("histogram", {}, "Did you mean 'histograms'"),
        ("histograms", {"scale": 2}, "no argument scale"),
        ("histograms", {"size": 7}, "must be one of 16"),
        ("own_features:wrong", {}, r"gave shape \(3,\)"),
        ("own_features:means", {"scale": float("nan")}, "not finite"),
        ("own_features:seen", {}, "not a function"),
    ],
)
def test_a_mistake_is_named(footage, backbone, arguments, message):
    with pytest.raises(tcoh.InputError, match=message):
        tcoh.embed(footage, backbone, **arguments)
