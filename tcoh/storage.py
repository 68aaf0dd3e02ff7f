"""Writing files so that a kill or a full disk leaves the previous version whole."""

import os
import secrets
from pathlib import Path

from tcoh.errors import InputError


def write_atomically(path: Path, content: bytes | str) -> None:
    """Writes beside `path`, flushes to the disk, then renames over it. Text is UTF-8."""
    target = path.resolve()
    temporary = target.with_name(f".tcoh-{secrets.token_hex(6)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        temporary.unlink(missing_ok=True)
