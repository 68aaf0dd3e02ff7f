"""The reference numbers come from transformers 5.27.1 on torch 2.13.0 (CPU, float32).

They are `Dinov2Model(pixel_values).last_hidden_state` for `pattern`, normalised with ImageNet's mean and
standard deviation. The tiny model is `Dinov2Config(hidden_size=8, num_hidden_layers=2, num_attention_heads=2,
image_size=70, patch_size=14)`, loaded from `tiny_checkpoint` saved as safetensors.
"""

import zlib

import jax
import numpy as np
import pytest

from tcoh.features.backbones import DINOV2
from tcoh.io.pretrained import load_pretrained
from tcoh.models.dinov2 import DinoV2, bicubic_weights, params_from_checkpoint

TINY = DinoV2(width=8, depth=2, num_heads=2, position_grid=5)
TOKENS = [0, 2, -1]
TINY_REFERENCE = [
    [0.35194, 0.83088, -0.28142, -1.09254, -0.29176, 0.04968, 0.33495, -0.42976],
    [0.3769, 0.87586, 0.00314, -0.8906, -0.29935, 0.05168, 0.1756, -0.44135],
    [-0.23083, 0.85355, -0.46799, -0.97448, -0.44752, -0.01242, 0.63249, -0.4445],
]
SMALL_REFERENCE = {  # Every 96th feature.
    (224, 224): [
        [-0.4654, -0.0154, -1.3809, -8.7231],
        [0.741, -0.8462, 0.5762, -5.0486],
        [0.1746, -0.2164, -0.0532, 1.4252],
    ],
    (112, 112): [
        [-1.5294, -0.4949, -0.8556, -9.4753],
        [-0.708, -1.203, 1.6385, -3.859],
        [-0.1208, -0.8788, 0.7792, -0.5277],
    ],
    (70, 126): [
        [-0.6594, -1.3557, 0.0043, -8.5573],
        [-0.8588, -0.6112, 2.3075, -3.2956],
        [-0.267, -1.0061, 1.1006, -0.721],
    ],
}


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def pattern(height, width):
    y, x = np.mgrid[:height, :width] / np.array([height, width])[:, None, None]
    waves = [np.sin(9 * x + 4 * y), np.cos(23 * x * y), np.sin(40 * np.hypot(x - 0.3, y - 0.6))]
    return (0.5 + 0.5 * np.stack(waves, -1)).astype(np.float32)


def tiny_checkpoint():
    layers = {"embeddings.patch_embeddings.projection": (8, 3, 14, 14), "layernorm": (8,)}
    shapes = {"embeddings.cls_token": (1, 1, 8), "embeddings.position_embeddings": (1, 26, 8)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (8, 8)
        layers |= {f"{block}.mlp.fc1": (32, 8), f"{block}.mlp.fc2": (8, 32)}
        for branch in (1, 2):
            layers[f"{block}.norm{branch}"] = shapes[f"{block}.layer_scale{branch}.lambda1"] = (8,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    weights = {
        name: np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    weights["embeddings.patch_embeddings.projection.weight"] /= 20
    return weights


@pytest.mark.parametrize(
    "expected",  # From torch.nn.functional.interpolate(mode="bicubic", align_corners=False).
    [[2.27778, -2, 2.16667], [1, 4, -2, 0, 3], [0.76385, 3.37026, 2.65743, -2, -1.11808, 1.46939, 3.23615]],
)
def test_bicubic_weights_match_pytorch(expected):
    np.testing.assert_allclose(bicubic_weights(5, len(expected)) @ [1, 4, -2, 0, 3], expected, atol=1e-5)


def test_tiny_model_matches_the_reference_whatever_else_is_in_the_batch():
    images = np.stack([1 - pattern(42, 98), pattern(42, 98)])
    tokens = np.asarray(
        jax.jit(TINY.apply)({"params": params_from_checkpoint(tiny_checkpoint())}, DINOV2.normalised(images))
    )
    assert tokens.shape == (2, 1 + 3 * 7, 8)
    np.testing.assert_allclose(tokens[1, TOKENS], TINY_REFERENCE, atol=2e-5)


def test_a_checkpoint_fills_exactly_the_module_parameters():
    initial = jax.eval_shape(TINY.init, jax.random.key(0), pattern(14, 14)[None])["params"]
    assert jax.tree.map(np.shape, params_from_checkpoint(tiny_checkpoint())) == jax.tree.map(
        np.shape, initial
    )


def test_sides_must_be_whole_patches():
    with pytest.raises(ValueError, match="multiples of 14, not 32x28"):
        TINY.init(jax.random.key(0), pattern(32, 28)[None])


@pytest.mark.usefixtures("pretrained")
@pytest.mark.parametrize("shape", SMALL_REFERENCE)
def test_pretrained_model_matches_the_reference(shape):
    params = params_from_checkpoint(load_pretrained())
    tokens = np.asarray(jax.jit(DinoV2().apply)({"params": params}, DINOV2.normalised(pattern(*shape)[None])))
    np.testing.assert_allclose(tokens[0, TOKENS, ::96], SMALL_REFERENCE[shape], atol=5e-4)
