import numpy as np
import pytest

from tcoh.data.toys import benchmark as toys
from tcoh.errors import InputError

SMALL = {"batches": 1, "objects_per_class": 1, "clip_length": 3, "test_clips_per_object": 1}


@pytest.fixture(scope="module")
def benchmark():
    return toys.load_benchmark()


def test_the_benchmark_has_its_documented_form(benchmark):
    test = benchmark.tests["mindist1"]
    assert benchmark.train.frames.shape == (10, 20, 20) and test.frames.shape == (100, 20)
    assert (benchmark.train.labels == np.repeat(range(5), 4)).all()
    assert not np.isin(test.frames, benchmark.train.frames).any()
    assert len({image.tobytes() for image in benchmark.images}) == len(benchmark.images)
    assert benchmark.images.dtype == np.float32 and 0 <= benchmark.images.min() < benchmark.images.max() <= 1
    assert "synthetic" in benchmark.description


@pytest.mark.parametrize(("batches", "low", "high"), [(1, 0.6, 0.75), (10, 0.92, 1)])
def test_it_is_about_as_hard_as_norb(benchmark, batches, low, high):
    test = benchmark.tests["mindist1"]
    keys = benchmark.images[benchmark.train.frames[:batches]].reshape(-1, 1024)
    queries = benchmark.images[test.frames].reshape(-1, 1024)
    nearest = ((keys**2).sum(1) - 2 * queries @ keys.T).argmin(1)
    assert low < (benchmark.train.labels.ravel()[nearest // 20] == test.labels.repeat(20)).mean() < high


def test_the_seed_decides_everything():
    first, again, other = (toys.load_benchmark(seed=seed, **SMALL).fingerprint() for seed in (1, 1, 2))
    assert first == again != other


def test_every_frame_keeps_the_clips_and_allows_more():
    usual, whole = (toys.load_benchmark(**SMALL, every_frame=flag) for flag in (False, True))
    np.testing.assert_allclose(whole.images[whole.train.frames], usual.images[usual.train.frames], atol=1e-6)
    clips = toys.extra_clips(whole, [4, 4, 0], clip_length=500, seed=0)
    assert clips.labels.tolist() == [4, 4, 0]
    assert not np.isin(clips.frames, whole.tests["mindist1"].frames).any()


@pytest.mark.parametrize("name", ["seed", *SMALL])
def test_bad_arguments_are_named(name):
    with pytest.raises(InputError, match=name):
        toys.load_benchmark(**{name: -1})


def test_stills_are_distinct_balanced_and_learnable():
    stills = toys.load_stills()
    assert stills.train.images.shape == (300, 32, 32, 1) and stills.train.images.dtype == np.uint8
    assert np.bincount(stills.train.labels).tolist() == [60] * 5
    assert np.bincount(stills.test.labels).tolist() == [20] * 5
    keys, queries = (images.reshape(-1, 1024).astype(float) for images, _ in (stills.train, stills.test))
    assert len(np.unique(np.vstack([keys, queries]), axis=0)) == 400
    nearest = ((keys**2).sum(1) - 2 * queries @ keys.T).argmin(1)
    assert (stills.train.labels[nearest] == stills.test.labels).mean() > 0.6
