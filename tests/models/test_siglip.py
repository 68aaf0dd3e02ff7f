"""The reference numbers come from transformers 5.27.1 on torch 2.13.0 (CPU, float32).

They are the `pooler_output` of `SiglipModel`'s two towers, and `SiglipTokenizer`'s `input_ids`. The tiny
model has `hidden_size=8, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2`, and the weights
of `tiny_checkpoint`.
"""

import zlib

import jax
import numpy as np
import pytest

from tcoh import InputError
from tcoh.features.registry import make_encoder
from tcoh.features.words import embed_words, tokenise
from tcoh.io.pretrained import PRETRAINED, download
from tcoh.models import siglip


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def pattern(side):
    y, x = np.mgrid[:side, :side] / side
    waves = [np.sin(9 * x + 4 * y), np.cos(23 * x * y), np.sin(40 * np.hypot(x - 0.3, y - 0.6))]
    return (0.5 + 0.5 * np.stack(waves, -1)).astype(np.float32)


def tiny_checkpoint():
    head = "vision_model.head"
    norms = ["text_model.final_layer_norm", "vision_model.post_layernorm", f"{head}.layernorm"]
    layers = {
        "text_model.head": (8, 8),
        "vision_model.embeddings.patch_embedding": (8, 3, 4, 4),
        f"{head}.attention.out_proj": (8, 8),
    }
    blocks = [f"{tower}_model.encoder.layers.{index}" for tower in ("text", "vision") for index in (0, 1)]
    for block in blocks:
        layers |= {f"{block}.self_attn.{part}_proj": (8, 8) for part in ("q", "k", "v", "out")}
        norms += [f"{block}.layer_norm1", f"{block}.layer_norm2"]
    for block in [*blocks, head]:
        layers |= {f"{block}.mlp.fc1": (32, 8), f"{block}.mlp.fc2": (8, 32)}
    shapes = {
        "text_model.embeddings.token_embedding.weight": (10, 8),
        "text_model.embeddings.position_embedding.weight": (5, 8),
        "vision_model.embeddings.position_embedding.weight": (4, 8),
        f"{head}.probe": (1, 1, 8),
        f"{head}.attention.in_proj_weight": (24, 8),
        f"{head}.attention.in_proj_bias": (24,),
    }
    for name, shape in (layers | dict.fromkeys(norms, (8,))).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {
        name: np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def test_the_tiny_image_tower_matches_the_reference_whatever_else_is_in_the_batch():
    tower, images = siglip.ImageTower(8, 2, 2, 32, patch_size=4), np.stack([pattern(8), 2 * pattern(8) - 1])
    found = jax.jit(tower.apply)({"params": siglip.image_params(tiny_checkpoint())}, images)
    expected = [1.23448, -0.08853, -1.19188, 1.84191, 8.32935, -5.86869, 0.36064, -3.82527]
    np.testing.assert_allclose(found[1], expected, atol=3e-5)


def test_the_tiny_text_tower_matches_the_reference():
    tower, words = siglip.TextTower(8, 2, 2, 32, vocabulary=10), np.array([[3, 1, 1, 1, 1], [4, 7, 2, 1, 1]])
    found = jax.jit(tower.apply)({"params": siglip.text_params(tiny_checkpoint())}, words)
    expected = [-0.21884, 1.50842, 1.17456, 1.5485, -0.14287, -0.20241, -1.94678, -1.62481]
    np.testing.assert_allclose(found[1], expected, atol=3e-5)


@pytest.mark.usefixtures("pretrained")
def test_words_become_the_references_tokens_or_are_refused():
    vocabulary = download(PRETRAINED["siglip"], "spiece.model")
    rows = tokenise(["A photo of a fork.", "  Rock:  a  FIST, closed!", "café au lait"], vocabulary)
    assert rows.shape == (3, 64)
    assert [row[row != 1].tolist() for row in rows] == [
        [262, 266, 1304, 267, 262, 266, 16854],
        [2266, 262, 266, 19679, 2430],
        [14983, 262, 266, 432, 2259, 586],
    ]
    for phrase, why in (("フォーク", "in English"), ("fork " * 64, "too long")):
        with pytest.raises(InputError, match=why):
            tokenise([phrase], vocabulary)


@pytest.mark.usefixtures("pretrained")
def test_the_pretrained_towers_match_the_reference():
    image, text = make_encoder("siglip")([pattern(224)], 1)[0, :768], embed_words(["A photo of a fork."])[0]
    every_96th = [-0.0243, -0.3387, 0.2434, -0.2576, -0.0729, 0.0149, -0.5201, 0.3084]
    np.testing.assert_allclose(image[::96] * 16.4891, every_96th, atol=3e-4)
    every_96th = [-0.1506, 0.4857, 0.3965, 0.6313, 0.2736, 0.1849, 0.4626, -0.2444]
    np.testing.assert_allclose(text[::96] * 22.449, every_96th, atol=3e-4)
