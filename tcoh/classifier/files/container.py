"""A model's file. docs/reference/commands.md describes the format."""

import contextlib
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import flatten_dict, unflatten_dict

from tcoh.classifier.files.answers import (
    Answer,
    Journal,
    as_json,
    from_json,
    journal_path,
    read_journal,
    with_retired,
)
from tcoh.classifier.files.migration import upgraded
from tcoh.classifier.files.states import assembled, taken_apart
from tcoh.classifier.model import Step, Stored, VideoModel
from tcoh.errors import InputError
from tcoh.features.encoder import Encoder
from tcoh.io.storage import check_writable, write_atomically

FORMAT_VERSION = 5
_HEADER = "tcoh_model"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    NotImplementedError,
    RuntimeError,
    OSError,
    FlaxError,
)


class ModelFile(NamedTuple):
    """The states in a file. The other attributes are as in `VideoModel`."""

    state: Stored
    history: tuple[Step, ...]
    future: tuple[Step, ...]
    origins: frozenset[Path]
    lineage: frozenset[str]


def file_of(model: VideoModel) -> ModelFile:
    return ModelFile(taken_apart(model), model.history, model.future, model.origins, model.lineage)


def load_model(
    path: Path, *, history: bool = True, unfinished: bool = False, loaded: Iterable[Encoder] = ()
) -> VideoModel:
    """With its `history` or not. Only a review takes an `unfinished` model, with fewer than two classes."""
    file = read_file(path, history=history)
    with _naming_damage(path):
        model = assembled(path, file.state, loaded)
    if len(model.knowledge.classes) < 2 and not unfinished:
        raise InputError(f"{path} has fewer than two classes so far. `tcoh review` goes on teaching it.")
    return model.replace(history=file.history, future=file.future, origins=file.origins, lineage=file.lineage)


def write_file(file: ModelFile, path: Path) -> None:
    """Writes a zip of arrays, atomically. The header is one of them, as JSON."""
    header = {"format": FORMAT_VERSION, **file.state.about}
    states = {"": file.state}
    for side, steps in (("history", file.history), ("future", file.future)):
        header[side] = [
            step.state.about | {name: getattr(step, name) for name in Step._fields[1:]} for step in steps
        ]
        states |= {f"{side}{number}/": step.state for number, step in enumerate(steps)}
    arrays, packed = {}, set()
    for prefix, state in states.items():
        arrays[f"{prefix}knowledge"] = state.arrays
        for kind, identity in _weights_of(state.about).items():
            if (weights := getattr(state, kind)) and identity not in packed:
                arrays[prefix + kind] = weights
                packed.add(identity)
    members, buffer = _pooled(flatten_dict(arrays, sep="/")), io.BytesIO()
    # Compression would save a tenth of the size, and take most of the time.
    np.savez(buffer, allow_pickle=False, **{_HEADER: np.array(json.dumps(header))}, **members)
    write_atomically(path, buffer.getvalue(), file.origins)


