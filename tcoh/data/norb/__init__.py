"""Small NORB, as clips and as stills."""

from tcoh.data.norb.benchmark import load_benchmark
from tcoh.data.norb.stills import load_stills

__all__ = ["load_benchmark", "load_stills"]
