"""Classifies a few photos by graphs from the cache, in less time than it takes to import JAX."""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tcoh.classifier.close_calls import close_calls
from tcoh.classifier.predictions import Prediction, prediction_at
from tcoh.data.footage import Framing, Region, Source, SourceKind, find_sources, read_frames
from tcoh.errors import InputError
from tcoh.features.precision import users_precision
from tcoh.graphs.runtime import run_each
from tcoh.graphs.store import can_store, session_of, stored_session

if TYPE_CHECKING:
    from tcoh.classifier.model import VideoModel

MOST_PHOTOS = 16


class Request(NamedTuple):
    """Some photos, and the name under which their model's classifier is stored as a graph."""

    sources: list[Source]
    graph: str


def request_for(model: Path, inputs: Sequence[Path | str]) -> Request | None:
    """None unless the inputs are a few image files. Any error is left for the general way to report."""
    with contextlib.suppress(OSError, InputError):
        if len(inputs) <= MOST_PHOTOS and all(Path(each).is_file() for each in (model, *inputs)):
            sources = find_sources(list(map(str, inputs)))
            if all(each.kind is SourceKind.STILL for each in sources):
                with model.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                return Request(sources, f"model-{digest}-{users_precision()}")
    return None


def answer(request: Request) -> list[Prediction] | None:
    """What `Model.predictions` gives, or None if a graph is not stored or a photo cannot be read."""
    if not (head := stored_session(request.graph)):
        return None
    about = json.loads(head.get_modelmeta().custom_metadata_map["model"])
    whole, regions, drawn_on = about["framing"]
    framing = Framing(whole, tuple(Region(*each) for each in regions), drawn_on and tuple(drawn_on))
    try:
        frames = [
            frame
            for source in request.sources
            for frame in read_frames(source, size=about["size"], framing=framing)
        ]
    except InputError:
        return None
    beliefs, rows = np.zeros((len(frames), len(about["classes"]) + 1), np.float32), np.arange(len(frames))
    for name in about["encoders"]:
        if not (encoder := stored_session(name)):
            return None
        beliefs[rows] = run_each(head, list(run_each(encoder, [frames[row].pixels for row in rows])))
        if not len(rows := close_calls(beliefs)):
            break
    return [prediction_at(*each, about["classes"]) for each in zip(frames, beliefs, strict=True)]


def prepare(request: Request, model: "VideoModel") -> None:
    """Stores the graphs that `answer` needs. SigLIP's would be too large to repay loading."""
    from tcoh.classifier.export import classifier_graph
    from tcoh.features.backbones import SIGLIP
    from tcoh.graphs.nodes import graph_input, to_model

    if (encoder := model.reading_encoder).backbone.network is SIGLIP or not can_store():
        return
    encoders = [encoder, encoder.exact] if encoder.is_rounded else [encoder]
    for each in encoders:
        each.session(model.size, "uint8")
    about = {
        "classes": model.knowledge.classes,
        "size": model.size,
        "framing": model.framing[:3],
        "encoders": [each.graph_name(model.size, "uint8") for each in encoders],
    }
    key = graph_input("key", np.float32, (1, encoder.backbone.width))
    graph = to_model({"beliefs": classifier_graph(model, key, no_class=True)}, {"model": json.dumps(about)})
    session_of(request.graph, graph.SerializeToString)
