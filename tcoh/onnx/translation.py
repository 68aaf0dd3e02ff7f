"""Traces a JAX function into a graph, so that the JAX code stays the only definition of a model.

jax2onnx 0.17.1 cannot do this job: it refuses the backbones' antialiased resize, and needs an older Orbax.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from tcoh.onnx.convolutions import LAYERS
from tcoh.onnx.fusion import fused
from tcoh.onnx.nodes import Node, Value, missing
from tcoh.onnx.primitives import translate_primitive

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")

Shortcuts = Mapping[str, Callable[..., Node]]


def translate(
    function: Callable[[Any], Any],
    argument: Node,
    dtype: Any,
    shortcuts: Mapping[str, Callable[..., Node]] = {},
) -> Node:
    """Applies a function from one array to another to a node of a fixed shape.

    All that does not depend on the argument, such as a resized position embedding, is worked out now.
    `shortcuts` build the nodes for the jitted functions of their names, as the rules for primitives do.
    """
    traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct(argument.shape, dtype))
    (result,) = _interpret(traced, [argument], {**LAYERS, **shortcuts})
    if not isinstance(result, Node):
        raise ValueError("the function ignores its argument")
    return fused(result)


def _interpret(traced: Any, arguments: Sequence[Value], shortcuts: Shortcuts) -> list[Value]:
    jaxpr = traced.jaxpr
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, traced.consts), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Value:
        dtype = atom.aval.dtype
        return np.asarray(atom.val, dtype) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = _apply(equation, list(map(read, equation.invars)), shortcuts)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(equation: Any, inputs: list[Value], shortcuts: Shortcuts) -> Sequence[Value]:
    primitive, parameters = equation.primitive, equation.params
    is_constant = not any(isinstance(operand, Node) for operand in inputs)
    if primitive.name in _CALLS and parameters.get("name") in shortcuts and not is_constant:
        layer = shortcuts[parameters["name"]](equation, *inputs)
        layer.shape = equation.outvars[0].aval.shape
        return [layer]
    if primitive.name in _CALLS:
        return _interpret(parameters.get("jaxpr") or parameters["call_jaxpr"], inputs, shortcuts)
    if not any(
        variable.aval.size for variable in equation.outvars
    ):  # ONNX Runtime is unreliable on empty arrays.
        return [np.zeros(variable.aval.shape, variable.aval.dtype) for variable in equation.outvars]
    if is_constant:
        found = primitive.bind(*inputs, **parameters)
        return list(map(np.asarray, found if primitive.multiple_results else [found]))
    try:
        results = translate_primitive(equation, inputs)
    except NotImplementedError:
        results = [missing(primitive.name) for _ in equation.outvars]
    for result, variable in zip(results, equation.outvars, strict=True):
        result.shape = variable.aval.shape
    return results
