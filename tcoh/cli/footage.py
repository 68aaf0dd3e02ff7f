"""What the commands for one's own footage share: flags, progress, models and CSV rows."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags
from tqdm import tqdm

from tcoh.errors import InputError
from tcoh.report.text import csv_line
from tcoh.storage import cache_dir, check_writable, user_path

if TYPE_CHECKING:  # These load JAX, which --help should not wait for.
    from tcoh.classifier.api import Model
    from tcoh.classifier.model import VideoModel
    from tcoh.classifier.model_output import ModelOutput
    from tcoh.classifier.predictions import Prediction
    from tcoh.data.footage import Frame

COLUMNS = ("source", "frame", "seconds", "label", "confidence")


def footage_flags(*, learns: bool) -> flags.FlagValues:
    """A command's flags, starting with --fps."""
    given = flags.FlagValues()
    default = "learn from as many as the changes of the picture call for" if learns else "all"
    flags.DEFINE_float(
        "fps", None, f"Video frames to use each second, or 0 for all. Default: {default}.", flag_values=given
    )
    flags.register_validator(
        "fps", lambda fps: fps is None or 0 <= fps <= 1000, "must be from 0 to 1000", flag_values=given
    )
    return given


def define_strategy(given: flags.FlagValues) -> None:
    purpose = (
        "sst_p, or a label-free strategy on SST-M's memory. Default: sst_p, or sst_m if there is a memory."
    )
    flags.DEFINE_string("strategy", None, purpose, flag_values=given)


def define_regions(given: flags.FlagValues, note: str) -> None:
    purpose = f"Where to look, as NAME:x,y,w,h in pixels. Repeat it for each region. {note}"
    flags.DEFINE_multi_string("region", [], purpose, flag_values=given)


def define_backbone(given: flags.FlagValues) -> None:
    purpose = (
        "auto (the default) blends dinov2-small, an 88 MB download, with histograms. Or name one of the two, "
        "gradients, which ignores colour, or siglip, which is strong, slow and 813 MB."
    )
    flags.DEFINE_string("backbone", "auto", purpose, flag_values=given)


def define_unknown(given: flags.FlagValues) -> None:
    flags.DEFINE_bool("unknown", False, "Gives no class to an empty or unfamiliar frame.", flag_values=given)


def say(message: str) -> None:
    """Messages go to standard error, which leaves standard output to the results."""
    tqdm.write(message, file=sys.stderr)


def open_model(name: str, *, history: bool = False) -> VideoModel:
    from tcoh.classifier.model_file import load_model

    cache_compilations()
    return load_model(user_path(name), history=history)


def load(name: str, *, history: bool = False, rows: bool = False) -> Model:
    """A command that prints `rows` to a terminal shows no progress between them."""
    from tcoh.classifier.api import Model

    return Model(open_model(name, history=history), verbose=True, bars=not (rows and sys.stdout.isatty()))


def model_output(name: str) -> contextlib.AbstractContextManager[ModelOutput]:
    from tcoh.classifier.model_output import claim_model

    return claim_model(user_path(name))


def picture_output(flag: str, name: str) -> Path:
    """The suffix keeps a slip of the hand from replacing a model or a video."""
    if (path := user_path(name)).suffix.lower() != ".png":
        raise InputError(f"--{flag}={name} must end in .png")
    check_writable(path)
    return path


def cache_compilations() -> None:
    """Lets a later command skip the compiling, unless JAX has been given a cache already."""
    import jax

    with contextlib.suppress(OSError):  # A read-only home folder only costs time.
        if jax.config.values["jax_compilation_cache_dir"] is None:
            (folder := cache_dir() / "compiled").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def csv_output(columns: Sequence[str]) -> Callable[[Iterable[object]], object]:
    """Prints the header, and returns the function that prints a row."""
    sys.stdout.write(csv_line(columns))
    return lambda row: sys.stdout.write(csv_line(row))


def with_region(columns: Sequence[str], model: VideoModel) -> list[str]:
    """A model with regions adds a last column."""
    return [*columns, *["region"] * bool(model.framing.named)]


def row_of(found: Prediction, *more: object) -> list[object]:
    """The cells of `COLUMNS`, then `more`, then any region."""
    cells = (found.source, found.frame, rounded(found.seconds), found.label, round(found.confidence, 4))
    return [*cells, *more, *[found.region] * bool(found.region)]


def region_cell(frame: Frame) -> list[str]:
    return [frame.region] * bool(frame.region)


def seconds_cell(frame: Frame) -> float | None:
    return rounded(frame.seconds)


def rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)
