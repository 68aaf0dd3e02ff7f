"""The new-places protocol: label one place, stream the others unlabelled, and test on unstreamed frames."""

from tcoh.data.places.sets import PlaceFolder, PlaceSet, read_folder
from tcoh.data.places.splits import STREAMS, TASKS, Split, split_of
from tcoh.data.places.unbroken import UnbrokenFolder, read_unbroken

Folder = PlaceFolder | UnbrokenFolder

__all__ = [
    "STREAMS",
    "TASKS",
    "Folder",
    "PlaceFolder",
    "PlaceSet",
    "Split",
    "UnbrokenFolder",
    "read_folder",
    "read_unbroken",
    "split_of",
]
