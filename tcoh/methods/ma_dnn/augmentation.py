"""Random views of images, made on the device."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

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
        shrink: The share of images that are padded by `shift` and scaled back, instead of moved.
        distort: The authors' far stronger change of colour: contrast and saturation are scaled by 0.2 to 1.8,
            brightness moves by up to ±0.25, and the result is clipped. It takes the place of `colour`.
    """

    shift: int = 2
    flip: bool = True
    rotation: float = 0.0
    colour: float = 0.2
    shrink: float = 0.0
    distort: bool = False

    def __call__(self, key: PRNGKeyArray, images: Images) -> Images:
        count, side = images.shape[:2]
        move, mirror, turn, light = jnp.split(jax.random.uniform(key, (7, count, 1)), [2, 3, 4])
        places = jnp.arange(side) + jnp.floor(move * (2 * self.shift + 1)).astype(int) - self.shift
        rows, columns = side - 1 - jnp.abs(side - 1 - jnp.abs(places))
        columns = jnp.where(self.flip & (mirror[0] < 0.5), columns[:, ::-1], columns)
        views = jax.vmap(lambda image, rows, columns: image[rows][:, columns])(images, rows, columns)
        if self.shrink:
            padded = jnp.pad(images, ((0, 0), *[(self.shift, self.shift)] * 2, (0, 0)), "reflect")
            shrunk = jax.image.resize(padded, images.shape, "linear", antialias=False)
            shrunk = jnp.where((self.flip & (mirror[0] < 0.5))[..., None, None], shrunk[:, :, ::-1], shrunk)
            chosen = jax.random.bernoulli(jax.random.fold_in(key, 1), self.shrink, (count, 1, 1, 1))
            views = jnp.where(chosen, shrunk, views)
        if self.rotation:
            views = warp(views, (2 * turn[0] - 1) * jnp.array([0, 0, self.rotation, 0]))

        contrast, saturation, brightness = 2 * light[..., None, None] - 1
        if self.distort:
            return _recoloured(views, 0.8 * contrast, 0.8 * saturation, brightness / 4).clip(0, 1)
        stretches = jnp.expm1(self.colour * contrast), jnp.expm1(self.colour * saturation)
        return _recoloured(views, *stretches, self.colour * brightness / 2)


def _recoloured(views: Images, contrast: Array, saturation: Array, brightness: Array) -> Images:
    """A change of 0 leaves the views as they are."""
    if views.shape[3] == 3:
        views += saturation * (views - views.mean(axis=3, keepdims=True))
    return views + contrast * (views - views.mean(axis=(1, 2, 3), keepdims=True)) + brightness
