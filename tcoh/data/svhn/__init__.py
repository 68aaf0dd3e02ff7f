"""Street View House Numbers."""

from tcoh.data.svhn.reading import load_stills

__all__ = ["load_stills"]
