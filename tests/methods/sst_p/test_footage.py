"""How SST-P reads footage: its cuts, links and places, and what it keeps."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from tcoh.methods.sst_p.archive import Archive, subset, thinning
from tcoh.methods.sst_p.cuts import CUT, cut_chances, revised_for_file, runs_of, with_swings
from tcoh.methods.sst_p.links import class_gap, link, misleading, step_and_reach

from tcoh.methods.sst_p.places import group_files, varied_enough


def line(*values):
    return np.array(values, np.float32)[:, None]


def squared(points):
    return cdist(points, points, "sqeuclidean")


def steady(count):
    return np.append(1, np.full(count - 1, 0.01))


def test_cut_chances_by_hand():
    steps = np.ones(29)
    steps[[7, 20]] = 1.5, 5
    expected = np.append(1, np.full(29, 0.02 / 1.2**5))
    expected[[8, 21]] = 0.02 * (2.25 / 1.2) ** 5, 0.9
    cuts = cut_chances(line(0, *np.cumsum(steps)))
    np.testing.assert_allclose(cuts, expected, rtol=1e-3)
    assert runs_of(cuts).tolist() == [0] * 8 + [1] * 13 + [2] * 9


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_a_frozen_picture_has_no_cut(count):
    assert runs_of(cut_chances(np.ones((count, 4), np.float32))).tolist() == [0] * count


def test_a_heap_of_stills_is_all_cuts_and_a_video_of_the_same_frames_has_none():
    video = np.random.default_rng(0).normal(size=(60, 50)).cumsum(axis=0)
    assert (revised_for_file(steady(60), video, gap=100)[1:] < CUT).all()
    assert (revised_for_file(steady(60), np.random.default_rng(0).permutation(video), gap=100) == 1).all()


def test_a_slow_move_between_classes_is_cut_and_one_across_them_is_not():
    way = np.concatenate([np.zeros(60), np.arange(1, 21) / 20, np.ones(60)])
    means = np.array([[0, 0], [1, 0]])
    swing, drift = (with_swings(steady(140), np.outer(way, each), means) for each in ([1, 0], [0, 1]))
    assert np.flatnonzero(swing >= CUT).tolist() == [0, *range(60, 80)]
    assert np.flatnonzero(drift >= CUT).tolist() == [0]


def test_the_class_gap_by_hand():
    assert class_gap(squared(line(0, 1, 4, 2)), np.array([0, 0, 1, -1])) == 9


def test_labels_grow_through_runs_and_then_to_frames_like_those():
    points, runs = line(0, 100, 0.5, 10, 10.5, 20, 50), np.array([0, 1, 2, 2, 3, 3, 4])
    grown = link(squared(points), np.array([0, 1, *[-1] * 5]), runs, 2, np.ones(7))
    assert grown.tolist() == [0, 1, 0, 0, 0, 0, -1]


def test_a_run_that_matches_two_classes_keeps_only_its_matches():
    points, runs = line(0, 100, 0.5, 50, 99.5), np.array([0, 1, 2, 2, 2])
    assert link(squared(points), np.array([0, 1, -1, -1, -1]), runs, 2, np.ones(5)).tolist() == [
        0,
        1,
        0,
        -1,
        1,
    ]


def test_a_frame_between_two_classes_is_not_linked():
    assert link(squared(line(0, 1, 0.45)), np.array([0, 1, -1]), np.arange(3), 2, np.ones(3))[2] == -1


def test_a_link_is_misleading_if_it_draws_another_state_to_its_class():
    points = np.array([[0, 0], [2, 0], [2, 3], [0, 3], [2.1, 0]])  # Shut and open, then both in a new light.
    given, grown = np.array([0, 1, -1, -1, -1]), np.array([0, 1, 1, -1, 1])
    assert np.flatnonzero(misleading(squared(points), given, grown, grown < 0, 2)).tolist() == [2]


def test_noise_earns_a_shorter_reach_than_movement_with_the_same_steps():
    noise = 0.2 * np.eye(40)
    assert step_and_reach(squared(noise), 1, np.zeros(len(noise))) == pytest.approx((0.08, 0.3))
    assert step_and_reach(squared(2**0.5 * noise.cumsum(axis=0)), 1, np.zeros(len(noise))) == pytest.approx(
        (0.08, 1)
    )


@pytest.mark.parametrize(("variety", "expected"), [(0, [0, 0, 0, 1, 1]), (1, [0, 0, 1, 2, 2])])
def test_files_of_one_class_join_more_readily_than_varied_ones(variety, expected):
    groups = group_files(line(0, 0.1, 0.7, 5, 5.2), np.full(5, variety), 3)
    np.testing.assert_array_equal(groups[:, None] == groups, np.equal.outer(expected, expected))


def test_one_restless_file_stays_with_the_rest_of_its_place():
    assert len(set(group_files(line(0, 0.7, 1.1), np.array([1, 0, 0]), 3))) == 1


def test_a_quiet_place_passes_only_in_varied_company():
    assert varied_enough(np.array([0.9, 0.5, 0.2, 0.1, 0.6])).tolist() == [True, True, True, False, True]
    assert varied_enough(np.array([0.9, 0.2, 0.2])).tolist() == [True, False, False]


def archive_with(labels, files, cuts=None):
    count = len(labels)
    cuts = steady(count) if cuts is None else cuts
    return Archive(np.zeros((count, 1)), labels, files, cuts, files, np.zeros((count, 0)))


def test_a_cut_survives_the_loss_of_its_frame():
    archive = archive_with(np.full(5, -1), np.zeros(5, int), np.array([1, 0.1, 0.9, 0.2, 0.7]))
    assert subset(archive, np.array([False, True, False, True, False])).cuts.tolist() == [1, 0.9]


@pytest.mark.parametrize("seed", range(30))
def test_thinning_keeps_to_the_capacity_and_loses_no_class(seed):
    rng = np.random.default_rng(seed)
    classes, files = rng.integers(2, 8), rng.integers(8, 40)
    lengths, capacity = rng.integers(1, 60, files), rng.integers(2 * classes, 400)
    labels = np.repeat(
        np.append(range(classes), rng.integers(-9, classes, files - classes)).clip(-1), lengths
    )
    archive = archive_with(labels, np.repeat(range(files), lengths))
    kept = thinning(archive, archive.files, capacity)
    assert min(capacity // 2, (labels >= 0).sum()) <= kept.sum() <= capacity
    assert set(labels[kept]) >= set(range(classes))


def test_equal_labelled_clips_keep_equal_shares():
    files = np.repeat(range(5), 10)
    assert np.bincount(files[thinning(archive_with(files, files), files, 15)]).tolist() == [3] * 5


def test_thinning_takes_from_the_largest_cell_evenly_in_time():
    files = np.repeat(range(4), [5, 5, 1000, 10])
    kept = thinning(archive_with(np.array([0, 1, -1, -1])[files], files), files, 40)
    assert np.bincount(files[kept]).tolist() == [5, 5, 20, 10]
    assert set(np.diff(np.flatnonzero(kept & (files == 2)))) == {50}
