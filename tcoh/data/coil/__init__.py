"""COIL-100, as clips."""

from tcoh.data.coil.benchmark import extra_clips, load_benchmark

__all__ = ["extra_clips", "load_benchmark"]
