import jax
import numpy as np
import pytest
import safetensors.numpy

from tcoh.errors import InputError
from tcoh.features.backbones import BACKBONES
from tcoh.features.encoder import forward
from tcoh.features.registry import make_encoder
from tcoh.io.pretrained import load_pretrained


@pytest.mark.parametrize("name", ["auto", "siglip", "gradients"])
def test_every_product_is_in_float32_on_an_accelerator(name):
    backbone, weights = BACKBONES[name], {}
    frame = np.zeros((1, backbone.size, backbone.size, 3), np.uint8)
    if backbone.network:
        weights = jax.eval_shape(backbone.network.module.init, jax.random.key(0), frame / 1)["params"]
    traced = jax.jit(forward, static_argnums=(0, 1)).trace(backbone, backbone.size, weights, frame)
    lines = traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
    products = [line for line in lines if "dot_general" in line or ".convolution" in line]
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.usefixtures("pretrained")
def test_weights_with_register_tokens_are_refused(tmp_path):
    registers = {"embeddings.register_tokens": np.zeros((1, 4, 384), np.float32)}
    safetensors.numpy.save_file(load_pretrained() | registers, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"has no place for embeddings\.register_tokens$"):
        make_encoder("auto", weights_path=str(tmp_path))
