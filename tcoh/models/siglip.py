"""SigLIP (Zhai et al., 2023), which embeds pictures and words alike. The defaults are the base model's."""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tcoh.models.transformer import (
    Block,
    Checkpoint,
    Tokens,
    attend,
    dense_params,
    layer_norm,
    norm_params,
    patch_params,
    patches_of,
)


class _Tower(nn.Module):
    width: int = 768
    depth: int = 12
    num_heads: int = 12
    hidden: int = 3072  # The width of its MLPs.

    @nn.nowrap
    def encoded(self, tokens: Tokens) -> Tokens:
        tokens += self.param("positions", nn.initializers.normal(0.02), tokens.shape[1:])
        for index in range(self.depth):
            tokens = Block(self.num_heads, self.hidden, nn.gelu, scaled=False, name=f"block_{index}")(tokens)
        return layer_norm("final_norm")(tokens)


class ImageTower(_Tower):
    """Maps RGB images in -1..1 to their embeddings, which a learned query pools from the patches."""

    patch_size: int = 16

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width 3"]) -> Float[Array, "batch features"]:
        dense = functools.partial(nn.Dense, self.width)
        tokens = self.encoded(dense(name="patch_embedding")(patches_of(images, self.patch_size)))
        probe = self.param("probe", nn.initializers.normal(0.02), (1, 1, self.width))
        query = dense(name="pool_query")(jnp.broadcast_to(probe, (len(images), 1, self.width)))
        pooled = attend(
            query, dense(name="pool_key")(tokens), dense(name="pool_value")(tokens), self.num_heads
        )
        pooled = dense(name="pool_out")(pooled)[:, 0]
        hidden = nn.Dense(self.hidden, name="mlp_in")(layer_norm("mlp_norm")(pooled))
        return pooled + dense(name="mlp_out")(nn.gelu(hidden))


class TextTower(_Tower):
    """Maps padded rows of token numbers to their embeddings. It was trained with no mask on the padding."""

    vocabulary: int = 32_000

    @nn.compact
    def __call__(self, words: Int[Array, "batch length"]) -> Float[Array, "batch features"]:
        tokens = self.encoded(nn.Embed(self.vocabulary, self.width, name="token_embedding")(words))
        return nn.Dense(self.width, name="head")(tokens[:, -1])


def image_params(weights: Checkpoint) -> dict[str, Any]:
    """Rearranges a Hugging Face SigLIP checkpoint for `ImageTower().apply({"params": params}, images)`."""
    head = "vision_model.head"
    kernels, biases = weights[f"{head}.attention.in_proj_weight"], weights[f"{head}.attention.in_proj_bias"]
    parts = zip(
        ("query", "key", "value"),
        kernels.reshape(3, -1, kernels.shape[1]),
        biases.reshape(3, -1),
        strict=True,
    )
    return {
        **_tower_params(weights, "vision_model", "post_layernorm"),
        **{f"pool_{name}": {"kernel": kernel.T, "bias": bias} for name, kernel, bias in parts},
        "patch_embedding": patch_params(weights, "vision_model.embeddings.patch_embedding"),
        "probe": weights[f"{head}.probe"],
        "pool_out": dense_params(weights, f"{head}.attention.out_proj"),
        **_mlp_params(weights, head, "layernorm"),
    }


def text_params(weights: Checkpoint) -> dict[str, Any]:
    """The same for `TextTower`."""
    return {
        **_tower_params(weights, "text_model", "final_layer_norm"),
        "token_embedding": {"embedding": weights["text_model.embeddings.token_embedding.weight"]},
        "head": dense_params(weights, "text_model.head"),
    }


def _tower_params(weights: Checkpoint, tower: str, final_norm: str) -> dict[str, Any]:
    def block(layer: str) -> dict[str, Any]:
        return {
            "attention_norm": norm_params(weights, f"{layer}.layer_norm1"),
            "qkv": dense_params(weights, *(f"{layer}.self_attn.{part}_proj" for part in "qkv")),
            "attention_out": dense_params(weights, f"{layer}.self_attn.out_proj"),
            **_mlp_params(weights, layer, "layer_norm2"),
        }

    depth = sum(name.startswith(tower) and name.endswith(".layer_norm1.weight") for name in weights)
    return {
        "positions": weights[f"{tower}.embeddings.position_embedding.weight"],
        **{f"block_{index}": block(f"{tower}.encoder.layers.{index}") for index in range(depth)},
        "final_norm": norm_params(weights, f"{tower}.{final_norm}"),
    }


def _mlp_params(weights: Checkpoint, layer: str, norm: str) -> dict[str, Any]:
    return {
        "mlp_norm": norm_params(weights, f"{layer}.{norm}"),
        "mlp_in": dense_params(weights, f"{layer}.mlp.fc1"),
        "mlp_out": dense_params(weights, f"{layer}.mlp.fc2"),
    }
