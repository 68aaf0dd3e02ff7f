"""Small NORB, as clips and as stills."""

from tcoh.data.norb.benchmark import load_benchmark
from tcoh.data.norb.stills import load_stills
from tcoh.data.turntable.walk_clips import extra_clips

__all__ = ["extra_clips", "load_benchmark", "load_stills"]
