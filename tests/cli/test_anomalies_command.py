from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("own_runs")
ANOMALIES = ("anomalies", "runs/plant", "today.csv", "--out", "s.csv")


@pytest.fixture(autouse=True)
def _today(make_plant, tmp_path):
    table = make_plant(1000)[600:]
    table.loc[800:809, "drift"] += 1
    table.to_csv(tmp_path / "today.csv", index=False)


def test_alarms_and_intervals_name_the_event_and_its_channel(ok):
    ok(*ANOMALIES, "--intervals", "top.csv")
    alarms, top = pd.read_csv("s.csv").alarm, pd.read_csv("top.csv").iloc[0]
    assert alarms[200:210].all()
    assert alarms[150:300].sum() < 20
    assert (top.alarm, top.channels) == (1, "drift")
    assert abs(pd.Timestamp(top.end) - pd.Timestamp("2024-02-03 17:00")) <= pd.Timedelta("4h")


def test_a_higher_rate_of_false_alarms_raises_more(ok):
    counts = []
    for rate in (0.001, 0.3):
        ok("anomalies", "runs/plant", "plant.csv", "--out", "s.csv", "--false-alarms", rate)
        counts.append(pd.read_csv("s.csv").alarm.sum())
    assert counts[0] < 10 < 60 < counts[1]


def test_the_kept_detector_serves_new_rows_without_the_normal_file(ok):
    ok(*ANOMALIES)
    first = pd.read_csv("s.csv")
    Path("plant.csv").unlink()
    assert "Using the detector kept" in ok(*ANOMALIES)
    pd.testing.assert_frame_equal(pd.read_csv("s.csv"), first)
    ok("viz", "anomalies", "runs/plant", "--file", "today.csv", "--out", "a.svg")
    assert all(f">{word}<" in Path("a.svg").read_text() for word in ("threshold", "normal"))


def test_few_rows_get_a_note_and_a_bad_rate_is_refused(ok, prosar):
    pd.read_csv("today.csv").tail(30).to_csv("today.csv", index=False)
    assert "30 rows are too few" in ok(*ANOMALIES)
    assert prosar(*ANOMALIES, "--false-alarms", 5).refused("share", "0.01")
