"""Ids, labels and layouts; DataFrames and Parquet."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import read

NAN = np.nan
LONG_VALUES = [[[1.5], [2.5], [NAN]], [[3.5], [4.5], [5.5]]]


@pytest.fixture
def long():
    return pd.DataFrame(
        {
            "series_id": ["s10", "s2", "s10", "s2", "s10"],
            "time": [0, 0, 1, 1, 2],
            "x": [3.5, 1.5, 4.5, 2.5, 5.5],
            "label": [2.0, 1.0, 2.0, 1.0, 2.0],
        }
    )


@pytest.mark.parametrize("form", ["frame", "indexed", "categorical", "csv", "parquet"])
def test_long_table(long, form, tmp_path):
    before, path = long.copy(), tmp_path / f"long.{form}"
    if form in ("csv", "parquet"):
        getattr(long, f"to_{form}")(path)
    forms = {
        "frame": long,
        "indexed": long.set_index(["series_id", "time"]),
        "categorical": long.astype({"series_id": "category", "label": "category"}),
    }
    data = read(forms.get(form, path))
    assert_array_equal(data.values, LONG_VALUES)
    assert (data.ids, data.columns, list(data.labels)) == (("s2", "s10"), ("x",), ["1", "2"])
    assert list(data.lengths) == [2, 3]
    pd.testing.assert_frame_equal(long, before)


@pytest.mark.parametrize("name", ["ID", "unique_id", "Sensor ID", "deviceId", "machine", "region"])
def test_id_is_found(long, name):
    data = read(long.drop(columns="label").rename(columns={"series_id": name}))
    assert_array_equal(data.values, LONG_VALUES)


@pytest.mark.parametrize("name", ["Class", "target", "activity", "class_id", "y", "species"])
def test_label_never_becomes_a_channel(long, name):
    data = read(long.rename(columns={"label": name}))
    assert data.columns == ("x",)
    assert repr(name) in " ".join(data.notes)


def test_further_ids_and_labels_are_no_channels(long):
    data = read(long.assign(subject_id=[7, 8, 7, 8, 7], is_anomaly=[0, 1, 0, 0, 1]), id="series_id")
    assert data.columns == ("x",)


def test_two_id_columns_name_a_series_together():
    frame = pd.DataFrame({"store_id": [1, 1, 2] * 2, "item_id": [1, 2, 1] * 2, "y": range(6)})
    data = read(frame)
    assert data.ids == ("1/1", "1/2", "2/1")
    assert_array_equal(data.values[:, :, 0], [[0, 3], [1, 4], [2, 5]])


def test_measurements_under_suspect_names_stay_channels():
    names = ["T", "target", "sensor", "I_d", "grid"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 5)), columns=names)
    assert read(frame).columns == tuple(names)
    assert read(pd.DataFrame({"sensor": [3, 5, 3, 4, 5, 3]})).values.shape == (1, 6, 1)


def test_roles_can_be_named_or_switched_off(long):
    renamed = long.set_axis(["who", "when", "x", "what"], axis=1)
    data = read(renamed, id="who", time="when", label="what")
    assert_array_equal(data.values, LONG_VALUES)
    assert list(data.labels) == ["1", "2"]
    flat = read(long, id="none", time="none", label="none")
    assert (flat.values.shape, flat.columns) == ((1, 5, 2), ("x", "label"))


def test_an_index_is_never_a_channel(long):
    frame = long.drop(columns="label").assign(series_id=[7, 3, 7, 3, 7])
    indexed = frame.set_index(["series_id", "time"])
    for names in (["engine", "depth"], [None, None]):
        assert_array_equal(read(indexed.rename_axis(names)).values, LONG_VALUES)


def test_id_that_comes_and_goes_along_one_time_line_needs_the_option():
    frame = pd.DataFrame({"time": range(4), "operator_id": [1, 2, 1, 2], "x": [5.0, 6, 7, 8]})
    with pytest.raises(ValueError, match=r"'operator_id' may or may not.*--id none"):
        read(frame)
    assert read(frame, id="none").values.tolist() == [[[5], [6], [7], [8]]]
    assert read(frame, id="operator_id").values.tolist() == [[[5], [7]], [[6], [8]]]


def test_anomaly_column_labels_steps_even_if_constant(read_text):
    data = read_text("timestamp,value,is_anomaly\n0,1.5,0\n1,2.5,0\n3,3.5,0\n")
    assert (data.columns, data.labels) == (("value",), None)
    assert_array_equal(data.step_labels, [[0, 0, NAN, 0]])


def test_text_label_that_varies_labels_steps(read_text):
    data = read_text("x,activity\n1.5,walk\n2.5,run\n3.5,\n")
    assert data.step_labels.tolist() == [["walk", "run", ""]]


@pytest.mark.parametrize("typed", ["NORTH", "north.", "\uff4e\uff4f\uff52\uff54\uff48"])
def test_a_misspelled_id_splits_no_series(read_text, typed):
    rows = "id,date,y\nnorth,2024-01-01,1\nnorth,2024-01-02,2\n"
    with pytest.raises(ValueError, match="may be one series"):
        read_text(f"{rows}{typed},2024-01-03,3\n")
    assert len(read_text(f"{rows}{typed},2024-01-02,3\n")) == 2


def test_unlabelled_series_and_misspelled_label(long):
    assert list(read(long.assign(label=["b", None, None, None, None])).labels) == ["", "b"]
    with pytest.raises(ValueError, match="'Run', 'run'; spell them alike"):
        read(long.assign(label=["Run", "walk", "run", "walk", "run"]))


def test_row_without_an_id_is_refused(read_text):
    with pytest.raises(ValueError, match="line 3 has no series id"):
        read_text("id,x\na,1\n,2\na,3\n")


def test_ucr_file_has_a_series_a_row(read_text):
    data = read_text("1.0\t0.5\t1.5\t2.5\n-1\t3.5\t4.5\tNaN\n", "Toy_TRAIN.tsv")
    assert_array_equal(data.values[:, :, 0], [[0.5, 1.5, 2.5], [3.5, 4.5, NAN]])
    assert (list(data.labels), list(data.lengths), data.columns) == (["1", "-1"], [3, 2], None)


@pytest.mark.parametrize("header", [True, False])
def test_rows_that_may_be_series_need_the_layout(read_text, header):
    values = np.random.default_rng(0).normal(size=(6, 10))
    frame = pd.DataFrame(values).add_prefix("t").assign(label=[0, 1] * 3)
    text = frame.to_csv(index=False, header=header)
    with pytest.raises(ValueError, match="--layout series"):
        read_text(text)
    data = read_text(text, layout="series")
    assert_array_equal(data.values[:, :, 0], values)
    assert list(data.labels) == ["0", "1"] * 3


def test_frame_with_dates_as_index_and_nullable_columns():
    index = pd.period_range("2020-01", periods=3, freq="M")
    frame = pd.DataFrame({"n": pd.array([1, None, 3]), "o": [1.5, None, "2"]}, index=index)
    data = read(frame)
    assert_array_equal(data.values[0], [[1, 1.5], [NAN, NAN], [3, 2]])
    assert (data.frequency, data.times[0][0]) == ("MS", pd.Timestamp("2020-01-01"))
    assert read(frame["n"]).columns == ("n",)
    assert read(pd.DataFrame(np.eye(3))).columns is None


def test_list_of_frames_is_matched_by_name():
    data = read([pd.DataFrame({"a": [1, 2], "b": [3, 4]}), pd.DataFrame({"b": [6], "a": [5]})])
    assert_array_equal(data.values, [[[1, 3], [2, 4]], [[5, 6], [NAN, NAN]]])


def test_damaged_parquet(read_text, long):
    with pytest.raises(ValueError, match="not a complete Parquet file"):
        read_text(long.to_parquet()[:-20], "data.parquet")


def daily(**columns):
    size = len(next(iter(columns.values())))
    return pd.DataFrame({"date": pd.date_range("2024-01-01", periods=size), **columns})


def test_target_of_small_counts_is_a_channel():
    counts = np.random.default_rng(0).poisson(2, 60)
    data = read(daily(target=counts, temp=np.linspace(0, 1, 60)))
    assert (data.columns, data.step_labels) == (("target", "temp"), None)


def test_target_that_rarely_changes_is_a_label_except_to_a_forecast():
    rare = [0] * 20 + [1] + [0] * 9
    data = read(daily(target=rare, temp=np.linspace(0, 1, 30)))
    assert (data.columns, data.step_labels.tolist()) == (("temp",), [rare])
    assert data.with_target().columns == ("target", "temp")
    assert data.with_target().values[0, :, 0].tolist() == rare


def test_columns_of_an_earlier_file_decide_for_a_later_one():
    time = pd.date_range("2024-01-01", periods=48, freq="h")
    frame = pd.DataFrame({"time": time, "hour": time.hour, "x": np.sin(np.arange(48))})
    trained, one_day = read(frame, columns=["hour", "x"]), read(frame[:24])
    assert (trained.columns, one_day.columns) == (("hour", "x"), ("x",))
    assert_array_equal(one_day.select(trained.columns).values, trained.values[:, :24])
    assert "left out" not in " ".join(one_day.select(trained.columns).notes)


def test_text_becomes_indicators_also_in_rows_without_a_target():
    data = read(daily(y=[1.5, 2.5, None], sky=["sun", "rain", "sun"])).select(["y", "sky"])
    assert data.columns == ("y", "sky=rain", "sky=sun")
    assert_array_equal(data.values[0], [[1.5, 0, 1], [2.5, 1, 0], [NAN, 0, 1]])
    later = read(daily(y=[1.5, 2.5], sky=["snow", "sun"])).rows(0, 2).take([0])
    assert_array_equal(later.select(data.columns).values[0], [[1.5, 0, 0], [2.5, 0, 1]])


def test_text_never_stands_in_for_a_channel_that_is_asked_for():
    broken = read(daily(y=[1.5, 2.5], temp=["ERR", "ERR"]))
    with pytest.raises(ValueError, match="'temp' holds text"):
        read(broken, columns=["y", "temp"])


def test_labels_with_an_index_are_paired_by_id(long):
    data = read(long)
    for y in ({"s10": "b", "s2": "a"}, pd.Series(["b", "c", "a"], ["s10", "s7", "s2"])):
        assert list(data.paired(y)) == ["a", "b"]
    assert list(data.paired(pd.Series(["a", "b"]))) == ["a", "b"]
    with pytest.raises(ValueError, match="lacks the series 's2'"):
        data.paired(pd.Series(["b", "a"], ["s10", "s3"]))
