"""Small NORB as stills, in its own two halves, which show different objects."""

from pathlib import Path

import numpy as np

from tcoh.data import resize
from tcoh.data.norb import files as norb_files
from tcoh.data.norb import views as norb_views
from tcoh.data.norb.files import CATEGORIES, INSTANCES, ORIGINAL_SIZE
from tcoh.data.stills import Labelled, Stills
from tcoh.data.turntable import walks


def load_stills(data_dir: Path | None, *, binocular: bool = False, source: str = "files") -> Stills:
    """Loads 24,300 training and 24,300 test images at 32×32, ordered by object and then by pose.

    Args:
        data_dir: Holds small NORB, itself or in a sub-folder. Otherwise the files are downloaded.
        binocular: Adds the right camera as a second channel.
        source: `files`, or `tfds` if `data_dir` is where tensorflow-datasets prepared `smallnorb`.
    """
    cameras = 2 if binocular else 1
    views_per_class = INSTANCES * walks.POSES
    shape = (len(CATEGORIES) * views_per_class, resize.FRAME_SIZE, resize.FRAME_SIZE, cameras)
    images = np.empty(shape, np.uint8)
    for views, pairs in norb_views.read_pairs(data_dir, source):
        images[views] = np.moveaxis(resize.box_mean(pairs[:, :cameras]).round(), 1, -1)
    height, width = pairs.shape[2:]

    halves = map(norb_files.half_views, ("training", "testing"))
    train, test = (Labelled(images[views], views // views_per_class) for views in halves)
    description = "NORB stereo stills" if binocular else "NORB stills"
    description += resize.reduction_note(height, width, ORIGINAL_SIZE)
    provenance: dict[str, str | int | bool] = {
        "data": "norb",
        "source_size": f"{width}x{height}",
        "binocular": bool(binocular),
    }
    return Stills(train, test, CATEGORIES, description, provenance)
