"""Reads every image under a folder or in an archive, by the same rules as footage."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from tcoh.data.files import archives
from tcoh.data.footage import SourceKind, discover
from tcoh.data.resize import FRAME_SIZE
from tcoh.data.stills import Pixels
from tcoh.errors import InputError

Parts = tuple[str, ...]


class Tree(NamedTuple):
    """Images in natural order, the relative path of each, and all folders, empty ones included."""

    images: Pixels
    paths: list[Parts]
    folders: set[Parts]


def read_tree(root: Path) -> Tree:
    """Decodes each image to 32×32 RGB. Videos, other files and anything hidden are left out."""
    from tcoh.data.footage import square, stills

    if not root.exists():
        raise InputError(f"{root}: no such file or folder.")
    scaler = square.Scaler(FRAME_SIZE)
    images, folders = {}, set()
    for name, stored in _list_folder(root) if root.is_dir() else archives.read_members(root, _is_image):
        parts = tuple(name.split("/"))
        if stored is not None:
            images[parts] = stills.read_image(stored, f"{root}/{name}", scaler)
        elif _is_visible(name):
            folders.add(parts)
    if not images:
        raise InputError(f"{root}: it holds no images.")
    names = discover.natural_order({name for path in images for name in path})
    rank = {name: place for place, name in enumerate(names)}
    paths = sorted(images, key=lambda path: [rank[name] for name in path])
    folders |= {path[:depth] for path in (*paths, *folders) for depth in range(1, len(path))}
    return Tree(np.stack([images[path] for path in paths]), paths, folders)


def _is_visible(name: str) -> bool:
    return all(map(discover.is_visible, name.split("/")))


def _is_image(name: str) -> bool:
    return _is_visible(name) and PurePosixPath(name).suffix.lower() in discover.IMAGE_SUFFIXES


def _list_folder(root: Path) -> Iterator[tuple[str, Path | None]]:
    """As `archives.read_members`, with paths in place of contents."""
    for source in discover.find_sources([str(root)]):
        if source.kind is SourceKind.FRAME_FOLDER:
            yield from ((path.relative_to(root).as_posix(), path) for path in source.paths)
    for folder in root.glob("**/*/"):
        if folder.is_dir():
            yield folder.relative_to(root).as_posix(), None
