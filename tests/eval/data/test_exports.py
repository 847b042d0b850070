"""Files as loggers, databases, competitions and spreadsheets write them."""

import gzip
import io
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import read
from prosar_eval.data.labels import refuse_regression

HOURS = pd.date_range("2024-01-01", periods=200, freq="h")
STEP = np.arange(200)
AIR = np.round(np.sin(STEP / 4) + 15, 3)
LOG = pd.DataFrame({"time": HOURS, "air": AIR})


@pytest.mark.parametrize(
    "ticks",
    [
        STEP + 7000,
        STEP % 150,
        3600 * STEP + 17,
        HOURS.as_unit("ms").asi8,
        np.round(STEP / 24, 3),
        np.round(2024 + STEP / 24 / 366, 6),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_counter_or_second_clock_is_left_out(ticks, order):
    data = read(LOG.assign(n=ticks)[::order])
    assert data.columns == ("air",)
    assert "left out 'n'" in " ".join(data.notes)
    assert_array_equal(data.select(["n"]).values.ravel(), ticks)


def test_counter_too_short_to_be_told_follows_the_first_table():
    frame = LOG.assign(n=STEP)
    assert read([frame, frame[:9]]).columns == ("air",)


def test_meters_and_ramps_stay_channels():
    used = np.random.default_rng(0).poisson(1, 200)
    frame = LOG.assign(
        kwh=used.cumsum(), m3=(used + 1).cumsum(), ramp=STEP * 0.3, day=used * 7 + STEP % 5
    )
    assert read(frame).columns == ("air", "kwh", "m3", "ramp", "day")
    assert read(LOG.assign(air=STEP)).columns == ("air",)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("hour", HOURS.hour),
        ("Stunde", HOURS.hour + 1),
        ("wd", (HOURS.day_of_week + 1) % 7),
        ("Day of Week", HOURS.day_of_week),
        ("month", HOURS.month),
        ("seconds from midnight", 3600 * HOURS.hour),
        ("key", HOURS.strftime("%Y%m%d").astype(int)),
        ("IsHoliday", HOURS.day == 1),
        ("hour_sin", np.sin(HOURS.hour * np.pi / 12)),
    ],
)
def test_calendar_columns_are_context(name, values):
    data = read(LOG.assign(**{name: values}))
    assert (data.columns, data.context) == (("air",), (name,))
    both = data.select(["air", name])
    assert_array_equal(both.values[0, :, 1], values)
    assert both.context == ()


def test_a_clean_daily_cycle_and_a_still_sensor_are_measurements():
    frame = LOG.assign(tariff=20 + 5 * (HOURS.hour > 6), tide=np.sin(HOURS.hour), valve=1)
    assert read(frame).columns == ("air", "tariff", "tide", "valve")


def test_a_decimal_year_is_no_channel_in_a_short_table():
    months = pd.date_range("2020", periods=14, freq="MS")
    when = np.round(months.year + (months.month - 0.5) / 12, 3)
    assert read(pd.DataFrame({"date": months, "when": when, "air": AIR[:14]})).columns == ("air",)


def test_a_devices_number_and_place_are_no_channels():
    frame = LOG.assign(**{"Serial No.": 20_417, "Latitude": 52.52, "number_of_cars": STEP % 9})
    assert read(frame).columns == ("air", "number_of_cars")


def test_ids_come_back_in_their_own_type(read_text):
    frame = pd.DataFrame({"store": [10, 10, 2, 2], "item_id": "007", "t": [0, 1] * 2, "y": AIR[:4]})
    for data in (read(frame), read_text(frame.to_csv(index=False))):
        assert data.id_frame().to_dict("list") == {"store": [2, 10], "item_id": ["007", "007"]}
        assert data.take([1]).id_frame().store.tolist() == [10]
        assert data.time_name == "t"
    assert read(frame.astype({"store": str})).id_frame().store.tolist() == ["2", "10"]
    assert read(np.ones((2, 5, 1))).id_frame().to_dict("list") == {"series": [0, 1]}


