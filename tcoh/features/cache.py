"""Keeps a backbone's keys on disk, under the pixels' hash, so that a frame is encoded once."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tcoh.arrays import Item, batched
from tcoh.features.encoder import Encoder, Keys
from tcoh.storage import cache_dir

MOST_FRAMES = 100_000  # At most 1.4 GB of the built-in backbones' keys. The oldest go first.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS keys (number INTEGER PRIMARY KEY, name BLOB UNIQUE, key BLOB);
"""


class CachedEncoder:
    """Gives the encoder's keys. A cache that cannot be read or written only costs time."""

    def __init__(self, encoder: Encoder, database: sqlite3.Connection) -> None:
        self._encoder, self._database = encoder, database

    def __call__(self, frames: Sequence[np.ndarray], chunk: int) -> np.ndarray:
        prefix = self._encoder.cache_name
        names = [hashlib.sha256(prefix + frame.tobytes()).digest() for frame in frames]
        found: dict[bytes, bytes] = {}
        with contextlib.suppress(sqlite3.Error):
            query = f"SELECT name, key FROM keys WHERE name IN ({', '.join('?' * len(names))})"
            found.update(self._database.execute(query, names))
        if missing := {name: frame for name, frame in zip(names, frames, strict=True) if name not in found}:
            keys = self._encoder(list(missing.values()), chunk)
            new = {name: key.astype("<f4").tobytes() for name, key in zip(missing, keys, strict=True)}
            found.update(new)
            with contextlib.suppress(sqlite3.Error), self._database:
                self._database.executemany(
                    "INSERT OR IGNORE INTO keys (name, key) VALUES (?, ?)", new.items()
                )
                self._database.execute(
                    "DELETE FROM keys WHERE number <= (SELECT max(number) FROM keys) - ?", [MOST_FRAMES]
                )
        return np.stack([np.frombuffer(found[name], "<f4") for name in names])


@contextlib.contextmanager
def cached(encoder: Encoder, folder: Path) -> Iterator[Encoder | CachedEncoder]:
    """The encoder behind the cache in `folder`."""
    with contextlib.ExitStack() as stack:
        encode: Encoder | CachedEncoder = encoder
        with contextlib.suppress(OSError, sqlite3.Error):
            folder.mkdir(parents=True, exist_ok=True)
            database = stack.enter_context(contextlib.closing(sqlite3.connect(folder / "features.db")))
            database.executescript(_SCHEMA)
            encode = CachedEncoder(encoder, database)
        yield encode


def encode_all(
    items: Iterable[Item], pixels: Callable[[Item], np.ndarray], encoder: Encoder, *, cache: bool = False
) -> Iterator[tuple[list[Item], Keys]]:
    """The items a chunk at a time, with their keys. A light encoder skips the cache unless told to use it."""
    direct = encoder.is_light and not cache
    with contextlib.nullcontext(encoder) if direct else cached(encoder, cache_dir()) as encode:
        for some in batched(items, encoder.chunk):
            yield some, encode(list(map(pixels, some)), encoder.chunk)
