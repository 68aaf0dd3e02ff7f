"""A model's file. docs/videos.md describes the format."""

import dataclasses
import io
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import flatten_dict, unflatten_dict

from tcoh.classifier.archive import Archive
from tcoh.classifier.migration import upgraded_header, upgraded_knowledge
from tcoh.classifier.model import Knowledge, MemoryKnowledge, PlaceKnowledge, Step, VideoModel, WordKnowledge
from tcoh.classifier.solving import views_of
from tcoh.classifier.teacher import Teacher
from tcoh.data.files.pretrained import load_pretrained
from tcoh.data.footage import Framing, Region
from tcoh.errors import InputError
from tcoh.features.backbones import STORED
from tcoh.features.encoder import Encoder
from tcoh.features.relighting import Relit, Variations
from tcoh.guard import Health
from tcoh.methods.sst_m import Memory, MemorySettings
from tcoh.methods.sst_m.state import Entries, Metric, empty_memory
from tcoh.methods.sst_p.classifier import Classifier, Term, points_of
from tcoh.methods.sst_p.metric import Damping, ViewMap
from tcoh.storage import check_writable, write_atomically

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


def save_model(model: VideoModel, path: Path) -> None:
    """Writes a zip of arrays, atomically. The header is one of them, as JSON."""
    header: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "backbone": model.encoder.backbone.name,
        "size": model.encoder.size,
        "settings": dataclasses.asdict(model.settings),
        "whole": model.framing.whole,
        "regions": model.framing.regions,
        "drawn_on": model.framing.drawn_on,
    }
    arrays: dict[str, Any] = {"weights": model.encoder.weights if model.self_contained else {}}
    if (
        model.self_contained
        and isinstance(model.knowledge, WordKnowledge)
        and model.reading_encoder is not model.encoder
    ):
        arrays["teacher_weights"] = model.teacher_encoder.weights
    if model.encoder.weights and not model.self_contained:
        header["encoder_sha256"] = model.encoder.digest.hex()
    header["knowledge"], arrays["knowledge"] = _taken_apart(model.knowledge)
    header["history"] = []
    for number, (before, time, description) in enumerate(model.history):
        about, arrays[f"history{number}"] = _taken_apart(before)
        header["history"].append({**about, "time": time, "description": description})
    members, buffer = _pooled(flatten_dict(arrays, sep="/")), io.BytesIO()
    save = (
        np.savez if model.self_contained and (arrays["weights"] or model.teacher) else np.savez_compressed
    )  # Weights would only slow it down.
    save(buffer, allow_pickle=False, **{_HEADER: np.array(json.dumps(header))}, **members)
    write_atomically(path, buffer.getvalue())


def load_model(path: Path, *, history: bool = True) -> VideoModel:
    """Reads a model, with its `history` or not. The zip's checksums and the arrays' shapes expose damage."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file. `tcoh fit` makes one.")
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                # NumPy can stop reading a member before its checksum is reached.
                if damaged := zipfile.ZipFile(file).testzip():
                    raise ValueError(damaged)
                header = json.loads(stored[_HEADER].item())
                if header["format"] > FORMAT_VERSION:
                    raise InputError(
                        f"{path}: this model has format {header['format']}, and needs a newer tcoh."
                    )
                header = upgraded_header(header)
                header["history"] *= history
                names = {re.sub("^previous", "history0", name): name for name in stored if name != _HEADER}
                arrays = {
                    name: stored[old]
                    for name, old in names.items()
                    if history or not name.startswith("history")
                }
            return _assemble(path, header, unflatten_dict(_unpooled(arrays), sep="/"))
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{path}: this file is damaged, or is not a tcoh model.") from error


def check_model_path(path: Path) -> None:
    """Refuses a place where a model cannot be saved, or would replace a file of another kind."""
    check_writable(path)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if _HEADER.encode() not in file.read(64):  # The name of the zip's first member.
                raise InputError(f"{path} exists and is not a tcoh model. Choose another --out.")


def _pooled(members: dict[str, Any]) -> dict[str, Any]:
    """Stores each distinct key once, in `frames/DTYPE`. States share most, and a memory has empty rows."""
    pools: dict[str, dict[bytes, int]] = {}
    pooled, widths = {}, {}
    for name, array in members.items():
        if not name.endswith(("/keys", "/changes")):
            pooled[name] = array
            continue
        pool, widths[array.dtype.name] = pools.setdefault(array.dtype.name, {}), array.shape[1]
        rows = [pool.setdefault(row.tobytes(), len(pool)) for row in np.asarray(array)]
        pooled[f"{name}@{array.dtype.name}"] = np.array(rows, np.int32)
    for dtype, pool in pools.items():
        pooled[f"frames/{dtype}"] = np.frombuffer(b"".join(pool), dtype).reshape(len(pool), widths[dtype])
    return pooled


def _unpooled(members: dict[str, Any]) -> dict[str, Any]:
    parts = ((*name.partition("@"), array) for name, array in members.items())
    return {name: members[f"frames/{dtype}"][array] if dtype else array for name, _, dtype, array in parts}


def _taken_apart(knowledge: Knowledge) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its part of the header, and its arrays. The supports are left out, as the archive gives them."""
    if isinstance(knowledge, MemoryKnowledge):
        best = knowledge.best and [float(each) for each in knowledge.best]
        return {"classes": knowledge.classes, "method": "sst_m", "best": best}, _as_dicts(knowledge.memory)
    arrays = _as_dicts(
        {"archive": knowledge.archive, "relit": knowledge.relit, "teacher": knowledge.teacher or {}}
    )
    about = {"classes": knowledge.classes, "answers": knowledge.answers}
    if isinstance(knowledge, WordKnowledge):
        return about | {"method": "words"}, arrays
    terms = {
        str(number): _as_dicts(term._replace(supports={}, places=term.places or {}))  # type: ignore[arg-type]
        for number, term in enumerate(knowledge.classifier.terms)
    }
    arrays |= {"learned": knowledge.learned, "terms": terms, "calibrated": knowledge.classifier.calibrated}
    return about | {"method": "sst_p"}, arrays


