"""Gives a model's archive to SST-P, padded to one of a few sizes so that little is compiled."""

import dataclasses
import sys
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from tcoh.classifier.archive import COLOURS, GENERAL, SHAPES, Archive, Parts, arranged, thinned
from tcoh.classifier.model import Knowledge
from tcoh.core.arrays import pad_rows
from tcoh.features.relighting import LABELLED, UNLABELLED
from tcoh.methods.sst_p.classifier import Term
from tcoh.methods.sst_p.metric import Damping
from tcoh.methods.sst_p.model import sst_p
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


def inputs_of(archive: Archive, parts: Parts) -> dict[str, Any]:
    """The arguments of `sst_p` that describe the frames."""
    count = len(archive.embeddings)
    rows = Archive(*(pad_rows(column, max(padded_size(count), _SIZES[1])) for column in archive))
    return {
        "features": views_of(rows.embeddings, parts),
        "labels": rows.labels,
        "videos": np.unique(rows.files, return_inverse=True)[1],
        "times": rows.times,
        "mask": np.arange(len(rows.embeddings)) < count,
        "held": rows.held,
        "scenes": scenes_of(rows.embeddings, parts),
    }


def solve(known: Knowledge, parts: Parts, capacity: int, settings: PlaceSettings = DEFAULTS) -> Solved:
    """Learns from as much of the archive as the `capacity` allows."""
    classes, relit, archive = known.classes, known.relit, thinned(arranged(known.archive), parts, capacity)
    inputs, count = inputs_of(archive, parts), len(archive.embeddings)
    hints = np.zeros((len(inputs["mask"]), len(classes)), np.float32)
    hints[:count, : archive.hints.shape[1]] = archive.hints
    changes = [
        pad_rows(variations.changes, quota.most)
        for variations, quota in zip(relit, (LABELLED, UNLABELLED), strict=True)
    ]
    blends = (GENERAL, SHAPES, COLOURS) if len(inputs["features"]) > 1 else ()
    with threadpool_limits(1):  # LAPACK's threads gain little, and crawl on a busy computer.
        solution = sst_p(
            **inputs,
            classes=len(classes),
            hints=hints,
            relit=(views_of(changes[0], parts), views_of(changes[1], parts)),
            blends=[{name: blend[name] for name in inputs["features"]} for blend in blends],
            most_labels=padded_size(((archive.labels >= 0) | archive.hints.any(axis=1)).sum()),
            settings=settings if (archive.labels < 0).any() else dataclasses.replace(settings, rounds=0),
        )
        beliefs, classifier, trust, confusion = jax.device_get(solution)
    terms = classifier.terms if trust.any() else classifier.terms[:1]
    classifier = classifier._replace(terms=tuple(map(_compact, terms)))
    hinted = np.isin(archive.files, archive.files[archive.hints.any(axis=1)])
    learned = (archive.labels >= 0) | hinted | (trust[:count] > 0)
    knowledge = known._replace(archive=archive, learned=learned).classifying(classifier)
    return Solved(knowledge, beliefs[:count].argmax(axis=1), confusion)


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
