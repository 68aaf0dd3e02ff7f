"""COIL-100, as clips."""

from tcoh.data.coil.benchmark import extra_clips, load_benchmark, protocol_poses

__all__ = ["extra_clips", "load_benchmark", "protocol_poses"]
