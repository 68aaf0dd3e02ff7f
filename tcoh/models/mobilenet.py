"""MobileNetV2 (Sandler et al., 2018) and MobileNetV3 (Howard et al., 2019), without their classifiers."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "batch height width channel"]

_BATCH_NORM_EPSILON = 1e-5
_FEW_CELLS = 64
_RELU, _RELU6, _SWISH = jax.nn.relu, jax.nn.relu6, jax.nn.hard_swish
# Each row: repeats, kernel, first stride, expansion, channels, whether it is gated, activation.
_BOTTLENECKS: dict[str, tuple[tuple[Any, ...], ...]] = {
    "mobilenetv2": (
        (1, 3, 1, 1, 16, False, _RELU6),
        (2, 3, 2, 6, 24, False, _RELU6),
        (3, 3, 2, 6, 32, False, _RELU6),
        (4, 3, 2, 6, 64, False, _RELU6),
        (3, 3, 1, 6, 96, False, _RELU6),
        (3, 3, 2, 6, 160, False, _RELU6),
        (1, 3, 1, 6, 320, False, _RELU6),
    ),
    "mobilenetv3_small": (
        (1, 3, 2, 1, 16, True, _RELU),
        (1, 3, 2, 4.5, 24, False, _RELU),
        (1, 3, 1, 3.67, 24, False, _RELU),
        (1, 5, 2, 4, 40, True, _SWISH),
        (2, 5, 1, 6, 40, True, _SWISH),
        (2, 5, 1, 3, 48, True, _SWISH),
        (3, 5, 2, 6, 96, True, _SWISH),
    ),
    "mobilenetv3_large": (
        (1, 3, 1, 1, 16, False, _RELU),
        (1, 3, 2, 4, 24, False, _RELU),
        (1, 3, 1, 3, 24, False, _RELU),
        (3, 5, 2, 3, 40, True, _RELU),
        (1, 3, 2, 6, 80, False, _SWISH),
        (1, 3, 1, 2.5, 80, False, _SWISH),
        (2, 3, 1, 2.3, 80, False, _SWISH),
        (2, 3, 1, 6, 112, True, _SWISH),
        (3, 5, 2, 6, 160, True, _SWISH),
    ),
}
ARCHITECTURES = re.compile(rf"({'|'.join(_BOTTLENECKS)})_(\d\d\d)")  # As timm names them, with the width.


class Layer(NamedTuple):
    """A plain convolution, or with `expanded` channels an inverted bottleneck."""

    channels: int
    kernel: int
    stride: int
    activation: Callable[[Array], Array]
    expanded: int = 0
    squeezed: int = 0  # The channels within its gate, if it has one.


def layers_of(architecture: str) -> tuple[Layer, ...]:
    """For a name such as `mobilenetv3_small_100`."""
    family, percent = architecture.rsplit("_", 1)
    width, is_v2 = int(percent) / 100, family == "mobilenetv2"
    stem = _rounded(32 * width) if is_v2 else _rounded(16 * width) if width >= 0.75 else 16
    layers = [Layer(stem, 3, 2, _RELU6 if is_v2 else _SWISH)]
    for repeats, kernel, first_stride, expansion, channels, is_gated, activation in _BOTTLENECKS[family]:
        for stride in [first_stride] + [1] * (repeats - 1):
            expanded = _rounded(expansion * layers[-1].channels)
            squeezed = _rounded(expanded / 4) * is_gated
            layers.append(Layer(_rounded(channels * width), kernel, stride, activation, expanded, squeezed))
    last = _rounded(1280 * max(width, 1) if is_v2 else 6 * channels * width)
    return (*layers, Layer(last, 1, 1, layers[0].activation))


def _rounded(channels: float) -> int:
    """To a multiple of 8, and down by a tenth at most."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * channels)