def test_second_label_of_a_benchmark_is_no_sensor():
    data = read(LOG.assign(anomaly=1.0 * (STEP > 150), changepoint=1.0 * (STEP == 151)))
    assert (data.columns, data.step_labels.sum()) == (("air",), 49)


@pytest.mark.parametrize(
    "keys",
    [
        {"_field": ["co", "rh"], "sensor_id": ["A", "B"]},
        {"region": ["n", "s"], "product": ["tea", "jam"]},
        {"Store": [1, 2], "Dept": [4, 7]},
    ],
)
def test_series_keyed_by_two_columns(keys):
    index = pd.MultiIndex.from_product([*keys.values(), HOURS[:50]], names=[*keys, "time"])
    data = read(index.to_frame(index=False).assign(value=AIR, site="lab"))
    assert data.values.shape == (4, 50, 1)
    assert sorted(data.values[:, :, 0].tolist()) == sorted(AIR.reshape(4, 50).tolist())


def test_offline_sensor_is_missing(read_text):
    data = read_text("entity_id,state\nroom,21.5\nroom,unavailable\nroom,unknown\nroom,22\n")
    assert_array_equal(data.values.ravel(), [21.5, np.nan, np.nan, 22])


def test_named_series_a_row(read_text):
    frame = pd.DataFrame(AIR.reshape(4, 50), ["H1", "H2", "H3", "H4"]).add_prefix("V")
    with pytest.raises(ValueError, match="--layout series"):
        read_text(frame.to_csv(index_label="V"))
    with pytest.raises(ValueError, match="--layout series"):
        read(pd.DataFrame(AIR.reshape(2, 100)).add_prefix("V"))
    frame.iloc[::2, 40:] = np.nan
    data = read_text(frame.to_csv(index_label="V"))
    assert (data.ids, list(data.lengths)) == (tuple(frame.index), [40, 50, 40, 50])
    assert_array_equal(data.values[:, :, 0], frame)


def test_dates_across_the_header(read_text):
    days = pd.date_range("2020-01-22", periods=50)
    frame = pd.DataFrame(AIR.reshape(4, 50), list("abcd"), days.strftime("%m/%d/%y"))
    data = read_text(frame.iloc[:, ::-1].assign(Lat=1.5).to_csv(index_label="Country"))
    assert (data.ids, list(data.times[3])) == (tuple("abcd"), list(days))
    assert_array_equal(data.values[:, :, 0], frame)


@pytest.mark.parametrize(
    ("frequency", "last"),
    [("weekly", "2020-01-15"), ("quarterly", "2020-07-01"), ("10_minutes", "2020-01-01 00:20")],
)
def test_tsf(read_text, frequency, last):
    head = f"# use\n@attribute name string\n@attribute start date\n@frequency {frequency}\n@data\n"
    data = read_text(head + "T1:2020-01-01 00-00-00:1,?,3\nT2:1750-01-01 00-00-00:4\n", "a.tsf")
    assert_array_equal(data.values[:, :, 0], [[1, np.nan, 3], [4, np.nan, np.nan]])
    assert (data.ids, data.times[0][-1]) == (("T1", "T2"), pd.Timestamp(last))
    assert data.future_times(0, 1)[0] > data.times[0][-1]
    with pytest.raises(ValueError, match="line 6: 'soon' is no start date"):
        read_text(head + "T1:soon:1,2\n", "a.tsf")
    with pytest.raises(ValueError, match="line 6 is not 2 attribute"):
        read_text(head + "T1:1,2\n", "a.tsf")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst"])
def test_compressed_text(tmp_path, suffix):
    path = tmp_path / f"log.csv.{suffix}"
    if suffix == "zst":
        path.write_bytes(zstd.compress(LOG.to_csv().encode()))
    else:
        LOG.to_csv(path)
    assert_array_equal(read(path).values.ravel(), AIR)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"not a complete .{suffix} file"):
        read(path)


