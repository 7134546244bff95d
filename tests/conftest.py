import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVENFEED_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # Tests run side by side; threads would only compete.
        patch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data files, which are not part of the repository."""
    if not os.environ.get("EVENFEED_TEST_DATA"):
        pytest.skip("EVENFEED_TEST_DATA is not set")
    return Path(os.environ["EVENFEED_TEST_DATA"]).resolve()
