"""What `Scaler.cut` does to a picture, as a graph. JAX cannot trace it, as the picture has any size."""

import numpy as np

from tcoh.data.footage import Framing
from tcoh.data.footage.framing import MOST_STRETCH
from tcoh.onnx.nodes import Node, cast, integers, op


def squares_of(image: Node, framing: Framing, side: int) -> Node:
    """From bytes [1, height, width, 3] to bytes [regions or 1, side, side, 3]."""
    picture = op("Squeeze", image, integers([0]))
    lengths = op("Shape", picture, end=2)
    if framing.regions:
        starts, ends = _region_corners(lengths, framing)
        rows = map(integers, range(len(framing.regions)))
        parts = [op("Slice", picture, op("Gather", starts, row), op("Gather", ends, row)) for row in rows]
    elif framing.aspect:
        shape, given = np.array([1.0, framing.aspect]), cast(lengths, np.float64)
        inner = cast(op("Round", op("Mul", op("ReduceMin", op("Div", given, shape)), shape)), np.int64)
        start = op("Div", op("Sub", lengths, inner), integers(2))
        parts = [op("Slice", picture, start, op("Add", start, inner))]
    else:
        parts = [picture]
    squares = op("Concat", *(_scaled(part, side) for part in parts), axis=0)
    squares.shape = len(parts), side, side, 3
    return squares


def _scaled(picture: Node, side: int) -> Node:
    """An area average. A new pixel covers at least one old one, which enlarges linearly."""
    values, one = picture, np.float32(1)
    # Each pass scales the first axis, and then brings the other to the front. Plain matrices transpose
    # quickest.
    for matrix, turned in (([side, -1], [-1, 3 * side]), ([3 * side, side], [1, side, side, 3])):
        length = cast(op("Gather", op("Shape", values), integers(0)), np.float32)
        step = op("Div", length, np.float32(side))
        reach = op("Div", op("Add", op("Max", step, one), one), 2 * one)
        centres = op("Sub", op("Mul", np.arange(side, dtype=np.float32)[:, None] + 0.5, step), one / 2)
        first = op("Floor", op("Add", op("Sub", centres, reach), one))
        rows = op("Add", first, op("Range", 0 * one, op("Ceil", op("Add", reach, reach)), one))
        inside = op("Clip", rows, 0 * one, op("Sub", length, one))
        covered = op("Clip", op("Sub", reach, op("Abs", op("Sub", rows, centres))), 0 * one, one)
        covered = op("Mul", covered, cast(op("Equal", rows, inside), np.float32))
        weights = op("Unsqueeze", op("Div", covered, op("ReduceSum", covered, integers([1]))), integers([1]))
        taken = cast(op("Gather", op("Flatten", values), cast(inside, np.int64)), np.float32)
        scaled = op("Reshape", op("MatMul", weights, taken), integers(matrix))
        values = op("Reshape", op("Transpose", scaled, perm=[1, 0]), integers(turned))
    return cast(op("Round", values), np.uint8)


def _region_corners(lengths: Node, framing: Framing) -> tuple[Node, Node]:
    """As `Framing.boxes`: each region's first row and column, and those after its last."""
    starts = np.array([(region.y, region.x) for region in framing.regions], np.float64)
    ends = starts + np.array([(region.height, region.width) for region in framing.regions])
    given = cast(lengths, np.float64)
    if framing.drawn_on:
        width, height = framing.drawn_on
        scales = op("Div", given, np.array([height, width], np.float64))
        stretch = op("Div", op("ReduceMax", scales, keepdims=0), op("ReduceMin", scales, keepdims=0))
        excess = op("Sub", stretch, MOST_STRETCH)
        problem = f"the regions are for {width}x{height}, and this picture has too different a shape"
    else:
        scales = op("Div", given, given)
        excess = op("ReduceMax", op("Sub", ends.max(axis=0), given), keepdims=0)
        problem = "a region reaches outside the picture"
    # ONNX has no assertions. An index out of range fails, and the error gives the node's name.
    checked = op("Gather", op("Unsqueeze", scales, integers([0])), cast(op("Greater", excess, 0.0), np.int64))
    checked.name = problem
    first, last = (cast(op("Round", op("Mul", edges, checked)), np.int64) for edges in (starts, ends))
    last = op("Max", last, integers(1))
    return op("Min", first, op("Sub", last, integers(1))), last
