"""Turns what a user hands over, such as paths, a CSV or arrays, into sources."""

import contextlib
import dataclasses
import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tcoh.data.footage import Framing, Source, SourceKind, find_labelled, find_sources, read_frames
from tcoh.data.footage.stills import upright_pixels
from tcoh.data.labels.ranges import read_ranges
from tcoh.errors import InputError, some_of
from tcoh.io.storage import user_path

Name = str | os.PathLike[str]
Footage = Name | np.ndarray | Image.Image | Sequence[Any]
Labels = Name | Mapping[str, Footage]
Say = Callable[[str], object]


class Labelled(NamedTuple):
    """Some sources, class by class, and the class of each."""

    sources: list[Source]
    labels: list[str]


def is_picture(given: object) -> bool:
    return isinstance(given, Image.Image) or (isinstance(given, np.ndarray) and given.ndim < 4)


def sources_of(footage: Footage, say: Say) -> list[Source]:
    """For a path, a picture, or a sequence of either. The pictures of a sequence are consecutive frames."""
    if isinstance(footage, str | os.PathLike) or is_picture(footage):
        footage = [footage]
    if not isinstance(footage, Sequence | np.ndarray) or isinstance(footage, bytes):
        raise InputError(
            f"expected a path, a uint8 RGB array or a list of either, not {type(footage).__name__}"
        )
    if not all(isinstance(item, str | os.PathLike) for item in footage):
        return [Source("", SourceKind.FRAME_FOLDER, (), pictures=tuple(map(_checked, footage)))]
    with _summing_skips(say) as on_skip:
        return find_sources([os.path.expanduser(name) for name in footage], on_skip=on_skip)  # noqa: PTH111


def labelled_sources(labels: Labels, framing: Framing, say: Say, *, min_classes: int = 1) -> Labelled:
    """For a folder of classes, a CSV of ranges, or a mapping from each class to its footage."""
    if isinstance(labels, Mapping):
        if not all(isinstance(name, str) and name.strip() for name in labels):
            raise InputError("the name of a class must be text, and not empty")
        found = {
            unicodedata.normalize("NFC", name): sources_of(footage, say) for name, footage in labels.items()
        }
    elif not isinstance(labels, str | os.PathLike):
        raise InputError(f"labels must be a folder, a CSV file or a dict, not {type(labels).__name__}")
    elif (path := user_path(os.fspath(labels))).exists() and not path.is_dir():
        found = read_ranges(path)
    else:
        root = os.path.expanduser(labels)  # noqa: PTH111
        with _summing_skips(say) as on_skip:
            found = find_labelled(root, min_classes=min_classes, on_skip=on_skip)
        found = {
            name: [_in_region(clip, root, framing) for clip in of_class] for name, of_class in found.items()
        }
    if empty := [name for name, of_class in found.items() if not of_class]:
        raise InputError(f"the class {empty[0]!r} has no footage")
    if len(found) < min_classes:
        where = "" if isinstance(labels, Mapping) else f"{labels}: "
        raise InputError(f"{where}expected labels of at least {min_classes} classes, and found {len(found)}.")
    sources = [source for of_class in found.values() for source in of_class]
    for source in sources:
        if source.region not in ("", *framing.names):
            known = some_of(framing.names) or "none; --region gives them"
            raise InputError(f"{source.cited}: there is no region {source.region!r}. The regions: {known}.")
    return Labelled(sources, [name for name, of_class in found.items() for _ in of_class])


def whole_sources(footage: Footage, say: Say) -> list[Source]:
    """As `sources_of`, but a file of ranges stands for all the footage that it names."""
    given: Any = [footage] if isinstance(footage, str | os.PathLike) else footage
    if not isinstance(given, Sequence) or not all(isinstance(item, str | os.PathLike) for item in given):
        return sources_of(footage, say)
    tables = [name for name in given if Path(name).suffix.lower() in (".csv", ".tsv", ".txt", ".json")]
    parts = [
        part
        for name in tables
        for ranges in read_ranges(user_path(os.fspath(name))).values()
        for part in ranges
    ]
    others = sources_of([name for name in given if name not in tables], say)
    wholes = (dataclasses.replace(source, span=None, region="", cited="") for source in [*parts, *others])
    return list({source.paths: source for source in wholes}.values())


def pinned(framing: Framing, sources: Sequence[Source]) -> Framing:
    """New regions are for pictures of the size of the first one that can be read."""
    if framing.drawn_on or not framing.regions:
        return framing
    for source in sources:
        whole = dataclasses.replace(source, span=None, region="")
        with contextlib.closing(read_frames(whole, size=16, on_damage=str, framing=framing)) as frames:
            for frame in frames:
                return framing._replace(drawn_on=frame.shape)
    return framing


def _checked(picture: Any) -> np.ndarray:
    pixels = upright_pixels(picture) if isinstance(picture, Image.Image) else picture
    if not isinstance(pixels, np.ndarray):
        raise InputError(f"an image must be a NumPy array or a Pillow image, not {type(picture).__name__}")
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(
            f"an image must be a uint8 RGB array [height, width, 3], not {pixels.dtype} {list(pixels.shape)}"
        )
    return pixels


def _in_region(source: Source, root: str, framing: Framing) -> Source:
    """What is under CLASS/REGION labels that region alone."""
    inner = Path(source.paths[0]).relative_to(root).parts[1:-1]
    name = unicodedata.normalize("NFC", inner[0]) if inner else ""
    return dataclasses.replace(source, region=name) if name in framing.names else source


@contextlib.contextmanager
def _summing_skips(say: Say) -> Iterator[Callable[[str], None]]:
    """Gives an `on_skip`, and then says in one line what it was told."""
    names: list[str] = []
    try:
        yield names.append
    finally:
        if names:
            count = f"{len(names):,} entries, " * (len(names) > 1)
            say(f"Skipped {count}{some_of(names)}: not a video or an image in a place where one is expected.")
