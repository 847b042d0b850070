"""The CPU kernels at realistic sizes, against other libraries and the textbook recurrence."""

import tracemalloc

import numpy as np
import pytest
import torch
from dtaidistance import dtw_ndim
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from prosar_dtw import alignment_path, match, pairwise_distance


@pytest.fixture
def walks():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).cumsum(axis=-2)


@pytest.mark.parametrize("band", [None, 0, 7])
def test_distances_and_paths_are_tslearns(walks, band):
    metrics = pytest.importorskip("tslearn.metrics")
    x = [walks(steps, 3) for steps in (1, 33, 64, 150)]
    y = [walks(steps, 3) for steps in range(2, 140, 7)]
    options = {} if band is None else {"sakoe_chiba_radius": band}
    expected = [[metrics.dtw_path(a, b, **options) for b in y] for a in x]
    distances = np.array([[distance for _, distance in row] for row in expected])
    assert_allclose(pairwise_distance(x, y, band=band), distances, rtol=1e-5)
    assert_allclose(pairwise_distance(y, x, band=band), distances.T, rtol=1e-5)
    for a, row in zip(x, expected, strict=True):
        for b, (path, _) in zip(y, row, strict=True):
            assert_array_equal(alignment_path(a, b, band=band), path)


@pytest.mark.parametrize(("count", "steps", "channels"), [(1, 3000, 1), (2, 40, 300), (17, 90, 65)])
def test_long_and_wide_series_are_dtaidistances(walks, count, steps, channels):
    x, y = walks(1, steps, channels), walks(count, steps - 3, channels)
    expected = [[dtw_ndim.distance_fast(x[0], b) for b in y]]
    assert_allclose(pairwise_distance(x, y), expected, rtol=1e-5)


@given(
    x_lengths=st.lists(st.integers(1, 70), min_size=1, max_size=3),
    y_lengths=st.lists(st.integers(1, 40), min_size=1, max_size=20),
    channels=st.integers(1, 5),
    band=st.none() | st.integers(0, 40),
    missing=st.sampled_from([0, 0.3]),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 1000),
)
def test_any_batch(reference, x_lengths, y_lengths, channels, band, missing, dtype, seed):
    rng = np.random.default_rng(seed)
    x, y = (
        [rng.integers(-2, 3, (steps, channels)).astype(dtype) for steps in lengths]
        for lengths in (x_lengths, y_lengths)
    )
    for series in x + y:
        series[:-1][rng.random(series[:-1].shape) < missing] = np.nan
    expected = [[reference(a, b, band) for b in y] for a in x]
    distances = np.array([[distance for distance, _ in row] for row in expected])
    assert_allclose(pairwise_distance(x, y, band=band), distances, rtol=1e-6)
    found = match(x, y, band=band)
    assert_array_equal(found.prototype, distances.argmin(axis=1))
    assert_allclose(found.distance, distances.min(axis=1), rtol=1e-6)
    for row, nearest, path in zip(expected, found.prototype, found.path, strict=True):
        assert path[path[:, 0] >= 0].tolist() == row[nearest][1]


def test_near_duplicates_among_large_values_keep_their_digits(walks):
    x = 1e3 * walks(20, 50, 2)
    distances = pairwise_distance(x, x + 1e-6)
    assert_allclose(np.diag(distances), 1e-5, rtol=1e-5)
    assert_array_equal(np.diag(pairwise_distance(x, x)), 0)


@pytest.mark.parametrize("band", [None, 500])
def test_a_path_of_20000_steps_takes_little_memory(walks, band):
    x, y = walks(1, 20_000, 1), walks(1, 19_000, 1)
    pairwise_distance(x[:, :999], y[:, :999])  # compiles
    alignment_path(x[0, :9], y[0, :9])
    tracemalloc.start()  # it sees numba's allocations too
    distance = pairwise_distance(x, y, band=band)[0, 0]
    _, for_distance = tracemalloc.get_traced_memory()
    path = alignment_path(x[0], y[0], band=band)
    _, for_path = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert for_distance < 2e6 < for_path < 20e6
    assert path[[0, -1]].tolist() == [[0, 0], [19_999, 18_999]]
    assert set(map(tuple, np.diff(path, axis=0).tolist())) == {(0, 1), (1, 0), (1, 1)}
    cost = np.linalg.norm(x[0, path[:, 0]] - y[0, path[:, 1]])
    assert cost == pytest.approx(distance, rel=1e-5)


@pytest.mark.parametrize("band", [None, 0])
def test_unchecked_infinities_give_valid_paths(band):
    x = torch.full((9, 70, 1), torch.inf)
    path = match(x, torch.zeros(9, 40, 1), band=band, check=False).path[0]
    path = path[path[:, 0] >= 0]
    assert path[[0, -1]].tolist() == [[0, 0], [69, 39]]
    assert (path.diff(dim=0).amax(dim=1) == 1).all()


@given(
    lengths=st.tuples(st.integers(1, 23), st.integers(1, 23)),
    channels=st.integers(1, 3),
    band=st.none() | st.integers(0, 9),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 1000),
)
def test_a_batch_gives_each_pair_the_path_that_it_gets_alone(lengths, channels, band, dtype, seed):
    """Small integers give many ties. Sizes differ widely, and two series are incomplete."""
    rng = np.random.default_rng(seed)
    sizes = 2.0 ** rng.integers(-100, 100, (19, 1, 1))
    x, y = ((sizes * rng.integers(-2, 3, (19, n, channels))).astype(dtype) for n in lengths)
    x[3, 1:] = y[7, :-1:2] = np.nan
    paths, found = alignment_path(x, y, band=band), match(x, y[:1], band=band)
    for a, b, path, distance in zip(x, y, paths, found.distance, strict=True):
        assert_array_equal(path[path[:, 0] >= 0], alignment_path(a, b, band=band))
        assert distance == match(a[None], y[:1], band=band).distance[0]
