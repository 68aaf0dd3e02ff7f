"""Published label-free methods, for comparison. docs/peers.md says where each departs from its paper.

Each is `name(model, variables, key, images, labels, *, settings) -> (learner, state)`, where `images` and
`labels` are the labelled batch. A peer makes its own targets: `update` is its whole pass over a flow, and
ignores the desired outputs.
"""

from tcoh.methods.peers.ma_dnn import ma_dnn
from tcoh.methods.peers.mean_teacher import mean_teacher
from tcoh.methods.peers.t3a import t3a
from tcoh.methods.peers.tent import tent

__all__ = ["ma_dnn", "mean_teacher", "t3a", "tent"]
