"""Whatever is written is read back, and whatever is damaged is read or refused in one line."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

# Each example overwrites the one file, so the fixture may be shared.
shared_file = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
numbers = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def collections(draw):
    channels = draw(st.integers(1, 3))
    shapes = st.tuples(st.integers(2, 6), st.just(channels))
    series = draw(st.lists(arrays(float, shapes, elements=numbers), min_size=2, max_size=4))
    for values in series:
        values[:-1][draw(arrays(bool, values[:-1].shape))] = np.nan
    return series


def assert_holds(data, series):
    assert list(data.lengths) == [len(values) for values in series]
    for row, values in zip(data.values, series, strict=True):
        assert_array_equal(row[: len(values)], values)
        assert np.isnan(row[len(values) :]).all()
    assert list(data.labels) == [str(number % 2) for number in range(len(series))]


@shared_file
@given(series=collections(), arff=st.booleans())
def test_ts_and_arff_round_trip(read_text, series, arff):
    text = "@classLabel true 0 1\n@data\n"
    if arff:
        text = "@attribute s relational\n@end s\n@attribute c {0,1}\n@data\n"
    for number, values in enumerate(series):
        channels = [
            ",".join(map(repr, channel)).replace("nan", "?") for channel in values.T.tolist()
        ]
        case = "'" + "\\n".join(channels) + "'," if arff else ":".join(channels) + ":"
        text += f"{case}{number % 2}.0\n"
    assert_holds(read_text(text, "a.arff" if arff else "a.ts"), series)


@shared_file
@given(
    series=collections(),
    dialect=st.sampled_from([",.", ";,", "\t.", "\t,", "|."]),
    ending=st.sampled_from(["\n", "\r\n"]),
    date_format=st.sampled_from(["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M"]),
    frequency=st.sampled_from(["5min", "h", "D", "ME"]),
    title=st.sampled_from(["", "\ufeff", "Line 4\n\n"]),
    seed=st.integers(0, 99),
)
def test_long_table_round_trip(
    read_text, series, dialect, ending, date_format, frequency, title, seed
):
    dates = pd.date_range("2023-12-29", periods=6, freq=frequency)
    frame = pd.concat(
        pd.DataFrame(values).add_prefix("c").assign(id=n, date=dates[: len(values)], label=n % 2)
        for n, values in enumerate(series)
    ).sample(frac=1, random_state=seed)
    sep, decimal = dialect
    text = frame.to_csv(
        index=False, sep=sep, decimal=decimal, lineterminator=ending, date_format=date_format
    )
    channels = [name for name in frame if name.startswith("c")]
    data = read_text(title + text, decimal=decimal, columns=channels)
    assert_holds(data, series)
    assert list(data.times[0]) == list(dates[: len(series[0])])


SAMPLES = {
    "a.csv": "id,date,x,label\n"
    + "".join(f"s{n // 3},1{3 + n % 3}/01/2024 10:00,{n}.5,{n // 3}\n" for n in range(6)),
    "b.csv": "time;x\n0,5;1\n1,0;2\n1,5;3\n",
    "a_TRAIN.tsv": "1\t0.5\t1.5\n2\t2.5\t3.5\n",
    "a.ts": "@dimensions 2\n@classLabel true a b\n@data\n1,2:3,4:a\n5,?:7:b\n",
    "b.ts": "@timeStamps true\n@classLabel true a\n@data\n(2007-01-01,1),(2007-01-02,2):a\n",
    "a.arff": "@attribute s relational\n@end s\n@attribute c {a}\n@data\n'1,2\\n3,4',a\n",
    "b.arff": "@attribute time real\n@attribute x real\n@data\n1,2\n2,4\n",
}
edits = st.tuples(
    st.floats(0, 1), st.integers(0, 12), st.text(",;:\t\n \"'()?-.e019@é", max_size=3)
)


@pytest.mark.parametrize("name", SAMPLES)
@shared_file
@given(changes=st.lists(edits, min_size=1, max_size=3))
def test_damaged_text_is_read_or_refused_in_one_line(read_text, name, changes):
    text = SAMPLES[name]
    for place, removed, inserted in changes:
        start = int(place * len(text))
        text = text[:start] + inserted + text[start + removed :]
    try:
        values, refusal = read_text(text, name).values, None
    except ValueError as error:
        values, refusal = None, str(error)
    if refusal:
        assert name in refusal
        assert "\n" not in refusal
    else:
        assert values.ndim == 3
        assert np.isfinite(values).any(axis=(1, 2)).all()
