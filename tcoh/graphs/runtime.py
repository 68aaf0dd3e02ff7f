"""Runs a graph."""

import onnxruntime

_FATAL_ONLY = 4  # Its errors are raised too, so nothing need be printed.


def open_session(content: bytes, threads: int = 0) -> onnxruntime.InferenceSession:
    """On the CPU. With no `threads` it uses every core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
