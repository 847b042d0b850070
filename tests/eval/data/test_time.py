"""Time stamps and the grid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prosar_eval import read

TIMES = pd.date_range("2024-02-11", periods=12, freq="6h")


def table(stamps, name="date"):
    return pd.DataFrame({name: list(stamps), "x": np.arange(len(stamps)) + 0.5})


def csv(stamps, name="date"):
    return table(stamps, name).to_csv(index=False)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%y %H:%M",
        "%d %b %Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S",
        "%Y%m%d%H%M",
        "%Y%m%dT%H%M%S",
    ],
)
def test_date_spellings(read_text, form):
    assert list(read_text(csv(TIMES.strftime(form))).times[0]) == list(TIMES)


def test_midnight_written_without_a_time(read_text):
    stamps = [text.removesuffix(" 00:00") for text in TIMES.strftime("%d/%m/%Y %H:%M")]
    assert list(read_text(csv(stamps)).times[0]) == list(TIMES)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_unix_time(read_text, unit):
    data = read_text(csv(TIMES.as_unit(unit).asi8, "timestamp"))
    assert list(data.times[0]) == list(TIMES.tz_localize("UTC"))


def test_spreadsheet_serials(read_text):
    assert list(read_text(csv(45333 + np.arange(12) / 4)).times[0]) == list(TIMES)


@pytest.mark.parametrize(
    "columns",
    [
        {"Date": "%d/%m/%Y", "Time": "%H:%M:%S"},
        {"date": "%Y-%m-%d", "hour": "%H"},
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"},
    ],
)
def test_time_spread_over_columns(read_text, columns):
    frame = pd.DataFrame({name: TIMES.strftime(form) for name, form in columns.items()})
    data = read_text(frame.assign(x=1.5).to_csv(index=False))
    assert (list(data.times[0]), data.columns) == (list(TIMES), ("x",))


def test_day_and_month_are_settled_by_the_whole_column(read_text):
    hours = pd.date_range("2010-01-02", "2010-01-13", freq="h")
    american = [f"{t.month}/{t.day}/{t.year} {t.hour}:00" for t in hours]
    assert american[0] == "1/2/2010 0:00"
    assert list(read_text(csv(american)).times[0]) == list(hours)
    with pytest.raises(ValueError, match=r"'1/2/2010 0:00'.*--dayfirst"):
        read_text(csv(american[:24]))
    for dayfirst, start in ((True, "2010-02-01"), (False, "2010-01-02")):
        assert read_text(csv(american[:24]), dayfirst=dayfirst).times[0][0] == pd.Timestamp(start)


@pytest.mark.parametrize(
    ("stamps", "options", "message"),
    [
        (["13/01/2024", "01/14/2024"], {}, "mix day-first and month-first"),
        (["12/01/2024", "13/01/2024"], {"dayfirst": False}, "line 3.*'13/01/2024'"),
        (["24-01-29", "24-01-30", "24-01-31"], {}, "year may come first or last"),
        (["2024-01-01", "2024-01-02", "soon"], {}, "line 4.*'soon'"),
        (["2024-01-01", "2024-01-02", "now"], {}, "line 4.*'now'"),
        (["2024-01-01", "2024-02-30", "2024-01-03"], {}, "line 3.*'2024-02-30'"),
        (["2024-01-01", None, "2024-01-03"], {}, "line 3.*empty"),
        (["2024-01-01 00:00Z", "2024-01-01 01:00"], {}, "line 3 has no UTC offset"),
        (["2024-01-01 00:00 CST", "2024-01-01 01:00 CST"], {}, "--timezone"),
        ([*TIMES, "2042-02-14"], {}, r"jumps .* to 2042-02-14 00:00:00 \(line 14\)"),
        (["1900-01-01", *TIMES], {}, r"jumps from 1900-01-01 00:00:00 \(line 2\)"),
        ([*TIMES, "2200-12-31"], {"frequency": "s"}, "pass the limit"),
        ([0, 1.0, 1.1, 3.7, 4.9, 5.0, 7.7], {}, "irregular.*--frequency.*--time none"),
        (["2024-01-01 12:00"] * 2, {}, "line 2 and line 3 share the time.*--id.*--duplicates"),
    ],
)
def test_unclear_times_are_refused(read_text, stamps, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(csv(stamps), **options)


def test_two_date_columns_need_a_choice():
    frame = table(TIMES, "ordered").assign(end=TIMES + pd.Timedelta("1h"))
    with pytest.raises(ValueError, match=r"'ordered', 'end'.*--time"):
        read(frame)
    assert read(frame, time="end").times[0][0].hour == 1
    assert read(frame.rename(columns={"ordered": "Start"})).times[0][0].hour == 0


def test_pattern_option(read_text):
    data = read_text(csv(["24-01-30", "24-01-31"]), time_format="%y-%m-%d")
    assert data.times[0][-1] == pd.Timestamp("2024-01-31")


@pytest.mark.parametrize(("how", "kept"), [("mean", 2.0), ("first", 1.5), ("last", 2.5)])
def test_duplicates_option(how, kept):
    data = read(table(TIMES[[0, 1, 1, 2]]), duplicates=how)
    assert_array_equal(data.values.ravel(), [0.5, kept, 3.5])


@pytest.mark.parametrize(
    "frequency",
    ["250ms", "15min", "h", "D", "B", "W-WED", "28D", "MS", "ME", "BME", "QS", "QE", "YS", "YE"],
)
def test_gap_becomes_a_missing_row_and_the_future_continues(read_text, frequency):
    every = pd.date_range("2021-03-01", periods=17, freq=frequency)
    data = read_text(csv(every[:14].delete(6)))
    assert list(data.times[0]) == list(every[:14])
    assert_array_equal(np.flatnonzero(np.isnan(data.values)), [6])
    assert list(data.future_times(0, 3)) == list(every[14:])


@pytest.mark.parametrize(
    ("stamps", "following"),
    [
        (["2023-11", "2023-12", "2024-01"], "2024-02-01"),
        (["Nov 2023", "Dec 2023", "Jan 2024"], "2024-02-01"),
        (["11/2023", "12/2023", "01/2024"], "2024-02-01"),
        (["2023Q3", "2023Q4", "2024Q1"], "2024-04-01"),
        (["2023-11-15", "2023-12-15", "2024-01-15"], "2024-02-15"),
        (["2023-11-03", "2023-12-05", "2024-01-02"], "2024-02-01"),
    ],
)
def test_months_and_quarters(read_text, stamps, following):
    assert read_text(csv(stamps)).future_times(0, 1)[0] == pd.Timestamp(following)


def test_jitter_is_moved_onto_the_grid():
    even = pd.date_range("2024-01-01 10:00", periods=500, freq="min")
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-6000, 6000, 500), unit="ms")
    data = read(table((even + jitter).delete(100)))
    assert list(data.times[0]) == list(even)
    assert_array_equal(np.flatnonzero(np.isnan(data.values)), [100])
    assert "stray" in " ".join(data.notes)


@pytest.mark.parametrize("step", [0.01, 1 / 30, 1 / 256, 5])
def test_rounded_seconds(step):
    data = read(table(np.round(np.arange(2000) * step, 4), "time"))
    assert_array_equal(data.values.ravel(), np.arange(2000) + 0.5)
    assert_allclose(data.future_times(0, 1), [2000 * step], atol=step / 2)


def test_numeric_times_beyond_integers():
    assert_allclose(read(table([1e30, 2e30], "time")).future_times(0, 1), [3e30])


def test_frequency_averages_irregular_rows_as_pandas_does():
    seconds = np.sort(np.random.default_rng(0).choice(5000, 60, replace=False))
    frame = table(pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s"))
    expected = frame.set_index("date").resample("2min").mean()
    data = read(frame, frequency="2min")
    assert_allclose(data.values[0], expected)
    assert list(data.times[0]) == list(expected.index)
    assert len(read(frame, time="none").values[0]) == 60
    numbered = read(table([0.2, 0.7, 2.5], "time"), frequency=1)
    assert_array_equal(numbered.values.ravel(), [1, np.nan, 2.5])


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_daylight_saving(read_text, day):
    hours = pd.date_range(day, periods=48, freq="h", tz="Europe/Berlin")
    naive = csv(hours.tz_localize(None))
    for data in (
        read(table(hours)),
        read_text(csv(hours)),
        read_text(naive, timezone=str(hours.tz)),
    ):
        assert list(data.times[0]) == list(hours)
        assert_array_equal(data.values.ravel(), np.arange(48) + 0.5)
        assert data.future_times(0, 1)[0].hour == (hours[-1].hour + 1) % 24
    days = pd.date_range(day, periods=5, tz="Europe/Berlin")
    for data in (read(table(days)), read_text(csv(days))):
        assert list(data.times[0]) == list(days.tz_localize(None))


def test_repeated_autumn_hour_asks_for_the_zone(read_text):
    hours = pd.date_range("2024-10-26", periods=48, freq="h", tz="Europe/Berlin")
    with pytest.raises(ValueError, match=r"02:00:00 but differ.*--timezone"):
        read_text(csv(hours.tz_localize(None)))


def test_clock_without_dates_passes_midnight(read_text):
    data = read_text(csv(["23:59:58", "23:59:59", "00:00:00"], "time"))
    assert_array_equal(data.values.ravel(), [0.5, 1.5, 2.5])
    assert list(data.times[0]) == [86398, 86399, 86400]


MONTHS = pd.date_range("2018-06-01", periods=30, freq="MS")
WEEKS = pd.date_range("2020-11-02", periods=30, freq="7D")
QUARTERS = pd.date_range("2018-07-01", periods=9, freq="QS")
DAYS = pd.date_range("2024-02-11", periods=30)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("name", "cells", "dates"),
    [
        *((name, MONTHS.strftime("%Y%m"), MONTHS) for name in ("time", "month", "Monat")),
        *((name, MONTHS.strftime("%Y.%m"), MONTHS) for name in ("date", "Period")),
        ("month", MONTHS.strftime("%Y.%m").astype(float), MONTHS),
        ("month", [f"{month.year}.{month.month}" for month in MONTHS], MONTHS),
        ("TIME_PERIOD", MONTHS.strftime("%YM%m"), MONTHS),
        *(("week", WEEKS.strftime(form), WEEKS) for form in ("%G-W%V", "%GW%V", "%G%V")),
        ("q", QUARTERS.to_period("Q").strftime("Q%q %Y"), QUARTERS),
        *((name, 45333 + np.arange(30), DAYS) for name in ("ds", "day", "time", "timestamp")),
        ("Time", np.round(45333 + np.arange(12) / 4, 5), TIMES),
    ],
)
def test_periods_and_serial_numbers_in_either_order(read_text, name, cells, dates, order):
    data = read_text(table(cells, name)[::order].to_csv(index=False))
    assert (list(data.times[0]), data.columns) == (list(dates), ("x",))
    assert_array_equal(data.values.ravel(), np.arange(len(dates)) + 0.5)


@pytest.mark.parametrize(
    ("columns", "dates"),
    [
        ({"Year": WEEKS.strftime("%G"), "Week": WEEKS.strftime("%V")}, WEEKS),
        ({"year": QUARTERS.year, "quarter": QUARTERS.quarter}, QUARTERS),
        ({"year": MONTHS.year, "month": MONTHS.strftime("%B")}, MONTHS),
        ({"created_at": DAYS.as_unit("s").asi8}, DAYS),
        ({"year": [1990, 1995, 2000]}, [1990, 1995, 2000]),
    ],
)
def test_other_time_columns_newest_first(read_text, columns, dates):
    data = read_text(pd.DataFrame(columns).assign(x=1.5)[::-1].to_csv(index=False))
    assert (list(data.times[0]), data.columns) == (list(dates), ("x",))


@pytest.mark.parametrize("start", [0, 2000, 40_000, 200_001])
def test_seconds_are_not_taken_for_dates(start):
    assert not read(table(start + np.arange(1, 300) / 100, "time")).has_dates


def test_period_in_an_unknown_spelling_is_not_skipped(read_text):
    with pytest.raises(ValueError, match=r"line 2.*'KW 02/2020'.*--time-format"):
        read_text(csv(["KW 02/2020", "KW 01/2020"], "week"))


@pytest.mark.parametrize(("row", "years"), [(1400, 1), (1499, 1), (0, -1), (300, -1), (700, 10)])
def test_one_mistyped_year_is_named_by_line(read_text, row, years):
    days = list(pd.date_range("2020-01-01", periods=1500))
    days[row] += pd.DateOffset(years=years)
    with pytest.raises(ValueError, match=rf"line {row + 2}\b"):
        read_text(csv(days))


def test_a_pause_before_the_last_row_is_no_mistake():
    days = pd.date_range("2020-01-01", periods=1500).delete(range(1450, 1499))
    assert read(table(days)).values.shape == (1, 1500, 1)


def test_a_nearly_empty_grid_is_refused():
    with pytest.raises(ValueError, match=r"limit of 1,000,000 for 4 rows.*--frequency"):
        read(table(pd.date_range("2010-01-01", "2020-01-01", periods=4)), frequency="1s")


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Toronto"])
def test_changing_offsets_keep_the_local_clock(read_text, zone):
    hours = pd.date_range("2024-03-01", "2024-11-10", freq="h", tz=zone)
    data = read_text(csv(hours[:1000]))
    assert_array_equal(data.times[0].hour, hours[:1000].hour)
    assert_array_equal(data.future_times(0, len(hours) - 1000).hour, hours[1000:].hour)
