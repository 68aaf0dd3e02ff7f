"""The new-places protocol: label one place, stream the others unlabelled, and test on unstreamed frames."""

from tcoh.data.places.sets import TURNS, PlaceSet, read_set, unpacked
from tcoh.data.places.splits import STREAMS, Split, split

__all__ = ["STREAMS", "TURNS", "PlaceSet", "Split", "read_set", "split", "unpacked"]
