import pytest

from tcoh.data import toys


@pytest.fixture(scope="session")
def small_toys():
    return toys.load_benchmark(batches=3, objects_per_class=1, test_clips_per_object=2, every_frame=True)
