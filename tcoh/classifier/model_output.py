"""Lets one command at a time write a model, so that none erases another's work."""

import contextlib
import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from tcoh.classifier.model import VideoModel
from tcoh.classifier.model_file import check_model_path, save_model
from tcoh.errors import InputError


class ModelOutput:
    """A path that is ours to write. Other programs heed no lock, so a save also checks that none has."""

    def __init__(self, path: Path) -> None:
        self.path, self._seen = path, _stamp(path)

    def save(self, model: VideoModel) -> None:
        if _stamp(self.path) not in (self._seen, None):
            descriptor, other = tempfile.mkstemp(".tcoh", f"{self.path.stem[:50]}-", self.path.parent)
            os.close(descriptor)
            save_model(model, Path(other))
            raise InputError(
                f"another program changed {self.path} meanwhile. It is left as it is, and this command's "
                f"model is saved as {other}"
            )
        save_model(model, self.path)
        self._seen = _stamp(self.path)


@contextlib.contextmanager
def claim_model(path: Path) -> Iterator[ModelOutput]:
    """Refuses a path that another command holds. Claim it before reading a model from it."""
    check_model_path(path)
    target = path.resolve()
    lock = FileLock(
        target.with_name(f".tcoh-{zlib.crc32(os.fsencode(target.name)):08x}.lock"), blocking=False
    )
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"{path} is in use: another command, such as `tcoh watch`, is going to save it. "
            "Stop that one or let it end, or choose another --out."
        ) from error
    try:
        yield ModelOutput(path)
    finally:
        with contextlib.suppress(OSError):  # Only the holder may remove it. Windows does so on release.
            Path(lock.lock_file).unlink()
        lock.release()


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
