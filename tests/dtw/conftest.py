import importlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import prosar_dtw
from prosar_dtw import api


def plain_dtw(x, y, band=None):
    """The textbook recurrence in float64: the distance and the path of one pair."""
    n, m = len(x), len(y)
    cost = np.nansum((np.asarray(x, float)[:, None] - np.asarray(y, float)) ** 2, axis=2).tolist()
    band = n + m if band is None else band
    total = [[np.inf] * (m + 1) for _ in range(n + 1)]
    total[0][0] = 0.0
    for i in range(n):
        for j in range(max(0, i - band - max(0, n - m)), min(m, i + band + max(0, m - n) + 1)):
            total[i + 1][j + 1] = cost[i][j] + min(total[i][j], total[i][j + 1], total[i + 1][j])
    path = [[n - 1, m - 1]]
    while path[-1] != [0, 0]:
        i, j = path[-1]
        before = [[i - 1, j - 1], [i - 1, j], [i, j - 1]]
        path.append(min(before, key=lambda cell: total[cell[0] + 1][cell[1] + 1]))
    return total[n][m] ** 0.5, path[::-1]


@pytest.fixture(scope="session")
def reference():
    return plain_dtw


@pytest.fixture
def triton_device(monkeypatch):
    """Where the Triton kernels run: on CUDA, or else in Triton's interpreter."""
    triton = pytest.importorskip("triton")
    if torch.cuda.is_available():
        return "cuda"
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    # Triton was imported for compiling, and tl.max is the one library kernel that ours call.
    monkeypatch.setattr(triton.language, "max", triton.jit(triton.language.max.fn))
    monkeypatch.setattr(api, "_uses_triton", lambda device: True)
    importlib.import_module("prosar_dtw.gpu")
    return "cpu"


def _on(device):
    """The public functions, taking and giving NumPy but computing on tensors on `device`."""

    def wrap(function):
        def call(x, y, **options):
            tensors = (prosar_dtw.as_batch(batch).to(device) for batch in (x, y))
            with np.errstate(all="ignore"):  # the interpreter computes masked lanes with NumPy
                result = function(*tensors, **options)
            if isinstance(result, prosar_dtw.Match):
                return prosar_dtw.Match(*(part.cpu().numpy() for part in vars(result).values()))
            return result.cpu().numpy()

        return call

    names = ("pairwise_distance", "alignment_path", "match")
    return SimpleNamespace(**{name: wrap(getattr(prosar_dtw, name)) for name in names})


def _backend(request, monkeypatch):
    library, _, kernel = request.param.partition("-")
    fewest = 1 if kernel == "lanes" else 1 << 62
    if library == "numba":
        monkeypatch.setattr("prosar_dtw.cpu._FEWEST_FOR_LANES", fewest)
        if kernel == "lanes":
            monkeypatch.setattr("prosar_dtw.cpu._SMALL_WORK", 0)
        return prosar_dtw
    device = request.getfixturevalue("triton_device")
    monkeypatch.setattr("prosar_dtw.gpu._FEWEST_FOR_LANES", fewest)
    monkeypatch.setattr("prosar_dtw.gpu._TALLEST_STRIP", 32)  # so short series take several
    monkeypatch.setattr("prosar_dtw.gpu._MAX_PROGRAMS", 2)  # and programs take several jobs
    return _on(device)


@pytest.fixture(params=["numba-strips", "numba-lanes", "triton-strips", "triton-lanes"])
def dtw(request, monkeypatch):
    """The public functions, held to one of the four kernels that compute distances."""
    return _backend(request, monkeypatch)


@pytest.fixture(params=["numba-strips", "triton-strips"])
def tracer(request, monkeypatch):
    """The public functions on each back end, for tests of paths alone."""
    return _backend(request, monkeypatch)
