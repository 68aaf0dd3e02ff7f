"""What `Scaler.cut` does to a picture, as a graph. JAX cannot trace it, as the picture has any size."""

import numpy as np

from tcoh.classifier.export_scaling import scaled
from tcoh.data.footage import Framing
from tcoh.data.footage.framing import SAME_SHAPE
from tcoh.graphs.nodes import Node, cast, integers, op


def squares_of(image: Node, framing: Framing, side: int) -> Node:
    """From bytes [1, height, width, 3] to bytes [regions or 1, side, side, 3]."""
    picture = op("Squeeze", image, integers([0]))
    lengths = op("Shape", picture, end=2)
    if framing.regions:
        starts, ends = _region_corners(lengths, framing)
        rows = map(integers, range(len(framing.regions)))
        parts = [op("Slice", picture, op("Gather", starts, row), op("Gather", ends, row)) for row in rows]
    elif framing.whole:
        parts = [picture]
    else:
        shorter = op("ReduceMin", lengths)
        start = op("Div", op("Sub", lengths, shorter), integers(2))
        parts = [op("Slice", picture, start, op("Add", start, shorter))]
    stacked = op("Concat", *(scaled(part, side) for part in parts), axis=0)
    shape = len(parts), side, side, 3
    squares = op("Reshape", stacked, integers(shape))
    squares.shape = shape
    return squares


def _region_corners(lengths: Node, framing: Framing) -> tuple[Node, Node]:
    """As `Framing.boxes`: each region's first row and column, and those after its last."""
    starts = np.array([(each.y, each.x) for each in framing.regions], np.float64)
    ends = starts + np.array([(each.height, each.width) for each in framing.regions])
    given = cast(lengths, np.float64)
    if framing.drawn_on:
        width, height = framing.drawn_on
        scales = op("Div", given, np.array([height, width], np.float64))
        stretch = op("Div", op("Gather", scales, integers(1)), op("Gather", scales, integers(0)))
        excess = op("Sub", op("Abs", op("Sub", stretch, 1.0)), SAME_SHAPE)
        problem = f"the regions are for {width}x{height} or any other size of that shape"
    else:
        scales = op("Div", given, given)
        excess = op("ReduceMax", op("Sub", ends.max(axis=0), given), keepdims=0)
        problem = "a region reaches outside the picture"
    # ONNX has no assertions. An index out of range fails, and the error gives the node's name.
    checked = op("Gather", op("Unsqueeze", scales, integers([0])), cast(op("Greater", excess, 0.0), np.int64))
    checked.name = problem
    first, last = (cast(op("Round", op("Mul", each, checked)), np.int64) for each in (starts, ends))
    last = op("Max", last, integers(1))
    return op("Min", first, op("Sub", last, integers(1))), last
