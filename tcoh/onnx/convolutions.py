"""The layers of a convolutional network. JAX has the channels last, and ONNX has them first."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tcoh.onnx.nodes import Node, op

_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def is_channels_last(value: Any) -> bool:
    """Whether it is a layer's result, turned round for JAX."""
    return isinstance(value, Node) and value.operator == "Transpose" and value.attributes["perm"] == _TO_LAST


def channels_last(maps: Node) -> Node:
    return op("Transpose", maps, perm=_TO_LAST)


def channels_first(maps: Any) -> Any:
    """Between two layers, nothing is transposed."""
    return maps.inputs[0] if is_channels_last(maps) else op("Transpose", maps, perm=_TO_FIRST)


def _convolve(equation: Any, maps: Node, kernel: Any, bias: Any) -> Node:
    given, made = (variables[0].aval.shape for variables in (equation.invars, equation.outvars))
    layout = {
        "strides": [1 if given[1:3] == made[1:3] else 2] * 2,
        "pads": [len(kernel) // 2] * 4,
        "group": given[3] // kernel.shape[2],
    }
    weights = np.ascontiguousarray(kernel.transpose(3, 2, 0, 1))
    return channels_last(op("Conv", channels_first(maps), weights, bias, **layout))


def _activation(operator: str, *bounds: float, **attributes: float) -> Callable[..., Node]:
    def rule(_: Any, x: Node) -> Node:
        inner = channels_first(x) if is_channels_last(x) else x
        result = op(operator, inner, *map(np.float32, bounds), **attributes)
        return result if inner is x else channels_last(result)

    return rule


# By the names of the jitted functions that they stand for.
LAYERS: dict[str, Callable[..., Node]] = {
    "convolve": _convolve,
    "channel_means": lambda _, maps: channels_last(op("GlobalAveragePool", channels_first(maps))),
    "relu": _activation("Relu"),
    "relu6": _activation("Clip", 0, 6),
    "hard_sigmoid": _activation("HardSigmoid", alpha=1 / 6, beta=0.5),
}
