"""The peers that guess a whole stream's classes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.semi_supervised import LabelSpreading

from tcoh.core.seam import Support, Targets
from tcoh.strategies import asot, pt_map, stata, transductive
from tcoh.strategies.lame import lame, lame_on_stream
from tcoh.strategies.registry import PEERS

RNG = np.random.default_rng(0)
TRUTH, PLACES = np.arange(108) // 6 % 3, np.arange(108) // 36
# The two unlabelled places look like classes 0 and 1.
POINTS = np.float32(np.eye(3, 8)[TRUTH] + 0.15 * RNG.normal(size=(108, 8)) + 2 * np.eye(3, 8, -1)[PLACES])
SUPPORT, VIDEOS = Support(POINTS[:36], TRUTH[:36]), PLACES[36:] - 1
SETTINGS = {
    "pt_map": {"by_video": True},
    "balanced_self_training": {"share": 1.0},
    "label_spreading": {"neighbours": 8},
    "lame": {"centred": True},
}
METHODS = PEERS | {"lame": lame_on_stream}


def guesses_of(name, support=SUPPORT, padding=0, **settings):
    features = np.vstack([POINTS[36:], 9 * RNG.normal(size=(padding, 8))])
    stream = np.full((72 + padding, 3), 1 / 3), features, support, np.pad(VIDEOS, (0, padding), "edge")
    peer = functools.partial(METHODS[name], **SETTINGS.get(name, {}) | settings)
    answer = jax.jit(peer)(*stream, np.arange(72 + padding) < 72)
    return np.asarray((answer if isinstance(answer, Targets) else Targets(answer)).arrays()[0])[:72]


@pytest.mark.parametrize("name", METHODS)
def test_a_peer_sees_through_the_places_offsets_and_ignores_padding(name):
    plain = guesses_of(name)
    assert plain.argmax(axis=1).tolist() == TRUTH[36:].tolist()
    padded = Support(np.vstack([SUPPORT.features, np.full((5, 8), 7)]), np.append(SUPPORT.labels, [-1] * 5))
    np.testing.assert_allclose(guesses_of(name, padded, padding=11), plain, atol=2e-4)


@pytest.mark.parametrize("name", ["stata", "balanced_self_training"])
def test_without_centring_the_offsets_mislead(name):
    assert (guesses_of(name, centred=False).argmax(axis=1) == TRUTH[36:]).mean() < 0.9


def test_asots_transport_is_the_minimum_of_its_objective_in_each_video():
    costs, videos = np.float32(RNG.uniform(0, 0.6, (9, 2))), np.array([0] * 5 + [1] * 4)

    def objective(first, costs):
        z, count = np.c_[first, 1 - first], len(costs)
        near = (np.abs(np.subtract.outer(*[range(count)] * 2)) <= 2) & ~np.eye(count, dtype=bool)
        own = (
            0.9 * (z * costs).sum() + 0.1 / 2 * (near * (1 - z @ z.T)).sum() / 2 - 0.2 * special.entr(z).sum()
        )
        return own / count + 0.3 * special.rel_entr(z.mean(axis=0), 0.5).sum()

    found = asot.transport(costs, videos, np.ones(9, bool), alpha=0.1, radius=2, balancing=0.3, entropy=0.2)
    for rows in (videos == 0, videos == 1):
        best = optimize.minimize(
            objective, np.full(rows.sum(), 0.5), (costs[rows],), bounds=[(1e-6, 1 - 1e-6)] * rows.sum()
        )
        np.testing.assert_allclose(found[rows, 0], best.x, atol=3e-3)


def test_sinkhorn_by_hand():
    """The cross ratio stays 4 · 3 / (1 · 1), so p² / (1 − p)² is 12."""
    shares = pt_map.sinkhorn(jnp.log(np.float32([[4, 1], [1, 3]])), np.zeros(2, int), np.ones(2, bool))
    p = 12**0.5 / (1 + 12**0.5)
    np.testing.assert_allclose(shares, [[p, 1 - p], [1 - p, p]], atol=1e-5)


def test_pt_map_gives_the_classes_equal_shares_whatever_the_stream():
    rows = np.flatnonzero(TRUTH[:36] < 2)
    shares = pt_map.pt_map(
        np.ones((24, 3)), POINTS[rows], SUPPORT, np.zeros(24, int), np.ones(24, bool), sharpness=3
    )
    np.testing.assert_allclose(shares.mean(axis=0), 1 / 3, atol=1e-3)


def test_statas_densities_are_gaussian_and_an_absent_class_keeps_its_anchor():
    points, means, variances = POINTS[:4], np.float32(np.eye(2, 8)), np.float32(RNG.uniform(0.5, 2, (2, 8)))
    expected = stats.norm.logpdf(points[:, None], means, variances**0.5).sum(axis=2) + 4 * np.log(2 * np.pi)
    np.testing.assert_allclose(stata.log_densities(points, means, variances), expected, atol=1e-4)

    stream, z = np.float32([[0.6, 0.8]] * 3), np.float32([[1, 0]] * 3)
    means, variances = stata.anchored(stream, z, np.eye(2), np.float32([0.1, 0.2]), 1.0)
    moved = np.array([0.7, 0.6]) / 0.85**0.5  # Three parts of the frames' mean to one of the anchor.
    np.testing.assert_allclose(means, [moved, [0, 1]], atol=1e-6)
    first = 0.75 * (stream[0] - moved) ** 2 + 0.25 * (np.array([0.1, 0.2]) + ([1, 0] - moved) ** 2)
    np.testing.assert_allclose(variances, [first, [0.1, 0.2]], atol=1e-6)


def test_lames_windows_are_batches_of_their_own():
    outputs, features = np.float32(RNG.dirichlet(np.ones(3), 12)), POINTS[:12]
    whole = lame_on_stream(
        outputs, features, SUPPORT, np.zeros(12, int), np.ones(12, bool), window=7, neighbours=3
    )
    parts = [lame(outputs[rows], features[rows], neighbours=3) for rows in (np.s_[:7], np.s_[7:])]
    np.testing.assert_allclose(whole, np.vstack(parts), atol=1e-5)


def test_label_spreading_agrees_with_scikit_learns():
    points = np.float32(np.eye(3, 8)[TRUTH[:72]] + 0.5 * RNG.normal(size=(72, 8)))
    gamma = 1 / ((points[:, None] - points) ** 2).sum(axis=2).mean()
    labels = np.where(np.arange(72) < 18, TRUTH[:72], -1)
    spread = LabelSpreading(gamma=gamma, alpha=0.5).fit(points, labels).label_distributions_[18:]
    stream = (
        np.ones((54, 3)),
        points[18:],
        Support(points[:18], TRUTH[:18]),
        np.zeros(54, int),
        np.ones(54, bool),
    )
    found = transductive.label_spreading(*stream, neighbours=72, alpha=0.5, time=False, centred=False)
    assert (found.desired.argmax(axis=1) == (spread / spread.sum(axis=0)).argmax(axis=1)).mean() > 0.95
