import numpy as np
import pytest

from tcoh import InputError
from tcoh.data import coil
from tcoh.data.turntable.benchmark import Benchmark, Clips
from tcoh.data.turntable.walks import POSES
from tcoh.experiments.incremental.hard_streams import UNKNOWN, Scenario, StreamSettings


@pytest.fixture
def scenario(small_toys):
    return lambda **settings: Scenario(small_toys, StreamSettings(**settings), seed=0)


def test_the_protocol_shuffles_the_later_batches_for_each_run(scenario, small_toys):
    later = [sorted(batch.ravel()) for batch in small_toys.train.frames[1:]]
    orders = {tuple(later.index(sorted(batch)) for batch in scenario().flows(run).frames) for run in range(8)}
    assert orders == {(0, 1), (1, 0)}
    assert sorted(scenario().labelled.frames) == sorted(small_toys.train.frames[0].ravel())


@pytest.mark.parametrize(
    "settings", [{"clip_length": 3}, {"clip_length": 200}, {"shuffled": True}, {"frozen": 0.5}]
)
def test_labels_follow_the_frames_and_no_test_frame_is_shown(scenario, small_toys, settings):
    flows = scenario(unlabelled_batches=7, **settings).flows(0)
    assert flows.frames.shape == (7, 100)
    np.testing.assert_array_equal(flows.labels, flows.frames // POSES)
    assert not np.isin(flows.frames, small_toys.tests["mindist1"].frames).any()


def test_each_departure_does_what_it_says(scenario):
    assert (np.ptp(scenario(one_class=True).flows(0).labels, axis=1) == 0).all()
    assert (np.diff(scenario(shuffled=True).flows(0).labels) != 0).mean() > 0.5
    assert (np.diff(scenario(frozen=0.8).flows(0).frames) == 0).sum(axis=1).tolist() == [79, 79]
    skewed = scenario(skew=1, unlabelled_batches=600).flows(0).labels
    shares = np.sort(np.bincount(skewed.ravel()))[::-1] / skewed.size
    np.testing.assert_allclose(shares, np.array([60, 30, 20, 15, 12]) / 137, atol=0.03)
    wrong = scenario(wrong_frames=0.2).labelled
    assert (wrong.labels != wrong.frames // POSES).sum() == 20
    assert (scenario(wrong_clips=0.2).labelled.labels != scenario().labelled.labels).sum() == 20


def test_unknown_classes_are_in_the_stream_alone(scenario):
    strangers = scenario(held_out=0.4, unknown=1 / 3, unlabelled_batches=300)
    flows = strangers.flows(0)
    unknown = np.unique(flows.frames[flows.labels == UNKNOWN] // POSES)
    assert (len(unknown), strangers.classes) == (2, 3)
    assert (flows.labels == UNKNOWN).mean() == pytest.approx(1 / 3, abs=0.04)
    for frames, labels in (strangers.labelled, strangers.tests["mindist1"]):
        assert not np.isin(frames // POSES, unknown).any()
        assert set(labels) == {0, 1, 2}
    with pytest.raises(InputError, match="held_out"):
        scenario(unknown=0.3)


def test_spoilt_frames_spare_the_labelled_and_test_frames(scenario, small_toys):
    spoilt = scenario(blank=0.1, noisy=0.2)
    changed = (spoilt.images != small_toys.images).any(axis=(1, 2))
    assert changed.mean() == pytest.approx(0.3, abs=0.04)
    assert (np.ptp(spoilt.images, axis=(1, 2)) == 0).mean() == pytest.approx(0.1, abs=0.02)
    assert not changed[spoilt.labelled.frames].any()
    assert not changed[spoilt.tests["mindist1"].frames].any()


def test_extra_coil_clips_avoid_the_test_poses_and_their_neighbours():
    test = Clips(np.arange(0, 72, 12)[:, None], np.zeros(6, int))
    benchmark = Benchmark(None, None, {"test": test}, (), "", {"every_frame": True})
    clips = coil.extra_clips(benchmark, np.array([[3, 99]]), clip_length=500, seed=0)
    assert (clips.frames // 72 == [[[3], [99]]]).all()
    assert set(clips.frames.ravel() % 12) == set(range(2, 11))
