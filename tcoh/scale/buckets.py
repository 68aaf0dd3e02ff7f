"""A folder that may be in a bucket, worked on through a local copy."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tcoh.errors import InputError


class Folder:
    """A local path, which is used as it is, or a URL such as `gs://bucket/name`. Use it in a `with`.

    Attributes:
        path: The folder itself, or its temporary copy.
    """

    def __init__(self, location: Path | str) -> None:
        self._url = str(location).rstrip("/") if "://" in str(location) else ""
        self._copy = tempfile.TemporaryDirectory(prefix="tcoh-") if self._url else None
        self.path = Path(self._copy.name) / self._url.rpartition("/")[2] if self._copy else Path(location)
        self._in_bucket: dict[Path, tuple[int, int]] = {}

    def __enter__(self) -> "Folder":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._copy:
            self._copy.cleanup()
            if isinstance(error, InputError):
                raise InputError(str(error).replace(str(self.path), self._url)) from error

    def pull(self, *names: str) -> None:
        """Copies the named files and subfolders from the bucket, where it has them."""
        if not self._url:
            return
        with self._bucket() as (bucket, root):
            for remote in bucket.find(root):
                local = self.path / (relative := remote.removeprefix(f"{root}/"))
                if relative.partition("/")[0] in names and not remote.endswith("/") and ".." not in relative:
                    local.parent.mkdir(parents=True, exist_ok=True)
                    bucket.get_file(remote, str(local))
        self._in_bucket = self._stamps()

    def push(self) -> None:
        """Uploads new and changed files in the order of their writing, then deletes those that are gone."""
        if not self._url:
            return
        with self._bucket() as (bucket, root):
            stamps = self._stamps()
            # Within one tick of the clock, a file comes after the deeper ones, which it may point to.
            for local, stamp in sorted(stamps.items(), key=lambda item: (item[1][0], -len(item[0].parts))):
                if self._in_bucket.get(local) != stamp:
                    bucket.pipe_file(f"{root}/{local.relative_to(self.path).as_posix()}", local.read_bytes())
                    self._in_bucket[local] = stamp
            for local in self._in_bucket.keys() - stamps.keys():
                bucket.rm_file(f"{root}/{local.relative_to(self.path).as_posix()}")
                del self._in_bucket[local]

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        files = (each for each in self.path.rglob("[!.]*") if each.is_file())
        return {each: (each.stat().st_mtime_ns, each.stat().st_size) for each in files}

    @contextlib.contextmanager
    def _bucket(self) -> Iterator[tuple[Any, str]]:
        import fsspec

        try:
            yield fsspec.url_to_fs(self._url)
        except ImportError as error:
            raise InputError(
                f"cannot use {self._url}: {error}. For gs://, add tcoh's extra `gcs`."
            ) from error
        except Exception as error:  # Each storage library has errors of its own.
            raise InputError(f"cannot use {self._url}: {error}") from error
