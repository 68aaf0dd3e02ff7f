import os
import subprocess
import sys
from pathlib import Path

import pytest

USERS_VARIABLES = {name: value for name, value in os.environ.items() if not name.startswith(("XLA_", "JAX_"))}
# The tests spend their time compiling, which is five times quicker without LLVM's optimisations.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false")
os.environ["JAX_NUM_CPU_DEVICES"] = "1"  # Tests of several devices start processes of their own.

# A worker takes a file at a time, so the longest go first, and the short ones even out the end.
LONGEST = (
    "shipped_configs",
    "readme",
    "job",
    "benchmarks",
    "places",
    "real_data",
    "docs",
    "new_places",
    "processes",
)


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds NORB, COIL-100 and the real footage."""
    if not os.environ.get("TCOH_DATA_DIR"):
        pytest.skip("needs real data: set TCOH_DATA_DIR to a folder with NORB, COIL-100 and footage/")
    return Path(os.environ["TCOH_DATA_DIR"])


@pytest.fixture(scope="session")
def pretrained():
    if not os.environ.get("TCOH_TEST_PRETRAINED"):
        pytest.skip("downloads DINOv2: set TCOH_TEST_PRETRAINED=1")


@pytest.fixture(scope="session")
def slow():
    if not os.environ.get("TCOH_TEST_SLOW"):
        pytest.skip("starts a process for each config or script: set TCOH_TEST_SLOW=1")


@pytest.fixture
def as_user(tmp_path):
    """Runs Python in a new process that has none of the tests' settings for JAX, and returns its output."""

    def run(*arguments, **variables):
        environment = (
            USERS_VARIABLES | {"TCOH_CACHE": os.environ["TCOH_CACHE"], "PYTHONPATH": "."} | variables
        )
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps compiled programs and downloads out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TCOH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
