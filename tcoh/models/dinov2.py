"""DINOv2 (Oquab et al., 2023), a pretrained vision transformer. The default sizes are `dinov2-small`'s."""

import functools
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tcoh.models import transformer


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


class DinoV2(nn.Module):
    """Maps normalised RGB images to layer-normed tokens: the class token, then the patches row by row."""

    width: int = 384
    depth: int = 12
    num_heads: int = 6
    mlp_ratio: int = 4
    patch_size: int = 14
    position_grid: int = 37  # Patches a side in the stored position embeddings.
    registers: int = 0  # Further tokens with no position (Darcet et al., 2024). They are not returned.
    gated: bool = False  # Whether its MLPs are SwiGLUs, as in the largest size.

    @nn.compact
    def __call__(
        self, images: Float[Array, "batch height width 3"], *, until: int | None = None
    ) -> Float[Array, "batch tokens features"]:
        """With `until` it stops before that block, and returns what `rest` takes."""
        chex.assert_shape(images, (None, None, None, 3))
        chex.assert_type(images, float)
        batch, height, width, _ = images.shape
        patches = transformer.patches_of(images, self.patch_size)
        tokens = nn.Dense(self.width, name="patch_embedding")(patches)
        tokens += self._positions(height // self.patch_size, width // self.patch_size)

        class_token = self.param("class_token", nn.initializers.normal(0.02), (self.width,))
        extra = class_token[None]
        if self.registers:
            registers = self.param("registers", nn.initializers.normal(0.02), (self.registers, self.width))
            extra = jnp.concatenate([extra, registers])
        tokens = jnp.concatenate([jnp.broadcast_to(extra, (batch, *extra.shape)), tokens], axis=1)
        return self.rest(tokens, 0) if until is None else self._blocks(tokens, range(until))

    @nn.compact
    def rest(self, tokens: transformer.Tokens, first: int) -> transformer.Tokens:
        """The network from the block `first` on."""
        tokens = self._blocks(tokens, range(first, self.depth))
        if self.registers:
            tokens = jnp.concatenate([tokens[:, :1], tokens[:, 1 + self.registers :]], axis=1)
        return transformer.layer_norm("final_norm")(tokens)

    def _blocks(self, tokens: transformer.Tokens, indices: range) -> transformer.Tokens:
        activation = transformer.swiglu if self.gated else transformer.exact_gelu
        hidden = self.mlp_ratio * self.width
        hidden = 2 * ((2 * hidden // 3 + 7) // 8 * 8) if self.gated else hidden
        for index in indices:
            block = transformer.Block(self.num_heads, hidden, activation, scaled=True, name=f"block_{index}")
            tokens = block(tokens)
        return tokens

    def _positions(self, rows: int, columns: int) -> Float[Array, "patches features"]:
        grid = self.position_grid
        stored = self.param("positions", nn.initializers.normal(0.02), (grid, grid, self.width))
        if self.registers:  # These networks antialias, with the kernel that JAX has.
            return jax.image.resize(stored, (rows, columns, self.width), "cubic").reshape(-1, self.width)
        resized = jnp.einsum(
            "ri,cj,ijf->rcf", bicubic_weights(grid, rows), bicubic_weights(grid, columns), stored
        )
        return resized.reshape(rows * columns, self.width)


def params_from_checkpoint(weights: transformer.Checkpoint) -> dict[str, Any]:
    """Rearranges a Hugging Face DINOv2 checkpoint for `DinoV2().apply({"params": params}, images)`."""
    dense = functools.partial(transformer.dense_params, weights)
    norm = functools.partial(transformer.norm_params, weights)

    def block(layer: str) -> dict[str, Any]:
        first, second = (
            ("fc1", "fc2") if f"{layer}.mlp.fc1.bias" in weights else ("weights_in", "weights_out")
        )
        return {
            "attention_norm": norm(f"{layer}.norm1"),
            "qkv": dense(*(f"{layer}.attention.attention.{part}" for part in ("query", "key", "value"))),
            "attention_out": dense(f"{layer}.attention.output.dense"),
            "attention_scale": weights[f"{layer}.layer_scale1.lambda1"],
            "mlp_norm": norm(f"{layer}.norm2"),
            "mlp_in": dense(f"{layer}.mlp.{first}"),
            "mlp_out": dense(f"{layer}.mlp.{second}"),
            "mlp_scale": weights[f"{layer}.layer_scale2.lambda1"],
        }

    positions = weights["embeddings.position_embeddings"][0]
    grid, width = round((len(positions) - 1) ** 0.5), positions.shape[1]
    depth = sum(name.endswith(".norm1.weight") for name in weights)
    registers = weights.get("embeddings.register_tokens")
    return {
        **({} if registers is None else {"registers": registers[0]}),
        # The class token's position never changes, so it is added once, here.
        "class_token": weights["embeddings.cls_token"][0, 0] + positions[0],
        "positions": positions[1:].reshape(grid, grid, width),
        "patch_embedding": transformer.patch_params(weights, "embeddings.patch_embeddings.projection"),
        **{f"block_{index}": block(f"encoder.layer.{index}") for index in range(depth)},
        "final_norm": norm("layernorm"),
    }
