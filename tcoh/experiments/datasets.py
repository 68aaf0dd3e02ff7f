"""The benchmark that a config names."""

from pathlib import Path

from ml_collections import ConfigDict

from tcoh.data import coil, norb, toys
from tcoh.data.benchmark import Benchmark
from tcoh.errors import unknown_choice

DATASETS = ("toys", "norb", "norb50", "coil")


def load_benchmark(data: ConfigDict, data_dir: Path | None, *, every_frame: bool = False) -> Benchmark:
    """Validation split n > 0 has walks of seed n and, on COIL-100, the poses midway between the test's."""
    match data.name:
        case "toys":
            return toys.load_benchmark(seed=data.validation, batches=data.batches, every_frame=every_frame)
        case "norb" | "norb50":
            return norb.load_benchmark(
                data_dir,
                classes=5 if data.name == "norb" else 50,
                walk_seed=data.validation or None,
                mindists=data.mindists,
                batches=data.batches,
                every_frame=every_frame,
            )
        case "coil":
            offset = 30 if data.validation else 0
            return coil.load_benchmark(
                data_dir,
                test_offset=offset,
                walk_seed=data.validation,
                batches=data.batches,
                every_frame=every_frame,
            )
    raise unknown_choice("data.name", data.name, DATASETS)
