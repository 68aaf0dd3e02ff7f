"""What `fit`, `tune` and `watch` say about what they learned."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from tcoh.classifier.learning import Tally, unmet
from tcoh.classifier.model import Knowledge, VideoModel
from tcoh.data.footage import Framing, Source
from tcoh.errors import some_of

_MOST_LISTED = 12
_MOST_PAIRS = 5
_CONFUSED = 0.3  # The share of two classes' held-out frames that may be mixed up.
_LEFT_ALONE = """They can be read in several ways, so for them the model stays with its labels.
A few answers in `tcoh review` would settle it, and so might more footage of the same place."""
_LOOK_ALIKE = """Check their folders, and label longer or closer clips of them. tcoh sees a small copy of the
picture, so a small subject needs a --region."""
_UNTUNED = """For now this model runs SigLIP on every frame, which is slow. `tcoh tune`, on footage that
shows every class, adapts it and hands over to the backbone."""
_ELSEWHERE = "If the subject can appear elsewhere, or the camera can move, fit again with a wider --region."
_IDLE_STUDENT = "Its student has not seen every class, so the backbone answers. `tcoh distil` makes another."
_FROM_CACHE = """are not in this footage, so their small pictures in the cache stand in.
Those are less sharp. If you have their footage, undo this, and name that too."""
_CHECK = "`tcoh evaluate` checks the result, and `tcoh undo` takes it back."


def listing(counts: collections.Counter[str], kind: str = "classes") -> str:
    """The largest counts by name."""
    named = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(_MOST_LISTED))
    return named + (f", and {len(counts) - _MOST_LISTED} more {kind}" if len(counts) > _MOST_LISTED else "")


def regions_report(framing: Framing) -> list[str]:
    size = ", in pictures of {}x{}".format(*framing.drawn_on) if framing.drawn_on else ""
    if framing.regions and not framing.named:
        box = "{},{},{},{}".format(*framing.regions[0][1:])
        return [
            f"The classes differ only around {box} (x,y,w,h){size}, so the model looks there.",
            _ELSEWHERE,
        ]
    return [f"Regions: {some_of(framing.names)}{size}."] * bool(framing.regions)


def tally_report(tally: Tally, sources: Sequence[Source]) -> list[str]:
    """What was learned, what was left alone and why, and what would help."""
    stored = tally.learned.total() + tally.left_alone.total()
    skipped = {
        "like others": tally.read - stored - tally.blank - tally.repeated,
        "empty": tally.blank,
        "that the model has already": tally.repeated,
    }
    reasons = ", ".join(f"{count:,} {why}" for why, count in skipped.items() if count)
    lines = [f"Read {tally.read:,} frames" + (f", and skipped {reasons}." if reasons else ".")]
    if tally.shown:
        lines.append(
            f"SigLIP looked at {tally.shown:,}. Its guesses hold if the words describe the pictures."
        )
    if tally.learned:
        lines += [f"Learned from {tally.learned.total():,}: {listing(tally.learned)}.", _CHECK]
    else:
        lines.append("Learned from none.")
    if tally.released:
        lines.append(f"Also learned from {tally.released:,} frames that were left alone before.")
    if tally.left_alone:
        held = collections.Counter(
            {sources[number].name or "arrays": count for number, count in tally.left_alone.items()}
        )
        lines += [f"Left alone {held.total():,} frames: {listing(held, 'files')}.", _LEFT_ALONE]
    return lines


def fit_report(model: VideoModel, phrases: Mapping[str, str], tally: Tally) -> list[str]:
    """What a new model was made of."""
    words, counts = some_of([f"{name} ({words})" for name, words in phrases.items()]), tally.labelled
    lines = [f"Classes in words: {words}."] * bool(phrases)
    lines += [f"Learned {len(counts)} classes from {counts.total():,} frames: {listing(counts)}."] * bool(
        counts
    )
    if model.knowledge.teacher_predicts:
        return lines + [_UNTUNED] * (model.encoder.backbone.name != "siglip")
    return lines + method_report(model.knowledge)


def method_report(knowledge: Knowledge) -> list[str]:
    """The weight of each view, or why the teacher still predicts."""
    if knowledge.teacher_predicts:
        still = "No footage has shown {} yet. So SigLIP still predicts each frame, slowly."
        return [still.format(some_of(missing))] if (missing := unmet(knowledge)) else []
    shares = collections.Counter(
        {name: float(view.weight) for name, view in knowledge.classifier.terms[0].metric.items()}
    )
    lines = [f"Features: {', '.join(f'{name} {weight:.0%}' for name, weight in shares.most_common())}."]
    if student := knowledge.student:
        lines.append("Its student has been taught too." if student.head else _IDLE_STUDENT)
    return lines


def distilling_report(model: VideoModel, frames: int) -> list[str]:
    lines = [
        f"Taught a student on {frames:,} frames. It now answers first, and hands a frame to the backbone "
        "when it is unsure or the scene is new to it.",
        "`tcoh compare` shows where that changes a label, and `tcoh undo` takes it back.",
    ]
    return lines + ["This backbone has no network, so it was quicker on its own."] * model.encoder.is_light


def moving_report(before: VideoModel, after: VideoModel, cached: int) -> list[str]:
    old, new = (np.bincount(model.knowledge.archive.labels < 0, minlength=2) for model in (before, after))
    lines = [
        f"Moved to {after.encoder.backbone.name} at {after.encoder.size} px, with {new[0]:,} of {old[0]:,} "
        f"labelled frames and {new[1]:,} of {old[1]:,} others."
    ]
    lines += ["The rest are not in this footage."] * bool((new < old).any())
    lines += [f"{cached:,} of the labelled ones {_FROM_CACHE}"] * bool(cached)
    lines += ["Its student is gone. `tcoh distil` makes another."] * bool(before.knowledge.student)
    return lines + method_report(after.knowledge)


def labelled_report(tally: Tally, before: Sequence[str], after: Sequence[str]) -> list[str]:
    """What `--labelled` did, given the classes before and after it."""
    lines = [f"Added {tally.labelled.total():,} labelled frames: {listing(tally.labelled)}."]
    if tally.replaced:
        lines.append(f"They replace {tally.replaced:,} like frames that were labelled as another class.")
    if new := [name for name in after if name not in before]:
        lines.append(f"New classes: {', '.join(new)}.")
    if gone := [name for name in before if name not in after]:
        lines.append(f"Classes with no labelled frame left, which are dropped: {', '.join(gone)}.")
    return lines if tally.labelled else []


def confusion_warnings(tally: Tally, classes: Sequence[str]) -> list[str]:
    """Names the classes that new labelled clips leave hard to tell apart, worst first."""
    if (counts := tally.confusion) is None or not tally.labelled:
        return []
    frames = counts.sum(axis=1)
    shares = np.triu((counts + counts.T) / np.maximum(frames[:, None] + frames, 1), 1)
    pairs = sorted(np.argwhere(shares >= _CONFUSED).tolist(), key=lambda pair: -shares[*pair])
    lines = [
        f"Warning: cannot tell {classes[a]} from {classes[b]}. "
        f"{shares[a, b]:.0%} of their held-out frames were mixed up."
        for a, b in pairs[:_MOST_PAIRS]
    ]
    lines += [f"The same holds for {len(pairs) - _MOST_PAIRS} more pairs."] * (len(pairs) > _MOST_PAIRS)
    return lines and [*lines, _LOOK_ALIKE]
