"""Shows a backbone some frames again in another light, to learn which changes of its output mean nothing."""

import hashlib
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageFilter

from tcoh.data.footage.source import Pixels
from tcoh.features.cache import encode_all
from tcoh.features.encoder import Encoder


class Variations(NamedTuple):
    """What relighting did to the embeddings of some frames."""

    # The relit frame's embedding less the frame's own, in float16.
    changes: Float[np.ndarray, "variation feature"]
    # Drawn from the frame's pixels. The lowest are kept, so the order of the footage has no say.
    ranks: Float[np.ndarray, " variation"]


class Quota(NamedTuple):
    """How many variations a model keeps, and how many a frame gives at most, on average."""

    most: int
    per_frame: float


LABELLED, UNLABELLED = Quota(64, 4), Quota(192, 0.5)


class Relit(NamedTuple):
    """The variations of a model's labelled frames, and those of its unlabelled ones."""

    labelled: Variations
    unlabelled: Variations


def never_relit(encoder: Encoder) -> Relit:
    none = Variations(np.zeros((0, encoder.backbone.width), np.float16), np.zeros(0))
    return Relit(none, none)


def relit(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """As at another hour: grey or tinted, with another gamma, exposure, slope of light, focus and noise."""
    side = len(pixels)
    left, top, right, bottom = rng.uniform(0, 0.06 * side, 4)
    box = (left, top, side - right, side - bottom)
    nudged = Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, box)
    image = np.asarray(nudged.filter(ImageFilter.GaussianBlur(rng.uniform(0, side / 112)))) / 255
    if rng.random() < 0.5:
        image = (image @ [0.299, 0.587, 0.114])[..., None].repeat(3, axis=2)
    else:
        image = image * np.exp(rng.normal(0, 0.1, 3))
    down, across = rng.normal(0, 0.25, (2, 1)) * np.linspace(-1, 1, side)
    light = np.exp(rng.normal(-0.1, 0.3) + down[:, None, None] + across[:, None])
    image = 255 * light * image ** np.exp(rng.normal(0, 0.35))
    return (image + rng.normal(0, rng.uniform(0, 6), (side, side, 1))).clip(0, 255).round().astype(np.uint8)


def varied(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Turned a little, cropped by up to a quarter, and in another light. It is never mirrored."""
    size = len(pixels)
    side = rng.uniform(0.75, 1) * size
    left, top = rng.uniform(0, size - side, 2)
    turned = Image.fromarray(pixels).rotate(rng.normal(0, 4), Image.Resampling.BILINEAR)
    box = left, top, left + side, top + side
    return relit(np.asarray(turned.resize((size, size), Image.Resampling.BILINEAR, box)), rng)


class Relighter:
    """Chooses frames as they go by, and encodes the chosen ones once, at the end."""

    def __init__(self, encoder: Encoder, kept: Variations, quota: Quota) -> None:
        self._encoder, self._kept, self._quota = encoder, kept, quota
        self._chosen: dict[float, tuple[Pixels, np.ndarray] | None] = dict.fromkeys(kept.ranks.tolist())

    def offer(self, pixels: Pixels, embedding: np.ndarray) -> None:
        first = int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:6]) / 2**48
        for rank in np.arange(first, self._quota.per_frame).tolist():
            self._chosen.setdefault(rank, (pixels, embedding.copy()))
        while len(self._chosen) > self._quota.most:
            del self._chosen[max(self._chosen)]

    def variations(self) -> Variations:
        self._chosen = {rank: self._chosen[rank] for rank in sorted(self._chosen)[: self._quota.most]}
        new = {rank: frame for rank, frame in self._chosen.items() if frame}

        def picture(rank: float) -> Pixels:
            return relit(new[rank][0], np.random.default_rng(int(rank * 2**48)))

        changes = dict(zip(self._kept.ranks.tolist(), self._kept.changes, strict=True))
        changes |= {rank: after - new[rank][1] for rank, after in encode_all(new, picture, self._encoder)}
        self._chosen = dict.fromkeys(self._chosen)
        if new:
            rows = np.array([changes[rank] for rank in self._chosen], np.float16)
            self._kept = Variations(rows, np.array(list(self._chosen)))
        return self._kept
