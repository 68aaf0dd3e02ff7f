import jax
import numpy as np
from scipy import special

from tcoh.strategies.lame import lame, neighbour_links


def test_affinities_by_hand():
    angles = np.radians([0, 10, 30, 180])
    features = np.stack([np.cos(angles), np.sin(angles)], axis=1) * [[1], [9], [0.1], [2]]
    expected = [[0, 1, 0, 0], [1, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0.5, 0]]
    np.testing.assert_array_equal(neighbour_links(features, 1).sums(jax.numpy.eye(4)), expected)


def test_two_frames_reach_the_minimum_found_by_grid_search():
    outputs = np.array([[0.9, 0.1], [0.4, 0.6]], np.float32)
    grid = np.linspace(0, 1, 1001)
    z = np.stack([grid, 1 - grid], axis=1)
    first, second = (special.rel_entr(z, row).sum(axis=1) for row in outputs)
    objective = first[:, None] + second - 1.5 * z @ z.T
    best = np.unravel_index(objective.argmin(), objective.shape)
    np.testing.assert_allclose(lame(outputs, np.ones((2, 3)), weight=1.5), z[list(best)], atol=1e-3)


def test_a_doubtful_frame_follows_its_cluster_in_any_order():
    outputs = np.array([[0.9, 0.1]] * 3 + [[0.4, 0.6]] + [[0.1, 0.9]] * 4, np.float32)
    rng = np.random.default_rng(0)
    features = np.repeat(np.eye(2), 4, axis=0) + 0.01 * rng.normal(size=(8, 2))
    orders = np.stack([np.arange(8), rng.permutation(8)])
    corrected = jax.jit(jax.vmap(lambda *batch: lame(*batch, neighbours=3, weight=1.0)))(
        outputs[orders], features[orders]
    )
    np.testing.assert_array_equal(corrected[0].argmax(axis=1), [0] * 4 + [1] * 4)
    np.testing.assert_allclose(corrected[1], corrected[0][orders[1]], atol=1e-6)


def test_a_lone_frame_is_unchanged_even_with_zeros():
    outputs = np.array([[0.3, 0.7, 0]], np.float32)
    np.testing.assert_allclose(lame(outputs, np.zeros((1, 4))), outputs, atol=1e-6)
