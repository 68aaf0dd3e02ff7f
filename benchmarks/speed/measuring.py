"""Times a job in a process of its own, so that its compile time and peak memory are its own too."""

import multiprocessing
import os
import pickle
import pkgutil
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_LEAST_SECONDS = 0.5  # A sample repeats a quick job for this long.
_held: dict[str, Any] = {}


class Job(NamedTuple):
    """`run` does the work and waits for it. `numbers` turns its result into what both sides must give."""

    run: Callable[[], Any]
    numbers: Callable[[Any], np.ndarray] = np.asarray
    close: Callable[[], Any] = lambda: None
    clock: Callable[[], float] = time.perf_counter


class Side:
    """Holds the job that `module:function` makes of the pickled inputs, with empty compile caches."""

    def __init__(self, maker: str, inputs: Path, **options: Any) -> None:
        self._cache = tempfile.TemporaryDirectory()
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.first = self._process.submit(_start, maker, inputs, options, self._cache.name).result()

    def sample(self) -> float:
        """The seconds of one call, once compiled."""
        return self._process.submit(_sample).result()

    def finish(self) -> tuple[float, np.ndarray]:
        """The peak resident megabytes, and the first call's numbers."""
        with self._cache, self._process:
            return self._process.submit(_finish).result()


def _start(maker: str, inputs: Path, options: dict[str, Any], cache: str) -> float:
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TCOH_CACHE=cache, JAX_ENABLE_COMPILATION_CACHE="false")
    given = pickle.loads(inputs.read_bytes()) | {"threads": options.pop("threads", None)}
    _held["job"] = pkgutil.resolve_name(maker)(given, **options)
    began = time.perf_counter()
    _held["result"] = _held["job"].run()
    return time.perf_counter() - began


def _sample() -> float:
    began, calls = (clock := _held["job"].clock)(), 0
    while (passed := clock() - began) < _LEAST_SECONDS:
        _held["job"].run()
        calls += 1
    return passed / calls


def _finish() -> tuple[float, np.ndarray]:
    # getrusage would count the parent's memory too.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    numbers = _held["job"].numbers(_held["result"])
    _held["job"].close()
    return peak, numbers
