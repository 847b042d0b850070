"""`.ts` and ARFF."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from prosar_eval import MissingColumnError, read

NAN = np.nan
HEAD = "@problemName Toy\n@classLabel true 1 2\n@data\n"
RELATIONAL = (
    "@relation Toy\n@attribute s relational\n@attribute a1 numeric\n@attribute a2 numeric\n"
    "@end s\n@attribute target {up,'very low'}\n@data\n"
)
FLAT = "@RELATION Toy\n@ATTRIBUTE att1 REAL\n@ATTRIBUTE att2 REAL\n@ATTRIBUTE c {1,2}\n@DATA\n"


def test_ts_with_comments_odd_bytes_any_case_and_missing_values(read_text):
    content = b"% caf\xe9\r\n# more\r\n@PROBLEMNAME x\r\n@classlabel TRUE 1 2\r\n@Data\r\n"
    data = read_text(content + b"1,?,3:4, 5,NaN:1.0\r\n\r\n% note\r\n7,8,9:1e1,11,12:2\r\n", "a.ts")
    assert_array_equal(data.values, [[[1, 4], [NAN, 5], [3, NAN]], [[7, 10], [8, 11], [9, 12]]])
    assert list(data.labels) == ["1", "2"]


def test_ts_channels_of_different_lengths_are_padded(read_text):
    data = read_text(HEAD + "1,2,3:4:1\n5:6,7:2\n", "a.ts")
    assert_array_equal(data.values, [[[1, 4], [2, NAN], [3, NAN]], [[5, 6], [NAN, 7], [NAN, NAN]]])
    assert list(data.lengths) == [3, 2]


def test_ts_without_labels_and_with_a_regression_target(read_text):
    data = read_text("@classLabel false\n@data\n1,2:3,4\n", "a.ts")
    assert (data.values.tolist(), data.labels) == ([[[1, 3], [2, 4]]], None)
    data = read_text("@targetLabel true\n@data\n1,2:0.25\n", "a.ts")
    assert (data.values.tolist(), list(data.labels)) == ([[[1], [2]]], ["0.25"])


@pytest.mark.parametrize(("form", "step"), [("{}", "1"), ("2007-01-01 00:0{}:00", "min")])
def test_ts_time_stamps_align_the_channels(read_text, form, step):
    t = [form.format(minute) for minute in range(4)]
    case = f"({t[0]},1),({t[1]},?),({t[3]},3):({t[1]},5),({t[2]},6):2\n"
    data = read_text("@timeStamps true\n" + HEAD + case, "a.ts")
    assert_array_equal(data.values, [[[1, NAN], [NAN, 5], [NAN, 6], [3, NAN]]])
    assert (data.frequency, list(data.labels)) == (step, ["2"])
    assert not re.search("sorted|merged", " ".join(data.notes))


def test_ts_time_stamp_that_a_channel_repeats_is_refused(read_text):
    with pytest.raises(ValueError, match="share the time"):
        read_text("@timeStamps true\n" + HEAD + "(0,1),(1,2),(1,3):(0,5),(1,6):2\n", "a.ts")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ts", "1,2,3\n", "line 1.*no @tag"),
        ("a.ts", "@problemName x\n", "no @data"),
        ("a.ts", HEAD, "no series"),
        ("a.ts", HEAD + "1,2:1\n1,x:2\n", "line 5: 'x' is not a number"),
        ("a.ts", HEAD + "1,2:3,4:1\n1,2:2\n", "line 5 has 1 channels"),
        ("a.ts", HEAD + "1,2:1\n1,2", "line 5.*cut short"),
        ("a.ts", "@dimensions 3\n" + HEAD + "1,2:3,4:1\n", "declares '3' channels"),
        ("a.ts", HEAD + "1,2:1\n1,inf:1\n", "series 1 is infinite at step"),
        ("a.ts", HEAD + "1,2:1\n?,?:1\n", "series 1 has no values"),
        ("a.ts", HEAD.encode() + b"1,2:caf\xe9\n", "--encoding"),
        ("a.ts", "@timeStamps true\n" + HEAD + "(0,1),(1,2:1\n", "line 5.*pairs"),
        ("a.arff", RELATIONAL + "'1,2\\n3,4", "line 8 is not a quoted series"),
        ("a.arff", FLAT + "1,2,1\n1,2\n", "line 7 has 2 values for 3"),
        ("a.arff", FLAT + "{0 1, 2 1}\n", "sparse"),
    ],
)
def test_damaged_file_is_refused_by_line(read_text, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_text(content, name)


def test_columns_cannot_be_named_in_ts(read_text):
    with pytest.raises(MissingColumnError, match="names none"):
        read_text(HEAD + "1,2:1\n", "a.ts", columns=["a"])


def test_relational_arff(read_text):
    data = read_text(RELATIONAL + "'1,2 \\n 3,?',up\n\"5,6\\n7,8\", 'very low'\n", "a.arff")
    assert_array_equal(data.values, [[[1, 3], [2, NAN]], [[5, 7], [6, 8]]])
    assert list(data.labels) == ["up", "very low"]


def test_flat_arff_in_both_layouts(read_text):
    data = read_text(FLAT + "1,2,1.0\n3,?,'2'\n", "a.arff")
    assert_array_equal(data.values[:, :, 0], [[1, 2], [3, NAN]])
    assert list(data.labels) == ["1", "2"]
    steps = read_text(FLAT + "1,2,1\n3,4,2\n", "a.arff", layout="steps")
    assert (steps.values.tolist(), steps.step_labels.tolist()) == ([[[1, 2], [3, 4]]], [[1, 2]])


def test_arff_table_with_dates(read_text):
    head = "@relation r\n@attribute day date 'yyyy-MM-dd'\n@attribute 'air temp' numeric\n@data\n"
    data = read_text(head + "'2024-01-02',2.5\n'2024-01-01',1.5\n", "a.arff")
    assert (data.columns, data.frequency) == (("air temp",), "D")
    assert_array_equal(data.values.ravel(), [1.5, 2.5])


@pytest.mark.parametrize(
    ("declared", "first", "second"),
    [
        ("dd/MM/yyyy", "01/02/2024", "02/02/2024"),
        ('"yy-dd-MM"', "24-01-02", "24-02-02"),
        ("'d MMM yyyy h:mm a' % local", "'1 Feb 2024 12:00 AM'", "'2 Feb 2024 12:00 AM'"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSS\"", "2024-02-01T00:00:00.000", "2024-02-02T00:00:00.000"),
    ],
)
def test_arff_dates_follow_the_declared_form(read_text, declared, first, second):
    head = f"@relation r\n@attribute day date {declared}\n@attribute air numeric\n@data\n"
    data = read_text(f"{head}{first},1.5\n{second},2.5\n", "a.arff")
    assert list(data.times[0].astype(str)) == ["2024-02-01", "2024-02-02"]
    with pytest.raises(ValueError, match=r"line 6: '2024' is no date of the declared form"):
        read_text(f"{head}{first},1.5\n2024,2.5\n", "a.arff")


@pytest.mark.parametrize(
    "row", ["{},{},{} % it's fine", "{}\t{}\t{}", "{},\t{}, {}, {{0.5}} % a, b"]
)
@pytest.mark.parametrize("layout", ["series", "steps"])
def test_arff_comments_tabs_and_weights(read_text, row, layout):
    rows = [row.format(1, 2, "'5% {1}'"), row.format(3, 4, "b")]
    data = read_text(FLAT + "\n".join(rows), "a.arff", layout=layout)
    assert_array_equal(data.values.ravel(), [1, 2, 3, 4])
    assert list(data.labels if layout == "series" else data.step_labels[0]) == ["5% {1}", "b"]


def test_relational_arff_with_a_weight_and_a_comment(read_text):
    data = read_text(RELATIONAL + "'1,2\\n3,4'\tup, {2} % first\n", "a.arff")
    assert (data.values.tolist(), list(data.labels)) == ([[[1, 3], [2, 4]]], ["up"])


def test_ts_of_many_blocks_is_exact(tmp_path):
    values = np.random.default_rng(0).integers(-999, 999, size=(400, 30, 40)) / 8
    values[:200, 20:] = NAN
    channels = ([",".join(map(str, c[~np.isnan(c)].tolist())) for c in case.T] for case in values)
    (path := tmp_path / "a.ts").write_text(HEAD + "".join(":".join(c) + ":1\n" for c in channels))
    assert_array_equal(read(path).values, values)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_ts_takes_little_more_memory_than_its_array(tmp_path):
    def resident_bytes(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    case = ":".join([",".join(["1.5"] * 22)] * 200) + ":1\n"
    (path := tmp_path / "a.ts").write_text(HEAD + case * 3000)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        pytest.skip("the peak cannot be reset here")
    before = resident_bytes("VmRSS")
    values = read(path).values
    assert values.shape == (3000, 22, 200)
    assert resident_bytes("VmHWM") - before < 1.5 * values.nbytes


@pytest.mark.parametrize("name", ["BasicMotions", "ERing"])
def test_arff_and_ts_of_the_archive_agree(real_data, name):
    ts, arff = (read(real_data / "uea" / name / f"{name}_TEST.{kind}") for kind in ("ts", "arff"))
    assert_array_equal(ts.values, arff.values)
    assert_array_equal(ts.labels, arff.labels)


def test_ucr_tsv_of_the_archive(real_data):
    path = real_data / "ucr/ECG200/ECG200_TRAIN.tsv"
    data, plain = read(path), np.loadtxt(path)
    assert_array_equal(data.values[:, :, 0], plain[:, 1:])
    assert_array_equal(data.labels.astype(float), plain[:, 0])
