"""Each way of saving time gives what the long way gives."""

import jax
import numpy as np
import pytest
from PIL import Image

from tcoh import load
from tcoh.classifier.api import fit
from tcoh.classifier.predicting import CLOSE_CALL
from tcoh.data.toys import samples
from tcoh.features.encoder import forward
from tcoh.features.registry import make_encoder


@pytest.fixture(scope="module")
def toys():
    """Each toy's pictures in the studio, and some of all in a place that leaves a model in doubt."""
    rng = np.random.default_rng(0)
    made = dict(list(samples.make_toys(rng).items())[:3])
    elsewhere = [
        picture
        for toy in made.values()
        for picture in samples.film_turn(toy, samples.NEW_PLACES["garden"], rng, 4, 40)
    ]
    return {
        name: list(samples.film_turn(toy, samples.STUDIO, rng, 4)) for name, toy in made.items()
    }, elsewhere


def saved(folder, pictures):
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")
    return [folder / f"{number}.png" for number in range(len(pictures))]


def test_an_unknown_precision_is_refused_by_name(tcoh, toys, tmp_path, monkeypatch):
    fit(toys[0], backbone="histograms").save(tmp_path / "model")
    monkeypatch.setenv("TCOH_PRECISION", "int4")
    result = tcoh("predict", tmp_path / "model", *saved(tmp_path, toys[1][:1]))
    assert result.code == 2 and "TCOH_PRECISION" in result.err and "float32" in result.err


@pytest.mark.usefixtures("pretrained")
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator runs the module itself")
def test_the_graphs_give_the_modules_embeddings_whatever_their_company(toys):
    encoder, frames = (
        make_encoder("auto"),
        [np.asarray(Image.fromarray(picture).resize((112, 112))) for picture in toys[1][:4]],
    )
    expected = jax.jit(forward, static_argnums=(0, 1))(
        encoder.backbone, 112, encoder.weights, np.stack(frames)
    )
    np.testing.assert_allclose(encoder.exact(frames, 4), expected, atol=2e-4)
    rounded = encoder(frames, 4)
    assert 0.005 < np.linalg.norm((rounded - expected)[:, :384], axis=1).max() < 0.15
    np.testing.assert_array_equal(encoder(frames[2:3], 1)[0], rounded[2])
    assert encoder.cache_name != encoder.exact.cache_name


@pytest.mark.usefixtures("pretrained")
def test_close_calls_get_the_probabilities_of_float32(toys, tmp_path, monkeypatch):
    toy = next(iter(toys[0].values()))
    fit({"even frames": toy[::2], "odd frames": toy[1::2]}).save(tmp_path / "model")
    settled = np.array([prediction.probabilities for prediction in load(tmp_path / "model").predict(toys[1])])
    monkeypatch.setenv("TCOH_PRECISION", "float32")
    exact = np.array([prediction.probabilities for prediction in load(tmp_path / "model").predict(toys[1])])
    close = np.diff(np.sort(exact)[:, -2:])[:, 0] < CLOSE_CALL / 2
    assert close.any()
    np.testing.assert_allclose(settled[close], exact[close], atol=1e-4)
    np.testing.assert_array_equal(settled.argmax(axis=1), exact.argmax(axis=1))
