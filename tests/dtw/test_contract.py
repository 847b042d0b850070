"""What every kernel must do. Sizes are small because Triton's interpreter is slow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose


def batch(*series, dtype=np.float64):
    return [np.array(values, dtype).reshape(len(values), -1) for values in series]


def integers(lengths, channels, dtype, *, seed, missing=0.0):
    """Few distinct whole numbers: sums are exact, and ties are everywhere."""
    rng = np.random.default_rng(seed)
    series = [rng.integers(-2, 3, (length, channels)).astype(dtype) for length in lengths]
    for values in series:
        values[:-1][rng.random(values[:-1].shape) < missing] = np.nan
    return series


def unpadded(path):
    steps = (path[:, 0] >= 0).sum()
    assert (path[steps:] == -1).all()
    return path[:steps].tolist()


def test_known_distances_in_either_order(dtw):
    a, b = batch([0, 1, 2, 3, 2, 0]), batch([0, 0, 1, 3, 1])
    assert_allclose(dtw.pairwise_distance(a, b), [[1.7320508]], rtol=1e-6)
    assert_allclose(dtw.pairwise_distance(b, a), [[1.7320508]], rtol=1e-6)
    assert_allclose(dtw.pairwise_distance(batch([5]), batch([1, 2, 3])), [[5.3851648]], rtol=1e-6)


def test_the_cost_of_the_path_is_the_distance(tracer):
    a, b = batch([0, 1, 2, 3, 2, 0]), batch([0, 0, 1, 3, 1])
    paths = tracer.alignment_path(a, b)
    assert (paths.shape, paths.dtype) == ((1, 10, 2), np.int64)
    i, j = np.transpose(unpadded(paths[0]))
    assert np.linalg.norm(a[0][i] - b[0][j]) == pytest.approx(1.7320508)


@pytest.mark.parametrize(
    ("band", "channels", "dtype"), [(None, 1, np.float32), (0, 3, np.float64), (2, 2, np.float32)]
)
def test_unequal_lengths_gaps_and_bands(dtw, reference, band, channels, dtype):
    x = integers([10, 1], channels, dtype, seed=0, missing=0.2)
    y = integers([3, 9], channels, dtype, seed=1, missing=0.2)
    distances = dtw.pairwise_distance(x, y, band=band)
    assert distances.dtype == dtype
    assert_allclose(distances, [[reference(a, b, band)[0] for b in y] for a in x], rtol=1e-6)


@pytest.mark.parametrize(("band", "dtype"), [(None, np.float32), (1, np.float64)])
def test_paths_break_ties_alike(tracer, reference, band, dtype):
    x = integers([12, 1, 5], 2, dtype, seed=2, missing=0.1)
    y = integers([9, 4, 11], 2, dtype, seed=3)
    paths = tracer.alignment_path(x, y, band=band)
    assert [unpadded(p) for p in paths] == [
        reference(*pair, band)[1] for pair in zip(x, y, strict=True)
    ]


def test_a_band_narrower_than_the_difference_in_lengths(dtw):
    x, y = batch([0, 0, 0, 5, 1, 1, 2]), batch([0, 5, 2])
    assert_allclose(dtw.pairwise_distance(x, y, band=0), [[2**0.5]], rtol=1e-6)


def test_the_band_binds(dtw):
    x, y = batch([0, 3, 0, 0, 0]), batch([0, 0, 0, 3, 0])
    distances = [dtw.pairwise_distance(x, y, band=band)[0, 0] for band in (1, 2)]
    assert_allclose(distances, [18**0.5, 0], rtol=1e-6)


def test_other_channels_count_where_one_is_missing(dtw):
    x, y = batch([[np.nan, 3], [1, 0]]), batch([[7, 0], [1, 0]])
    assert_allclose(dtw.pairwise_distance(x, y), [[3]], rtol=1e-6)


def test_small_differences_on_large_offsets(dtw, reference):
    a, b = batch([0, 0.01, 0.03, 0.02], [0.01, 0.02, 0.02])
    # No one offset serves both rows.
    distances = dtw.pairwise_distance([a + 1e4, a - 1e7], [b + 1e4, b - 1e7])
    assert_allclose(np.diag(distances), reference(a, b)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e30), (np.float32, 1e-30), (np.float64, 1e300), (np.float64, 1e-300)],
)
def test_squares_neither_overflow_nor_vanish(dtw, dtype, scale):
    x = batch([5 * scale], [5], dtype=dtype)
    y = batch([scale, 2 * scale, 3 * scale], [1, 2, 3], dtype=dtype)
    assert_allclose(np.diag(dtw.pairwise_distance(x, y)), [5.3851648 * scale, 5.3851648], rtol=1e-6)


def test_match_takes_the_first_of_the_nearest(dtw):
    x, prototypes = batch([0, 0, 4, 1], [9, 8]), batch([9, 9], [0, 4], [0, 4])
    found = dtw.match(x, prototypes)
    assert found.prototype.tolist() == [1, 0]
    assert_allclose(found.distance, [3, 1], rtol=1e-6)
    assert unpadded(found.path[0]) == [[0, 0], [1, 0], [2, 1], [3, 1]]
    assert unpadded(found.path[1]) == [[0, 0], [1, 1]]


def test_an_all_nan_series_is_refused(dtw):
    good, bad = batch([1, 2], [3, 4]), batch([1, 2], [np.nan, np.nan])
    for function in (dtw.pairwise_distance, dtw.alignment_path, dtw.match):
        with pytest.raises(ValueError, match="series 1 of x is all NaN"):
            function(bad, good)
    with pytest.raises(ValueError, match="series 1 of prototypes is all NaN"):
        dtw.match(good, bad)


def test_an_all_nan_series_is_harmless_unchecked(dtw):
    x = batch([np.nan, np.nan], [1, 2], dtype=np.float32)
    found = dtw.match(x, batch([np.nan], [1, 4], dtype=np.float32), check=False)
    assert found.prototype.tolist() == [0, 1]
    assert_allclose(found.distance, [np.inf, 2], rtol=1e-6)
    assert [unpadded(path) for path in found.path] == [[], [[0, 0], [1, 1]]]


def test_series_with_no_channel_in_common_are_refused(dtw):
    x, y = batch([[1, np.nan]], [[1, 2]]), batch([[3, 4]], [[np.nan, 2]])
    with pytest.raises(ValueError, match="series 0 of x and series 1 of y have no observed"):
        dtw.pairwise_distance(x, y)
    assert dtw.alignment_path(x, y).tolist() == [[[0, 0]], [[0, 0]]]


@pytest.mark.parametrize(("n", "m", "band"), [(67, 5, None), (37, 35, 1)])
def test_several_strips(tracer, reference, n, m, band):
    x, y = integers([n], 1, np.float32, seed=4), integers([m], 1, np.float32, seed=5)
    assert unpadded(tracer.alignment_path(x, y, band=band)[0]) == reference(x[0], y[0], band)[1]
