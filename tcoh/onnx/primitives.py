"""The ONNX operators for each of JAX's primitives. A rule takes the equation, and then its inputs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcoh.onnx.convolutions import channels_first, channels_last, is_channels_last
from tcoh.onnx.nodes import RUNTIME_DOMAIN, Node, Value, cast, integers, op

_ELEMENTWISE = {
    **{name: name.title() for name in ("abs", "add", "sub", "mul", "div", "neg", "max", "min", "sign")},
    **{name: name.title() for name in ("exp", "log", "sqrt", "erf", "tanh", "floor", "ceil", "pow")},
    **{name: name.title() for name in ("and", "or", "not")},
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_REDUCTIONS = {
    "reduce_sum": "ReduceSum",
    "reduce_max": "ReduceMax",
    "reduce_min": "ReduceMin",
    "reduce_or": "ReduceMax",
    "reduce_and": "ReduceMin",
}


def translate_primitive(equation: Any, inputs: Sequence[Value]) -> list[Node]:
    """A node for each result. It raises `NotImplementedError` for a primitive or an option with no rule."""
    if (name := equation.primitive.name) in _ELEMENTWISE:
        if all(map(is_channels_last, inputs)):
            return [channels_last(op(_ELEMENTWISE[name], *map(channels_first, inputs)))]
        has_scalar = any(isinstance(operand, Node) and not operand.shape for operand in inputs)
        return [op(_ELEMENTWISE[name], *(inputs if has_scalar else map(_without_leading_ones, inputs)))]
    if name not in _RULES:
        raise NotImplementedError(name)
    results = _RULES[name](equation, *inputs)
    return results if isinstance(results, list) else [results]


def runtime_attention(_: Any, query: Any, key: Any, value: Any) -> Node:
    """Stands in for `transformer.attend_by_head`, in a graph that only ONNX Runtime will run."""
    flat = [_reshaped(array, (*array.shape[:2], math.prod(array.shape[2:]))) for array in (query, key, value)]
    attended = op("MultiHeadAttention", *flat, num_heads=query.shape[2], domain=RUNTIME_DOMAIN)
    attended.shape = flat[0].shape
    return _reshaped(attended, query.shape)


def _without_leading_ones(value: Value) -> Value:
    """A constant broadcasts just the same, and ONNX Runtime fuses a bias only if it is a vector."""
    while isinstance(value, np.ndarray) and value.shape[:1] == (1,):
        value = value.reshape(value.shape[1:])
    return value


def _reshaped(value: Any, shape: Sequence[int]) -> Any:
    if isinstance(value, np.ndarray):
        return value.reshape(shape)
    source = value.inputs[0] if value.operator == "Reshape" else value
    if source.shape == tuple(shape):
        return source
    result = op("Reshape", source, integers(shape))
    result.shape = tuple(shape)
    return result


def _transposed(value: Any, order: Sequence[int]) -> Any:
    if isinstance(value, np.ndarray):
        return value.transpose(order)
    return value if list(order) == sorted(order) else op("Transpose", value, perm=list(map(int, order)))


def _shape(equation: Any) -> tuple[int, ...]:
    return equation.outvars[0].aval.shape


def _reshape(equation: Any, x: Node) -> Node:
    return _reshaped(_transposed(x, equation.params.get("dimensions") or ()), _shape(equation))


def _broadcast(equation: Any, x: Node) -> Node:
    lengths = dict(zip(equation.params["broadcast_dimensions"], equation.invars[0].aval.shape, strict=True))
    aligned = _reshaped(x, [lengths.get(axis, 1) for axis in range(len(_shape(equation)))])
    return aligned if aligned.shape == _shape(equation) else op("Expand", aligned, integers(_shape(equation)))


def _slice(equation: Any, x: Node) -> Node:
    starts, ends, steps = (equation.params[key] for key in ("start_indices", "limit_indices", "strides"))
    return op("Slice", x, *map(integers, (starts, ends, range(len(starts)), steps or [1] * len(starts))))


def _dynamic_slice(equation: Any, x: Value, *starts: Any) -> Node:
    if any(isinstance(start, Node) for start in starts):
        raise NotImplementedError
    first = integers(starts).clip(0, integers(equation.invars[0].aval.shape) - _shape(equation))
    return op("Slice", x, first, first + _shape(equation))


def _split(equation: Any, x: Node) -> list[Node]:
    sizes, axis = equation.params["sizes"], integers([equation.params["axis"]])
    ends = np.cumsum(sizes)
    return [
        op("Slice", x, *integers([[end - size], [end]]), axis) for size, end in zip(sizes, ends, strict=True)
    ]


def _stack(equation: Any, *parts: Value) -> Node:
    axis = equation.params["axis"]
    return op("Concat", *(op("Unsqueeze", part, integers([axis])) for part in parts), axis=axis)


def _unstack(equation: Any, x: Node) -> list[Node]:
    return [op("Gather", x, integers(k), axis=equation.params["axis"]) for k in range(len(equation.outvars))]


def _reverse(equation: Any, x: Node) -> Node:
    for axis in equation.params["dimensions"]:
        x = op("Gather", x, integers(range(_shape(equation)[axis]))[::-1], axis=axis)
    return x


def _pad(equation: Any, x: Value, filling: Value) -> Node:
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    if any(between):
        raise NotImplementedError
    return op("Pad", x, integers(before + after), filling)


def _gather(equation: Any, x: Value, indices: Value) -> Node:
    """Only whole slices, indexed along neighbouring axes. An index beyond either end is clipped."""
    numbers, shape = equation.params["dimension_numbers"], equation.invars[0].aval.shape
    first, count = numbers.start_index_map[0], len(numbers.start_index_map)
    before, lengths, after = shape[:first], shape[first : first + count], shape[first + count :]
    if not (
        tuple(numbers.start_index_map)
        == tuple(numbers.collapsed_slice_dims)
        == tuple(range(first, first + count))
        and tuple(equation.params["slice_sizes"]) == (*before, *[1] * count, *after)
    ):
        raise NotImplementedError
    clipped = op("Min", op("Max", cast(indices, np.int64), integers(0)), integers(lengths) - 1)
    strides = integers([math.prod(lengths[axis + 1 :]) for axis in range(count)])
    rows = op("ReduceSum", op("Mul", clipped, strides), integers([-1]), keepdims=0)
    taken = op("Gather", _reshaped(x, [*before, math.prod(lengths), *after]), rows, axis=first)
    kept = list(numbers.offset_dims)
    indexed = [axis for axis in range(len(_shape(equation))) if axis not in kept]
    return _transposed(taken, np.argsort(kept[:first] + indexed + kept[first:]).tolist())


def _dot(equation: Any, left: Value, right: Value) -> Node:
    """A dense layer comes out as one MatMul with a constant matrix, which ONNX Runtime packs on loading."""
    (left_summed, right_summed), (left_batch, right_batch) = equation.params["dimension_numbers"]
    left_shape, right_shape = (variable.aval.shape for variable in equation.invars)
    left_free = [axis for axis in range(len(left_shape)) if axis not in (*left_summed, *left_batch)]
    right_free = [axis for axis in range(len(right_shape)) if axis not in (*right_summed, *right_batch)]
    batch, rows = ([left_shape[axis] for axis in axes] for axes in (left_batch, left_free))
    rows = rows if rows and not batch else [math.prod(rows)]
    depth = math.prod(left_shape[axis] for axis in left_summed)
    columns = math.prod(right_shape[axis] for axis in right_free)
    product = op(
        "MatMul",
        _reshaped(_transposed(left, [*left_batch, *left_free, *left_summed]), [*batch, *rows, depth]),
        _reshaped(_transposed(right, [*right_batch, *right_summed, *right_free]), [*batch, depth, columns]),
    )
    product.shape = (*batch, *rows, columns)
    return _reshaped(product, _shape(equation))


def _reduce(equation: Any, x: Node) -> Node:
    axes, is_logical = equation.params["axes"], equation.invars[0].aval.dtype == bool
    if not axes:
        return x
    reduced = op(_REDUCTIONS[equation.primitive.name], cast(x, np.int32) if is_logical else x, integers(axes))
    reduced = cast(reduced, bool) if is_logical else reduced
    reduced.shape = tuple(
        1 if k in axes else length for k, length in enumerate(equation.invars[0].aval.shape)
    )
    return _reshaped(reduced, _shape(equation))


def _position(operator: str, equation: Any, x: Node) -> Node:
    return cast(op(operator, x, axis=equation.params["axes"][0], keepdims=0), equation.params["index_dtype"])


def _select(equation: Any, which: Value, *cases: Value) -> Node:
    if equation.invars[0].aval.dtype != bool:
        raise NotImplementedError
    if equation.outvars[0].aval.dtype == bool:  # ONNX Runtime's Where takes no booleans.
        return op("Or", op("And", which, cases[1]), op("And", op("Not", which), cases[0]))
    return op("Where", which, cases[1], cases[0])


def _integer_power(equation: Any, x: Node) -> Node:
    """Products are much quicker than Pow."""
    if not (exponent := equation.params["y"]):
        raise NotImplementedError
    product = functools.reduce(functools.partial(op, "Mul"), [x] * abs(exponent))
    return product if exponent > 0 else op("Reciprocal", product)


def _atan2(_: Any, y: Value, x: Value) -> Node:
    zero, pi = np.float32(0), np.float32(np.pi)
    slope = op("Where", op("Equal", y, zero), zero, op("Div", y, op("Abs", x)))
    angle, half_turn = op("Atan", slope), op("Where", op("Less", y, zero), -pi, pi)
    return op("Where", op("Less", x, zero), op("Sub", half_turn, angle), angle)


_RULES: dict[str, Callable[..., Node | list[Node]]] = {
    **dict.fromkeys(("copy", "stop_gradient"), lambda _, x: x),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "argmax": functools.partial(_position, "ArgMax"),
    "argmin": functools.partial(_position, "ArgMin"),
    "atan2": _atan2,
    "broadcast_in_dim": _broadcast,
    "clamp": lambda _, low, x, high: op("Min", op("Max", x, low), high),
    "concatenate": lambda equation, *parts: op("Concat", *parts, axis=equation.params["dimension"]),
    "convert_element_type": lambda equation, x: cast(x, equation.params["new_dtype"]),
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "integer_pow": _integer_power,
    "is_finite": lambda _, x: op("Not", op("Or", op("IsNaN", x), op("IsInf", x))),
    "log1p": lambda _, x: op("Log", op("Add", x, np.float32(1))),
    "ne": lambda _, x, y: op("Not", op("Equal", x, y)),
    "pad": _pad,
    "rem": lambda _, x, y: op("Mod", x, y, fmod=1),
    "reshape": _reshape,
    "rev": _reverse,
    "rsqrt": lambda _, x: op("Reciprocal", op("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda _, x: op("Mul", x, x),
    "squeeze": lambda equation, x: _reshaped(x, _shape(equation)),
    "stack": _stack,
    "transpose": lambda equation, x: _transposed(x, equation.params["permutation"]),
    "unstack": _unstack,
}
