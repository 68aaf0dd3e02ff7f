"""SST-P's steps, against values worked by hand and brute force."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge

from tcoh.methods.sst_p import algebra, inference
from tcoh.methods.sst_p.chain import along_time, stay_chances
from tcoh.methods.sst_p.classifier import Classifier, Prior, fit_residuals, fit_votes, regress, reported
from tcoh.methods.sst_p.graph import make_graph
from tcoh.methods.sst_p.metric import Damping, ViewMap, blended, embed, fit_metric
from tcoh.methods.sst_p.model import in_order
from tcoh.methods.sst_p.places import Places, _mixing, find_places
from tcoh.methods.sst_p.settings import DEFAULTS
from tcoh.methods.sst_p.stillness import Stillness, still_naming
from tcoh.methods.sst_p.trust import coherence, evened, naming


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def frames_of(views, labels, videos=None, **more):
    count = len(labels)
    videos = np.zeros(count, int) if videos is None else videos
    return in_order(views, labels, videos, np.arange(count) / 5, max(labels) + 1, **more)[0]


def identity(width):
    return {"a": ViewMap(np.zeros(width), Damping(np.zeros((1, width)), np.zeros(1)), 1.0, 1.0)}


@pytest.mark.parametrize("seed", range(5))
def test_a_median_leaves_out_what_is_masked(seed):
    values, mask = normal(21, seed=seed), np.random.default_rng(seed).permutation(21) < 2 * seed + 1
    assert algebra.median(values, mask) == np.median(values[mask])
    assert algebra.median(values, np.zeros(21, bool)) == 0


@pytest.mark.parametrize("shape", [(30, 6), (6, 300)])
def test_principal_axes_are_the_singular_vectors(shape):
    rows = normal(*shape)
    _, singular, vectors = np.linalg.svd(rows, full_matrices=False)
    values, axes = algebra.principal_axes(rows, 4)
    np.testing.assert_allclose(values, singular[:4] ** 2, rtol=1e-4)
    np.testing.assert_allclose(np.abs(axes @ vectors[:4].T), np.eye(4), atol=1e-3)


def test_copies_merge_into_one_frame_that_weighs_the_root_of_its_time():
    values = np.array([[0.0], [10], [3], [3.1], [3], [3], [5], [7]])
    labels, videos = np.array([0, 1] + [-1] * 6), np.array([0, 1] + [2] * 6)
    frames, slots = in_order({"a": values}, labels, videos, np.arange(8.0), 2)
    assert slots.tolist() == [0, 1, 2, 2, 2, 2, 3, 4]
    assert frames.follows.tolist() == [False] * 3 + [True] * 2 + [False] * 3
    np.testing.assert_allclose(frames.weights, [0, 0, 1.5, 0.75, 0.75, 0, 0, 0], atol=1e-5)


def test_seconds_since_1970_keep_their_order_and_their_gaps():
    times = np.array([0, 1.8e9 + 0.75, 1.8e9, 1.8e9 + 0.25])
    frames, slots = in_order({"a": 9 * np.eye(4)}, np.array([0, 1, -1, -1]), np.array([0, 1, 1, 1]), times, 2)
    assert (slots.tolist(), frames.intervals.tolist()) == ([0, 3, 1, 2], [0, 0, 0.25, 0.5])


def test_every_class_has_the_same_weight_however_many_labels_it_has():
    frames = frames_of({"a": 9 * np.eye(4)}, np.array([0, 0, 0, 1]))
    np.testing.assert_allclose(frames.vote_weights, [2 / 3, 2 / 3, 2 / 3, 2], rtol=1e-5)


def test_the_chance_to_stay_by_hand():
    steps, intervals, follows = np.ones(30), np.full(30, 0.2), np.arange(30) > 0
    steps[[8, 20]], intervals[25] = (2.4, 9), 900
    expected = np.full(30, np.exp(-0.05 / 1.2**4)) * follows
    expected[[8, 20]] = np.exp(-0.05 * 2**4), 0.1
    np.testing.assert_allclose(
        stay_chances(steps, intervals, follows, DEFAULTS), expected * np.exp(-intervals / 300), rtol=1e-4
    )


def test_the_chain_matches_enumeration():
    likelihoods = np.random.default_rng(0).dirichlet([0.5] * 3, 6)
    stay, expected = np.array([0, 0.99, 0.5, 0, 0.999, 0.8]), np.zeros((6, 3))
    for path in itertools.product(range(3), repeat=6):
        moves = stay[1:] * (np.diff(path) == 0) + (1 - stay[1:]) / 3
        expected[range(6), path] += moves.prod() * likelihoods[range(6), path].prod()
    np.testing.assert_allclose(along_time(likelihoods, stay), expected / expected[0].sum(), atol=1e-5)


def test_the_metric_whitens_by_the_steps_within_videos_and_by_the_light():
    keys, videos = np.vstack([normal(25, 100).cumsum(axis=0) for _ in "ab"]), np.arange(50) // 25
    keys[25:] += 30
    views, changes = {"a": keys[:, :40], "b": keys[:, 40:]}, {"a": normal(9, 40), "b": normal(9, 60)}
    expected = []
    for name, share in (("a", 0.75), ("b", 0.25)):
        steps = np.delete(np.diff(views[name], axis=0), 24, axis=0)
        scatter = sum(rows.T @ rows / (rows**2).sum() for rows in (steps, changes[name]))
        shrunk = np.eye(len(scatter)) + 1.4 * scatter / np.diag(scatter).mean()
        white = (views[name] - views[name].mean(axis=0)) @ fractional_matrix_power(shrunk, -0.5).real
        expected.append(white * (share / white.var(axis=0).sum()) ** 0.5)
    frames = frames_of(views, np.zeros(50, int), videos)
    metric = blended(fit_metric(frames, changes, DEFAULTS, labels_only=False), {"a": 3.0, "b": 1.0})
    np.testing.assert_allclose(embed(metric, views), np.hstack(expected), atol=1e-3)


def test_the_first_term_is_a_gaussian_process_on_the_labels():
    points, labels, others = normal(12, 3), np.arange(12) % 3, normal(7, 3, seed=1)
    frames = frames_of({"a": points}, labels)
    _, prior = fit_votes(identity(3), frames, jnp.arange(12), {"a": others})
    peer = GaussianProcessRegressor(RBF(2**0.5), alpha=0.1, optimizer=None)
    means, deviations = peer.fit(points, np.eye(3)[labels] - 1 / 3).predict(others, return_std=True)
    np.testing.assert_allclose(prior.scores, means, atol=1e-4)
    np.testing.assert_allclose(prior.variances, deviations[:, 0] ** 2, atol=1e-4)


def test_the_second_term_is_a_weighted_ridge_regression_on_what_trusted_beliefs_add():
    points, labels = normal(20, 3), np.array([0, 1] + [-1] * 18)
    frames, beliefs = frames_of({"a": points}, labels), np.random.default_rng(0).dirichlet([1, 1], 20)
    prior, trust = Prior(normal(20, 2, seed=1) / 9, np.ones(20)), np.linspace(0, 1, 20)
    term = fit_residuals(identity(3), frames, points, prior, beliefs, trust, DEFAULTS)
    targets, weights = trust[:, None] * (beliefs - 0.5 - prior.scores), np.where(labels < 0, 0.3, 1)
    peer = KernelRidge(0.1, kernel="rbf", gamma=0.5).fit(points, targets, weights)
    np.testing.assert_allclose(regress(term, points + 0.1)[0], peer.predict(points + 0.1), atol=1e-4)


@pytest.mark.parametrize("move", [1.3, 4])
def test_a_video_that_moves_has_two_places_and_two_videos_of_one_scene_have_one(move):
    where = np.repeat([2, 0, 1, 1], [2, 60, 60, 60])
    labels, videos = np.array([0, 1] + [-1] * 180), np.repeat([0, 1, 2], [2, 120, 60])
    points = normal(182, 20)
    scenes = (move / 2) ** 0.5 * np.eye(3)[where] + normal(182, 3) / 99
    frames = frames_of({"a": points}, labels, videos, scenes=scenes)
    expected = np.array([points[where == place].mean(axis=0) for place in where])
    np.testing.assert_allclose(find_places(frames, points, DEFAULTS).around(points), expected, atol=1e-3)
    as_one = find_places(frames, points, dataclasses.replace(DEFAULTS, place_size=0.0)).around(points)
    np.testing.assert_allclose(as_one[2:], np.tile(points[2:].mean(axis=0), (180, 1)), atol=1e-5)


def two_places(count):
    where = np.arange(count) % 2
    return where, Places(np.eye(2)[where].T, where, np.ones(count), None, None)


def graph_of(points, places):
    frames = frames_of({"a": points}, np.zeros(len(points), int))._replace(weights=np.ones(len(points)))
    return make_graph(frames, points, places, np.sign(np.arange(len(points)) % 10))


def test_neighbours_and_witnesses_are_the_nearest_by_angle_once_each_places_mean_is_gone():
    (where, places), points = two_places(30), normal(30, 5)
    centred = points - np.array([points[where == place].mean(axis=0) for place in where])
    graph = graph_of(points + 7 * where[:, None], places)
    rows, angles = np.arange(30)[:, None], cdist(centred, centred, "cosine")
    np.testing.assert_array_equal(graph.neighbours, angles.argsort(axis=1)[:, 1:6])
    angles[abs(rows - rows.T) <= 6] = np.inf
    np.testing.assert_array_equal(graph.witnesses, angles.argsort(axis=1)[:, :8])
    angles[rows // 10 == rows.T // 10] = np.inf
    np.testing.assert_array_equal(graph.returning, angles.argsort(axis=1)[:, :8])


def test_coherence_by_hand():
    """Witnesses always agree in the first place, by chance in the second, and the third has one class."""
    where, classes = np.arange(12) // 4, np.array([0, 1] * 4 + [0] * 4)
    places = Places(np.eye(3)[where].T, where, np.ones(12), None, None)
    frames = frames_of({"a": normal(12, 5)}, classes)._replace(weights=np.ones(12))
    witnesses = np.array([[0, -1], [1, -1]] * 2 + [[4, 5]] * 4 + [[8, 9]] * 4)
    borrowed = (0.5 / 3) / (1 / 3 + 0.01) * 4 / 34
    np.testing.assert_allclose(
        coherence(frames, places, np.eye(2)[classes], witnesses)[::4],
        [(0.5 + 0.01 * borrowed) / 0.51 - 0.08, 0.01 * borrowed / 0.51 + 0.08, borrowed + 0.08],
        rtol=1e-4,
    )


def test_naming_is_the_correlation_within_places_of_the_beliefs_with_the_labels_scores():
    (where, places), points, direction = two_places(30), normal(30, 5), normal(5, seed=1)
    graph, classes = graph_of(points, places), (points[:, 0] > 0).astype(int)
    frames = frames_of({"a": points}, classes)._replace(weights=np.ones(30))
    shares = classes - np.array([classes[where == place].mean() for place in where])
    expected = np.corrcoef(shares, graph.points @ direction)[0, 1]
    found = naming(frames, places, graph, np.eye(2)[classes], np.stack([-direction, direction]))
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("still", "expected"), [([1, 0], 1), ([0.5, 0], 0.25), ([0, 1], 0), ([0, 0], 0)])
def test_stillness_names_the_class_whose_frames_take_the_smaller_steps(still, expected):
    classes = np.array([0] * 6 + [1] * 5)
    points = np.cumsum(np.where(classes, 3.0, 0.2))[:, None]
    frames = frames_of({"a": points}, classes)._replace(
        follows=np.arange(11) > 0, weights=np.sign(np.arange(11))
    )
    place = Places(np.ones((1, 11)), np.zeros(11, int), frames.weights, None, None)
    found = still_naming(Stillness(np.array(still), None), frames, points, place, np.eye(2)[classes])
    assert found == pytest.approx(expected, abs=1e-4)


def test_evening_takes_three_quarters_of_a_places_bias_out_of_the_targets():
    place = Places(np.ones((1, 3)), np.zeros(3, int), np.ones(3), None, None)
    beliefs, prior = np.eye(3)[[0, 0, 1]], Prior(np.tile([-0.2, -0.2, 0.4], (3, 1)), None)
    # The shares are 2/3, 1/3 and 0.
    np.testing.assert_allclose(
        evened(place, prior, beliefs, np.ones(3)) - beliefs, [[-0.25, 0, 0.25]] * 3, atol=1e-6
    )
    # With a trust of 0.1 the bias is 0.9 of the labels' and 0.1 of the beliefs', and still goes as fully.
    taken = 0.1 * (beliefs - evened(place, prior, beliefs, np.full(3, 0.1)))
    np.testing.assert_allclose(taken, [[-0.11, -0.135, 0.245]] * 3, atol=1e-6)
    np.testing.assert_array_equal(evened(place, prior, beliefs[:, :2], np.ones(3)), beliefs[:, :2])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 1, 0, 1], 1),
        ([0, 0, 1, 1], 0),
        ([0, 1, 2, 3], (1 / 2) / (3 / 4)),
        ([0, 0, 0, 1], (1 / 4) / (3 / 8)),
    ],
)
def test_labels_are_mixed_as_far_as_each_place_shows_several_classes(labels, expected):
    where = np.array([0, 0, 1, 1])
    assert _mixing(np.eye(4)[labels], np.eye(2)[where].T, where) == pytest.approx(expected, abs=1e-4)


def test_a_frame_is_taught_by_other_places_in_full_by_its_own_a_little_and_never_by_itself():
    (where, places), beliefs = two_places(30), np.random.default_rng(0).dirichlet([1] * 3, 30)
    graph = graph_of(normal(30, 5), places)
    shares = beliefs - np.array([beliefs[where == place].mean(axis=0) for place in where])
    counts = np.where(where[:, None] == where, 0.06, 1) * (1 - np.eye(30))
    np.testing.assert_allclose(
        inference._taught(beliefs, np.ones(30), places, graph),
        counts * (graph.points @ graph.points.T) @ shares,
        atol=1e-4,
    )


@pytest.mark.parametrize("common", [5, 9])
def test_the_midpoint_between_two_classes_does_not_depend_on_their_shares(common):
    beliefs, place = (
        np.eye(2)[[0] * common + [1] * (10 - common)],
        Places(np.ones((1, 10)), np.zeros(10, int), 1, None, None),
    )
    scores = beliefs @ np.array([[5, -1], [1, 3]])
    found = inference._midpoints(scores, beliefs, place)
    np.testing.assert_allclose(found, np.tile([3, 1], (10, 1)), atol=1e-4)


@pytest.mark.parametrize(
    ("variance", "cohesion", "expected"),
    [(0, 1, [1, 0, 0]), (0.5, 1, [0.5, 0.25, 0.25]), (0, 0, [1 / 3] * 3)],
)
def test_shares_are_expected_to_be_equal_unless_labels_of_one_place_are_sure(variance, cohesion, expected):
    frames = frames_of({"a": normal(4, 5)}, np.array([0, 1, 2, 2]))
    place = Places(np.ones((1, 4)), np.zeros(4, int), np.ones(4), None, cohesion)
    prior = Prior(np.tile([0.4, -0.1, -0.3], (4, 1)), np.full(4, variance))
    np.testing.assert_allclose(inference._expected_shares(frames, place, prior)[0], expected, atol=1e-5)


def test_a_place_that_one_class_fills_has_finite_midpoints_when_compiled():
    place = Places(np.ones((1, 8)), np.zeros(8, int), np.ones(8), None, None)
    assert np.isfinite(jax.jit(inference._midpoints)(normal(8, 3), np.eye(3)[[0] * 8], place)).all()


def test_calibration_takes_a_power_that_grows_as_the_scores_shrink():
    scores = np.array([[0.25, -0.25], [0.05, -0.05]])
    np.testing.assert_allclose(
        reported(Classifier((), False), scores)[:, 0], [27 / 28, 1331 / 2060], rtol=1e-5
    )
    # The odds are 3 and 11 / 9, and the powers 0.8 · 0.3546^-0.6 = 1.490 and 0.8 · 0.0717^-0.6 = 3.888.
    np.testing.assert_allclose(reported(Classifier((), True), scores)[:, 0], [0.8372, 0.6857], atol=2e-4)
