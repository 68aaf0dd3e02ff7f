"""Random views of images, made on the device."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from tcoh.methods.warping import Images, warp


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Each image gets its own draw of each change.

    Attributes:
        shift: The longest move along each axis, in pixels. The edges are reflected.
        flip: Whether half of the images are mirrored.
        rotation: The largest turn, in radians.
        colour: Contrast and saturation are scaled by up to exp(±colour), and brightness moves by up to
            ±colour / 2.
    """

    shift: int = 2
    flip: bool = True
    rotation: float = 0.0
    colour: float = 0.2

    def __call__(self, key: PRNGKeyArray, images: Images) -> Images:
        count, side = images.shape[:2]
        move, mirror, turn, light = jnp.split(jax.random.uniform(key, (7, count, 1)), [2, 3, 4])
        places = jnp.arange(side) + jnp.floor(move * (2 * self.shift + 1)).astype(int) - self.shift
        rows, columns = side - 1 - jnp.abs(side - 1 - jnp.abs(places))
        columns = jnp.where(self.flip & (mirror[0] < 0.5), columns[:, ::-1], columns)
        views = jax.vmap(lambda image, rows, columns: image[rows][:, columns])(images, rows, columns)
        if self.rotation:
            views = warp(views, (2 * turn[0] - 1) * jnp.array([0, 0, self.rotation, 0]))

        contrast, saturation, brightness = self.colour * (2 * light[..., None, None] - 1)
        if images.shape[3] == 3:
            views += jnp.expm1(saturation) * (views - views.mean(axis=3, keepdims=True))
        return (
            views + jnp.expm1(contrast) * (views - views.mean(axis=(1, 2, 3), keepdims=True)) + brightness / 2
        )
