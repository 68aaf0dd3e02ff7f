"""A model's recent events and unusual frames, on the disk, as docs/reference/watching.md describes."""

import contextlib
import dataclasses
import datetime
import io
import itertools
import json
import secrets
import threading
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from tcoh.classifier.archive import plain_points
from tcoh.classifier.matching import same_picture
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import Embedded
from tcoh.data.footage import Frame
from tcoh.errors import InputError
from tcoh.io.cache import made_private
from tcoh.io.storage import write_atomically

FORMAT_VERSION = 1
MOST_MOMENTS = 1000
_COMPARED = 64  # The last moments, from which a new one must differ.
_SURE = 4  # How many times as far from those a frame must be, if the model is sure of it.
_NAMES = "????-??-??T??-??-??Z-*.npz"
_FOR_EVER = 1e9  # Seconds.
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)

Kind = Literal["event", "doubt", "asked"]
Reply = Literal["", "class", "none", "skip"]


@dataclasses.dataclass(frozen=True)
class Moment:
    """One region of one picture."""

    kind: Kind
    camera: str
    region: str
    box: list[float]  # The region's left, top, width and height, in shares of the picture.
    shape: list[int]  # The picture's width and height.
    encoder: str  # The digest of the one that made its embedding.
    label: str | None = None  # The model's class for it, at the time.
    previous: str | None = None  # An event's.
    confidence: float = 0.0
    reply: Reply = ""  # What a person has said of it.
    answer: str = ""  # The class that they gave.
    is_pending: bool = False  # Whether the model's file has yet to get that reply.
    time: float = dataclasses.field(default_factory=time.time)
    number: int = dataclasses.field(default_factory=lambda: secrets.randbits(52))

    @property
    def stem(self) -> str:
        when = datetime.datetime.fromtimestamp(self.time, datetime.UTC)
        return f"{when:%Y-%m-%dT%H-%M-%SZ}-{self.number:013x}"

    def fits(self, model: VideoModel) -> bool:
        """Whether the model still looks there, and in the same way."""
        boxes = model.framing.shares(*self.shape).values()
        return self.encoder == encoder_name(model) and any(
            np.allclose(box, self.box, atol=0.02) for box in boxes
        )


def encoder_name(model: VideoModel) -> str:
    return f"{model.encoder.digest.hex()[:16]} {model.encoder.backbone.width} {model.size}"


def moment_of(kind: Kind, camera: str, frame: Frame, model: VideoModel) -> Moment:
    box = model.framing.shares(*frame.shape)[frame.region]
    return Moment(kind, camera, frame.region, box, list(frame.shape), encoder_name(model))


