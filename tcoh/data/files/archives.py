"""Reads zip and tar archives in one pass, without unpacking them to disk."""

import contextlib
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from tcoh.errors import InputError

SUFFIX_PATTERN = r"\.(?:zip|tar|tgz|txz|tar\.gz|tar\.xz|tar\.bz2)"

# zipfile reports a password or an unknown compression method with a RuntimeError.
_ERRORS = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_UTF8_FLAG = 0x800

Member = tuple[str, bytes | None]


def read_members(path: Path, wanted: Callable[[str], bool]) -> Iterator[Member]:
    """Yields the name and content of each file whose name is `wanted`, and every folder with None.

    Names are relative, with forward slashes. Many archives list no folders, or only the empty ones.
    """
    try:
        with path.open("rb") as file:
            is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
        yield from (_read_zip if is_zip else _read_tar)(path, wanted)
    except _ERRORS as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{path} cannot be read as a zip or tar archive; it may be truncated or damaged ({reason})."
        ) from error


def _tidy(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")


def _read_zip(path: Path, wanted: Callable[[str], bool]) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = _tidy(member.filename)
            if not member.flag_bits & _UTF8_FLAG:
                with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                    name = name.encode("cp437").decode()
            if member.filename.endswith(("/", "\\")):
                yield name, None
            elif wanted(name):
                yield name, archive.read(member)


def _read_tar(path: Path, wanted: Callable[[str], bool]) -> Iterator[Member]:
    files: dict[str, tarfile.TarInfo] = {}
    links: dict[str, list[str]] = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = _tidy(member.name)
            if member.isdir():
                yield name, None
            elif member.isfile():
                files[name] = member
                if wanted(name):
                    yield name, _content(archive, member)
            elif (member.islnk() or member.issym()) and wanted(name):
                base = posixpath.dirname(name) if member.issym() else ""
                links.setdefault(_tidy(posixpath.join(base, member.linkname)), []).append(name)
        _check_end(archive)

        # Links wait for one more pass, because each seek backwards decompresses from the start.
        for target, names in links.items():
            if target not in files:
                raise InputError(f"{path}/{names[0]}: a link to something that is not a file in the archive.")
        for target in filter(links.__contains__, files):
            content = _content(archive, files[target])
            yield from ((name, content) for name in links[target])


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = archive.extractfile(member)
    assert file is not None
    return file.read()


def _check_end(archive: tarfile.TarFile) -> None:
    """tarfile takes a missing or damaged header for the end. Reading on also verifies the checksum."""
    stream = archive.fileobj
    assert stream is not None
    complete = stream.tell() == archive.offset + tarfile.BLOCKSIZE
    while complete and (rest := stream.read(1 << 20)):
        complete = not rest.strip(b"\0")
    if not complete:
        raise tarfile.ReadError("its list of files breaks off")
