"""What the commands for one's own footage share: flags, progress, models and CSV rows."""

from __future__ import annotations

import contextlib
import datetime
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags
from tqdm import tqdm

from tcoh.errors import InputError
from tcoh.report.text import csv_line
from tcoh.storage import check_writable, user_path

if TYPE_CHECKING:  # These load JAX, which --help should not wait for.
    import numpy as np

    from tcoh.classifier.model import VideoModel
    from tcoh.classifier.model_output import ModelOutput
    from tcoh.classifier.readings import Reading
    from tcoh.classifier.stream import Shot
    from tcoh.data.footage import Frame

COLUMNS = ("source", "frame", "seconds", "label", "confidence")
_MOST_NAMED = 3


def footage_flags(*, learns: bool) -> flags.FlagValues:
    """A command's flags, starting with --fps."""
    given = flags.FlagValues()
    default = "learn from 10 a second, and from more where the picture changes" if learns else "all"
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


def define_unknown(given: flags.FlagValues) -> None:
    flags.DEFINE_bool("unknown", False, "Gives no class to an empty or unfamiliar frame.", flag_values=given)


def say(message: str) -> None:
    """Messages go to standard error, which leaves standard output to the results."""
    tqdm.write(message, file=sys.stderr)


def some_of(names: Sequence[str], separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    more = [f"and {len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return separator.join([*names[:_MOST_NAMED], *more])


@contextlib.contextmanager
def summing_skips() -> Iterator[Callable[[str], None]]:
    """Gives an `on_skip`, and then says in one line what it was told."""
    names: list[str] = []
    try:
        yield names.append
    finally:
        if names:
            count = f"{len(names):,} entries, " * (len(names) > 1)
            say(f"Skipped {count}{some_of(names)}: not a video or an image in a place where one is expected.")


def now() -> str:
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")


def progress(shots: Iterable[Shot]) -> Iterable[Shot]:
    return tqdm(shots, unit=" frames", leave=False, disable=None)


def open_model(name: str, *, history: bool = False) -> VideoModel:
    from tcoh.classifier.model_file import load_model

    cache_compilations()
    return load_model(user_path(name), history=history)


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

    from tcoh.data.files.download import cache_dir

    with contextlib.suppress(OSError):  # A read-only home folder only costs time.
        if jax.config.values["jax_compilation_cache_dir"] is None:
            (folder := cache_dir() / "compiled").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def read_inputs(
    model: VideoModel, inputs: Sequence[str], fps: float | None, *, unknown: bool
) -> Iterator[Reading]:
    """A reading of each frame in the files and folders that the user named."""
    from tcoh.classifier.readings import read_all
    from tcoh.classifier.stream import encode_shots, read_shots
    from tcoh.data.footage import find_sources

    with summing_skips() as on_skip:
        shots = read_shots(find_sources(inputs, on_skip=on_skip), model.size, fps, framing=model.framing)
    return read_all(
        model, encode_shots(shots if sys.stdout.isatty() else progress(shots), model.encoder), unknown=unknown
    )


def csv_output(columns: Sequence[str]) -> Callable[[Iterable[object]], object]:
    """Prints the header, and returns the function that prints a row."""
    sys.stdout.write(csv_line(columns))
    return lambda row: sys.stdout.write(csv_line(row))


def with_region(columns: Sequence[str], model: VideoModel) -> list[str]:
    """A model with regions adds a last column."""
    return [*columns, *["region"] * bool(model.framing.regions)]


def prediction_row(frame: Frame, beliefs: np.ndarray, classes: Sequence[str], *more: object) -> list[object]:
    """The cells of `COLUMNS`, then `more`, then any region. "No class" is an empty label."""
    label, confidence = [*classes, ""][beliefs.argmax()], round(float(beliefs.max()), 4)
    return [frame.name, frame.index, seconds_cell(frame), label, confidence, *more, *region_cell(frame)]


def region_cell(frame: Frame) -> list[str]:
    return [frame.region] * bool(frame.region)


def seconds_cell(frame: Frame) -> float | None:
    return None if frame.seconds is None else round(frame.seconds, 3)
