"""Spares the backbone the frames of a stream in which nothing has changed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tcoh.classifier.stream import Chunk, Shot
from tcoh.data.footage.pace import cells_of, has_changed
from tcoh.features.encoder import Encoder

_LONGEST_SECONDS = 1.0  # A change that is too faint to notice is seen this late at most.


class _Encoded(NamedTuple):
    seconds: float
    cells: np.ndarray


class KeyReuser:
    """An unchanged frame that is not to be learned from takes the key of its region's last encoded one."""

    def __init__(self, encoder: Encoder, chunk: int) -> None:
        self._encoder, self._chunk = encoder, chunk
        self._last: dict[str, _Encoded] = {}
        self._keys: dict[str, np.ndarray] = {}

    def encode(self, shots: Sequence[Shot]) -> Chunk:
        needed = [self._encoder.is_light or self._is_needed(shot) for shot in shots]
        frames = [shot.frame.pixels for shot, is_needed in zip(shots, needed, strict=True) if is_needed]
        fresh, keys = iter(self._encoder(frames, self._chunk) if frames else ()), []
        for shot, is_needed in zip(shots, needed, strict=True):
            if is_needed:
                self._keys[shot.frame.region] = next(fresh)
            keys.append(self._keys[shot.frame.region])
        return Chunk(list(shots), np.stack(keys))

    def _is_needed(self, shot: Shot) -> bool:
        now, last = (
            _Encoded(shot.frame.seconds or 0, cells_of(shot.frame.pixels)),
            self._last.get(shot.frame.region),
        )
        is_recent = last and 0 <= now.seconds - last.seconds < _LONGEST_SECONDS
        if last and is_recent and not shot.novel and not has_changed(last.cells, now.cells):
            return False
        self._last[shot.frame.region] = now
        return True
