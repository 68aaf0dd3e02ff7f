import numpy as np
import pytest

from tcoh.data.turntable import walks
from tcoh.errors import InputError


def coordinates(poses):
    return np.stack([poses // 108, poses // 6 % 18, poses % 6], axis=-1)


def test_steps_follow_the_authors_probabilities():
    points = coordinates(walks.training_walks(0, 200)).reshape(-1, 20, 3)
    steps = np.diff(points, axis=1)
    assert (abs(steps).sum(-1) == 1).all()
    np.testing.assert_allclose(abs(steps).mean((0, 1)), [0.35, 0.55, 0.1], atol=0.01)
    assert points.min((0, 1)).tolist() == [0, 0, 0] and points.max((0, 1)).tolist() == [8, 17, 5]

    reversed_inside = []
    for azimuths, moves in zip(points[:, :-1, 1], steps[..., 1], strict=True):
        azimuths, moves = azimuths[moves != 0], moves[moves != 0]
        reversed_inside += list((moves[1:] != moves[:-1])[azimuths[1:] % 17 != 0])
    assert np.mean(reversed_inside) == pytest.approx(0.05, abs=0.008)


@pytest.mark.parametrize("mindist", [1, 2, 3, 4])
def test_test_walks_keep_their_distance(mindist):
    training = walks.training_walks(3, 50)
    test = walks.distant_walks(3, training, mindist)
    assert test.shape == (10, 50, 20)
    assert (abs(np.diff(coordinates(test), axis=2)).sum(-1) == 1).all()
    distances = [
        abs(coordinates(test[:, item].reshape(-1, 1)) - coordinates(training[:, item].ravel())).sum(-1).min()
        for item in range(50)
    ]
    assert min(distances) == mindist


def test_distance_does_not_wrap_round_the_azimuth():
    distant = walks.distant_poses(np.zeros((1, 1, 1), int), 3)[0]
    np.testing.assert_array_equal(distant, coordinates(np.arange(972)).sum(-1) >= 3)


def test_every_object_has_room_for_mindist_4():
    walks.distant_walks(0, walks.training_walks(0, 2000), 4, clips=1)


def test_the_seed_decides_the_walks():
    np.testing.assert_array_equal(walks.training_walks(1, 5), walks.training_walks(1, 5))
    assert (walks.training_walks(1, 5) != walks.training_walks(2, 5)).any()


def test_a_walk_shuttles_between_two_poses_and_shuns_an_isolated_one():
    allowed = np.isin(np.arange(972), [0, 1, 500])[None]
    poses = walks.random_walks(np.random.default_rng(0), allowed, np.zeros(30, int), 4)
    assert set(map(tuple, poses.tolist())) == {(0, 1, 0, 1), (1, 0, 1, 0)}


@pytest.mark.parametrize(("batches", "mindist"), [(300, 3), (1, 10**9)])
def test_an_impossible_mindist_is_an_error(batches, mindist):
    with pytest.raises(InputError, match=f"no room for test walks at mindist {mindist}"):
        walks.distant_walks(0, walks.training_walks(0, 2, batches), mindist)
