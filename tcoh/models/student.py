"""The small network that a model teaches: MobileNetV3-Small, read out in the middle and at the end."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tcoh.core.arrays import unit
from tcoh.models.mobilenet import Maps, MobileNet, channel_means

Rows = Float[Array, "batch feature"]

SIDE = 112
FROZEN = 9  # The layers of its trunk, which give 7×7 cells. The rest are its tail, and are tuned.
AXES, DAMPED_AXES = 255, 128
_WEIGHTS = {"layout": 1.5, "gist": 1.0}
_LOWEST = -0.375  # Of a hard swish.
_SHARPNESS = 10


def views_of(middle: Maps, gist: Rows) -> dict[str, Rows]:
    """Where things are, as 3×3 overlapping parts of the trunk's cells, and what the tail makes of them."""
    window = np.float32(abs(np.arange(7) - np.arange(1, 7, 2)[:, None]) <= 1) / 3
    layout = np.kron(window, window) @ middle.reshape(len(middle), 49, -1).transpose(1, 0, 2).reshape(49, -1)
    layout = layout.reshape(9, len(middle), -1).transpose(1, 0, 2).reshape(len(middle), -1)
    return {"layout": unit(layout), "gist": unit(jnp.sqrt(jnp.maximum(gist - _LOWEST, 0)))}


def gist_of(maps: Maps) -> Rows:
    return channel_means(maps).reshape(len(maps), -1)


class TailClassifier(nn.Module):
    """The tail, as it is trained: from the trunk's maps to logits."""

    outputs: int

    @nn.compact
    def __call__(self, middle: Maps) -> Rows:
        gist = gist_of(MobileNet(start=FROZEN, name="tail")(middle.astype(jnp.float32)))
        return _SHARPNESS * nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name="head")(unit(gist))


class Whitening(nn.Module):
    """Each view less its centre, and less a share of it along each of some axes. The result has length 1."""

    @nn.compact
    def __call__(self, views: dict[str, Rows]) -> Rows:
        parts = []
        for name, weight in _WEIGHTS.items():
            width = views[name].shape[1]
            centred = views[name] - self.param(f"{name}_centre", nn.initializers.zeros, (width,))
            axes = self.param(f"{name}_axes", nn.initializers.zeros, (DAMPED_AXES, width))
            shares = self.param(f"{name}_shares", nn.initializers.zeros, (DAMPED_AXES,))
            parts.append(weight * unit(centred - (centred @ axes.T * shares) @ axes))
        return unit(jnp.hstack(parts))


class Student(nn.Module):
    """Maps normalised RGB images to vectors of length 1.

    They lie along the main axes of the footage. The last number is the length of what those leave out, so a
    new scene is far from all the old ones.
    """

    @nn.compact
    def __call__(self, images: Maps) -> Rows:
        middle = MobileNet(stop=FROZEN, name="trunk")(images)
        gist = gist_of(MobileNet(start=FROZEN, name="tail")(middle))
        points = Whitening(name="whitening")(views_of(middle, gist))
        along = points @ self.param("axes", nn.initializers.zeros, (points.shape[1], AXES))
        return jnp.hstack([along, jnp.sqrt(jnp.maximum(1 - (along**2).sum(axis=1, keepdims=True), 1e-4))])
