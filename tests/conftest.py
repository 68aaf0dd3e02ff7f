import os
from pathlib import Path

import pytest

# The tests spend their time compiling, which is five times quicker without LLVM's optimisations.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false")
os.environ["JAX_NUM_CPU_DEVICES"] = "1"  # Tests of several devices start processes of their own.


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds NORB and COIL-100."""
    if not os.environ.get("TCOH_DATA_DIR"):
        pytest.skip("needs real data: set TCOH_DATA_DIR to a folder with NORB and COIL-100")
    return Path(os.environ["TCOH_DATA_DIR"])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps compiled programs and downloads out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TCOH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