@functools.partial(jax.jit, static_argnums=3)  # The call keeps its name, so a graph can use one operator.
def convolve(maps: Maps, kernel: Float[Array, "row column input output"], bias: Array, stride: int) -> Maps:
    """Padded to keep the size. A kernel with one input is depthwise."""
    side, groups = len(kernel), maps.shape[3] // kernel.shape[2]
    if side == 1:
        return (maps.reshape(-1, maps.shape[3]) @ kernel[0, 0] + bias).reshape(*maps.shape[:3], -1)
    margins, (batch, height, width, channels) = [(side // 2, side // 2)] * 2, maps.shape

    def native() -> Maps:
        return jax.lax.conv_general_dilated(
            maps, kernel, (stride, stride), margins, (1, 1), (1, 1), ("NHWC", "HWIO", "NHWC"), groups
        )

    def by_products() -> Maps:
        """A matrix for each channel, from cells to cells. A CPU finds its gradient six times as fast."""
        rows, columns = (
            np.arange(length)[:, None, None]
            == np.arange(0, length, stride)[:, None] + np.arange(side) - side // 2
            for length in (height, width)
        )
        matrices = jnp.einsum("iok,jpl,klc->cijop", np.float32(rows), np.float32(columns), kernel[:, :, 0])
        cells = maps.reshape(batch, -1, channels).transpose(2, 0, 1)
        products = cells @ matrices.reshape(channels, height * width, -1)
        return products.transpose(1, 2, 0).reshape(batch, *matrices.shape[3:], channels)

    if groups == 1 or height * width > _FEW_CELLS:
        return native() + bias
    return jax.lax.platform_dependent(cpu=by_products, default=native) + bias


@jax.jit
def channel_means(maps: Maps) -> Float[Array, "batch 1 1 channel"]:
    return maps.mean(axis=(1, 2), keepdims=True)


class Convolution(nn.Module):
    """With a scale and a bias for each channel, which are what a trained batch norm comes to."""

    channels: int
    kernel: int = 1
    stride: int = 1
    depthwise: bool = False

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        shape = self.kernel, self.kernel, 1 if self.depthwise else maps.shape[3], self.channels
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        scale = self.param("scale", nn.initializers.ones, (self.channels,))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        return convolve(maps, kernel * scale, bias, self.stride)


class Bottleneck(nn.Module):
    layer: Layer

    @nn.compact
    def __call__(self, given: Maps) -> Maps:
        (channels, kernel, stride, activation, expanded, squeezed), maps = self.layer, given
        if expanded != given.shape[3]:
            maps = activation(Convolution(expanded, name="expand")(maps))
        maps = activation(Convolution(expanded, kernel, stride, depthwise=True, name="depthwise")(maps))
        if squeezed:
            hidden = jax.nn.relu(Convolution(squeezed, name="squeeze")(channel_means(maps)))
            maps *= jax.nn.hard_sigmoid(Convolution(expanded, name="excite")(hidden))
        maps = Convolution(channels, name="project")(maps)
        return maps + given if stride == 1 and maps.shape == given.shape else maps


class MobileNet(nn.Module):
    """Maps normalised RGB images to the last maps. It runs only the layers from `start` up to `stop`."""

    architecture: str = "mobilenetv3_small_100"
    start: int = 0
    stop: int | None = None

    @property
    def channels(self) -> int:
        return layers_of(self.architecture)[: self.stop][-1].channels

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        for index, layer in list(enumerate(layers_of(self.architecture)))[self.start : self.stop]:
            if layer.expanded:
                maps = Bottleneck(layer, name=f"layer_{index}")(maps)
            else:
                maps = layer.activation(Convolution(*layer[:3], name=f"layer_{index}")(maps))
        return maps


def params_from_checkpoint(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Rearranges a timm checkpoint for `MobileNet().apply({"params": params}, images)`."""

    def convolution(name: str, norm: str = "") -> dict[str, np.ndarray]:
        kernel = np.ascontiguousarray(weights[f"{name}.weight"].transpose(2, 3, 1, 0))
        if not norm:
            return {"kernel": kernel, "scale": np.ones_like(kernel[0, 0, 0]), "bias": weights[f"{name}.bias"]}
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        return {"kernel": kernel, "scale": scale, "bias": bias}

    def block(name: str) -> dict[str, Any]:
        if f"{name}.conv.weight" in weights:
            return convolution(f"{name}.conv", f"{name}.bn1")
        parts = {"depthwise": "conv_dw", "project": "conv_pw"}
        if f"{name}.conv_pwl.weight" in weights:
            parts = {"expand": "conv_pw", "depthwise": "conv_dw", "project": "conv_pwl"}
        gate = {"squeeze": "conv_reduce", "excite": "conv_expand"}
        return {
            part: convolution(f"{name}.{stored}", f"{name}.bn{number}")
            for number, (part, stored) in enumerate(parts.items(), 1)
        } | {
            part: convolution(f"{name}.se.{stored}")
            for part, stored in gate.items()
            if f"{name}.se.{stored}.weight" in weights
        }

    places = {tuple(map(int, name.split(".")[1:3])) for name in weights if name.startswith("blocks.")}
    layers = [convolution("conv_stem", "bn1"), *(block("blocks.{}.{}".format(*at)) for at in sorted(places))]
    layers += [convolution("conv_head", "bn2")] if "bn2.weight" in weights else []
    return {f"layer_{index}": layer for index, layer in enumerate(layers)}
