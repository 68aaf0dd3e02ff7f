"""Small NORB as stills, in its own two halves, which show different objects."""

from pathlib import Path

import numpy as np

from tcoh.data import norb_files, resize
from tcoh.data.stills import Labelled, Stills


def load_stills(data_dir: Path | None, *, binocular: bool = False, source: str = "files") -> Stills:
    """Loads 24,300 training and 24,300 test images at 32×32, with a channel for each camera."""
    halves = []
    for name, split in norb_files.find_splits(data_dir).items():
        order = np.argsort(norb_files.read_views(split, name))
        chunks = norb_files.read_chunks(split.dat, "dat")
        pairs = np.concatenate([resize.box_mean(each[:, : 1 + binocular]).round().astype(np.uint8) for each in chunks])
        halves.append(Labelled(np.moveaxis(pairs, 1, -1)[order], norb_files.read_labels(split).category[order]))
    description = "NORB stills (from a reduced 32×32 copy)"
    return Stills(halves[0], halves[1], norb_files.CATEGORIES, description, {"data": "norb"})
