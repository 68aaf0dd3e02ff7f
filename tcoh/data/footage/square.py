"""Crops and scales pictures. Videos and stills share one scaler, so that they give the same pixels."""

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from tcoh.data.footage.framing import Framing
from tcoh.data.footage.source import Pixels

BACKGROUND = (128, 128, 128)  # Behind transparent pixels. Neither black nor white objects vanish on it.
AREA_AVERAGE = (
    Interpolation.AREA
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)


class Crop(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def centre_crop(width: int, height: int, pixel_aspect: Fraction = Fraction(1)) -> Crop:
    """The largest central region that looks square when pixels are `pixel_aspect` times as wide as high."""
    kept_width = max(1, min(width, round(height / pixel_aspect)))
    kept_height = max(1, min(height, round(width * pixel_aspect)))
    return Crop((width - kept_width) // 2, (height - kept_height) // 2, kept_width, kept_height)


def flatten_alpha(image: Image.Image) -> Image.Image:
    rgba = image.convert("RGBA")
    flat = Image.new("RGB", image.size, BACKGROUND)
    flat.paste(rgba, mask=rgba)
    return flat


def preview_of(image: Image.Image, longest: int) -> Pixels:
    (small := image.copy()).thumbnail((longest, longest))
    return np.asarray(small)


class Cut(NamedTuple):
    """What a framing takes from one picture. The fields are those of a `Frame`."""

    pixels: Pixels
    region: str
    shape: tuple[int, int]
    preview: Pixels | None = None


class Scaler:
    """Area-averages pictures to RGB squares, keeping FFmpeg's filter tables from one to the next."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._reformatter = VideoReformatter()

    def scale_frame(self, frame: av.VideoFrame) -> Pixels:
        """Honours the frame's colour matrix and range."""
        scaled = self._reformatter.reformat(
            frame, self.size, self.size, "rgb24", interpolation=AREA_AVERAGE, threads=1
        )
        return np.array(scaled.to_ndarray(), dtype=np.uint8, order="C")

    def scale_image(self, image: Image.Image) -> Pixels:
        return self.scale_frame(av.VideoFrame.from_ndarray(np.asarray(image), format="rgb24"))

    def cut(self, image: Image.Image, framing: Framing, name: str) -> list[Cut]:
        """The parts of an upright RGB picture. Errors call it `name`."""
        boxes: list[tuple[str, int, int, int, int]] = [("", 0, 0, *image.size)]
        if framing.regions:
            boxes = list(framing.boxes(*image.size, name))
        elif not framing.whole:
            boxes = [("", *centre_crop(*image.size))]
        preview = preview_of(image, framing.preview) if framing.preview else None
        return [
            Cut(self.scale_image(image.crop((x, y, x + width, y + height))), region, image.size, preview)
            for region, x, y, width, height in boxes
        ]
