"""DINOv2 (Oquab et al., 2023), a pretrained vision transformer. The default sizes are `dinov2-small`'s."""

from collections.abc import Mapping
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_LAYER_NORM_EPSILON = 1e-6


def bicubic_weights(old_size: int, new_size: int) -> Float[np.ndarray, "new old"]:
    """The matrix that resizes one axis as PyTorch's bicubic `interpolate` does, without antialiasing.

    That is Keys' kernel with a = -0.75 and repeated edges. `jax.image.resize` has a = -0.5.
    """
    a = -0.75
    centres = (np.arange(new_size) + 0.5) * old_size / new_size - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(taps - centres[:, None])
    near = (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    far = a * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    weights = np.zeros((new_size, old_size), np.float32)
    rows = np.arange(new_size)[:, None]
    np.add.at(weights, (rows, taps.clip(0, old_size - 1)), np.where(distance <= 1, near, far))
    return weights


def _gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` reaches it through erfc, which takes a CPU four times as long."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def _layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=_LAYER_NORM_EPSILON, use_fast_variance=False, name=name)


class _Block(nn.Module):
    """A pre-norm transformer block whose two branches each have a learned scale."""

    num_heads: int
    mlp_ratio: int

    @nn.compact
    def __call__(self, tokens: Float[Array, "batch tokens width"]) -> Float[Array, "batch tokens width"]:
        batch, length, width = tokens.shape
        head_width = width // self.num_heads

        qkv = nn.Dense(3 * width, name="qkv")(_layer_norm("attention_norm")(tokens))
        query, key, value = qkv.reshape(batch, length, 3, self.num_heads, head_width).transpose(2, 0, 3, 1, 4)
        attention = nn.softmax((query * head_width**-0.5) @ key.swapaxes(-1, -2))
        attended = (attention @ value).swapaxes(1, 2).reshape(tokens.shape)
        attended = nn.Dense(width, name="attention_out")(attended)
        tokens += self.param("attention_scale", nn.initializers.ones, (width,)) * attended

        hidden = nn.Dense(self.mlp_ratio * width, name="mlp_in")(_layer_norm("mlp_norm")(tokens))
        hidden = nn.Dense(width, name="mlp_out")(_gelu(hidden))
        return tokens + self.param("mlp_scale", nn.initializers.ones, (width,)) * hidden


class DinoV2(nn.Module):
    """Maps normalised RGB images to layer-normed tokens: the class token, then the patches row by row."""

    width: int = 384
    depth: int = 12
    num_heads: int = 6
    mlp_ratio: int = 4
    patch_size: int = 14
    position_grid: int = 37  # Patches a side in the stored position embeddings.

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width 3"]) -> Float[Array, "batch tokens features"]:
        chex.assert_shape(images, (None, None, None, 3))
        chex.assert_type(images, float)
        batch, image_height, image_width, _ = images.shape
        patch = self.patch_size
        if image_height % patch or image_width % patch:
            raise ValueError(f"Image sides must be multiples of {patch}, not {image_height}x{image_width}.")
        rows, columns = image_height // patch, image_width // patch

        # A convolution whose stride is its size is one matrix product, which a CPU does faster.
        patches = images.reshape(batch, rows, patch, columns, patch, 3).swapaxes(2, 3)
        patches = patches.reshape(batch, rows * columns, patch * patch * 3)
        tokens = nn.Dense(self.width, name="patch_embedding")(patches) + self._positions(rows, columns)

        class_token = self.param("class_token", nn.initializers.normal(0.02), (self.width,))
        tokens = jnp.concatenate([jnp.broadcast_to(class_token, (batch, 1, self.width)), tokens], axis=1)
        for index in range(self.depth):
            tokens = _Block(self.num_heads, self.mlp_ratio, name=f"block_{index}")(tokens)
        return _layer_norm("final_norm")(tokens)

    def _positions(self, rows: int, columns: int) -> Float[Array, "patches features"]:
        grid = self.position_grid
        stored = self.param("positions", nn.initializers.normal(0.02), (grid, grid, self.width))
        resized = jnp.einsum(
            "ri,cj,ijf->rcf", bicubic_weights(grid, rows), bicubic_weights(grid, columns), stored
        )
        return resized.reshape(rows * columns, self.width)


def params_from_checkpoint(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Rearranges a Hugging Face DINOv2 checkpoint for `DinoV2().apply({"params": params}, images)`."""

    def dense(*names: str) -> dict[str, np.ndarray]:
        """Joins linear layers that share an input into one."""
        return {
            "kernel": np.ascontiguousarray(np.concatenate([weights[f"{name}.weight"] for name in names]).T),
            "bias": np.concatenate([weights[f"{name}.bias"] for name in names]),
        }

    def norm(name: str) -> dict[str, np.ndarray]:
        return {"scale": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}

    def block(layer: str) -> dict[str, Any]:
        return {
            "attention_norm": norm(f"{layer}.norm1"),
            "qkv": dense(*(f"{layer}.attention.attention.{part}" for part in ("query", "key", "value"))),
            "attention_out": dense(f"{layer}.attention.output.dense"),
            "attention_scale": weights[f"{layer}.layer_scale1.lambda1"],
            "mlp_norm": norm(f"{layer}.norm2"),
            "mlp_in": dense(f"{layer}.mlp.fc1"),
            "mlp_out": dense(f"{layer}.mlp.fc2"),
            "mlp_scale": weights[f"{layer}.layer_scale2.lambda1"],
        }

    positions = weights["embeddings.position_embeddings"][0]
    grid, width = round((len(positions) - 1) ** 0.5), positions.shape[1]
    patch_kernel = weights["embeddings.patch_embeddings.projection.weight"]  # [width, 3, rows, columns]
    depth = sum(name.endswith(".norm1.weight") for name in weights)
    return {
        # The class token's position never changes, so it is added once, here.
        "class_token": weights["embeddings.cls_token"][0, 0] + positions[0],
        "positions": positions[1:].reshape(grid, grid, width),
        "patch_embedding": {
            "kernel": np.ascontiguousarray(patch_kernel.transpose(2, 3, 1, 0).reshape(-1, width)),
            "bias": weights["embeddings.patch_embeddings.projection.bias"],
        },
        **{f"block_{index}": block(f"encoder.layer.{index}") for index in range(depth)},
        "final_norm": norm("layernorm"),
    }
