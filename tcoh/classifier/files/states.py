"""Takes one state of a model apart into a header and arrays, and puts it together again."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tcoh.classifier.archive import Archive
from tcoh.classifier.files.answers import as_json, from_json
from tcoh.classifier.model import Knowledge, Stored, VideoModel
from tcoh.classifier.solving import views_of
from tcoh.classifier.student.state import Lessons, Student
from tcoh.data.footage import Framing, Region
from tcoh.errors import citing
from tcoh.features.backbones import Backbone
from tcoh.features.encoder import Encoder
from tcoh.features.registry import record_of, recorded_encoder
from tcoh.features.relighting import Relit, Variations
from tcoh.features.student import student_encoder
from tcoh.features.teacher import Teacher
from tcoh.methods.distillation import Head
from tcoh.methods.sst_p.classifier import Classifier, Term, points_of
from tcoh.methods.sst_p.metric import Damping, ViewMap


def taken_apart(model: VideoModel) -> Stored:
    """The supports are left out, as the archive gives them."""
    encoder, knowledge = model.encoder, model.knowledge
    about = {
        **record_of(encoder),
        "capacity": model.capacity,
        **{name: getattr(model.framing, name) for name in ("aspect", "regions", "drawn_on")},
        "maker": model.maker,
        "answers": as_json(model.answers),
        "knowledge": {name: getattr(knowledge, name) for name in ("classes", "teacher_predicts", "answers")},
    }
    terms = {
        str(number): term._asdict() | {"supports": None}
        for number, term in enumerate(knowledge.classifier.terms)
    }
    parts = {name: getattr(knowledge, name) for name in ("archive", "relit", "learned", "teacher")}
    if student := knowledge.student:
        parts["student"] = student._asdict() | {"encoder": student.encoder.weights}
    arrays = as_dicts(parts | {"terms": terms, "calibrated": knowledge.classifier.calibrated})
    if not model.self_contained:  # A user's ONNX file is kept in any case.
        return Stored(about, arrays, {} if encoder.backbone.network else encoder.weights, {})
    reader = model.reading_encoder
    return Stored(about, arrays, encoder.weights, {} if reader is encoder else reader.weights)


def assembled(path: Path, state: Stored, loaded: Iterable[Encoder] = ()) -> VideoModel:
    """With no history. It shares a backbone that is `loaded` already. Errors name the `path`."""
    about = state.about
    with citing(str(path)):
        encoder = recorded_encoder(about, state.weights, loaded)
    return VideoModel(
        encoder,
        knowledge_of(state, encoder.backbone),
        about["capacity"],
        self_contained=bool((state.weights and encoder.backbone.network) or state.teacher_weights),
        framing=stored_framing(state),
        teacher_weights=jax.device_put(state.teacher_weights) or None,
        answers=from_json(about["answers"]),
        maker=about["maker"],
    )


def stored_framing(state: Stored) -> Framing:
    aspect, regions, drawn_on = (state.about[name] for name in ("aspect", "regions", "drawn_on"))
    return Framing(aspect, tuple(Region(*box) for box in regions), drawn_on and tuple(drawn_on))


def knowledge_of(state: Stored, backbone: Backbone) -> Knowledge:
    about, parts = state.about["knowledge"], state.arrays
    classes, archive = tuple(about["classes"]), Archive(**parts["archive"])
    relit = Relit(**{name: Variations(**part) for name, part in parts["relit"].items()})
    terms = tuple(_term(term, archive, backbone) for _, term in sorted(parts.get("terms", {}).items()))
    teacher = Teacher(**parts["teacher"]) if "teacher" in parts else None
    is_sound = (
        len({len(parts["learned"]), *map(len, archive)}) == 1
        and all(
            rows.shape[1] == backbone.width
            for rows in (archive.embeddings, *(part.changes for part in relit))
        )
        and all(term.coefficients.shape == (len(term.rows), len(classes)) for term in terms)
        and (not teacher or teacher.weights.shape == (teacher.words.shape[1], len(classes)))
        and (teacher if about["teacher_predicts"] else terms or len(classes) < 2)
    )
    if not is_sound:
        raise ValueError("wrong shapes")
    classifier, answers = Classifier(terms, parts["calibrated"]), tuple(about["answers"])
    student = _student(parts["student"], backbone.width, len(classes)) if "student" in parts else None
    return Knowledge(
        classes,
        archive,
        relit,
        parts["learned"],
        classifier,
        teacher,
        about["teacher_predicts"],
        answers,
        student,
    )


def _student(arrays: Any, width: int, classes: int) -> Student:
    encoder, lessons = student_encoder(arrays["encoder"]), Lessons(**arrays["lessons"])
    head, count = Head(**arrays["head"]) if "head" in arrays else None, len(lessons.labelled)
    shapes = lessons.embeddings.shape, lessons.features.shape
    if shapes != ((count, width), (count, encoder.features)) or (
        head and head.coefficients.shape != (count, classes)
    ):
        raise ValueError("wrong shapes")
    return Student(encoder, lessons, head, bool(arrays["is_automatic"]))


def as_dicts(tree: Any) -> Any:
    """Named tuples become dicts, without the fields that are None."""
    fields = tree._asdict() if isinstance(tree, tuple) else tree  # type: ignore[attr-defined]
    if not isinstance(fields, dict):
        return tree
    return {name: as_dicts(part) for name, part in fields.items() if part is not None}


def _term(arrays: Any, archive: Archive, backbone: Backbone) -> Term:
    metric = {
        name: ViewMap(**view | {"damping": Damping(**view["damping"])})
        for name, view in arrays["metric"].items()
    }
    damping = Damping(**arrays["damping"]) if "damping" in arrays else None
    term = Term(**arrays | {"metric": metric, "damping": damping, "supports": None})
    views = views_of(archive.embeddings[term.rows].astype(np.float32), backbone.parts)
    return term._replace(supports=points_of(term, views))
