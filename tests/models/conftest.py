import numpy as np
import pytest

from prosar_models import ProSAR


@pytest.fixture(scope="session")
def series():
    x = np.random.default_rng(0).normal(size=(16, 30, 2)).cumsum(axis=1)
    x.flags.writeable = False
    return x


@pytest.fixture(scope="session")
def stream():
    t = np.arange(700)[None, :, None]
    x = np.sin(t / [4, 9]) + np.random.default_rng(0).normal(0, 0.1, (1, 700, 2))
    x.flags.writeable = False
    return x


@pytest.fixture(scope="session")
def model(series):
    return ProSAR(steps=12, device="cpu").fit(series)
