import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# The tests run in one process a core. NumPy and torch read this when they are first imported.
os.environ["OMP_NUM_THREADS"] = "1"
# The libraries hold a million objects, and searching them for cycles took a tenth of the time.
gc.set_threshold(50_000, 100)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_downloads(tmp_path_factory):
    """Keep every test away from the network and from the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROSAR_OFFLINE", "1")
        patch.setenv("PROSAR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets; tests that need it skip without it."""
    folder = os.environ.get("PROSAR_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PROSAR_DATA does not name a folder")
    return Path(folder).resolve()
