"""The data that a config names."""

import dataclasses
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from tcoh.data import cifar, coil, image_folders, norb, places, svhn, toys
from tcoh.data.norb.files import half_views, validation_objects
from tcoh.data.stills import Labelled, Stills
from tcoh.data.turntable.benchmark import Benchmark
from tcoh.data.turntable.walks import POSES
from tcoh.errors import InputError, unknown_choice
from tcoh.io.storage import user_path

BENCHMARKS = ("toys", "norb", "norb50", "norb_segregated", "coil")
STILLS = ("toys", "norb", "norb_stereo", "svhn", "cifar10", "cifar100", "folder")


def load_benchmark(data: ConfigDict, data_dir: Path | None, *, every_frame: bool = False) -> Benchmark:
    """Validation split n > 0 has walks of seed n, and holds no frame of the test sets."""
    match data.name:
        case "toys":
            return toys.load_benchmark(seed=data.validation, batches=data.batches, every_frame=every_frame)
        case "norb" | "norb50" | "norb_segregated":
            return norb.load_benchmark(
                data_dir,
                classes=50 if data.name == "norb50" else 5,
                segregated=data.name == "norb_segregated",
                walk_seed=data.validation or None,
                mindists=data.mindists,
                batches=data.batches,
                every_frame=every_frame,
                source=data.source,
                validation=data.validation > 0,
                twins=data.twins,
            )
        case "coil":
            return coil.load_benchmark(
                data_dir,
                test_offset=30 if data.validation else 0,
                walk_seed=data.validation,
                batches=data.batches,
                every_frame=every_frame,
                source=data.source,
                validation=data.validation > 0,
                twins=data.twins,
            )
    raise unknown_choice("data.name", data.name, BENCHMARKS)


def load_stills(data: ConfigDict, data_dir: Path | None) -> Stills:
    """A validation split tests on a tenth of the training set or, in NORB, on two fifths of its objects."""
    stills = _read_stills(data, data_dir)
    if not data.validation:
        return stills
    images, labels = stills.train
    held = np.random.default_rng(data.validation).permutation(len(labels)) % 10 == 0
    if data.name.startswith("norb"):
        held = np.isin(half_views("training") // POSES, validation_objects(data.validation)[1])
    train, test = (Labelled(images[rows], labels[rows]) for rows in (~held, held))
    description = f"{stills.description}, validation split"
    return dataclasses.replace(stills, train=train, test=test, description=description)


def load_places(data: ConfigDict, data_dir: Path | None) -> places.Folder:
    """`data.folder`, which lies in any `--data_dir`."""
    if not data.folder and not data_dir:
        raise InputError(
            "name the footage with --config.data.folder=DIR, a folder of the form "
            + ("PLACE/CLIP" if data.task else "PLACE/CLASS/CLIP")
        )
    folder = (data_dir or Path()) / user_path(data.folder)
    if data.task and data.task not in places.TASKS:
        raise unknown_choice("data.task", data.task, places.TASKS)
    return places.read_unbroken(folder, data.task) if data.task else places.read_folder(folder, data.ignored)


def idle_keys(name: str) -> set[str]:
    """The keys that mean nothing to a data set."""
    applies = {
        "data.mindists": name.startswith("norb"),
        "data.source": name not in ("toys", "folder"),
        "data.twins": name in ("norb", "norb50", "coil"),
        "data.unlabelled": name == "folder",
    }
    return {key for key, does in applies.items() if not does}


def _read_stills(data: ConfigDict, data_dir: Path | None) -> Stills:
    match data.name:
        case "toys":
            return toys.load_stills()
        case "norb" | "norb_stereo":
            return norb.load_stills(data_dir, binocular=data.name != "norb", source=data.source)
        case "svhn":
            return svhn.load_stills(data_dir, source=data.source)
        case "cifar10" | "cifar100":
            return cifar.load_stills(
                data_dir, classes=int(data.name.removeprefix("cifar")), source=data.source
            )
        case "folder":
            if data_dir is None:
                raise InputError(
                    "data.name=folder needs --data_dir: a folder of class folders, or an archive of one"
                )
            unlabelled = user_path(data.unlabelled) if data.unlabelled else None
            return image_folders.load_stills(data_dir, unlabelled=unlabelled)
    raise unknown_choice("data.name", data.name, STILLS)
