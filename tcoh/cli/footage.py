"""What the commands for one's own footage share: flags, progress, CSV rows and reports."""

from __future__ import annotations

import collections
import contextlib
import csv
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags
from tqdm import tqdm

from tcoh.errors import InputError
from tcoh.report.text import spreadsheet_safe
from tcoh.storage import check_writable, user_path

if TYPE_CHECKING:  # These load JAX, which --help should not wait for.
    import numpy as np

    from tcoh.data.footage import Frame
    from tcoh.video.model import VideoModel
    from tcoh.video.readings import Reading
    from tcoh.video.stream import Shot
    from tcoh.video.training import Tally

COLUMNS = ("source", "frame", "seconds", "label", "confidence")
_MOST_LISTED = 12
_MOSTLY_SKIPPED = """Most frames were skipped. They must be in time order, so name a folder of frames, not
each file in it. Also check that no labelled clip is in two classes."""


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
    flags.DEFINE_string("strategy", "sst_m", "A label-free strategy. Default: sst_m.", flag_values=given)


def define_unknown(given: flags.FlagValues) -> None:
    flags.DEFINE_bool("unknown", False, "Gives no class to an empty or unfamiliar frame.", flag_values=given)


def say(message: str) -> None:
    """Messages go to standard error, which leaves standard output to the results."""
    tqdm.write(message, file=sys.stderr)


def report_skip(name: str) -> None:
    say(f"Skipped {name}: not a video or an image in a place where one is expected.")


def progress(shots: Iterable[Shot]) -> Iterable[Shot]:
    return tqdm(shots, unit=" frames", leave=False, disable=None)


def open_model(name: str) -> VideoModel:
    from tcoh.video.model import load_model

    cache_compilations()
    return load_model(user_path(name))


def model_output(name: str) -> Path:
    from tcoh.video.model import check_model_path

    check_model_path(path := user_path(name))
    return path


def picture_output(flag: str, name: str) -> Path:
    """The suffix keeps a slip of the hand from replacing a model or a video."""
    if (path := user_path(name)).suffix.lower() != ".png":
        raise InputError(f"--{flag}={name} must end in .png")
    check_writable(path)
    return path


def cache_compilations() -> None:
    """Lets a later command skip the compiling, unless JAX has been given a cache already."""
    import jax

    from tcoh.data.download import cache_dir

    with contextlib.suppress(OSError):  # A read-only home folder only costs time.
        if jax.config.values["jax_compilation_cache_dir"] is None:
            (folder := cache_dir() / "compiled").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def read_inputs(
    model: VideoModel, inputs: Sequence[str], fps: float | None, *, unknown: bool
) -> Iterator[Reading]:
    """A reading of each frame in the files and folders that the user named."""
    from tcoh.data.footage import find_sources
    from tcoh.video.readings import read_all
    from tcoh.video.stream import encode_shots, read_shots

    shots = read_shots(find_sources(inputs, on_skip=report_skip), model.encoder.size, fps)
    return read_all(
        model, encode_shots(shots if sys.stdout.isatty() else progress(shots), model.encoder), unknown=unknown
    )


def csv_output(columns: Sequence[str]) -> Callable[[Iterable[object]], object]:
    """Prints the header, and returns the function that prints a row."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    return lambda row: writer.writerow(map(spreadsheet_safe, row))


def prediction_row(frame: Frame, beliefs: np.ndarray, classes: Sequence[str]) -> list[object]:
    """The cells of `COLUMNS`. "No class" is an empty label."""
    label = [*classes, ""][beliefs.argmax()]
    return [frame.name, frame.index, seconds_cell(frame), label, round(float(beliefs.max()), 4)]


def seconds_cell(frame: Frame) -> float | None:
    return None if frame.seconds is None else round(frame.seconds, 3)


def listing(counts: collections.Counter[str]) -> str:
    """The largest counts by name."""
    named = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(_MOST_LISTED))
    return named + (f", and {len(counts) - _MOST_LISTED} more classes" if len(counts) > _MOST_LISTED else "")


def tally_report(tally: Tally) -> str:
    """What was learned, what was skipped, and what the guard did."""
    taken_back = ", ".join(f"{count:,} frames for {verdict}" for verdict, count in tally.taken_back.items())
    lines = [
        f"Read {tally.read:,} frames, and found {tally.cuts:,} cuts.",
        f"Learned from {tally.learned.total():,}"
        + (f": {listing(tally.learned)}." if tally.learned else "."),
        f"Undecided: {tally.undecided:,}."
        + bool(tally.undecided) * " Later footage may decide them, and `tcoh undecided` lists them.",
        f"Skipped: {tally.thinned:,} like the frame before, {tally.bare:,} empty, "
        f"{tally.skipped:,} of no use to the strategy.",
        f"The guard stepped in, and took back {taken_back}." if taken_back else "The guard did not step in.",
    ]
    if 2 * tally.skipped > tally.read:
        lines.append(_MOSTLY_SKIPPED)
    return "\n".join(lines)