class Moments:
    """Any thread may use it. A reply is on the disk before it is confirmed, and stays until it is learned.

    Attributes:
        kept: By their numbers, oldest first. It is replaced, and never changed.
        revision: Counts the changes.
    """

    def __init__(self, folder: Path, most_bytes: float, most_seconds: float) -> None:
        self.folder, self.most_bytes, self.most_seconds = folder, most_bytes, most_seconds
        self.kept: dict[int, Moment] = {}
        self.embeddings: dict[int, np.ndarray] = {}
        self.revision, self._sizes, self._lock = 0, dict[int, int](), threading.RLock()
        for file in sorted(folder.glob(_NAMES)):
            self._load(file)
        self.kept = dict(sorted(self.kept.items(), key=lambda item: item[1].time))
        self.prune()

    def add(self, moment: Moment, row: Embedded) -> Path:
        """Returns the path of its picture."""
        row = row._replace(embedding=row.embedding.astype(np.float16))
        with self._lock:
            try:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                made_private(self.folder)
            except OSError as error:
                raise InputError(f"cannot write {self.folder}: {error.strerror}") from error
            size, picture = self._write(moment, row), self.picture_of(moment)
            try:
                write_atomically(picture, row.frame.preview, None)
            except InputError:
                _delete(picture)
                raise
            self._hold(moment, row.embedding, size + len(row.frame.preview))
            self.prune()
        return picture

    def reply(self, number: int, reply: Reply, answer: str = "", *, is_pending: bool = True) -> None:
        with self._lock:
            moment = dataclasses.replace(self.kept[number], reply=reply, answer=answer, is_pending=is_pending)
            self._write(moment, self.row_of(moment))
            self._hold(moment, self.embeddings[number], self._sizes[number])

    def confirm(self, learned: list[Moment]) -> None:
        """Those whose replies have changed meanwhile stay pending."""
        with self._lock:
            for moment in learned:
                with contextlib.suppress(InputError):  # It is then learned again, to no effect.
                    if self.kept.get(moment.number) is moment:
                        self.reply(moment.number, moment.reply, moment.answer, is_pending=False)

    def forget_missing(self) -> None:
        """Those whose files someone has deleted."""
        with self._lock:
            there = {file.stem for file in self.folder.glob(_NAMES)}
            for moment in [moment for moment in self.kept.values() if moment.stem not in there]:
                self._remove(moment)

    def pending(self, taught: Mapping[int, Moment] = {}) -> list[Moment]:
        """Those whose replies the model's file lacks, apart from any that have been `taught` as they are."""
        return [one for one in self.kept.values() if one.is_pending and taught.get(one.number) is not one]

    def picture_of(self, moment: Moment) -> Path:
        return self.folder / f"{moment.stem}.jpg"

    def row_of(self, moment: Moment) -> Embedded:
        """The frame as the model saw it."""
        try:
            with np.load(self.folder / f"{moment.stem}.npz") as stored:
                return Embedded(Frame(stored["pixels"], seconds=moment.time), stored["embedding"])
        except _DAMAGE as error:
            self._remove(moment)
            raise InputError(f"{self.folder} no longer has that picture.") from error

    def is_new(self, embedding: np.ndarray, model: VideoModel, *, is_sure: bool) -> bool:
        """Whether a frame is unlike the last moments."""
        with self._lock:
            name, parts = encoder_name(model), model.encoder.views
            numbers = [number for number, moment in self.kept.items() if moment.encoder == name]
            points = plain_points(
                np.stack([embedding, *map(self.embeddings.__getitem__, numbers[-_COMPARED:])]), parts
            )
        nearest = ((points[1:] - points[0]) ** 2).sum(axis=1).min(initial=np.inf)
        return bool(nearest > same_picture(parts) * (_SURE if is_sure else 1))

    def prune(self) -> None:
        """The more numerous kind makes room. Events go oldest first, and the rest where they are densest."""
        with self._lock:
            for moment in list(self.kept.values()):
                if not moment.is_pending and moment.time + self.most_seconds < time.time():
                    self._remove(moment)
            while len(self.kept) > MOST_MOMENTS or sum(self._sizes.values()) > self.most_bytes:
                if not (
                    free := [moment for moment in list(self.kept.values())[:-1] if not moment.is_pending]
                ):
                    break
                events = [moment for moment in free if moment.kind == "event"]
                others = [moment for moment in free if moment.kind != "event"]
                if len(events) >= len(others) or len(others) < 2:
                    self._remove((events or others)[0])
                else:
                    self._remove(
                        min(itertools.pairwise(others), key=lambda pair: pair[1].time - pair[0].time)[1]
                    )

    def _write(self, moment: Moment, row: Embedded) -> int:
        """All but its picture. Returns the number of bytes."""
        about = dataclasses.asdict(moment) | {"format": FORMAT_VERSION, "expires": self._expiry(moment)}
        np.savez_compressed(
            content := io.BytesIO(), about=json.dumps(about), pixels=row.frame.pixels, embedding=row.embedding
        )
        write_atomically(self.folder / f"{moment.stem}.npz", content.getvalue(), None)
        return content.getbuffer().nbytes

    def _expiry(self, moment: Moment) -> float:
        return moment.time + (_FOR_EVER if moment.is_pending else self.most_seconds)

    def _hold(self, moment: Moment, embedding: np.ndarray, size: int) -> None:
        """Other threads read `kept` with no lock, so its files must be there by now."""
        self.embeddings[moment.number], self._sizes[moment.number] = embedding, size
        self.kept, self.revision = self.kept | {moment.number: moment}, self.revision + 1

    def _load(self, file: Path) -> None:
        """One of a newer format is left alone."""
        try:
            with np.load(file) as stored:
                about = json.loads(stored["about"].item())
                if about.pop("format") <= FORMAT_VERSION and about.pop("expires"):
                    size = file.stat().st_size + file.with_suffix(".jpg").stat().st_size
                    self._hold(Moment(**about), stored["embedding"], size)
        except _DAMAGE:
            _delete(file)

    def _remove(self, moment: Moment) -> None:
        with self._lock:
            self.kept = {number: other for number, other in self.kept.items() if number != moment.number}
            self.embeddings.pop(moment.number, None)
            self._sizes.pop(moment.number, None)
            self.revision += 1
        _delete(self.picture_of(moment))


def forget_expired(root: Path, in_use: set[Path]) -> None:
    """So that the pictures of a model that is no longer watched do not stay for ever."""
    for file in root.glob(f"*-????????/{_NAMES}"):
        with contextlib.suppress(*_DAMAGE):
            if file.parent not in in_use:
                with np.load(file) as stored:
                    has_expired = json.loads(stored["about"].item())["expires"] < time.time()
                if has_expired:
                    _delete(file)


def _delete(file: Path) -> None:
    for suffix in (".jpg", ".npz"):
        with contextlib.suppress(OSError):
            file.with_suffix(suffix).unlink()
