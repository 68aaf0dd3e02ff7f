"""FFmpeg's area scaler, as a graph.

It goes through YUV in fixed point, and this rounds wherever it does. A plain area average is one level off in
2 % of the values, which is enough to change DINOv2's mind on 1 % of doubtful frames.
"""

import numpy as np

from tcoh.graphs.nodes import Node, cast, integers, op

_ZERO, _HALF = np.float32(0), np.float32(0.5)
# BT.601 with no offsets: from bytes to 14 bits, and from 17 bits back to bytes.
_TO_YUV = np.array([[8414, 16519, 3208], [-4865, -9528, 14392], [14392, -12061, -2332]], np.float32) / 2**9
_TO_RGB = np.array([[9539, 0, 13075], [9539, -3209, -6660], [9539, 16525, 0]], np.float32) / 2**22
_ACROSS_BITS, _DOWN_BITS = 14, 12  # Of a filter's weights.


def scaled(picture: Node, side: int) -> Node:
    """From bytes [height, width, 3] to bytes [side, side, 3]."""
    height, width = (cast(op("Gather", op("Shape", picture), integers(k)), np.float64) for k in range(2))
    # ONNX Runtime 1.32 crashes on a product that comes straight after a Transpose and a Cast.
    turned = cast(op("Transpose", op("Flatten", picture), perm=[1, 0]), np.float32)
    columns = op("Reshape", turned, op("Gather", op("Shape", picture), integers([1, 2, 0])))
    yuv = _rounded(op("MatMul", _TO_YUV, columns))
    narrow = op("Floor", _filtered(yuv, width, side, _ACROSS_BITS, gain=2))
    rows = op("Transpose", op("Reshape", narrow, integers([3 * side, -1])), perm=[1, 0])
    rounding = op("Where", op("Less", height, float(side)), _ZERO, _HALF)  # It truncates when it enlarges.
    small = op("Floor", op("Add", _filtered(rows, height, side, _DOWN_BITS, gain=4), rounding))
    rgb = _rounded(op("MatMul", op("Reshape", small, integers([side, side, 3])), _TO_RGB.T))
    return cast(op("Clip", rgb, _ZERO, np.float32(255)), np.uint8)


def _filtered(lines: Node, length: Node, side: int, bits: int, gain: int) -> Node:
    """Scales the first axis, and flattens the others.

    A new pixel is the mean of the old ones under it, over at least the width of one, which enlarges linearly.
    """
    step = op("Div", _rounded(op("Div", op("Mul", length, 2.0**16), float(side)), 0.5), 2.0**16)
    extent = op("Max", step, 1.0)
    low = op("Sub", op("Mul", np.arange(side)[:, None] + 0.5, step), op("Mul", extent, 0.5))
    taps = op("Add", op("Floor", low), op("Range", 0.0, op("Add", op("Ceil", extent), 1.0), 1.0))

    def covered(edges: Node) -> Node:
        share = op("Clip", op("Div", op("Sub", edges, low), extent), 0.0, 1.0)
        return _rounded(op("Mul", share, 2.0**bits), 0.5)

    weights = op("Mul", op("Sub", covered(op("Add", taps, 1.0)), covered(taps)), gain / 2**bits)
    indices = cast(op("Min", op("Max", taps, 0.0), op("Sub", length, 1.0)), np.int64)
    under = op("Gather", op("Flatten", lines), indices)  # [side, tap, the rest]
    return op("MatMul", op("Unsqueeze", cast(weights, np.float32), integers([1])), under)


def _rounded(values: Node, half: float | np.float32 = _HALF) -> Node:
    """Halves go up, where ONNX's Round takes them to an even number. `half` has the values' type."""
    return op("Floor", op("Add", values, half))
