"""Classes in words. A slow teacher looks at a few frames, and what it sees is SST-P's hints."""

from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float, Int

from tcoh.classifier.archive import Mask

Rows = Float[np.ndarray, "frame feature"]
Labels = Int[np.ndarray, " frame"]

EVERY = 5  # Frames for each one that the teacher sees.
_LOGIT_SCALE = 117.33  # SigLIP's own.
_SPREAD = 10.0  # How far the examples may move a class's weights, as a standard deviation.
_EXAMPLES_WEIGHT = 4.0  # A class's examples are so alike that they count as this many.
_STEPS = 300
_FEWEST_SHOWN = 20


class Teacher(NamedTuple):
    """logits(x) = x · weights, for an image's embedding of length 1.

    Attributes:
        words: The embedding of each class's words.
        examples: The embeddings of a few labelled frames, which may be none.
        labels: Their classes.
        weights: The words, scaled, and moved as far as the examples demand.
    """

    words: Float[np.ndarray, "classes feature"]
    examples: Rows
    labels: Labels
    weights: Float[np.ndarray, "feature classes"]


def fit_teacher(words: Float[np.ndarray, "classes feature"], examples: Rows, labels: Labels) -> Teacher:
    """A logistic regression on the examples, under a Gaussian prior around the words."""
    prior, targets = _LOGIT_SCALE * words.T, np.eye(len(words))[labels]
    shares = _EXAMPLES_WEIGHT / np.bincount(labels)[labels, None]
    step, moved = 1 / (shares.sum() / 2 + _SPREAD**-2), np.zeros(prior.shape)
    ahead = moved
    for number in range(_STEPS * bool(len(labels))):  # Nesterov's method.
        errors = shares * (scipy.special.softmax(examples @ (prior + ahead), axis=1) - targets)
        moved, last = ahead - step * (examples.T @ errors + ahead / _SPREAD**2), moved
        ahead = moved + number / (number + 3) * (moved - last)
    return Teacher(words, examples, labels, (prior + moved).astype(np.float32))


def to_show(count: int, every: float = EVERY) -> Mask:
    """Evenly spaced frames. A video with few distinct ones is shown whole."""
    shown, chosen = np.zeros(count, bool), max(int(np.ceil(count / every)), _FEWEST_SHOWN)
    shown[((np.arange(chosen) + 0.5) * count / chosen).astype(int)] = True
    return shown


def hints_of(teacher: Teacher, embeddings: Rows) -> Float[np.ndarray, "frame classes"]:
    return scipy.special.softmax(embeddings @ teacher.weights, axis=1).astype(np.float32)
