"""Units and flags beside numbers, spans of time, and periods across the top."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import read

HOURS = pd.date_range("2024-05-13", periods=4, freq="h")


def hourly(cells):
    return pd.DataFrame({"time": HOURS, "x": cells, "y": [1, 5, 2, 7]}).to_csv(index=False)


@pytest.mark.parametrize(
    "form",
    [
        "{} °C",
        "{}kWh",
        "{} m³/h",
        "{} µg/m3",
        "{}%",
        "{} m",
        "{} K",
        "{} deg C",
        "{} kr.",
        "{} s",
        "USD {}",
        "R$ {}",
    ],
)
@pytest.mark.parametrize("decimal", ".,")
def test_a_unit_on_every_cell(read_text, form, decimal):
    cells = [form.format(number.replace(".", decimal)) for number in ("1.5", "-20", "3.25")]
    data = read_text(hourly([*cells, "0"]))
    assert_array_equal(data.values[0, :, 0], [1.5, -20, 3.25, 0])
    assert "beside numbers" in " ".join(data.notes)


@pytest.mark.parametrize("cell", ["6.1 p", "6.1 bp", "6.1*", "6.1 (e)", "6.1E", "<6.1", "~ 6.1"])
@pytest.mark.parametrize("gap", [":", ": c", ".."])
def test_a_flag_on_some_cells(read_text, cell, gap):
    data = read_text(hourly([cell, gap, "7", cell]))
    assert_array_equal(data.values[0, :, 0], [6.1, np.nan, 7, 6.1])


@pytest.mark.parametrize(
    "cells",
    [
        ["980 ms", "990 ms", "1.2 s", "700 ms"],
        ["2 s", "3 s", "990 us", "4 s"],
        ["20 °C", "21 °C", "70 °F", "22 °C"],
        ["950", "990", "1.2k", "800"],
        ["1.1k", "1.3k", "950", "1.2k"],
        ["10", "11", "1o", "12"],
    ],
)
def test_cells_on_different_scales_are_refused(read_text, cells):
    with pytest.raises(ValueError, match=f"line 4, column 'x': '{cells[2]}' is not a number"):
        read_text(hourly(cells))


@pytest.mark.parametrize("cells", [["15 min"] * 4, ["12A", "12B", "7C", "9"], ["V1", "V2"] * 2])
def test_codes_and_settings_stay_text(read_text, cells):
    assert read_text(hourly(cells)).columns == ("y",)


@pytest.mark.parametrize(
    "form",
    [
        "{0:%d.%m.%Y %H:%M} - {1:%d.%m.%Y %H:%M}",
        "{0:%d/%m/%Y %H:%M:%S} \u2013 {1:%H:%M:%S}",
        "{0:%Y-%m-%dT%H:%M}/{1:%Y-%m-%dT%H:%M}",
        "{0:%Y-%m-%d %H:%M} to {1:%Y-%m-%d %H:%M}",
        "{0:%Y-%m-%d},{0:%H:%M}-{1:%H:%M}",
        "{0:%Y-%m-%d},{0:%H:%M} - {1:%H:%M}",
        "{0:%Y-%m-%d %H:%M}~{1:%H:%M}",
        "{0:%Y-%m-%d},{0:%H} - {1:%H}",
        "{0:%Y-%m-%d} - {0:%H:%M}",
    ],
)
def test_a_span_of_time_is_dated_to_its_start(read_text, form):
    rows = [form.format(hour, hour + pd.Timedelta("1h")) + ",1.5" for hour in HOURS]
    data = read_text("\n".join(["day,hours,x" if "," in form else "slot,x", *rows]))
    assert list(data.times[0]) == list(HOURS)


def test_weeks_as_spans_of_days():
    weeks = pd.period_range("2024-01-01", periods=4, freq="W")
    for text in (weeks.astype(str), weeks.astype(str).str.replace("/", " - ")):
        assert list(read(pd.DataFrame({"week": text, "x": 1.5})).times[0]) == list(weeks.start_time)


@pytest.mark.parametrize("form", ["{}", "Y{}", "{0} [YR{0}]", "{}-01", "{}.0", "{} (p)", "{}01"])
@pytest.mark.parametrize("preamble", ["", "Source,Census\n\nUpdated,2025-07-01\n\n"])
@pytest.mark.parametrize("step", [1, -5])
def test_years_across_the_top(read_text, form, preamble, step):
    years = [2000 + step * number for number in range(4)]
    header = "Country,Unit," + ",".join(map(form.format, years))
    rows = "\nChad,t,1,2,3,4\nNiue,t,,,,\nPeru,t,5,..,7 p,8\n\nFrom the yearbook,,,,,\n"
    data = read_text(preamble + header + rows)
    assert (data.ids, list(data.times[1].year)) == (("Chad", "Peru"), sorted(years))
    assert_array_equal(data.values[:, :: np.sign(step), 0], [[1, 2, 3, 4], [5, np.nan, 7, 8]])


def test_readings_that_look_like_years_are_no_header(read_text):
    data = read_text("low,mid,high\n1850,1900,2010\n1790,1950,2200\n1700,1800,1900\n")
    assert data.values.shape == (1, 3, 3)


def test_a_loss_in_per_cent_and_brackets(read_text):
    assert read_text(hourly(["(5.5%)", "2%", "($3)", "+4%"])).values[0, :, 0].tolist() == [
        -5.5,
        2,
        -3,
        4,
    ]


def test_rows_named_by_two_columns_under_years(read_text):
    rows = "Chad,rice,1,2,3\nChad,tea,4,5,6\nPeru,rice,7,8,9\n"
    data = read_text("Country,Crop,2001,2002,2003\n" + rows)
    assert data.ids == ("Chad/rice", "Chad/tea", "Peru/rice")
