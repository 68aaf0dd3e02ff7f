"""Rendered toys, as clips and as stills."""

from tcoh.data.toys.benchmark import load_benchmark, load_stills
from tcoh.data.turntable.walk_clips import extra_clips

__all__ = ["extra_clips", "load_benchmark", "load_stills"]
