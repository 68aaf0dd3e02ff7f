"""What the commands for one's own footage share: flags, progress, models and CSV rows."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from tcoh.cli.arguments import Flag
from tcoh.errors import InputError, some_of
from tcoh.io.compilations import cache_compilations
from tcoh.io.storage import check_writable, user_path
from tcoh.io.text import csv_line

if TYPE_CHECKING:  # These load JAX, which --help should not wait for.
    from tcoh.classifier.api import Model
    from tcoh.classifier.files.output import ModelOutput
    from tcoh.classifier.model import VideoModel
    from tcoh.classifier.predictions import Prediction
    from tcoh.data.footage.source import OnDamage

COLUMNS = ("source", "frame", "seconds", "label", "confidence")
LEARNED_THE_REST = "The model has learned from all the rest, and is saved."
_MOST_DAMAGE = 20  # Files that are named.

_FPS = "Video frames to use each second, or 0 for all. Default: "
FPS = {"fps": Flag(f"{_FPS}all.", None, 0, 1000, float)}
LEARNING_FPS = {
    "fps": Flag(f"{_FPS}learn from as many as the changes of the picture call for.", None, 0, 1000, float)
}
OUT = {"out": Flag("The model file to write.", required=True)}
OUT_OR_MODEL = {"out": Flag("The model file to write. Default: MODEL.")}
BACKBONE = {
    "backbone": Flag(
        "auto (the usual one) blends dinov2-small, an 88 MB download, with histograms. Or name one of the "
        "two; gradients, which ignores colour; siglip; a DINOv2, SigLIP or MobileNet on Hugging Face, "
        "such as facebook/dinov2-base+histograms; FILE.onnx; or package.module:name.",
        "auto",
    ),
    "weights": Flag("The backbone's safetensors file, instead of a download."),
}
REGIONS = "Where to look, as NAME:x,y,w,h in pixels. Repeat it for each region."
UNKNOWN = "Gives no class to an empty or unfamiliar frame."


def say(message: str) -> None:
    """Messages go to standard error, which leaves standard output to the results."""
    tqdm.write(message, file=sys.stderr)


def open_model(name: str, *, history: bool = False, unfinished: bool = False) -> VideoModel:
    from tcoh.classifier.files.container import load_model

    cache_compilations()
    return load_model(user_path(name), history=history, unfinished=unfinished)


def load(name: str, *, history: bool = False, rows: bool = False, on_damage: OnDamage | None = None) -> Model:
    """A command that prints `rows` to a terminal shows no progress between them."""
    from tcoh.classifier.api import Model

    bars = not (rows and sys.stdout.isatty())
    return Model(open_model(name, history=history), verbose=True, bars=bars, on_damage=on_damage)


@contextlib.contextmanager
def past_damage(outcome: str) -> Iterator[OnDamage]:
    """Gives an `on_damage`. If that was called, it ends with an error that says the `outcome`."""
    damage: dict[str, None] = {}
    try:
        yield lambda error: damage.setdefault(str(error))
    except InputError as error:
        raise InputError(some_of([str(error), *damage], "\n")) from error
    if damage:
        listed = some_of(list(damage), "\n", _MOST_DAMAGE)
        raise InputError(f"{len(damage):,} of the files could not be read to the end. {outcome}\n{listed}")


def model_output(name: str) -> contextlib.AbstractContextManager[ModelOutput]:
    from tcoh.classifier.files.output import claim_model

    return claim_model(user_path(name))


def picture_output(flag: str, name: str) -> Path:
    """The suffix keeps a slip of the hand from replacing a model or a video."""
    if (path := user_path(name)).suffix.lower() != ".png":
        raise InputError(f"--{flag}={name} must end in .png")
    check_writable(path)
    return path


def print_csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    sys.stdout.writelines(map(csv_line, itertools.chain([columns], rows)))


def with_region(columns: Sequence[str], model: VideoModel) -> list[str]:
    """A model with regions adds a last column."""
    return [*columns, *["region"] * bool(model.framing.named)]


def row_of(found: Prediction, *more: object) -> list[object]:
    """The cells of `COLUMNS`, then `more`, then any region."""
    cells = (found.source, found.frame, rounded(found.seconds), found.label, round(found.confidence, 4))
    return [*cells, *more, *[found.region] * bool(found.region)]


def rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)
