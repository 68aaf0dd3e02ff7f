"""Runs a graph, and keeps it in the cache folder."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession
from onnxruntime.capi import onnxruntime_pybind11_state as state

from tcoh.io.cache import Shelf
from tcoh.io.cores import usable_cores

_FATAL_ONLY = 4  # Its errors are raised too, so nothing need be printed.
# They have no base class of their own. A path that is not UTF-8 gives the TypeError.
_LOAD_ERRORS = (
    state.NoSuchFile,
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.InvalidProtobuf,
    TypeError,
)
RECIPE = 1  # Raise it whenever a stored graph would come out differently.


def open_session(graph: bytes | Path, threads: int = 1) -> onnxruntime.InferenceSession:
    """On the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    return onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def run_each(session: onnxruntime.InferenceSession, items: Sequence[np.ndarray]) -> np.ndarray:
    """A batch of one on each core. No core waits for another, and no item affects another's rounding."""
    name = session.get_inputs()[0].name
    with ThreadPoolExecutor(usable_cores()) as pool:
        return np.concatenate(list(pool.map(lambda item: session.run(None, {name: item[None]})[0], items)))


def session_of(name: str, build: Callable[[], bytes]) -> InferenceSession:
    """For one core. Making a graph takes seconds, so it is kept in the cache, if that can be written."""
    shelf, name = Shelf("graphs"), f"{name}-{RECIPE}.onnx"
    if path := shelf.find(name):
        with contextlib.suppress(*_LOAD_ERRORS):
            return open_session(path, threads=1)
    shelf.put(name, content := build())
    return open_session(content, threads=1)
