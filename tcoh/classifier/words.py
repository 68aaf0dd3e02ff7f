"""Makes a model of classes in words, and keeps its teacher in step with its labels."""

import collections
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from tcoh.arrays import unit
from tcoh.classifier.stream import LabelledKey, LabelledKeys
from tcoh.classifier.teacher import Teacher, fit_teacher
from tcoh.errors import InputError
from tcoh.features.cache import encode_all
from tcoh.features.encoder import Encoder
from tcoh.features.words import embed_words

_EXAMPLES = 8  # Of each class, the teacher sees from this many labelled frames to twice as many.


def parse_classes(specs: Sequence[str]) -> dict[str, str]:
    """Maps each name to its words, from NAME or NAME=WORDS."""
    found: dict[str, str] = {}
    for spec in specs:
        name, equals, words = (part.strip() for part in unicodedata.normalize("NFC", spec).partition("="))
        if not name or (equals and not words):
            raise InputError(f'--class={spec} must be NAME or NAME=WORDS, as in --class="rock=a fist"')
        if name in found:
            raise InputError(f"--class={spec} repeats the name {name!r}")
        found[name] = words or as_words(name)
    return found


def as_words(name: str) -> str:
    return name.replace("_", " ").replace("-", " ")


def teacher_of(phrases: Mapping[str, str], weights_path: Path | None = None) -> Teacher:
    """Each class is the mean of two wordings of its phrase."""
    wordings = [wording for words in phrases.values() for wording in (words, f"a photo of {words}")]
    embedded = embed_words(wordings, weights_path).reshape(len(phrases), 2, -1)
    if same := np.argwhere(np.triu(embedded[:, 0] @ embedded[:, 0].T > 1 - 1e-5, 1)).tolist():
        one, other = (list(phrases)[k] for k in same[0])
        raise InputError(f"the classes {one!r} and {other!r} have the same words. Give each as NAME=WORDS.")
    words = np.asarray(unit(embedded.sum(axis=1)))
    return fit_teacher(words, words[:0], np.zeros(0, int))


def embeddings(encoder: Encoder, frames: Sequence[np.ndarray]) -> np.ndarray:
    """What the teacher's `encoder` makes of some pixels."""
    return np.concatenate(
        [keys[:, encoder.memory_view] for _, keys in encode_all(frames, np.asarray, encoder)]
    )


class Examples:
    """Keeps a few evenly spaced frames of each class, as labelled footage goes by."""

    def __init__(self, labelled: LabelledKeys) -> None:
        self._pixels: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        self.labelled = labelled._replace(frames=self._watched(labelled))

    def _watched(self, labelled: LabelledKeys) -> Iterator[LabelledKey]:
        counts, strides = collections.Counter[str](), dict.fromkeys(labelled.classes, 1)
        for frame in labelled.frames:
            if frame.pixels is not None and counts[frame.label] % strides[frame.label] == 0:
                (kept := self._pixels[frame.label]).append(frame.pixels)
                if len(kept) > 2 * _EXAMPLES:
                    kept[:], strides[frame.label] = kept[::2], 2 * strides[frame.label]
            counts[frame.label] += 1
            yield frame

    def shown_to(self, teacher: Teacher, classes: Sequence[str], encoder: Encoder) -> Teacher:
        """A class that the teacher has no words for starts from the mean of the others'."""
        words = np.pad(teacher.words, ((0, len(classes) - len(teacher.words)), (0, 0)), "mean")
        seen = [embeddings(encoder, pixels) for pixels in self._pixels.values()]
        labels = [classes.index(name) for name, pixels in self._pixels.items() for _ in pixels]
        return fit_teacher(
            words, np.concatenate([teacher.examples, *seen]), np.append(teacher.labels, labels).astype(int)
        )
