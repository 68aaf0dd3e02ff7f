"""The one thread on which all of a watch's models learn, so that only one solution is in memory at a time."""

import ctypes
import gc
import itertools
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from tcoh.classifier.solving import forget_programs

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # From malloc.h.
_LARGE_BYTES = 1 << 20
_URGENT = 0  # A job's rank. The others have 1, and the end has -1.


class Worker:
    """Does jobs in their order, but those that a person is waiting for come first."""

    def __init__(self) -> None:
        self._jobs = queue.PriorityQueue[tuple[int, int, Any, Any]]()
        self._numbers = itertools.count()
        self._shape: object = None
        self._thread = threading.Thread(target=self._work, name="tcoh-learner", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], object], *, urgent: bool = False) -> Future[object]:
        self._jobs.put((not urgent, next(self._numbers), job, result := Future[object]()))
        return result

    def note_solved(self, shape: object) -> None:
        """Keeps the programs for one shape of solution at most. The cache on the disk has the others."""
        if self._shape not in (None, shape):
            forget_programs()
            gc.collect()
            shape = None
        self._shape = shape

    def close(self) -> None:
        """Waits for the job in hand, and drops the rest."""
        self._jobs.put((-1, 0, None, None))
        self._thread.join()

    def give_way(self) -> None:
        """For a long job to call now and then. It does the urgent ones that are waiting."""
        while (entry := self._first_waiting()) and entry[0] == _URGENT:
            self._do(self._jobs.get())

    def _first_waiting(self) -> Any:
        with self._jobs.mutex:
            return self._jobs.queue[:1] and self._jobs.queue[0]

    def _work(self) -> None:
        while self._do(self._jobs.get()):
            pass

    def _do(self, entry: tuple[int, int, Any, Any]) -> bool:
        """False for the end."""
        try:
            if entry[2]:
                entry[3].set_result(entry[2]())
        except Exception as error:
            entry[3].set_exception(error)
        return bool(entry[2])


def spare_memory() -> None:
    """glibc otherwise gives many threads a heap each, where small things pin the space of large ones."""
    if mallopt := _of_glibc("mallopt"):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)


def release_memory() -> None:
    """JAX holds a solution's last arrays until a collection, and glibc keeps what is freed."""
    gc.collect(0)
    if trim := _of_glibc("malloc_trim"):
        trim(0)


def _of_glibc(name: str) -> Any:
    return sys.platform == "linux" and getattr(ctypes.CDLL(None), name, None)
