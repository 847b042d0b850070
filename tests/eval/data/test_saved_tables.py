"""Tables as people save them give the values of clean ones, or a message."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import MissingColumnError, read

ROWS = ["2024-01-12,1.5,-20", "2024-01-13,2.25,1300", "2024-01-14,3.5,40", "2024-01-15,4,50"]
HEADER = "date,flow,level"
CLEAN = "\n".join([HEADER, *ROWS, ""])
VALUES = [[[1.5, -20], [2.25, 1300], [3.5, 40], [4, 50]]]


def lines(*parts):
    return "\n".join(parts) + "\n"


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n2", "\n  2"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1300", "1.300"),
    "english thousands": CLEAN.replace("1300", '"1,300"'),
    "spaced thousands": CLEAN.replace("1300", "1\u202f300"),
    "unicode minus": CLEAN.replace(",-20", ",\u221220"),
    "accountant's minus": CLEAN.replace(",-20", ",(20)"),
    "currency": CLEAN.replace("2.25", "$2.25"),
    "spaces and quotes": lines(*(f'"{row}"'.replace(",", '", "') for row in [HEADER, *ROWS])),
    "title": lines("Plant 7, north hall", "", HEADER, *ROWS),
    "export details": lines("Exported,2024-02-01,", "Rows,4,", HEADER, *ROWS),
    "comments": lines("# logger 2", HEADER, *ROWS[:2], "# restarted", *ROWS[2:]),
    "header as a comment": "# " + CLEAN.replace(",", " "),
    "row numbers": lines("#," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "group row": lines(",Pump,Pump", HEADER, *ROWS),
    "units row": lines(HEADER, ",m3/h,cm", *ROWS),
    "dashes for units": lines(HEADER, ",-,-", *ROWS),
    "empty rows": lines(HEADER, "", ROWS[0], ",,", "  ", *ROWS[1:], ",,", ""),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": lines(HEADER, *(row + "," for row in ROWS)),
    "total": CLEAN + "Total,11.25,1370\n",
    "unsorted": lines(HEADER, *(ROWS[i] for i in (2, 0, 3, 1))),
    "repeated row": lines(HEADER, ROWS[0], *ROWS),
    "text column": lines(HEADER + ",remark", *(row + ',"fine; so far,\ngood"' for row in ROWS)),
    "pandas index": lines("," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "row id": lines("id," + HEADER, *(f"{7 * i},{row}" for i, row in enumerate(ROWS))),
    "empty column": lines(HEADER + ",spare", *(row + "," for row in ROWS)),
}


@pytest.mark.parametrize("name", SAME)
def test_saved_form_reads_as_the_clean_one(read_text, name):
    data = read_text(SAME[name])
    assert_array_equal(data.values, VALUES)
    assert data.columns == ("flow", "level")
    assert list(data.times[0]) == list(pd.date_range("2024-01-12", periods=4))
    assert (data.frequency, data.ids, data.labels) == ("D", None, None)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("title", "Plant 7"),
        ("decimal commas", "decimal comma"),
        ("units row", "m3/h"),
        ("empty rows", "empty row"),
        ("total", "Total"),
        ("unsorted", "sorted"),
        ("repeated row", "repeated"),
        ("text column", "'remark'"),
        ("row id", "'id'"),
        ("empty column", "'spare'"),
    ],
)
def test_nothing_is_dropped_or_changed_without_a_note(read_text, name, told):
    assert told in " ".join(read_text(SAME[name]).notes)


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "NULL", "?"])
def test_one_missing_cell_leaves_the_other_channel(read_text, cell):
    data = read_text(CLEAN.replace("1.5", cell))
    assert_array_equal(data.values[0, :2], [[np.nan, -20], [2.25, 1300]])
    assert "1 value missing" in data.notes


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('date,"flow\n(l/s)","level\n(cm)"\n' + lines(*ROWS), ("flow (l/s)", "level (cm)")),
        (lines("when,101,205", *ROWS), ("101", "205")),
        ("month,2019,2020,2021\n1,1.5,2,3\n2,4,5.5,6\n3,7,8,9\n", ("2019", "2020", "2021")),
    ],
)
def test_unusual_headers(read_text, content, columns):
    data = read_text(content)
    assert (data.columns, data.values[0, 0, 0]) == (columns, 1.5)


def test_a_short_row_keeps_its_place(read_text):
    data = read_text(CLEAN.replace(",1300", ""))
    assert_array_equal(data.values[0, :, 1], [-20, np.nan, 40, 50])
    assert "first line 3" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "no rows"),
        (HEADER, "no rows"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        (CLEAN.replace("3.5", "inf"), "line 4, column 'flow'.*infinite"),
        (CLEAN.replace("1.5", "about 1.5"), "line 2, column 'flow': 'about 1.5'.*--missing"),
        ("v\nabout 1.5\n2\n3\n4\n", "line 2, column 'v'"),
        ("Title\n\n" + CLEAN.replace("3.5", "3,5"), "line 6 has 4 cells"),
        (CLEAN.replace("2.25", '"2.25'), "line 3 opens a quote"),
        (CLEAN.replace(",1300", ',"1300'), "line 3 opens a quote"),
        (CLEAN.replace("level", "flow"), "more than one column is named 'flow'"),
        ("a;b\n1.234;5\n2.345;6\n", "'1.234' may be a fraction or thousands.*--decimal"),
        ('a,b\n"1,234",5\n"2,345",6\n', "'1,234' may be a fraction or thousands"),
        ("a;b\n1,5;5\n2.5;6\n3,5;7\n", "line 3, column 'a'"),
        ("value\n1,5\n2,5\n3,5\n", "--decimal ,"),
        ("pump,valve\nleft,right\n1.5,2\n2.5,3\n3.5,4\n", "--skip-rows"),
        ("température\n1\n".encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16"),
    ],
)
def test_bad_or_ambiguous_file_gets_one_line(read_text, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read_text(content)
    assert "data.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("a;b\n1.234;5\n2.345;6\n", {"decimal": ","}, [[1234, 5], [2345, 6]]),
        ("a;b\n1.234;5\n2.345;6\n", {"decimal": "."}, [[1.234, 5], [2.345, 6]]),
        ("value\n1,5\n2\n3,5\n", {"decimal": ","}, [[1.5], [2], [3.5]]),
        ("pump,valve\nleft,right\n1.5,2\n2.5,3\n", {"skip_rows": 1}, [[1.5, 2], [2.5, 3]]),
        ("é\n1\n2\n".encode("cp1252"), {"encoding": "cp1252"}, [[1], [2]]),
        ("a\tb\n1\t2\n".encode("utf-16"), {"encoding": "utf-16"}, [[1, 2]]),
        ("a,b\n-999.0,ERR\n2,3\n", {"missing": "-999,err"}, [[np.nan, np.nan], [2, 3]]),
        ("a:b\n1:2\n", {"delimiter": ":"}, [[1, 2]]),
        ("440,550\n1,2\n", {"header": True}, [[1, 2]]),
        ("0,1\n1.5,2.5\n", {"header": False}, [[0, 1], [1.5, 2.5]]),
        ("a,b,c\n1,oops,3\n4,5,6\n7,8,9\n", {"columns": "c,A"}, [[3, 1], [6, 4], [9, 7]]),
        ("0,1\n1.5,2.5\n3.5,4.5\n", {}, [[1.5, 2.5], [3.5, 4.5]]),
        ("1,2\n3,4\n", {}, [[1, 2], [3, 4]]),
        ('v\n1\n""\n3\n', {}, [[1], [np.nan], [3]]),
        ("v,open\n1,True\n2,false\n", {}, [[1, 1], [2, 0]]),
        ("a,b\n-,-\n1,2\n3,4\n", {}, [[1, 2], [3, 4]]),
    ],
)
def test_options_settle_the_doubt(read_text, content, options, values):
    assert_array_equal(read_text(content, **options).values[0], values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep": ";"}, "unknown option 'sep'"),
        ({"layout": "wide"}, "--layout"),
        ({"encoding": "latin-99"}, "--encoding"),
        ({"delimiter": ";;"}, "--delimiter"),
        ({"skip_rows": -1}, "--skip-rows"),
        ({"time_format": "iso"}, "--time-format"),
        ({"timezone": "Mars/Olympus"}, "--timezone"),
        ({"frequency": "often"}, "--frequency"),
    ],
)
def test_bad_option_is_named(read_text, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(CLEAN, **options)


def test_missing_column_is_named_in_the_error(read_text):
    with pytest.raises(MissingColumnError, match=r"no column 'kind'.*'flow'") as caught:
        read_text(CLEAN, label="kind")
    assert caught.value.names == ("kind",)


def test_unknown_format_and_absent_file(read_text, tmp_path):
    with pytest.raises(ValueError, match=r"'\.docx' are not read.*\.csv"):
        read_text(CLEAN, "data.docx")
    with pytest.raises(FileNotFoundError, match=r"gone\.csv"):
        read(tmp_path / "gone.csv")


def test_limits_are_stated(read_text, monkeypatch):
    monkeypatch.setattr("prosar_eval.data.limits.MAX_VALUES", 7)
    with pytest.raises(ValueError, match=r"limit of 7 in memory.*\.npy"):
        read_text(CLEAN)
    with pytest.raises(ValueError, match="limit of 100,000"):
        read_text(",".join(["1"] * 100_001), layout="series")
