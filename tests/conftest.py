import os
from pathlib import Path

import pytest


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
