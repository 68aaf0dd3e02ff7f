"""Users' paths, and writing files so that a kill or a full disk leaves the previous version whole."""

import errno
import os
import secrets
import shutil
import tempfile
from pathlib import Path

from tcoh.errors import InputError


def user_path(name: Path | str) -> Path:
    """Expands the `~` that a shell leaves after `--flag=`. `Path.expanduser` would fail on a file `~old`."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    try:
        path.stat()
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):  # Nothing can be read or made there.
            raise InputError(f"{name}: {error.strerror}") from error
    return path


def cache_dir() -> Path:
    """The folder named by TCOH_CACHE, else the system's cache folder for tcoh."""
    import platformdirs

    return user_path(os.environ.get("TCOH_CACHE") or platformdirs.user_cache_dir("tcoh"))


def write_atomically(path: Path, content: bytes | str) -> None:
    """Writes beside `path`, flushes to the disk, then renames over it. Text is UTF-8."""
    target = Path(os.path.realpath(path))  # Unlike `resolve`, this bears a loop of links.
    temporary = target.with_name(f".tcoh-{secrets.token_hex(6)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Makes the folder for a file, and refuses a place where `write_atomically` is bound to fail."""
    if path.exists() and not path.is_file():
        raise InputError(
            f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}"
        )
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
