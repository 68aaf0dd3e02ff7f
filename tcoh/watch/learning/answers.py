"""Turns the replies about moments into labels. A model knows each one's frame by the moment's number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcoh.classifier.archive import Archive, archive_of, joined, subset
from tcoh.classifier.files.examples import remembered
from tcoh.classifier.learning import Tuner, without_answers
from tcoh.classifier.model import Knowledge, VideoModel
from tcoh.classifier.reading import Clip, Embedded
from tcoh.classifier.solving import padded_size, views_of
from tcoh.core.arrays import pad_rows, pairwise
from tcoh.core.ridge import ridge
from tcoh.methods.sst_p.classifier import points_of
from tcoh.watch.moments import Moment


class Answers:
    """Remembers the labels that each answer has replaced, so that taking it back restores them."""

    def __init__(self) -> None:
        self._replaced: dict[int, tuple[tuple[str, ...], Archive]] = {}

    def taught(self, model: VideoModel, known: Knowledge, moment: Moment, row: Embedded) -> Knowledge:
        """With the moment's reply in place of any earlier one. Doing it twice changes nothing."""
        before = self._restored(without_answers(known, [moment.number]), moment.number)
        tuner = Tuner(model.replace(knowledge=before))
        if moment.reply == "class":
            tuner.add_labels(remembered([Clip(moment.answer, [row], moment.number)]))
        elif moment.reply == "none":
            tuner.discard(row.embedding[None], labelled_too=True)
        left = set(_labels_of(tuner.known.archive).values())
        if gone := [number for number, label in _labels_of(before.archive).items() if label not in left]:
            self._replaced[moment.number] = before.classes, subset(before.archive, np.array(gone))
        return tuner.known

    def forget(self) -> None:
        """For when the classes or the backbone are no longer the same."""
        self._replaced.clear()

    def _restored(self, known: Knowledge, number: int) -> Knowledge:
        if number not in self._replaced:
            return known
        names, replaced = self._replaced.pop(number)
        classes = tuple(dict.fromkeys([*known.classes, *(names[label] for label in replaced.labels)]))
        labels = np.array([classes.index(names[label]) for label in replaced.labels])
        return known._replace(classes=classes).holding(
            joined([known.archive, replaced._replace(labels=labels)])
        )


def refitted(model: VideoModel, answers: Sequence[tuple[Moment, np.ndarray]]) -> VideoModel:
    """A model that obeys those answers, each with its embedding, in the seconds before it has been solved.

    The regression on the labels is fitted again, with the metric and the footage's term held fixed.
    """
    known = model.knowledge
    if not answers or known.teacher or not known.classifier.terms or known.classifier.terms[0].by_vote:
        return model
    classes = tuple(
        dict.fromkeys([*known.classes, *(moment.answer for moment, _ in answers if moment.answer)])
    )
    is_stale = np.isin(known.archive.digests, [moment.number for moment, _ in answers])
    new = [
        archive_of(embedding[None], [0], classes.index(one.answer))
        for one, embedding in answers
        if one.answer
    ]
    archive = joined([known.archive._replace(labels=np.where(is_stale, -1, known.archive.labels)), *new])
    rows = np.flatnonzero(archive.labels >= 0)
    views = views_of(archive.embeddings[rows].astype(np.float32), model.encoder.views)
    terms: Any = known.classifier.terms  # A model's are in NumPy.
    first, *others = terms
    added = (0, 0), (0, len(classes) - len(known.classes))
    others = [term._replace(coefficients=np.pad(term.coefficients, added)) for term in others]
    missed = np.eye(len(classes), dtype=np.float32)[archive.labels[rows]] - 1 / len(classes)
    for term in others:
        missed -= (
            np.exp(pairwise(np.asarray(points_of(term, views)), term.supports) / -term.bandwidth)
            @ term.coefficients
        )
    supports, size = np.asarray(points_of(first, views)), padded_size(len(rows))
    kernel = np.exp(pairwise(pad_rows(supports, size)) / -first.bandwidth)
    coefficients = ridge(kernel, pad_rows(np.ones(len(rows)), size)).coefficients(pad_rows(missed, size))
    first = first._replace(supports=supports, rows=rows, coefficients=np.asarray(coefficients)[: len(rows)])
    learned, classifier = (
        np.append(known.learned, [True] * len(new)),
        known.classifier._replace(terms=(first, *others)),
    )
    return model.replace(
        knowledge=known._replace(classes=classes, archive=archive, learned=learned.astype(bool)).classifying(
            classifier
        )
    )


def _labels_of(archive: Archive) -> dict[int, tuple[int, float]]:
    """What identifies each labelled row."""
    return {
        row: (archive.digests[row], archive.times[row])
        for row in np.flatnonzero(archive.labels >= 0).tolist()
    }
