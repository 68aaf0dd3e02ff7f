import jax
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from tcoh import Targets
from tcoh.methods.peers.kernel import kernel_learner

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(16, 5)).astype(np.float32)
DESIRED = np.float32([*np.eye(3)[[0, 1, 2, 0]], *RNG.dirichlet(np.ones(3), 12)])


def test_the_kernel_learner_is_a_ridge_regression_on_the_labelled_and_the_newest_taught_frames():
    learner, state = kernel_learner(POINTS[:4], np.array([0, 1, 2, 0]), 3, 12, capacity=5, weight=0.5)
    weights = np.float32([2, 2, 2, 2, 1, 1, 0, 1, 0, 0.5, 0, 1, 0, 0, 1, 1])
    for rows, kept in [(np.s_[4:10], [0, 1, 2, 3, 4, 5, 7, 9]), (np.s_[10:], [0, 1, 2, 3, 7, 9, 11, 14, 15])]:
        state = jax.jit(learner.update)(state, POINTS[rows], Targets(DESIRED[rows], weights[rows]))
        gamma = 1 / cdist(POINTS[kept], POINTS[kept], "sqeuclidean").mean()
        peer = KernelRidge(0.1, kernel="rbf", gamma=gamma).fit(
            POINTS[kept], DESIRED[kept] - 1 / 3, weights[kept] / 2
        )
        cubes = np.maximum(peer.predict(POINTS) + 1 / 3, 1e-3) ** 3
        np.testing.assert_allclose(
            learner.predict(state, POINTS), cubes / cubes.sum(axis=1)[:, None], atol=1e-4
        )


def test_padded_labels_change_nothing():
    outputs = []
    for labels in ([0, 1, 2], [0, 1, 2, -1, -1]):
        learner, state = kernel_learner(POINTS[: len(labels)], np.array(labels), 3, 8)
        outputs.append(learner.predict(learner.update(state, POINTS[8:], DESIRED[8:]), POINTS))
    np.testing.assert_allclose(*outputs, atol=1e-5)
