"""Rendered toys, as clips and as stills."""

from tcoh.data.toys.benchmark import load_benchmark, load_stills

__all__ = ["load_benchmark", "load_stills"]
