"""A user's own stills."""

from tcoh.data.image_folders.reading import load_stills

__all__ = ["load_stills"]
