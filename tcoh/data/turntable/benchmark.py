"""The form that every benchmark takes, whatever files it came from."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int


class Clips(NamedTuple):
    """Clips of equal length. Each frame is a row number of `Benchmark.images`."""

    frames: Int[np.ndarray, "*batch clip time"]
    labels: Int[np.ndarray, "*batch clip"]


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """Training batches and test sets over one table of distinct frames.

    Attributes:
        images: Every distinct frame once: grey, float32, in 0..1.
        train: Clips with a leading batch axis. The first batch is the labelled one.
        tests: Test sets by name, such as `mindist1`, with no batch axis.
        class_names: One for each label.
        description: One line for tables and plots. It says when frames are synthetic or a reduced copy.
        provenance: JSON-ready facts for the record, such as where the walks came from.
        reserved: Rows of `images` that no clip may hold: in a validation split, the real test frames.
    """

    images: Float[np.ndarray, "frame 32 32"]
    train: Clips
    tests: Mapping[str, Clips]
    class_names: tuple[str, ...]
    description: str
    provenance: Mapping[str, str | int | bool]
    reserved: Int[np.ndarray, " frame"] = dataclasses.field(default_factory=lambda: np.zeros(0, int))

    def fingerprint(self) -> str:
        """SHA-256 of the frames, clips and labels."""
        digest = hashlib.sha256(np.ascontiguousarray(self.images, "<f4").data)
        for name, clips in [("train", self.train), *sorted(self.tests.items())]:
            digest.update(f"{name}{clips.frames.shape}".encode())
            for numbers in clips:
                digest.update(np.ascontiguousarray(numbers, "<i8").data)
        return digest.hexdigest()
