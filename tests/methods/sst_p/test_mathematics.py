"""SST-P's parts, against values worked by hand and brute force."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from tcoh.methods.sst_p import algebra
from tcoh.methods.sst_p.classifier import Classifier, classify, fit_classifier, reported
from tcoh.methods.sst_p.inference import PlaceRegression, evened, place_offsets, sharpened
from tcoh.methods.sst_p.metric import embed, fit_metric


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def kernel_of(points):
    return np.exp(-cdist(points, points, "sqeuclidean") / 8).astype(np.float32)


@pytest.mark.parametrize("count", [1, 40, 256, 257])
def test_distances_and_ridge_solutions_are_scipys_and_numpys(count):
    points, targets = normal(count, 5), normal(count, 2, seed=1)
    kernel, penalties = kernel_of(points), np.linspace(0.1, 1, count)
    np.testing.assert_allclose(algebra.pairwise(points), cdist(points, points, "sqeuclidean"), atol=1e-4)
    np.testing.assert_allclose(
        algebra.ridge_solve(kernel, penalties, targets),
        np.linalg.solve(kernel + np.diag(penalties), targets),
        atol=2e-3,
    )


@pytest.mark.parametrize("shape", [(30, 6), (6, 300)])
def test_principal_axes_are_the_singular_vectors(shape):
    rows = normal(*shape)
    _, singular, vectors = np.linalg.svd(rows, full_matrices=False)
    values, axes = algebra.principal_axes(rows, 4)
    np.testing.assert_allclose(values, singular[:4] ** 2, rtol=1e-4)
    np.testing.assert_allclose(np.abs(axes @ vectors[:4].T), np.eye(4), atol=1e-3)


def test_smoothing_between_cuts_matches_enumeration():
    beliefs = np.random.default_rng(0).dirichlet([0.5] * 3, 6)
    cuts = np.array([1, 0.01, 0.5, 1, 0.001, 0.2])
    likelihoods, expected = 0.98 * beliefs + 0.02 / 3, np.zeros((6, 3))
    for path in itertools.product(range(3), repeat=6):
        moves = (1 - cuts[1:]) * (np.diff(path) == 0) + cuts[1:] / 3
        expected[range(6), path] += moves.prod() * likelihoods[range(6), path].prod()
    np.testing.assert_allclose(algebra.along_time(beliefs, cuts), expected / expected[0].sum(), atol=1e-5)


def test_the_metric_whitens_by_the_steps_inside_runs():
    keys, joined = normal(50, 7) * np.arange(1, 8, dtype=np.float32), np.arange(50) % 10 > 0
    views, blend = {"a": slice(0, 4), "b": slice(4, 7)}, {"a": 3.0, "b": 1.0}
    expected = []
    for name, share in (("a", 0.75), ("b", 0.25)):
        part = keys[:, views[name]]
        steps = np.diff(part, axis=0)[joined[1:]]
        scatter = steps.T @ steps
        shrunk = scatter + 2 * np.diag(scatter).mean() * np.eye(len(scatter))
        white = (part - part.mean(axis=0)) @ fractional_matrix_power(shrunk, -0.5)
        expected.append(white * (share / white.var(axis=0).sum()) ** 0.5)
    metric = fit_metric(keys, joined, views, blend)
    for array in (np.asarray, jnp.asarray):
        np.testing.assert_allclose(embed(metric, views, array(keys)), np.hstack(expected), atol=1e-4)


def test_a_place_is_scored_as_if_it_had_been_left_out():
    kernel, targets = kernel_of(normal(30, 4)), normal(30, 3, seed=1)
    places = [np.arange(5, 20, 2), np.arange(20, 30)]
    regression = PlaceRegression(kernel, places)

    def fitted_on(rows):
        return KernelRidge(0.3, kernel="precomputed").fit(kernel[np.ix_(rows, rows)], targets[rows])

    whole = fitted_on(np.arange(30))
    np.testing.assert_allclose(regression.scores(targets, apart=False), whole.predict(kernel), atol=1e-4)
    for rows in places:
        others = np.setdiff1d(range(30), rows)
        expected = fitted_on(others).predict(kernel[np.ix_(rows, others)])
        np.testing.assert_allclose(regression.scores(targets, apart=True)[rows], expected, atol=1e-4)
    norm = np.trace(whole.dual_coef_.T @ kernel @ whole.dual_coef_)
    loss = ((whole.predict(kernel) - targets) ** 2).sum() / 0.3 + norm
    assert regression.roughness(targets) == pytest.approx(loss, rel=1e-4)


def test_a_familiar_place_that_lacks_a_class_still_gets_its_true_offset():
    means, offsets = np.array([[1, 0], [-1, 0]], np.float32), np.array([[0, 2], [0, -2], [5, 5]], np.float32)
    classes, places = np.repeat([0, 1, 0, 0, 1], 200), np.repeat([0, 0, 1, 2, 2], 200)
    labels = np.where(places < 2, classes, -1)
    np.testing.assert_allclose(
        place_offsets(means[classes] + offsets[places], labels, places, 2), offsets, atol=0.01
    )


def test_sharpening_ignores_the_scale_of_the_scores():
    scores = np.array([[0, 1], [2, 0], [0, 9]], np.float32)
    assert sharpened(scores)[1, 0] == pytest.approx(1 / (1 + np.exp(-3)) + 0.01)
    np.testing.assert_allclose(sharpened(50 * scores), sharpened(scores), rtol=1e-5)


def test_evening_takes_the_square_root_of_the_odds_three_times():
    np.testing.assert_allclose(evened(np.tile([256 / 257, 1 / 257], (4, 1))), np.tile([2 / 3, 1 / 3], (4, 1)))


def test_calibration_takes_a_power_that_grows_as_the_scores_shrink():
    old = Classifier(*[None] * 6, calibrated=False)
    scores = np.array([[0.25, -0.25], [0.05, -0.05]])
    np.testing.assert_allclose(reported(old, scores)[:, 0], [27 / 28, 1331 / 2060], rtol=1e-5)
    # The odds are 3 and 11 / 9, and the powers 0.8 · 0.3546^-0.6 = 1.490 and 0.8 · 0.0717^-0.6 = 3.888.
    np.testing.assert_allclose(
        reported(old._replace(calibrated=True), scores)[:, 0], [0.8372, 0.6857], atol=2e-4
    )


def test_the_classifier_is_a_weighted_ridge_regression_that_ignores_the_places_direction():
    points, labels, weights = normal(40, 3), np.arange(40) % 2, np.linspace(0.1, 1, 40)
    targets, offsets = np.eye(2)[labels], np.array([[0, 0, 100], [0, 0, -100]], np.float32)
    classifier = fit_classifier({}, points, targets, weights, labels, offsets)
    flat = points * [1, 1, 0]
    peer = KernelRidge(0.1, kernel="rbf", gamma=1 / cdist(flat, flat, "sqeuclidean").mean())
    cubes = np.maximum(peer.fit(flat, targets - 0.5, weights).predict(flat) + 0.5, 1e-3) ** 3
    np.testing.assert_allclose(
        classify(classifier, flat), cubes / cubes.sum(axis=1, keepdims=True), atol=1e-3
    )


@pytest.mark.parametrize("count", [1, 5, 300, 513])
def test_an_inverse_in_place_is_numpys_on_both_sides_of_the_diagonal(count):
    kernel = kernel_of(normal(count, 4)).astype(np.float32)
    expected = np.linalg.inv(kernel.astype(float) + 0.3 * np.eye(count))
    assert algebra.inverse(kernel, 0.3, overwrite=True) is kernel
    np.testing.assert_allclose(kernel, expected, atol=1e-3)
