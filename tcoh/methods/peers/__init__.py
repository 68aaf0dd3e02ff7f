"""Published label-free methods, for comparison. docs/methods/peers.md says where each departs from its paper.

Those named here are `name(model, variables, key, frames, labels, *, settings) -> (learner, state)`, where
`frames` and `labels` are the labelled batch. The model is a `SmallCNN` on grey frames, or a `Head` on a
backbone's features. Each makes its own targets, so its strategy is `self_taught`.
"""

from tcoh.methods.peers.replay import ma_dnn, mean_teacher
from tcoh.methods.peers.roid import roid
from tcoh.methods.peers.t3a import t3a
from tcoh.methods.peers.tent import tent

__all__ = ["ma_dnn", "mean_teacher", "roid", "t3a", "tent"]
