"""Gives a model's archive to SST-P, padded to one of a few sizes so that little is compiled."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from tcoh.classifier.archive import COLOURS, GENERAL, SHAPES, Archive, Parts, arranged, thinned
from tcoh.classifier.model import Knowledge
from tcoh.core.arrays import pad_rows
from tcoh.features.relighting import LABELLED, UNLABELLED
from tcoh.io import devices
from tcoh.methods.sst_p.classifier import Term
from tcoh.methods.sst_p.metric import Damping
from tcoh.methods.sst_p.model import Solution, sst_p
from tcoh.methods.sst_p.settings import DEFAULTS, PlaceSettings

_SIZES = (128, 512, 1024, 1536, 2048, 3072, 4096, 5120, 6144, 7680)


class Solved(NamedTuple):
    """New knowledge, the likeliest class of each of its frames, and the counts of held-out labelled ones."""

    knowledge: Knowledge
    guesses: np.ndarray
    confusion: np.ndarray


def padded_size(count: int) -> int:
    return next((size for size in _SIZES if size >= count), count)


def views_of(embeddings: Any, parts: Parts) -> dict[str, Any]:
    """The views that describe the class."""
    return {name: embeddings[:, part] for name, part in parts.items() if name in GENERAL}


def inputs_of(archive: Archive, parts: Parts, size: int = 0) -> dict[str, Any]:
    """The arguments of `sst_p` that describe the frames."""
    count = len(archive.embeddings)
    rows = Archive(*(pad_rows(column, size or max(padded_size(count), _SIZES[1])) for column in archive))
    return {
        "features": views_of(rows.embeddings, parts),
        "labels": rows.labels,
        "videos": np.unique(rows.files, return_inverse=True)[1],
        "times": rows.times,
        "mask": np.arange(len(rows.embeddings)) < count,
        "held": rows.held,
        "scenes": scenes_of(rows.embeddings, parts),
    }


class Problem(NamedTuple):
    """What SST-P is asked: as much of the archive as a model's capacity allows."""

    known: Knowledge
    parts: Parts
    settings: PlaceSettings

    @property
    def sizes(self) -> tuple[int, int]:
        """To which its frames are padded, and those with a vote."""
        archive = self.known.archive
        votes = ((archive.labels >= 0) | archive.hints.any(axis=1)).sum()
        return max(padded_size(len(archive.labels)), _SIZES[1]), padded_size(votes)

    def arrays(self, size: int) -> dict[str, Any]:
        """The arguments of `sst_p` that may be traced."""
        archive, parts = self.known.archive, self.parts
        hints = np.zeros((size, len(self.known.classes)), np.float32)
        hints[: len(archive.labels), : archive.hints.shape[1]] = archive.hints
        relit = tuple(
            views_of(pad_rows(variations.changes, quota.most), parts)
            for variations, quota in zip(self.known.relit, (LABELLED, UNLABELLED), strict=True)
        )
        return inputs_of(archive, parts, size) | {"hints": hints, "relit": relit}

    def solution(self, arrays: dict[str, Any], most_labels: int) -> Solution:
        views, classes = arrays["features"], len(self.known.classes)
        blends = [
            {name: blend[name] for name in views} for blend in (GENERAL, SHAPES, COLOURS) if len(views) > 1
        ]
        return sst_p(
            **arrays, classes=classes, blends=blends, most_labels=most_labels, settings=self.settings
        )


def problem_of(known: Knowledge, parts: Parts, capacity: int, settings: PlaceSettings = DEFAULTS) -> Problem:
    archive = thinned(arranged(known.archive), parts, capacity)
    settings = settings if (archive.labels < 0).any() else dataclasses.replace(settings, rounds=0)
    return Problem(known._replace(archive=archive), parts, settings)


def solutions_of(problems: Sequence[Problem]) -> list[Solution]:
    """Several go under one `vmap`, shared among the devices. They must have the same classes and settings."""
    size, most_labels = map(max, zip(*(problem.sizes for problem in problems), strict=True))
    first, arrays = problems[0], [problem.arrays(size) for problem in problems]
    with threadpool_limits(1):  # LAPACK's threads gain little, and crawl on a busy computer.
        if len(problems) == 1:
            return [jax.device_get(first.solution(arrays[0], most_labels))]
        for own in arrays:  # Under `jit` a second is a float32, which holds one from its video's start.
            own["times"] = _from_starts(own["times"], own["videos"])
        together = devices.spread(devices.for_each(lambda _, own: first.solution(own, most_labels)))
        return devices.unstacked(together(None, devices.stacked(arrays)))


def _from_starts(times: np.ndarray, videos: np.ndarray) -> np.ndarray:
    return (times - times[np.unique(videos, return_index=True)[1]][videos]).astype(np.float32)


def solved(problem: Problem, solution: Solution) -> Solved:
    known, (beliefs, classifier, trust, confusion) = problem.known, solution
    archive, count = known.archive, len(known.archive.labels)
    terms = classifier.terms if trust.any() else classifier.terms[:1]
    classifier = classifier._replace(terms=tuple(map(_compact, terms)))
    hinted = np.isin(archive.files, archive.files[archive.hints.any(axis=1)])
    learned = (archive.labels >= 0) | hinted | (trust[:count] > 0)
    knowledge = known._replace(learned=learned).classifying(classifier)
    return Solved(knowledge, np.argmax(beliefs[:count], axis=1), np.asarray(confusion))


def forget_programs() -> None:
    """Frees those of SST-P, which take about 60 MB for each size and number of classes that it has met."""
    for name, module in list(sys.modules.items()):
        for function in vars(module).values() if name.startswith("tcoh.methods.sst_p.") else ():
            if isinstance(function, jax.stages.Wrapped):
                function.clear_cache()  # type: ignore[attr-defined]


def scenes_of(embeddings: np.ndarray, parts: Parts) -> np.ndarray | None:
    """As long, whether a backbone has one view of the scene or two. It may have none."""
    scenes = [embeddings[:, part] for name, part in parts.items() if name.startswith("scene")]
    return np.hstack(scenes).astype(np.float32) * (2 / len(scenes)) ** 0.5 if scenes else None


def _compact(term: Term) -> Term:
    """Without its padding, and the views and axes that do nothing."""
    real, ends = term.rows >= 0, np.cumsum([len(view.centre) for view in term.metric.values()])
    columns = dict(zip(term.metric, np.split(term.supports[real], ends[:-1], axis=1), strict=True))
    metric = {
        name: view._replace(damping=Damping(*(part[view.damping.shares > 0] for part in view.damping)))
        for name, view in term.metric.items()
        if view.weight > 0
    }
    supports: Any = np.hstack([columns[name] for name in metric])
    return term._replace(
        metric=metric, supports=supports, rows=term.rows[real], coefficients=term.coefficients[real]
    )
