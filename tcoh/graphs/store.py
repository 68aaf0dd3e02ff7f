"""Keeps graphs in the cache folder, as making one takes seconds. It needs no JAX."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from onnxruntime import InferenceSession

from tcoh.errors import InputError
from tcoh.graphs.runtime import LOAD_ERRORS, open_session
from tcoh.storage import cache_dir, check_writable, write_atomically

MOST_BYTES = 1e9  # The graphs that were used longest ago go first.
RECIPE = 1  # Raise it whenever a stored graph would come out differently.


def stored_session(name: str) -> InferenceSession | None:
    """One that runs on a single core, or None if the graph is missing or damaged."""
    try:
        session = open_session(_path(name), threads=1)
    except LOAD_ERRORS:
        return None
    with contextlib.suppress(OSError):
        _path(name).touch()
    return session


def session_of(name: str, build: Callable[[], bytes]) -> InferenceSession:
    """Builds the graph unless it is stored. A cache that cannot be written only costs time."""
    if session := stored_session(name):
        return session
    content, path = build(), _path(name)
    with contextlib.suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        total = len(content)
        for older in sorted(path.parent.glob("*.onnx"), key=lambda each: -each.stat().st_mtime):
            if (total := total + older.stat().st_size) > MOST_BYTES:
                older.unlink()
        write_atomically(path, content)
    return open_session(content, threads=1)


def can_store() -> bool:
    with contextlib.suppress(InputError):
        check_writable(_path("any"))
        return True
    return False


def _path(name: str) -> Path:
    return cache_dir() / "graphs" / f"{name}-{RECIPE}.onnx"
