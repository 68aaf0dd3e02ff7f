import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from tcoh.methods.peers.transductive import balanced_self_training, label_spreading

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


@pytest.mark.parametrize(
    ("peer", "settings"),
    [(balanced_self_training, {"share": 1, "by_class": False}), (label_spreading, {"neighbours": 5})],
)
def test_centring_lets_a_peer_see_through_a_places_offset(peer, settings):
    truth, files = np.arange(80) // 10 % 2, np.arange(80) // 40
    points = np.float32(np.eye(2)[truth] + 0.1 * RNG.normal(size=(80, 2)) + np.outer(files, [2, -2]))
    labels = np.where(files == 0, truth, -1)
    centred, plain = (peer(points, labels, files, centred=centred, **settings) for centred in (True, False))
    assert centred[0].tolist() == truth.tolist() != plain[0].tolist()
    assert centred[1].tolist() == [1] * 40 + [0.1] * 40
