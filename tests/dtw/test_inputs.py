import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from prosar_dtw import alignment_path, as_batch, like, match, pairwise_distance

X = np.array([[[0.0], [1], [2], [3], [2], [0]]])
Y = np.array([[[0.0], [0], [1], [3], [1]]])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (X.astype(np.float16), np.float32),
        (X.astype(np.uint8), np.float64),
        (X.astype(">f8"), np.float64),
        (X.tolist(), np.float64),
        (read_only(X), np.float64),
        (X[:, ::-1].copy()[:, ::-1], np.float64),
        (np.ma.masked_equal(np.append(X, [[[9]]], axis=1), 9), np.float64),
        (torch.tensor(X, requires_grad=True), torch.float64),
        (torch.tensor(X).bfloat16(), torch.float32),
        ([torch.tensor(X[0]).float()], torch.float32),
    ],
)
def test_every_kind_of_input_gives_the_same_distance(x, dtype):
    distance = pairwise_distance(x, Y.astype(np.float32))
    assert distance.dtype == dtype
    assert float(distance[0, 0]) == pytest.approx(3**0.5)
    assert as_batch(x)[0, :6, 0].tolist() == X.ravel().tolist()


def test_a_list_may_mix_types_and_layouts():
    table = np.arange(12.0).reshape(4, 3)
    for series in ([table[:, :2], table[:2].T], [table[:, :2].astype(np.float32), table[:2].T]):
        batch = as_batch(series).numpy()
        assert batch.dtype == np.float64
        assert_array_equal(batch, [table[:, :2], [*table[:2].T, [np.nan, np.nan]]])


def test_inputs_are_left_alone():
    x = np.random.default_rng(0).normal(1e4, 1, (20, 30, 2))
    x[3, 20:] = x[4, 5, 0] = np.nan
    before = x.copy()
    match(x, x)
    assert_array_equal(x, before)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_lists_are_padded_with_nan(convert):
    series = [convert([[1, 2]]), convert([[3.5, 4], [5, 6]])]
    assert_allclose(as_batch(series), [[[1, 2], [np.nan, np.nan]], [[3.5, 4], [5, 6]]])
    assert isinstance(like(torch.ones(1), series), type(series[0]))


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, np.ndarray.tolist])
def test_one_pair_gives_an_unpadded_path(reference, convert):
    path = alignment_path(convert(X[0]), convert(Y[0]))
    assert path.tolist() == reference(X[0], Y[0])[1]
    assert isinstance(path, torch.Tensor) == (convert is torch.tensor)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((4, 5)), r"x has shape \(4, 5\); expected \(series, time, channels\)"),
        (torch.ones(4), r"x has shape \(4,\)"),
        (np.ones((0, 5, 1)), r"x is empty, with shape \(0, 5, 1\)"),
        ([], "x is empty"),
        ([np.ones((3, 1)), np.ones(3)], r"x\[1\] has shape \(3,\)"),
        ([np.ones((3, 1)), np.ones((0, 1))], r"x\[1\] has shape \(0, 1\)"),
        ([torch.ones(3, 1), torch.ones(3, 2)], r"x\[1\] has 2 channels and x\[0\] has 1"),
        ([[[1], [1, 2]]], "rows of different sizes"),
        (np.full((1, 2, 1), "a"), "must hold real numbers"),
        (torch.ones(1, 2, 1) * 1j, "must hold real numbers"),
        ([np.ones((3, 1)), np.full((2, 1), -np.inf)], "series 1 of x holds an infinite value"),
    ],
)
def test_bad_batches_are_explained(x, message):
    with pytest.raises(ValueError, match=message):
        as_batch(x)
    with pytest.raises(ValueError, match=message):
        pairwise_distance(x, Y)


@pytest.mark.parametrize("band", [-1, 0.1, True, "3"])
def test_a_band_is_a_number_of_steps(band):
    with pytest.raises(ValueError, match="band must be None or a whole number"):
        pairwise_distance(X, Y, band=band)


def test_a_huge_band_is_no_band():
    assert pairwise_distance(X, Y, band=10**30) == pairwise_distance(X, Y)


def test_batches_must_fit_each_other():
    with pytest.raises(ValueError, match=r"prototypes has shape \(1, 5, 2\).*same channels"):
        match(X, np.ones((1, 5, 2)), check=False)
    with pytest.raises(ValueError, match="x has 1 series and y has 2"):
        alignment_path(X, np.ones((2, 5, 1)))
    with pytest.raises(ValueError, match="5,000,000 steps is past the limit"):
        pairwise_distance(np.zeros((1, 5_000_000, 1)), Y)
