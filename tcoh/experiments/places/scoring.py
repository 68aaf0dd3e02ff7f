"""The measures of a method on footage. Each is from 0 to 1, but for the entropy."""

import numpy as np
import scipy.special

_OVERLAPS = (10, 25, 50)  # In percent of a union.


def balanced_accuracy(guesses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean of the classes' accuracies, along the last axis. A label of -1 does not count."""
    return np.mean(
        [(guesses[..., labels == k] == k).mean(axis=-1) for k in np.unique(labels[labels >= 0])], axis=0
    )


def scores_of(outputs: np.ndarray, labels: np.ndarray, clips: np.ndarray) -> dict[str, float]:
    """The frames are in time order within their clips."""
    guesses, shares = outputs.argmax(axis=1), (outputs + 1e-30) / (outputs + 1e-30).sum(axis=1)[:, None]
    cuts = np.flatnonzero(np.diff(clips)) + 1
    pairs = list(zip(np.split(guesses, cuts), np.split(labels, cuts), strict=True))
    return {
        "accuracy": float(balanced_accuracy(guesses, labels)),
        "frame_accuracy": (guesses == labels).mean(),
        "entropy": scipy.special.entr(shares).sum(axis=1).mean() / np.log(2),
        **{f"f1_{overlap}": segmental_f1(pairs, overlap / 100) for overlap in _OVERLAPS},
        "edit": float(np.mean([edit_score(*pair) for pair in pairs])),
    }


def segments_of(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The class, start and end of each stretch of one class."""
    starts = np.flatnonzero(np.diff(classes, prepend=-1))
    return classes[starts], starts, np.append(starts[1:], len(classes))


def segmental_f1(clips: list[tuple[np.ndarray, np.ndarray]], overlap: float) -> float:
    """Lea and others' (2017), over all the clips' guesses and labels.

    A guessed segment is a hit if it is the first to overlap a true one of its class enough, by their union.
    """
    hits = segments = 0
    for guesses, labels in clips:
        (classes, starts, ends), guessed, found = segments_of(labels), segments_of(guesses), set()
        for guess, start, end in zip(*guessed, strict=True):
            shared = np.minimum(end, ends) - np.maximum(start, starts)
            overlaps = (classes == guess) * shared / (np.maximum(end, ends) - np.minimum(start, starts))
            found |= {overlaps.argmax()} if overlaps.max() >= overlap else set()
        hits, segments = hits + len(found), segments + len(classes) + len(guessed[0])
    return 2 * hits / segments


def edit_score(guesses: np.ndarray, labels: np.ndarray) -> float:
    """1 less the Levenshtein distance between the two orders of segments, over the longer one's length."""
    guessed, true = segments_of(guesses)[0], segments_of(labels)[0]
    distances = places = np.arange(len(guessed) + 1)
    for number, label in enumerate(true, start=1):
        direct = np.append(number, np.minimum(distances[:-1] + (guessed != label), distances[1:] + 1))
        distances = np.minimum.accumulate(direct - places) + places
    return 1 - distances[-1] / max(len(guessed), len(true))
