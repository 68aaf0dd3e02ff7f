"""Where footage comes from, and what reading it gives."""

import dataclasses
import enum
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcoh.errors import InputError

Pixels = NDArray[np.uint8]
OnDamage = Callable[[InputError], object]


class SourceKind(enum.StrEnum):
    VIDEO = "video"
    FRAME_FOLDER = "frame folder"
    STILL = "still"
    LIVE = "live"


@dataclasses.dataclass(frozen=True)
class Source:
    """One sequence of frames."""

    name: str  # For display: the path as the user spelt it.
    kind: SourceKind
    paths: tuple[Path, ...]  # In frame order. Empty for standard input and for `camera:N`.
    span: tuple[float, float] | None = None  # Only from this second up to that one. An image counts as one.
    region: str = ""  # Only this one of a model's regions.
    cited: str = ""  # The file and line that gave the span.
    pictures: tuple[Pixels, ...] = dataclasses.field(
        default=(), compare=False, repr=False
    )  # In place of paths.


class Frame(NamedTuple):
    pixels: Pixels  # RGB, [size, size, 3].
    # Position in the source from 0, counting the frames that thinning drops. It shadows `tuple.index`.
    index: int  # type: ignore[assignment]
    seconds: float | None  # Since the first frame; None for an image that does not say when it was taken.
    name: str  # The file that the frame came from.
    region: str = ""
    shape: tuple[int, int] = (0, 0)  # The width and height of the upright picture.
    preview: Pixels | None = None  # All of that picture, if the framing asks for it.
    repeats: bool = False  # Whether it was passed over, and has the pixels of an earlier frame.


def name_inside(folder: str, entry: str) -> str:
    """Joins two names, keeping the user's spelling of the first, which `Path` would tidy."""
    return os.path.join(folder, entry)  # noqa: PTH118
