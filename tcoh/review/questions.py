"""Chooses the clip whose class would teach most, and learns from an answer without solving again."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from tcoh.classifier.archive import GENERAL, Archive, Mask, joined
from tcoh.classifier.intake.gathering import Gatherer, archive_of_frames
from tcoh.classifier.matching import matched
from tcoh.classifier.model import Knowledge
from tcoh.classifier.reading import Embedded
from tcoh.classifier.solving import inputs_of, padded_size, views_of
from tcoh.core.arrays import pad_rows, pairwise
from tcoh.core.ridge import PENALTY, Ridge, ridge
from tcoh.features.encoder import Encoder
from tcoh.features.relighting import UNLABELLED, Relighter, never_relit
from tcoh.methods.sst_p.algebra import steps_of
from tcoh.methods.sst_p.chain import along_time, stay_chances
from tcoh.methods.sst_p.classifier import as_views, scores_of
from tcoh.methods.sst_p.metric import blended, embed, fit_metric
from tcoh.methods.sst_p.model import in_order
from tcoh.methods.sst_p.places import find_places
from tcoh.methods.sst_p.settings import DEFAULTS

Scores = Float[np.ndarray, "frame classes"]

_REACH = 6  # Frames on either side of a question's own.
_MOST_CANDIDATES = _MOST_ANSWERED = 600
_SURE_STAY = 0.7  # A question stops at a less likely step, as it must show one class.
_LEAST_DOUBT = 0.02


class ActiveLearner:
    """Streams of frames, end to end: how alike each pair is, and each frame's chance to keep the class.

    Each place's mean is taken out, so that an answer also speaks for other places.
    """

    def __init__(self, encoder: Encoder, streams: Sequence[Sequence[Embedded]]) -> None:
        self._parts, self._streams = encoder.views, streams
        files = np.repeat(range(len(streams)), list(map(len, streams)))
        self._footage = joined(list(map(archive_of_frames, streams)))._replace(files=files)
        relighter = Relighter(encoder, never_relit(encoder).unlabelled, UNLABELLED)
        for stream in streams:
            list(Gatherer(relighter).pieces(stream))
        changes = views_of(pad_rows(relighter.variations().changes, UNLABELLED.most), self._parts)
        inputs = inputs_of(self._footage, self._parts)
        frames, slots = in_order(as_views(inputs.pop("features")), classes=1, **inputs)
        metric = fit_metric(frames, as_views(changes), DEFAULTS, labels_only=False)
        points = embed(blended(metric, {name: GENERAL[name] for name in changes}), frames.views)
        rows = np.asarray(slots)[: len(files)]
        distances = pairwise(np.asarray(points - find_places(frames, points, DEFAULTS).around(points))[rows])
        self._kernel = np.exp(distances / -max(distances.mean(), 1e-6))
        self._stay = np.asarray(stay_chances(steps_of(points), frames.intervals, frames.follows, DEFAULTS))[
            rows
        ]
        self._stay[1:][rows[1:] == rows[:-1]] = 1

    def scores(self, knowledge: Knowledge) -> dict[str, np.ndarray]:
        """A model's scores of each class, at every frame."""
        if not knowledge.classifier.terms:
            return {}
        scores = scores_of(knowledge.classifier, as_views(views_of(self._footage.embeddings, self._parts)))
        return dict(zip(knowledge.classes, np.asarray(scores).T, strict=True))

    def corrected(
        self, scores: Mapping[str, np.ndarray], classes: Sequence[str], labels: np.ndarray
    ) -> Scores:
        """A model's `scores`, a column for each class, plus a regression of what they miss at the labels."""
        columns = np.zeros((len(labels), len(classes)), np.float32)
        for label, name in enumerate(classes):
            columns[:, label] = scores.get(name, 0)
        if not classes or (labels < 0).all():
            return columns
        rows, fitted = self._fitted(labels >= 0)
        missed = np.eye(len(classes), dtype=np.float32)[labels[rows]] - 1 / len(classes) - columns[rows]
        return columns + self._kernel[:, rows] @ np.asarray(fitted.coefficients(missed))

    def worth(self, scores: Scores, settled: Mask, candidates: np.ndarray) -> np.ndarray:
        """How much an answer at each candidate would shrink the variance at the frames that are in doubt.

        With C the covariance of a Gaussian process that has seen the `settled` frames, that is
        doubt[i] · Σ doubt[j] · C[i, j]² / (C[i, i] + penalty).
        """
        (rows, fitted), doubts = self._fitted(settled), doubt(scores) + _LEAST_DOUBT
        explained = np.asarray(fitted.explained(self._kernel[rows]))
        covariances = self._kernel[candidates] - explained[:, candidates].T @ explained
        own = covariances[np.arange(len(candidates)), candidates]
        return doubts[candidates] * (covariances**2 @ doubts) / (own + PENALTY)

    def question(self, scores: Scores, settled: Mask, frame: int | None = None) -> range:
        """The best clip with no `settled` frame, or the one around `frame`. If all are settled, none.

        A clip has a few frames on either side, as far as the segment and the guessed class last.
        """
        if not len(candidates := _spread(~settled, _MOST_CANDIDATES)):
            return range(0)
        first = last = int(
            candidates[self.worth(scores, settled, candidates).argmax()] if frame is None else frame
        )
        guesses = scores.argmax(axis=1) if scores.shape[1] else np.zeros(len(scores))
        segments = np.cumsum(self._stay < _SURE_STAY)
        joins = (segments == segments[first]) & (guesses == guesses[first]) & ~settled
        low, high = max(first - _REACH, 0), min(last + _REACH, len(joins) - 1)
        while first > low and joins[first - 1]:
            first -= 1
        while last < high and joins[last + 1]:
            last += 1
        return range(first, last + 1)

    def smoothed(self, scores: Scores) -> np.ndarray:
        """Each frame's class, smoothed in time."""
        if scores.shape[1] < 2 or not scores.any():
            return np.full(len(scores), -1)
        size, weights = padded_size(len(scores)), np.exp(8 * (scores - scores.max(axis=1, keepdims=True)))
        beliefs = along_time(pad_rows(weights, size, "edge"), pad_rows(self._stay, size))
        return np.asarray(beliefs)[: len(scores)].argmax(axis=1)

    def unseen(self, archive: Archive) -> Iterator[Embedded]:
        """The frames of the streams that are mostly not in the `archive`."""
        files = self._footage.files
        seen = matched(self._footage, archive.embeddings[archive.labels < 0], self._parts, loosely=True)
        return itertools.chain(
            *itertools.compress(self._streams, 2 * np.bincount(files, seen) < np.bincount(files))
        )

    def _fitted(self, mask: Mask) -> tuple[np.ndarray, Ridge]:
        """Padded to one size, so that no answer waits for the compiler."""
        rows = _spread(mask, _MOST_ANSWERED)
        weights, rows = (pad_rows(part, _MOST_ANSWERED) for part in (np.ones(len(rows)), rows))
        return rows, ridge(self._kernel[np.ix_(rows, rows)], weights)


def doubt(scores: Scores) -> np.ndarray:
    """1 where the two best classes tie, and 0 where one leads as at a label."""
    if scores.shape[1] < 2:
        return np.ones(len(scores), np.float32)
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return (1 - (best - second)).clip(0, 1)


def _spread(mask: Mask, most: int) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return rows[:: max(-(-len(rows) // most), 1)]
