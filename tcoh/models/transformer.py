"""What the pretrained transformers share, and how their PyTorch checkpoints map to it."""

from collections.abc import Callable, Mapping

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float

Tokens = Float[Array, "batch tokens width"]
Heads = Float[Array, "batch tokens head part"]
Checkpoint = Mapping[str, np.ndarray]

_LAYER_NORM_EPSILON = 1e-6


def exact_gelu(x: Array) -> Array:
    """`jax.nn.gelu` reaches it through erfc, which takes a CPU four times as long."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def swiglu(x: Array) -> Array:
    """The first half of the channels gates the second (Shazeer, 2020)."""
    half = x.shape[-1] // 2
    return nn.silu(x[..., :half]) * x[..., half:]


def layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=_LAYER_NORM_EPSILON, use_fast_variance=False, name=name)


def patches_of(images: Float[Array, "batch height width 3"], side: int) -> Tokens:
    """Row by row. A convolution whose stride is its size is then one product, which a CPU does faster."""
    batch, height, width, _ = images.shape
    if height % side or width % side:
        raise ValueError(f"Image sides must be multiples of {side}, not {height}x{width}.")
    patches = images.reshape(batch, height // side, side, width // side, side, 3).swapaxes(2, 3)
    return patches.reshape(batch, -1, side * side * 3)


def attend(query: Tokens, key: Tokens, value: Tokens, heads: int) -> Tokens:
    """Scaled dot-product attention."""
    split = (array.reshape(*array.shape[:2], heads, -1) for array in (query, key, value))
    return attend_by_head(*split).reshape(query.shape)


@jax.jit  # The call keeps its name in a trace, so a graph can use one operator for it.
def attend_by_head(query: Heads, key: Heads, value: Heads) -> Heads:
    queries, keys, values = (array.swapaxes(1, 2) for array in (query, key, value))
    attention = nn.softmax((queries * queries.shape[-1] ** -0.5) @ keys.swapaxes(-1, -2))
    return (attention @ values).swapaxes(1, 2)


class Block(nn.Module):
    """A pre-norm transformer block. If `scaled`, each of its two branches has a learned scale."""

    num_heads: int
    hidden: int  # The width of its MLP, before the activation.
    activation: Callable[[Array], Array]
    scaled: bool

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        width = tokens.shape[-1]

        def scale(name: str, branch: Array) -> Array:
            return self.param(name, nn.initializers.ones, (width,)) * branch if self.scaled else branch

        qkv = nn.Dense(3 * width, name="qkv")(layer_norm("attention_norm")(tokens))
        attended = attend(qkv[..., :width], qkv[..., width:-width], qkv[..., -width:], self.num_heads)
        tokens += scale("attention_scale", nn.Dense(width, name="attention_out")(attended))

        hidden = nn.Dense(self.hidden, name="mlp_in")(layer_norm("mlp_norm")(tokens))
        return tokens + scale("mlp_scale", nn.Dense(width, name="mlp_out")(self.activation(hidden)))


def dense_params(weights: Checkpoint, *names: str) -> dict[str, np.ndarray]:
    """Joins linear layers that share an input into one."""
    return {
        "kernel": np.ascontiguousarray(np.concatenate([weights[f"{name}.weight"] for name in names]).T),
        "bias": np.concatenate([weights[f"{name}.bias"] for name in names]),
    }


def norm_params(weights: Checkpoint, name: str) -> dict[str, np.ndarray]:
    return {"scale": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}


def patch_params(weights: Checkpoint, name: str) -> dict[str, np.ndarray]:
    """A convolution, as a dense layer on `patches_of`."""
    kernel = weights[f"{name}.weight"]  # [width, 3, rows, columns]
    return {
        "kernel": np.ascontiguousarray(kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))),
        "bias": weights[f"{name}.bias"],
    }