def read_file(path: Path, *, history: bool = True) -> ModelFile:
    """With the `history` come the answers in a review's journal. The zip's checksums expose damage."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file. `tcoh fit` makes one.")
    journal = read_journal(journal_path(path)) if history else Journal()
    with path.open("rb") as file, _naming_damage(path):
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            archive = _checked_zip(file)
            header = json.loads(stored[_HEADER].item())
            if (version := header.pop("format")) > FORMAT_VERSION:
                raise InputError(f"{path}: this model has format {version}, and needs a newer tcoh.")
            skipped = (_HEADER,) if history else (_HEADER, "history", "future", "previous")
            members = {name: stored[name] for name in stored if not name.startswith(skipped)}
        if not history:
            header |= {"history": [], "future": []}
        arrays = unflatten_dict(_unpooled(members), sep="/")
        if version < FORMAT_VERSION:
            header, arrays = upgraded(header, arrays, journal)
        taught = [answer for answer in journal.answers if answer.number in journal.taught]
        header = with_retired(header, as_json(taught))  # An earlier model at this path has had them.
        saved = from_json(header["answers"])
        header["answers"], known = as_json(journal.added_to(saved)), {answer.number for answer in saved}
        unsaved = Journal(tuple(answer for answer in journal.answers if answer.number not in known))
        for about in header["history"] + header["future"]:  # No step gave these, so none takes them back.
            about["answers"] = as_json(unsaved.added_to(from_json(about["answers"])))
        return ModelFile(
            *_states(header, arrays), frozenset([path.resolve()]), frozenset([_digest(archive, journal)])
        )


def answers_in(path: Path) -> tuple[Answer, ...]:
    """Those in the file itself."""
    with _naming_damage(path), np.load(path, allow_pickle=False) as stored:
        return from_json(json.loads(stored[_HEADER].item()).get("answers", ()))


def digest_of(path: Path) -> str:
    """It changes with the model, and with a journal beside it."""
    journal = read_journal(journal_path(path))
    with _naming_damage(path), zipfile.ZipFile(path) as archive:
        return _digest(archive, journal)


def check_model_path(path: Path) -> None:
    """Refuses a place where a model cannot be saved, or would replace a file of another kind."""
    check_writable(path)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if _HEADER.encode() not in file.read(64):  # The name of the zip's first member.
                raise InputError(f"{path} exists and is not a tcoh model. Choose another --out.")


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path}: this file is damaged, or is not a tcoh model.") from error


def _checked_zip(file: BinaryIO) -> zipfile.ZipFile:
    """NumPy can stop reading a member before its checksum, and zipfile a damaged directory before its end."""
    archive = zipfile.ZipFile(file)
    file.seek(-12 - len(archive.comment), io.SEEK_END)  # To the number of members, in the zip's last record.
    if int.from_bytes(file.read(2), "little") != len(archive.infolist()) or archive.testzip():
        raise ValueError("a member is missing or damaged")
    return archive


def _digest(archive: zipfile.ZipFile, journal: Journal) -> str:
    return hashlib.sha256(
        ascii(([member.CRC for member in archive.infolist()], journal)).encode()
    ).hexdigest()


def _weights_of(about: dict[str, Any]) -> dict[str, str]:
    """What identifies each kind of weights that a state needs. States share one copy."""
    is_words = about["knowledge"]["teacher_predicts"]
    return {"weights": about["encoder_sha256"], **({"teacher_weights": "siglip"} if is_words else {})}


def _states(
    header: dict[str, Any], arrays: dict[str, Any]
) -> tuple[Stored, tuple[Step, ...], tuple[Step, ...]]:
    past, future = (
        [(about, arrays[f"{side}{number}"]) for number, about in enumerate(header.pop(side))]
        for side in ("history", "future")
    )
    packed = {
        identity: own[kind]
        for about, own in [(header, arrays), *past, *future]
        for kind, identity in _weights_of(about).items()
        if kind in own
    }

    def state(about: dict[str, Any], own: dict[str, Any]) -> Stored:
        weights = (
            packed.get(_weights_of(about).get(kind, ""), {}) for kind in ("weights", "teacher_weights")
        )
        return Stored(about, own["knowledge"], *weights)

    def steps(states: list[tuple[dict[str, Any], Any]]) -> tuple[Step, ...]:
        return tuple(Step(state(about, own), *map(about.pop, Step._fields[1:])) for about, own in states)

    return state(header, arrays), steps(past), steps(future)


def _pooled(members: dict[str, Any]) -> dict[str, Any]:
    """Stores each distinct embedding once, in `frames/`. States share most."""
    pools: dict[tuple[str, int], dict[bytes, int]] = {}
    pooled = {}
    for name, array in members.items():
        if not name.endswith(("/embeddings", "/changes", "/lessons/features")):
            pooled[name] = array
            continue
        pool = pools.setdefault((array.dtype.name, array.shape[1]), {})
        rows = [pool.setdefault(row.tobytes(), len(pool)) for row in np.asarray(array)]
        pooled[f"{name}@{array.dtype.name}x{array.shape[1]}"] = np.array(rows, np.int32)
    for (dtype, width), pool in pools.items():
        pooled[f"frames/{dtype}x{width}"] = np.frombuffer(b"".join(pool), dtype).reshape(len(pool), width)
    return pooled


def _unpooled(members: dict[str, Any]) -> dict[str, Any]:
    parts = ((*name.partition("@"), array) for name, array in members.items())
    return {name: members[f"frames/{pool}"][array] if pool else array for name, _, pool, array in parts}
