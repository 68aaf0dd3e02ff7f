"""The form that every set of still images takes, whatever files it came from."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8

Pixels = UInt8[np.ndarray, "image 32 32 channel"]


class Labelled(NamedTuple):
    """Images, and the class number of each."""

    images: Pixels
    labels: Int[np.ndarray, " image"]


@dataclasses.dataclass(frozen=True)
class Stills:
    """Training and test images in no order of time.

    Attributes:
        train: An experiment may hide most of these labels.
        test: Scored, and never trained on.
        class_names: One for each label.
        description: One line for tables and plots. It says when images are synthetic or a reduced copy.
        provenance: JSON-ready facts for the record.
        unlabelled: Further training images that have no label at all.
    """

    train: Labelled
    test: Labelled
    class_names: tuple[str, ...]
    description: str
    provenance: Mapping[str, str | int | bool]
    unlabelled: Pixels | None = None

    def fingerprint(self) -> str:
        """SHA-256 of the images and labels."""
        digest = hashlib.sha256()
        for images, labels in (self.train, self.test):
            digest.update(str(images.shape).encode())
            digest.update(np.ascontiguousarray(images).data)
            digest.update(np.ascontiguousarray(labels, "<i8").data)
        if self.unlabelled is not None:
            digest.update(np.ascontiguousarray(self.unlabelled).data)
        return digest.hexdigest()