@pytest.mark.parametrize(("name", "member"), [("log.zip", "log.csv"), ("log.npz", "x.npy")])
def test_damaged_zstd_member_of_a_zip(read_text, name, member):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr(member, LOG.to_csv())
    damaged = packed.getvalue().replace(b"\x28\xb5\x2f\xfd", b"\0\0\0\0")
    with pytest.raises(ValueError, match="not a complete"):
        read_text(damaged, name)


def test_binary_and_nested_parquet_columns_are_left_out(tmp_path):
    blobs = [bytes([255, step]) for step in STEP]
    LOG.assign(blob=blobs, tags=[["a", "b"]] * 200).to_parquet(tmp_path / "log.parquet")
    data = read(tmp_path / "log.parquet")
    assert data.columns == ("air",)
    assert "left out 'blob', 'tags': not numbers" in data.notes


@pytest.mark.parametrize("as_numbers", [False, True])
def test_stamps_in_nanoseconds(read_text, as_numbers):
    times = pd.date_range("2024-01-01", periods=200, freq="40ns", unit="ns")
    frame = LOG.assign(time=times.asi8 if as_numbers else times)
    for data in (read(frame), read_text(frame.to_csv(index=False))):
        assert list(data.times[0].tz_localize(None)) == list(times)
        assert_array_equal(data.values.ravel(), AIR)


def test_packed_file_must_be_one_table_within_the_limit(read_text, monkeypatch):
    with zipfile.ZipFile(both := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "x\n1\n")
        archive.writestr("b.csv", "x\n2\n")
    with pytest.raises(ValueError, match=r"'a\.csv', 'b\.csv', not one data file"):
        read_text(both.getvalue(), "both.zip")
    monkeypatch.setattr("prosar_eval.data.packed.MAX_TABLE_BYTES", 99)
    with pytest.raises(ValueError, match="unpacks to over"):
        read_text(gzip.compress(b"1\n" * 50), "a.csv.gz")


@pytest.mark.filterwarnings("error")
def test_workbook(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        pd.DataFrame({"About": ["Hall 2", 2024]}).to_excel(book, sheet_name="Notes", index=False)
        LOG.to_excel(book, sheet_name="North", index=False, startrow=2, startcol=1)
        book.sheets["North"]["A1"] = "Air, by hour"
    data = read(path)
    assert (data.columns, list(data.times[0])) == (("air",), list(HOURS))
    assert_array_equal(data.values.ravel(), AIR)
    with pd.ExcelWriter(path, mode="a") as book:
        LOG[:150].to_excel(book, sheet_name="South", index=False)
    with pytest.raises(ValueError, match=r"'North', 'South' with --sheet"):
        read(path)
    assert read(path, sheet="South").values.shape == (1, 150, 1)
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match="workbook cannot be read"):
        read(path)


def test_quantities_are_not_classes(read_text):
    for labels in (AIR, AIR.astype(str), STEP * 13):
        with pytest.raises(ValueError, match=r"regression.*RidgeCV"):
            refuse_regression(labels)
    for labels in (STEP, STEP % 3 / 2, [f"s{n}" for n in STEP], [0.5, 1.5]):
        refuse_regression(labels)
    data = read_text("@targetLabel true\n@data\n1,2:3\n3,4:3\n", "a.ts")
    with pytest.raises(ValueError, match="regression"):
        refuse_regression(data.labels, declared=data.regression)


def test_too_many_channels_are_refused_before_any_cell_is_parsed(read_text, monkeypatch):
    monkeypatch.setattr("prosar_eval.data.reading.table_dataset", None)
    with pytest.raises(ValueError, match="25,000 columns pass the limit of 20,000"):
        read_text(("1.5," * 24_999 + "2\n") * 3)
    with pytest.raises(ValueError, match="25,000 columns"):
        read(pd.DataFrame(np.ones((2, 25_000))))