def _as_dicts(tree: Any) -> Any:
    fields = tree._asdict() if isinstance(tree, tuple) else tree  # type: ignore[attr-defined]
    return {name: _as_dicts(part) for name, part in fields.items()} if isinstance(fields, dict) else tree


def _assemble(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> VideoModel:
    if header["backbone"] not in STORED:
        raise InputError(f"{path}: this model's backbone, {header['backbone']}, needs a newer tcoh.")
    encoder = Encoder(STORED[header["backbone"]], header["size"], jax.device_put(arrays.get("weights", {})))
    if "encoder_sha256" in header:
        encoder = _with_cached_weights(path, encoder, header["encoder_sha256"])
    # Tracing the network checks its weights, which is slow, and needless after their hash.
    features = encoder.backbone.width if "encoder_sha256" in header else encoder.features
    settings = MemorySettings(**header["settings"])

    def knowledge(about: dict[str, Any], name: str) -> Knowledge:
        classes, answers = tuple(about["classes"]), tuple(about.get("answers", ()))
        if about.get("method", "sst_m") == "sst_m":  # Format 1 has only memories, and does not say so.
            return _memory_knowledge(classes, about["best"], arrays[name], encoder, settings)
        parts = upgraded_knowledge(arrays[name], header["format"])
        archive, relit = _archive(parts["archive"], features), _relit(parts["relit"], features)
        if about["method"] == "words":
            return WordKnowledge(classes, archive, relit, _teacher(parts["teacher"], len(classes)), answers)
        if len(parts["learned"]) != len(archive.keys):
            raise ValueError("wrong shapes")
        terms = tuple(
            _term(each, archive, encoder, len(classes)) for _, each in sorted(parts["terms"].items())
        )
        teacher = _teacher(parts["teacher"], len(classes)) if "teacher" in parts else None
        classifier = Classifier(terms, parts["calibrated"])
        return PlaceKnowledge(classes, archive, relit, parts["learned"], classifier, teacher, answers)

    history = tuple(
        Step(knowledge(each, f"history{number}"), each["time"], each["description"])
        for number, each in enumerate(header["history"])
    )
    regions = tuple(Region(*each) for each in header["regions"])
    framing = Framing(header["whole"], regions, header["drawn_on"] and tuple(header["drawn_on"]))
    own, packed = (
        knowledge(header["knowledge"], "knowledge"),
        bool({"weights", "teacher_weights"} & set(arrays)),
    )
    return VideoModel(
        encoder, settings, own, history, packed, framing, jax.device_put(arrays.get("teacher_weights"))
    )


def _with_cached_weights(path: Path, bare: Encoder, digest: str) -> Encoder:
    """They are downloaded if the cache lacks them."""
    if not (network := bare.backbone.network):
        raise ValueError("no weights to load")
    advice = "`tcoh pack`, on a computer where the model opens, puts them into its file."
    try:
        weights = network.weights(load_pretrained(network.name, prefix=network.prefix))
    except InputError as error:
        raise InputError(f"{path} needs the weights of {network.name}. {advice}\n{error}") from error
    if (encoder := dataclasses.replace(bare, weights=jax.device_put(weights))).digest.hex() != digest:
        raise InputError(
            f"{path}: the cached weights of {network.name} are not those that it was made with. {advice}"
        )
    return encoder


def _memory_knowledge(
    classes: tuple[str, ...],
    best: list[float] | None,
    arrays: Any,
    encoder: Encoder,
    settings: MemorySettings,
) -> MemoryKnowledge:
    parts, view = jax.device_put(arrays), encoder.memory_view
    memory = Memory(**{**parts, "entries": Entries(**parts["entries"]), "metric": Metric(**parts["metric"])})
    expected = jax.eval_shape(lambda: empty_memory(view.stop - view.start, len(classes), settings))
    if jax.tree.map(np.shape, memory) != jax.tree.map(np.shape, expected):
        raise ValueError("wrong shapes")
    return MemoryKnowledge(classes, memory, Health(*jnp.array(best)) if best else None)


def _archive(arrays: Any, features: int) -> Archive:
    archive = Archive(**arrays)
    if len(set(map(len, archive))) > 1 or archive.keys.shape[1] != features:
        raise ValueError("wrong shapes")
    return archive


def _teacher(arrays: Any, classes: int) -> Teacher:
    if (teacher := Teacher(**arrays)).weights.shape != (teacher.words.shape[1], classes):
        raise ValueError("wrong shapes")
    return teacher


def _relit(arrays: Any, features: int) -> Relit:
    relit = Relit(**{name: Variations(**part) for name, part in arrays.items()})
    if any(each.changes.shape != (len(each.ranks), features) for each in relit):
        raise ValueError("wrong shapes")
    return relit


def _term(arrays: Any, archive: Archive, encoder: Encoder, classes: int) -> Term:
    metric = {
        name: ViewMap(**{**view, "damping": Damping(**view["damping"])})
        for name, view in arrays["metric"].items()
    }
    places = Damping(**arrays["places"]) if "places" in arrays else None
    keys = archive.keys[arrays["rows"]].astype(np.float32)
    term = Term(**{**arrays, "metric": metric, "places": places}, supports=keys)
    if term.coefficients.shape != (len(keys), classes):
        raise ValueError("wrong shapes")
    return term._replace(supports=points_of(term, views_of(keys, encoder.views)))
