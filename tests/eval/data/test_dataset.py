"""`Dataset` and the demo."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import make_demo, read


@pytest.fixture
def data():
    dates = pd.date_range("2021-01-03 05:30", periods=3)
    columns = {"id": list("pppqq"), "date": dates[[0, 1, 2, 0, 1]], "label": list("uuuvv")}
    return read(pd.DataFrame({**columns, "a": np.arange(5.0), "b": np.arange(5.0) + 10}))


def test_select_matches_by_name(data):
    assert_array_equal(data.select(["B", "a"]).values[0, 1], [11, 1])
    with pytest.raises(ValueError, match="no column 'c'; the data has 'a', 'b'"):
        data.select(["a", "c"])


def test_rows_and_take_keep_everything_aligned(data):
    part = data.rows(-2, None).take([1])
    assert_array_equal(part.values[0], [[4, 14], [np.nan, np.nan]])
    assert (part.ids, list(part.labels), list(part.lengths)) == (("q",), ["v"], [1])
    assert part.future_times(0, 1)[0] == pd.Timestamp("2021-01-05 05:30")


def test_calendar(data):
    fields = data.calendar()
    assert_array_equal(fields[0, :2], [[30, 5, 6, 3, 3, 1, 53], [30, 5, 0, 4, 4, 1, 1]])
    assert np.isnan(fields[1, 2]).all()
    with pytest.raises(ValueError, match="no dates"):
        read([1, 2]).calendar()


def test_future_without_times_counts_steps():
    assert list(read([[1, 2, 3], [4]]).future_times(1, 2)) == [1, 2]


def test_demo_is_seeded():
    assert_array_equal(make_demo(1).test.values, make_demo(1).test.values)
    assert not np.allclose(make_demo(1).train.values, make_demo(2).train.values)


def test_demo_masks_hold_the_motif_of_the_label():
    demo = make_demo()
    values, mask = demo.train.values, demo.train_mask
    assert (values.shape, demo.test.values.shape) == ((160, 128, 2),) * 2
    assert mask.mean() == pytest.approx(1 / 3, abs=0.03)
    assert values[mask].std() > 3 * values[~mask].std()
    classes = np.unique(demo.train.labels)
    for series, inside, label in zip(values, mask, demo.train.labels, strict=True):
        steps = np.linspace(0, inside.sum() - 1, demo.motifs.shape[1]).round().astype(int)
        errors = ((demo.motifs - series[inside][steps]) ** 2).sum(axis=(1, 2))
        assert classes[errors.argmin()] == label
