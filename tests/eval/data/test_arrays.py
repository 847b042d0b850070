"""Arrays, tensors, lists, `.npy` and `.npz`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import read

NAN = np.nan
X = np.arange(24.0).reshape(2, 4, 3)


@pytest.mark.parametrize(
    ("array", "layout", "expected"),
    [
        (X, None, X),
        (X[0], None, X[:1]),
        (X[0, :, 0], None, X[:1, :, :1]),
        (X[:, :, 0], "series", X[:, :, :1]),
        (X.transpose(0, 2, 1), "channels-first", X),
        (X[0].T, "channels-first", X[:1]),
        (X.astype(">i4"), None, X),
    ],
)
def test_axes_in_memory_and_on_disk(tmp_path, array, layout, expected):
    np.save(tmp_path / "x.npy", array)
    for source in (array, tmp_path / "x.npy"):
        data = read(source, layout=layout)
        assert_array_equal(data.values, expected)
        assert data.values.dtype.kind == "f"


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_npy_is_mapped_and_never_copied_whole(tmp_path, dtype):
    array = np.ones((6_000_000, 4), dtype=dtype)
    np.save(tmp_path / "x.npy", array)
    tracemalloc.start()
    data = read(tmp_path / "x.npy")
    whole = np.asarray(data)
    assert list(data.lengths) == [len(array)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(data.rows(5, 50).values, np.memmap)
    assert peak < whole.nbytes / 8


def test_lists_and_masked_arrays():
    assert_array_equal(read([[1, 2, 3], [4]]).values[:, :, 0], [[1, 2, 3], [4, NAN, NAN]])
    assert list(read([X[0], X[1, :2]]).lengths) == [4, 2]
    assert_array_equal(read([1, None, 3]).values, [[[1], [NAN], [3]]])
    assert_array_equal(read(np.ma.masked_equal([1, 2, 3], 2)).values, [[[1], [NAN], [3]]])


def test_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, requires_grad=True)
    for source in (tensor, tensor.bfloat16(), list(tensor)):
        assert_array_equal(read(source).values, X)


def test_missing_code_leaves_the_input_alone():
    array = np.array([1.0, -999, 3])
    assert_array_equal(read(array, missing=-999).values.ravel(), [1, NAN, 3])
    assert array[1] == -999


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "empty"),
        (np.zeros((2, 0, 3)), "empty"),
        (np.zeros((1, 2, 3, 4)), r"shape \(1, 2, 3, 4\)"),
        (np.array(["a"]), "real numbers"),
        (np.array([1j]), "real numbers"),
        ({"a": 1}, "cannot read a dict"),
        ([X[0], X[0, :, :2]], r"series 1 has shape \(4, 2\)"),
        (np.where(X == 20, np.inf, X), "series 1 is infinite at step"),
        (np.full(3, NAN), "no values"),
    ],
)
def test_bad_arrays(source, message):
    with pytest.raises(ValueError, match=message):
        read(source)


def test_npz_with_labels(tmp_path):
    np.savez(path := tmp_path / "a.npz", X=X[:, :, 0], y=[1.0, 2.0], extra=[0])
    data = read(path)
    assert (data.values.shape, list(data.labels)) == ((2, 4, 1), ["1", "2"])
    assert "'extra'" in " ".join(data.notes)
    np.savez(path, first=X[0], second=X[1], is_anomaly=[False, True, False, False])
    with pytest.raises(ValueError, match="--array"):
        read(path)
    data = read(path, array="second")
    assert_array_equal(data.values, X[1:])
    assert_array_equal(data.step_labels, [[0, 1, 0, 0]])


@pytest.mark.parametrize(("suffix", "save"), [("npy", np.save), ("npz", np.savez)])
def test_objects_and_damage_are_refused(tmp_path, suffix, save):
    save(path := tmp_path / f"a.{suffix}", np.array([{"a": 1}]))
    with pytest.raises(ValueError, match="Python objects"):
        read(path)
    save(path, X)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=rf"a\.{suffix}: this is not a complete"):
        read(path)


def walks(*shape):
    """Random walks along the last axis."""
    return np.random.default_rng(0).normal(size=shape).cumsum(axis=-1)


@pytest.mark.parametrize(
    "source",
    [
        walks(30, 3, 206),
        walks(30, 1, 50),
        walks(30, 2, 8),
        walks(9, 28, 50),
        np.diff(walks(30, 6, 100)),
        list(walks(30, 3, 206)),
        walks(3, 2000),
        walks(500, 96),
    ],
    ids=lambda source: str(np.shape(source)),
)
def test_an_array_with_time_last_is_refused_until_its_layout_is_given(source):
    with pytest.raises(ValueError, match=r"last axis looks like time.*channels-first"):
        read(source)
    assert read(source, layout="channels-first").values.shape[1] == np.shape(source)[-1]
    assert read(source, layout="steps").values.shape[2] == np.shape(source)[-1]


@pytest.mark.parametrize("shape", [(9, 321, 24), (1, 50, 1), (1, 50, 3), (40, 2, 8), (1, 30, 900)])
def test_wide_or_short_arrays_with_time_in_its_place_pass(shape):
    values = walks(*shape).transpose(0, 2, 1) + np.random.default_rng(1).normal(0, 9, shape[1])
    assert_array_equal(read(values).values, values)
