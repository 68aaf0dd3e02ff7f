"""The data that a config names."""

import dataclasses
from pathlib import Path

from ml_collections import ConfigDict

from tcoh.data import coil, norb, norb_stills, toys
from tcoh.data.benchmark import Benchmark
from tcoh.data.stills import Stills
from tcoh.errors import unknown_choice

BENCHMARKS = ("toys", "norb", "norb50", "norb_segregated", "coil")
STILLS = ("toys", "norb", "norb_stereo")


def load_benchmark(data: ConfigDict, data_dir: Path | None, *, every_frame: bool = False) -> Benchmark:
    """Validation split n > 0 has walks of seed n and, on COIL-100, the poses midway between the test's."""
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
            )
        case "coil":
            return coil.load_benchmark(
                data_dir,
                test_offset=30 if data.validation else 0,
                walk_seed=data.validation,
                batches=data.batches,
                every_frame=every_frame,
                source=data.source,
            )
    raise unknown_choice("data.name", data.name, BENCHMARKS)


def load_stills(data: ConfigDict, data_dir: Path | None) -> Stills:
    """With a validation split, NORB's two halves change places."""
    match data.name:
        case "toys":
            return toys.load_stills(seed=data.validation)
        case "norb" | "norb_stereo":
            stills = norb_stills.load_stills(data_dir, binocular=data.name != "norb", source=data.source)
            if data.validation:
                description = f"{stills.description}, halves swapped"
                return dataclasses.replace(stills, train=stills.test, test=stills.train, description=description)
            return stills
    raise unknown_choice("data.name", data.name, STILLS)
