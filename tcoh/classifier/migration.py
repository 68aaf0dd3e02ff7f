"""Turns what older model files hold into today's format."""

from typing import Any

import numpy as np

from tcoh.classifier.archive import UNTIMED_SECONDS, archive_of, joined
from tcoh.classifier.model import Knowledge, MemoryKnowledge, VideoModel
from tcoh.classifier.place_tuning import room_for
from tcoh.classifier.solving import solve
from tcoh.features.relighting import never_relit
from tcoh.methods.sst_m.state import EMPTY, LABELLED

_LAST_LEARNED_VERDICT = 2  # Formats 2 to 4 learn from a frame that is labelled, linked or guessed.


def upgraded_header(header: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 keep one earlier state, as `previous`. Up to 3, a model sees the centre square."""
    history = [{**header["previous"], "time": "", "description": ""}] if "previous" in header else []
    return {"history": history, "whole": False, "regions": [], "drawn_on": None} | header


def upgraded_knowledge(arrays: dict[str, Any], version: int) -> dict[str, Any]:
    """Up to format 4, frames have no times, none was relit, and the classifier is one term."""
    if version >= 5:
        return arrays
    old = arrays["archive"]
    count, features = old["keys"].shape
    archive = {
        "hints": np.zeros((count, 0), np.float32),  # Format 4 has them.
        **{name: part for name, part in old.items() if name != "cuts"},
        "times": UNTIMED_SECONDS * np.arange(count),
        "held": np.zeros(count, np.float32),
    }
    none = {"changes": np.zeros((0, features), np.float16), "ranks": np.zeros(0)}
    arrays = arrays | {"archive": archive, "relit": {"labelled": none, "unlabelled": none}}
    if "classifier" not in arrays:
        return arrays
    term, learned = dict(arrays["classifier"]), arrays["verdicts"] <= _LAST_LEARNED_VERDICT
    calibrated = term.pop("calibrated", np.array(False))
    terms = {"0": term | {"rows": np.flatnonzero(learned)}}
    return arrays | {"learned": learned, "terms": terms, "calibrated": calibrated}


def to_learn_from(model: VideoModel) -> Knowledge:
    """The model's knowledge, except that SST-P solves the memory of a model that began in format 1.

    Such a memory holds whole keys. Its guesses are dropped, and its footage becomes one video.
    """
    knowledge, encoder = model.knowledge, model.encoder
    if not isinstance(knowledge, MemoryKnowledge) or len(encoder.views) > 1:
        return knowledge
    keys, values, kinds, clips, _ = map(np.asarray, knowledge.memory.entries)
    labels = np.where(kinds == LABELLED, values.argmax(axis=1), -1)
    files = np.where(kinds == LABELLED, clips, -1)
    videos = [np.flatnonzero((files == file) & (kinds != EMPTY)) for file in np.unique(files[kinds != EMPTY])]
    archive = joined(
        [archive_of(keys[rows], UNTIMED_SECONDS * np.arange(len(rows)), labels[rows[0]]) for rows in videos]
    )
    room = room_for(model.settings, len(knowledge.classes))
    return solve(knowledge.classes, archive, never_relit(encoder), encoder.views, room).knowledge
