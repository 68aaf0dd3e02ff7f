"""Reads image files."""

import functools
import io
import math
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin, UnidentifiedImageError

from tcoh.data.footage.framing import CENTRE, Framing
from tcoh.data.footage.source import Frame, OnDamage, Pixels, Source, SourceKind, name_inside
from tcoh.data.footage.square import Scaler, flatten_alpha
from tcoh.data.footage.timestamps import time_taken
from tcoh.errors import InputError

MAX_IMAGE_PIXELS = 80_000_000
MAX_JPEG_PIXELS = 250_000_000  # Higher, because a JPEG can be decoded at an eighth of its size.
_DRAFT_OVERSAMPLING = 4  # A reduced JPEG keeps this many pixels a side for each one of the output.
_TAKEN = "taken"  # In the `info` of a decoded image.
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "PPM", "GIF")

pillow_heif.register_heif_opener()


def read_stills(
    source: Source, *, size: int, framing: Framing, on_damage: OnDamage | None, every: int = 1
) -> Generator[Frame, None, None]:
    scaler, (start, end) = Scaler(size), source.span or (0, math.inf)
    first: float | None = None  # When the first image that says so was taken.
    for index in range(math.ceil(start), math.ceil(min(end, len(source.pictures or source.paths))), every):
        name = source.name
        if source.kind is SourceKind.FRAME_FOLDER and source.paths:
            name = name_inside(source.name, source.paths[index].name)
        try:
            image = (
                Image.fromarray(source.pictures[index])
                if source.pictures
                else decode_image(
                    source.paths[index], name, None if framing.regions else max(size, framing.preview)
                )
            )
        except InputError as error:
            if not on_damage:
                raise
            on_damage(error)
            continue
        taken = image.info.get(_TAKEN) if source.kind is SourceKind.FRAME_FOLDER else None
        first = taken if first is None else first
        seconds = None if taken is None or first is None else taken - first
        for cut in scaler.cut(image, framing, name or "the image"):
            yield Frame(index=index, seconds=seconds, name=name, **cut._asdict())


def read_image(stored: Path | bytes, name: str, scaler: Scaler) -> Pixels:
    """The centre square of a file, or of its content."""
    return scaler.cut(decode_image(stored, name, scaler.size), CENTRE, name)[0].pixels


def decode_image(stored: Path | bytes, name: str, size: int | None) -> Image.Image:
    """Upright and in sRGB. A JPEG that is to be scaled to `size` may be reduced. Errors call it `name`."""
    try:
        with io.BytesIO(stored) if isinstance(stored, bytes) else stored.open("rb") as file:
            image = _open_within_limits(file, name)
            if size and isinstance(image, JpegImagePlugin.JpegImageFile):
                image.draft(None, (_DRAFT_OVERSAMPLING * size,) * 2)
            image.load()
            taken = time_taken(image, Path(name).name)
            ImageOps.exif_transpose(image, in_place=True)
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{name}: the file is empty, damaged or not an image.") from error
    # Pillow's plugins and libheif report damage with all of these.
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(f"{name}: cannot read this image ({str(error).strip()}).") from error
    image = _to_srgb(image)
    image.info[_TAKEN] = taken
    return image


def _open_within_limits(file: BinaryIO, name: str) -> Image.Image:
    """Reads the header alone."""
    limits = (
        f"the limit is {MAX_JPEG_PIXELS / 1e6:g} megapixels for JPEG, {MAX_IMAGE_PIXELS / 1e6:g} otherwise"
    )
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        # Pillow's own limit is process-wide and below a 200-megapixel photo. Its JPEG class has none.
        file.seek(0)
        try:
            image = JpegImagePlugin.JpegImageFile(file)
        except SyntaxError:
            raise InputError(f"{name}: the image is too large; {limits}.") from None
    limit = MAX_JPEG_PIXELS if isinstance(image, JpegImagePlugin.JpegImageFile) else MAX_IMAGE_PIXELS
    if image.width * image.height > limit:
        raise InputError(f"{name}: {image.width}x{image.height} is too large; {limits}.")
    return image


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _grey_to_eight_bits(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode != "CMYK":
        image = image.convert("RGB")
    if profile and (transform := _srgb_transform(profile, image.mode)):
        image = transform.apply(image)
    return flatten_alpha(image) if image.mode == "RGBA" else image.convert("RGB")


def _grey_to_eight_bits(image: Image.Image) -> Image.Image:
    """Rescales 16-bit or floating-point grey, which Pillow's own conversion would clip at 255."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    levels = np.nan_to_num(values * np.float32(255 / white)).clip(0, 255).round()
    grey = Image.fromarray(levels.astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


@functools.lru_cache(maxsize=8)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is broken or describes another mode, which viewers ignore too."""
    output_mode = "RGBA" if mode == "RGBA" else "RGB"
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, output_mode)
    except ImageCms.PyCMSError:
        return None
