import re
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
    ok(*ANOMALIES, "--false-alarms", 0.3)
    assert pd.read_csv("s.csv").alarm.sum() > alarms.sum()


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


def test_a_file_with_labels_is_measured_against_them(ok, make_plant):
    table = make_plant().assign(is_anomaly=0)
    table.loc[400:409, ["flow", "is_anomaly"]] = 1400, 1
    table.to_csv("faulty.csv", index=False)
    said = ok("anomalies", "runs/plant", "faulty.csv", "--out", "s.csv", "--intervals", "top.csv")
    assert float(re.search(r"roc_auc\s+([\d.]+\d)", said)[1]) > 0.9
    scores = pd.read_csv("s.csv")
    assert scores.score.count() == 600
    assert pd.read_csv("top.csv").peak[0] in scores.time[400:431].tolist()


def test_update_goes_on_from_the_last_call_and_counts_no_row_twice(ok, prosar):
    ok(*ANOMALIES)
    whole, today = pd.read_csv("s.csv"), pd.read_csv("today.csv")
    today[:150].to_csv("today.csv", index=False)
    ok(*ANOMALIES, "--update")
    today[100:].to_csv("today.csv", index=False)
    assert "50 rows are no later" in ok(*ANOMALIES, "--update")
    pd.testing.assert_frame_equal(
        pd.read_csv("s.csv"), whole[150:].reset_index(drop=True), rtol=1e-3
    )
    ok("viz", "anomalies", "runs/plant", "--file", "today.csv", "--out", "a.svg")
    assert "0 of 0 steps" in ok(*ANOMALIES, "--update")
    assert prosar("anomalies", "today.csv", "--update").refused("RUN")


def test_an_accepted_level_raises_no_more_alarms(ok, make_plant):
    table = make_plant(1400)
    table["flow"] += 2000
    table[600:1000].to_csv("moved.csv", index=False)
    table[1000:].to_csv("today.csv", index=False)
    ok(*ANOMALIES)
    assert pd.read_csv("s.csv").alarm.all()
    ok("anomalies", "runs/plant", "moved.csv", "--accept")
    ok(*ANOMALIES)
    assert pd.read_csv("s.csv").alarm.mean() < 0.03


def test_every_event_is_listed_and_so_is_a_channel_that_stops(ok):
    today = pd.read_csv("today.csv")
    today.loc[[50, 120], "flow"] += 1000
    today.loc[300:, "flow"] = None
    today.to_csv("today.csv", index=False)
    assert "missing" in ok(*ANOMALIES, "--top", 1, "--events", "all.csv")
    events = pd.read_csv("all.csv")
    assert events.channels[:3].sort_values().tolist() == ["drift", "flow", "flow"]
    assert events.iloc[-1][["kind", "channels"]].tolist() == ["missing", "flow"]
