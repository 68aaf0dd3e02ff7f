"""Writes a model as one ONNX file, from a picture's bytes to its probabilities."""

import contextlib
import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tcoh.classifier.assessing import assessor
from tcoh.classifier.model import VideoModel
from tcoh.classifier.student.serving import answering_student
from tcoh.data.footage import Source, check_videos
from tcoh.errors import InputError
from tcoh.export.check import Measured, Sample, footage_sample, measure, rendered_sample
from tcoh.export.framing import squares_of
from tcoh.features.encoder import forward
from tcoh.io.storage import check_writable, write_atomically
from tcoh.methods import distillation
from tcoh.methods.sst_p import classifier as sst_p
from tcoh.onnx.nodes import graph_input, to_model
from tcoh.onnx.quantisation import halved, quantised
from tcoh.onnx.translation import translate

_FIRST_BYTE = b"\x08"  # The tag of an ONNX file's version.


class ExportReport(NamedTuple):
    """What an export's check found."""

    written: Measured  # For the file.
    # For the file that would have been written without `int8`, if that was asked for.
    unquantised: Measured | None
    rendered: bool  # Whether the sample was rendered toys, as there was no footage.
    is_student: bool  # Whether the file is the student alone.


def export_model(
    model: VideoModel,
    path: Path,
    *,
    int8: bool = False,
    student: bool | None = None,
    sample: Sequence[Source] = (),
    frames: int = 200,
    progress: Callable[[Sample], Sample] = iter,
) -> ExportReport:
    """Checks the graph against `predict` on about that many `frames` of the `sample`, and then writes it.

    It is the `student` alone, or the large network alone. By default it is any student that `distil` has
    made.
    """
    if frames < 1:
        raise InputError(f"--frames must be 1 or more, not {frames}")
    answering = answering_student(model)
    if student and not answering:
        raise InputError("--student needs a model that `tcoh distil` has given one")
    student = bool(answering and not answering.is_automatic) if student is None else student
    if student and int8:
        raise InputError("--int8 would not make the student quicker. Leave it out, or add --nostudent.")
    model = model if student else model.replace(knowledge=model.knowledge._replace(student=None))
    check_onnx_path(path)
    check_videos(sample)
    chosen = footage_sample(model, sample, frames) if sample else rendered_sample(model, frames)
    files = [onnx_file(model, int8=quantised) for quantised in ((True, False) if int8 else (False,))]
    measured = measure(model, files, progress(chosen))
    write_atomically(path, files[0], model.origins)
    return ExportReport(measured[0], measured[1] if int8 else None, not sample, student)


def onnx_file(model: VideoModel, *, int8: bool = False) -> bytes:
    """The file's content, traced from the very functions that `predict` calls."""
    student, regions = answering_student(model), model.framing.named
    encoder = student.encoder if student else model.reading_encoder
    if not encoder.backbone.compiled:
        raise InputError(
            f"cannot export the backbone {encoder.backbone.name}, which is not one of tcoh's own. "
            "`tcoh distil` gives the model a student, which can be exported."
        )
    squares = squares_of(graph_input("image", np.uint8, (1, "height", "width", 3)), model.framing, model.size)
    embeddings = translate(
        functools.partial(forward, encoder.backbone, encoder.size, encoder.weights), squares, np.uint8
    )
    probabilities = translate(
        _classifier_of(model), quantised(embeddings) if int8 else embeddings, np.float32
    )
    names = {"classes": model.knowledge.classes} | ({"regions": model.framing.names} if regions else {})
    metadata = {name: json.dumps(listed) for name, listed in names.items()}
    return to_model(
        {"probabilities": halved(probabilities) if int8 or student else probabilities}, metadata
    ).SerializeToString()


def _classifier_of(model: VideoModel) -> Callable[[Any], Any]:
    if (student := model.knowledge.student) and (head := student.head):
        supports: Any = student.lessons.features.astype(np.float32)
        return lambda rows: sst_p.probabilities(distillation.scores_of(head, supports, rows)[0], head.power)
    assess = assessor(model)
    return lambda rows: assess(rows, np.zeros(len(rows), bool), unknown=False)[0]


def check_onnx_path(path: Path) -> None:
    """Refuses a place where the file cannot be saved, or would replace one of another kind."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not _is_onnx(path):
        raise InputError(f"{path} exists and is not an ONNX file. Choose another --out.")


def _is_onnx(path: Path) -> bool:
    with path.open("rb") as file, contextlib.suppress(DecodeError):
        if file.read(1) == _FIRST_BYTE and path.stat().st_size <= onnx.checker.MAXIMUM_PROTOBUF:
            found = onnx.load_model_from_string(_FIRST_BYTE + file.read())
            return found.HasField("graph") and bool(found.opset_import)
    return False
