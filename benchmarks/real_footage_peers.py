"""Other ways to use unlabelled frames, on SST-P's starting features and with its kind of classifier."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.special

from tcoh.methods.sst_p.algebra import padded, pairwise, ridge_solve
from tcoh.strategies import fused_history

_PENALTY = 0.1
_ROUNDS = 3


class Task(NamedTuple):
    """The labelled frames come first, and the unlabelled have the label -1."""

    points: np.ndarray
    labels: np.ndarray
    files: np.ndarray
    test_points: np.ndarray
    kernel: np.ndarray
    test_kernel: np.ndarray

    @property
    def targets(self) -> np.ndarray:
        return (self.labels[:, None] == np.arange(self.labels.max() + 1)).astype(np.float32)

    def scores(self, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A weighted kernel ridge regression's scores, for the frames and for the test frames."""
        rows, even = weights > 0, 1 / targets.shape[1]
        fitted = ridge_solve(self.kernel[np.ix_(rows, rows)], _PENALTY / weights[rows], targets[rows] - even)
        return self.kernel[:, rows] @ fitted + even, self.test_kernel[:, rows] @ fitted + even


def make_task(points: np.ndarray, labels: np.ndarray, files: np.ndarray, test_points: np.ndarray) -> Task:
    distances, across = pairwise(points), pairwise(test_points, points)
    bandwidth = distances.mean()
    return Task(
        points, labels, files, test_points, np.exp(distances / -bandwidth), np.exp(across / -bandwidth)
    )


def self_training(task: Task, share: float, by_class: bool, weight: float) -> np.ndarray:
    """Each round takes more of the surest frames, up to `share`: overall, or as many for each class."""
    known, targets = task.labels >= 0, task.targets
    scores, tested = task.scores(targets, known * 1.0)
    for number in range(1, _ROUNDS + 1):
        guesses, unknown = scores.argmax(axis=1), np.flatnonzero(~known)
        surest = unknown[np.argsort(-_probabilities(scores[unknown]).max(axis=1))]
        groups = [surest[guesses[surest] == k] for k in range(targets.shape[1])] if by_class else [surest]
        count, weights = int(share * number / _ROUNDS * len(unknown) / len(groups)), known * 1.0
        weights[np.concatenate([group[:count] for group in groups])] = weight
        guessed = np.where(known[:, None], targets, np.eye(targets.shape[1])[guesses])
        scores, tested = task.scores(guessed, weights)
    return tested


def label_spreading(task: Task, neighbours: int, alpha: float, time: bool, weight: float) -> np.ndarray:
    """Zhou and others' spreading over like frames, and steps in time, with the classes' masses made equal."""
    count, known = len(task.points), task.labels >= 0
    ends = np.argpartition(-task.kernel, neighbours, axis=1)[:, : neighbours + 1].ravel()
    starts = np.repeat(np.arange(count), neighbours + 1)
    if time:
        steps = np.flatnonzero(np.diff(task.files) == 0)
        starts, ends = np.append(starts, steps), np.append(ends, steps + 1)
    graph = scipy.sparse.csr_array((task.kernel[starts, ends], (starts, ends)), (count, count))
    scale = scipy.sparse.diags_array((graph + graph.T).sum(axis=1) ** -0.5)
    graph, seeds = scale @ (graph + graph.T) @ scale, task.targets
    spread = seeds
    for _ in range(200):
        spread = alpha * (graph @ spread) + (1 - alpha) * seeds
    guesses = (spread / (spread[~known].sum(axis=0) + 1e-30)).argmax(axis=1)
    targets = np.where(known[:, None], seeds, np.eye(seeds.shape[1])[guesses])
    return task.scores(targets, np.where(known, 1, weight * spread.any(axis=1)))[1]


def t3a(task: Task, supports: int) -> np.ndarray:
    """A class's template is the mean direction of its linear weights and of its surest frames."""
    known, directions = task.labels >= 0, _unit(task.points)
    given = task.points[known]
    weights = given.T @ ridge_solve(
        given @ given.T, _PENALTY, task.targets[known] - task.targets[known].mean()
    )
    logits = task.points[~known] @ weights
    entropies = scipy.special.entr(scipy.special.softmax(5 * logits, axis=1)).sum(axis=1)
    order, templates = np.argsort(entropies), _unit(weights.T)
    for k in range(len(templates)):
        templates[k] += directions[~known][order[logits.argmax(axis=1)[order] == k][:supports]].sum(axis=0)
    return task.test_points @ _unit(templates).T


def sst_a(task: Task, self_confidence: float, weight: float) -> np.ndarray:
    """The paper's rule, in up to four batches of videos: a frame learns its fused past, if that is sure."""
    targets, weights = task.targets, (task.labels >= 0) * 1.0
    scores, tested = task.scores(targets, weights)
    for rows in np.array_split(np.flatnonzero(task.labels < 0), 4):
        targets[rows] = np.asarray(fused_history(padded(_probabilities(scores[rows]))))[: len(rows)]
        weights[rows] = weight * (targets[rows].max(axis=1) > self_confidence)
        scores, tested = task.scores(targets, weights)
    return tested


def _probabilities(scores: np.ndarray) -> np.ndarray:
    weights = np.maximum(scores, 1e-3) ** 3
    return weights / weights.sum(axis=1, keepdims=True)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _grid(**choices: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


PEERS: dict[str, tuple[Callable[..., np.ndarray], list[dict[str, Any]]]] = {
    "self-training": (self_training, _grid(share=(0.2, 0.5, 1), by_class=(False, True), weight=(0.1, 1))),
    "label spreading": (
        label_spreading,
        _grid(neighbours=(5, 30), alpha=(0.8, 0.99), time=(False, True), weight=(0.1, 1)),
    ),
    "T3A": (t3a, _grid(supports=(1, 5, 20, 50, 100, 10_000))),
    "SST-A": (sst_a, _grid(self_confidence=(0.4, 0.5, 0.65, 0.8, 0.9), weight=(0.1, 1))),
}
