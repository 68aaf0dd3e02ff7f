"""What each view of the page shows, as JSON."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.stats

from tcoh.classifier.model import PlaceKnowledge, VideoModel
from tcoh.review.answers import Answer
from tcoh.review.desk import Desk
from tcoh.review.session import DESCRIPTION, Session

Json = dict[str, Any]

_EXAMPLES = 6
_APART = 8  # Frames between two examples.
_RECENT = 10
_MOST_CHANGES = 8


def status(session: Session) -> Json:
    """It takes no lock, so it answers during any long work."""
    desk = session.desk
    return {
        "model": session.out.path.name,
        "run": session.run,
        "revision": desk.revision if desk else -1,
        "work": session.work._asdict(),
        "failure": session.failure,
        "saved": bool(session.saved and desk and desk.lessons_changed is None),
        "pending": bool(desk and desk.lessons_changed is not None),
    }


def footage(session: Session, desk: Desk) -> Json:
    """What never changes. A box is in shares of the picture: left, top, width and height."""
    regions, drawn = session.framing.regions, session.framing.drawn_on or (1, 1)
    streams = [
        {
            "name": each.source.name,
            "region": each.region,
            "timed": each.timed,
            "length": each.length,
            "shape": each.shape,
            "first": each.rows.start,
            "last": each.rows[-1],
        }
        for each in desk.reel.streams
    ]
    boxes = [{"name": name, "box": (np.array(box) / (2 * drawn)).tolist()} for name, *box in regions]
    return {"streams": streams, "times": desk.reel.times, "regions": boxes, "notices": desk.reel.notices[:20]}


def questions(desk: Desk) -> Json:
    rows, counts = desk.question, collections.Counter(each.label for each in desk.answers)
    last = desk.answers[-1] if desk.answers else None
    return {
        "classes": [{"name": name, "answers": counts[name]} for name in desk.classes],
        "question": {"first": rows[0], "last": rows[-1], "guess": desk.guess(rows)} if rows else None,
        "answers": sum(each.kind != "skip" for each in desk.answers),
        "last": last and {"number": last.number, "kind": last.kind, "label": last.label},
    }


def timeline(desk: Desk) -> Json:
    """For each frame its class and doubt, and whether a person gave that class. -1 is no class."""
    guesses, doubts = desk.pupil.runs(desk.scores)
    answered = np.zeros(len(guesses), bool)
    for *_, rows in desk.parts:
        answered[rows.start : rows.stop] = True
    return {
        "labels": np.where(answered, desk.labels, guesses).tolist(),
        "doubts": np.where(answered, 0, doubts).astype(float).round(2).tolist(),
        "answered": answered.tolist(),
    }


def classes(desk: Desk) -> Json:
    """Each class's share of the frames, and its surest and its most doubtful ones."""
    shown = timeline(desk)
    labels, doubts = np.array(shown["labels"]), np.array(shown["doubts"])
    found = []
    for k, name in enumerate(desk.classes):
        rows = np.flatnonzero(labels == k)
        typical = _apart(rows[np.argsort(-desk.scores[rows, k])])
        doubtful = _apart(
            [row for row in rows[np.argsort(-doubts[rows])] if doubts[row] > 0 and row not in typical]
        )
        found.append(
            {"name": name, "share": len(rows) / len(labels), "typical": typical, "doubtful": doubtful}
        )
    return {"classes": found}


def progress(session: Session, desk: Desk) -> Json:
    """The guesses that were made before each answer, and the last tuning."""
    right = [
        each.guess == each.label
        for each in desk.journal.answers
        if each.kind == "class" and each.guess is not None
    ]
    return {
        "guesses": right[-200:],
        "all": accuracy(right),
        "recent": accuracy(right[-_RECENT:]) if len(right) > _RECENT else None,
        "tuning": session.opened and _last_tuning(session, desk, session.opened),
    }


def accuracy(right: Sequence[bool]) -> Json | None:
    """With Wilson's 95 % interval."""
    if not right:
        return None
    low, high = scipy.stats.binomtest(sum(right), len(right)).proportion_ci(method="wilson")
    return {"right": sum(right), "of": len(right), "low": float(low), "high": float(high)}


def _last_tuning(session: Session, desk: Desk, model: VideoModel) -> Json | None:
    """Both sides of the last step that was no review, on this footage and on answers that neither had."""
    states = [model.knowledge, *(step.before for step in model.history)]
    number = next(
        (n for n, step in enumerate(model.history) if not step.description.startswith(DESCRIPTION)), None
    )
    if number is None:
        return None
    found: Json = {"description": model.history[number].description, "time": model.history[number].time}
    before, after = states[number + 1], states[number]
    if not isinstance(before, PlaceKnowledge) or not isinstance(after, PlaceKnowledge):
        return found
    old, new = (np.column_stack(list(desk.pupil.scores(each).values())) for each in (before, after))
    moves = collections.Counter(
        (before.classes[a], after.classes[b]) for a, b in zip(old.argmax(1), new.argmax(1), strict=True)
    )
    changes = [
        {"from": a, "to": b, "share": count / len(old)} for (a, b), count in moves.most_common() if a != b
    ]
    learned = set(after.answers)
    fresh: list[tuple[Answer, range]] = [
        (answer, rows)
        for answer, _, rows in desk.parts
        if rows and answer.label in after.classes and answer.number not in learned
    ]
    for side, knowledge, scores in (("before", before, old), ("after", after, new)):
        found[side] = accuracy(
            [knowledge.classes[scores[rows].mean(axis=0).argmax()] == answer.label for answer, rows in fresh]
        )
    return found | {"changed": sum(each["share"] for each in changes), "changes": changes[:_MOST_CHANGES]}


def _apart(rows: Sequence[int] | np.ndarray) -> list[int]:
    chosen: list[int] = []
    for row in rows:
        if len(chosen) < _EXAMPLES and all(abs(row - each) >= _APART for each in chosen):
            chosen.append(int(row))
    return chosen
