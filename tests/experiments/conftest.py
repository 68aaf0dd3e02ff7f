import jax
import pytest

from tcoh.data import toys


@pytest.fixture(scope="session")
def small_toys():
    return toys.load_benchmark(batches=3, objects_per_class=1, test_clips_per_object=2, every_frame=True)


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
