"""LeNet7 with kernels for its two stages, which take nearly all of a CPU's time."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from tcoh.kernels.calling import call, is_available
from tcoh.models.layers import Kernel, Maps, native_convolve
from tcoh.models.lenet import LeNet7, Stage

Gates = Int[Array, "time height width out"]  # A bit for each corner of a square that passed the rectifier.

_BITS = np.array([[1, 2], [4, 8]], np.int32)[:, None, :, None]


def quickened(model: LeNet7) -> LeNet7:
    """The same network with the same variables. It may have no forward-mode derivative."""
    if model.max_pooling or type(model) is not LeNet7 or not is_available():
        return model
    fields = (each.name for each in dataclasses.fields(model) if each.name not in ("parent", "name"))
    return _QuickLeNet7(**{name: getattr(model, name) for name in fields})


class _QuickStage(Stage):
    def pooled(self, maps: Maps, kernel: Kernel, bias: Array) -> Maps:
        return _stage(maps, kernel, bias)


class _QuickLeNet7(LeNet7):
    stage: ClassVar[type[Stage]] = _QuickStage


@jax.custom_vjp
def _stage(maps: Maps, kernel: Kernel, bias: Array) -> Maps:
    return _forward(maps, kernel, bias)[0]


def _forward(maps: Maps, kernel: Kernel, bias: Array) -> tuple[Maps, tuple[Maps, Kernel, Gates]]:
    pooled, gates = call("lenet_stage", _pooled_and_gates, maps, kernel, bias)
    return pooled, (maps, kernel, gates)


def _backward(saved: tuple[Maps, Kernel, Gates], cotangent: Maps) -> tuple[Maps, Kernel, Array]:
    _, kernel, gates = saved
    is_second = kernel.shape[2:] == (8, 24)  # The first stage's input seldom needs a gradient.
    to_maps = call("lenet_to_maps", _to_maps, *saved, cotangent) if is_second else _to_maps(*saved, cotangent)
    to_bias = (cotangent * jax.lax.population_count(gates) / 4).sum(axis=(0, 1, 2))
    return to_maps, call("lenet_to_kernel", _to_kernel, *saved, cotangent), to_bias


_stage.defvjp(_forward, _backward)


def _pooled_and_gates(maps: Maps, kernel: Kernel, bias: Array) -> tuple[Maps, Gates]:
    sums = native_convolve(maps, kernel) + bias
    squares = sums.reshape(len(sums), sums.shape[1] // 2, 2, -1, 2, len(bias))
    return jax.nn.relu(squares).mean(axis=(2, 4)), ((squares > 0) * _BITS).sum(axis=(2, 4), dtype=jnp.int32)


def _spread(gates: Gates, cotangent: Maps) -> Maps:
    squares = jnp.where(gates[:, :, None, :, None] & _BITS, cotangent[:, :, None, :, None] / 4, 0)
    return squares.reshape(len(gates), 2 * gates.shape[1], -1, gates.shape[3])


def _to_maps(maps: Maps, kernel: Kernel, gates: Gates, cotangent: Maps) -> Maps:
    return jax.vjp(lambda each: native_convolve(each, kernel), maps)[1](_spread(gates, cotangent))[0]


def _to_kernel(maps: Maps, kernel: Kernel, gates: Gates, cotangent: Maps) -> Kernel:
    return jax.vjp(lambda each: native_convolve(maps, each), kernel)[1](_spread(gates, cotangent))[0]
