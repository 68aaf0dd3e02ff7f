"""A small convolutional network with batch norm, for grey 32×32 frames."""

import chex
import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from tcoh.models.layers import Maps, convolve, max_pool

Images = Float[Array, "time 32 32"]


class SmallCNN(nn.Module):
    """Three convolutions and two dense layers: 1.5 million multiply-adds a frame at the default sizes.

    With `train=True` it normalises by the batch's statistics, and `batch_stats` must be mutable.

    Attributes:
        classes: The number of logits.
        channels: Of the first convolution. The second has twice as many, the third four times.
        hidden: The size of the embedding.
    """

    classes: int
    channels: int = 16
    hidden: int = 128

    def setup(self) -> None:
        self.blocks = [
            _Block(self.channels, size=6, stride=2),  # 14×14
            _Block(2 * self.channels, size=3, pool=True),  # 6×6
            _Block(4 * self.channels, size=3, padding=1, pool=True),  # 3×3
        ]
        self.dense = nn.Dense(self.hidden, use_bias=False)
        self.norm = nn.BatchNorm(momentum=0.9)
        self.head = nn.Dense(self.classes)

    def __call__(self, images: Images, *, train: bool = False) -> Float[Array, "time classes"]:
        """The logits."""
        return self.head(self.embedding(images, train=train))

    def embedding(self, images: Images, *, train: bool = False) -> Float[Array, "time hidden"]:
        """What the last layer reads."""
        hidden = self.dense(self.features(images, train=train))
        return nn.relu(self.norm(hidden, use_running_average=not train))

    def features(self, images: Images, *, train: bool = False) -> Float[Array, "time feature"]:
        """The last pooled map, flattened: 36 × `channels` numbers."""
        chex.assert_shape(images, (None, 32, 32))
        maps = jnp.asarray(images)[..., None] - 0.5
        for block in self.blocks:
            maps = block(maps, train)
        return maps.reshape(len(maps), -1)


class _Block(nn.Module):
    """Convolution, optional pooling, batch norm, ReLU. Pooling first leaves less to normalise."""

    channels: int
    size: int
    stride: int = 1
    padding: int = 0
    pool: bool = False

    @nn.compact
    def __call__(self, maps: Maps, train: bool) -> Maps:
        shape = (self.size, self.size, maps.shape[-1], self.channels)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        margin = (self.padding, self.padding)
        maps = convolve(jnp.pad(maps, ((0, 0), margin, margin, (0, 0))), kernel, self.stride)
        maps = max_pool(maps) if self.pool else maps
        norm = nn.BatchNorm(use_running_average=not train, momentum=0.9, name="norm")
        return nn.relu(norm(maps.reshape(-1, self.channels))).reshape(maps.shape)
