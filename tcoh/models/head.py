"""A small classifier on a frozen backbone's features, with the layers that the peers tune."""

import flax.linen as nn
from jaxtyping import Array, Float

from tcoh.models.convnet import Activations

Features = Float[Array, "time feature"]


class Head(nn.Module):
    """A hidden layer with batch norm, and a linear one. It has `SmallCNN`'s methods.

    Attributes:
        classes: The number of logits.
        hidden: The size of the embedding.
    """

    classes: int
    hidden: int = 128

    def setup(self) -> None:
        # Weights that start small end in the span of the labelled features, and pass little of a new place.
        self.dense = nn.Dense(self.hidden, use_bias=False, kernel_init=nn.initializers.normal(1e-3))
        self.norm = nn.BatchNorm(momentum=0.9)
        self.head = nn.Dense(self.classes)

    def __call__(self, features: Features, *, train: bool = False) -> Float[Array, "time classes"]:
        """The logits."""
        return self.head(self.embedding(features, train=train))

    def embedding(self, features: Features, *, train: bool = False) -> Float[Array, "time hidden"]:
        """What the last layer reads."""
        return nn.relu(self.norm(self.dense(features), use_running_average=not train))


class NoisyHead(nn.Module):
    """A `Head` in `ConvNet13`'s place, with its settings. Dropout of inputs stands in for augmentation."""

    classes: int
    features: int = 128
    dropout: float = 0.5

    @nn.compact
    def __call__(self, inputs: Features, *, train: bool = False) -> Activations:
        layers = Head(self.classes, self.features)
        hidden = layers.embedding(nn.Dropout(self.dropout, deterministic=not train)(inputs), train=train)
        return Activations(layers.head(hidden), hidden)
