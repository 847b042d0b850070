"""`update` and `accept`: a detector that is left running."""

import copy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from prosar_eval import AnomalyDetector, read
from prosar_models import ProSAR

NORMAL = 700


def plant(rows=3000, seed=0):
    rng, steps = np.random.default_rng(seed), np.arange(rows)
    return pd.DataFrame(
        {
            "date": pd.date_range("2024-03-01", periods=rows, freq="h", tz="Europe/Rome"),
            "flow": np.sin(steps * np.pi / 12) + rng.normal(0, 0.1, rows),
            "wear": 0.01 * steps + rng.normal(0, 0.02, rows).cumsum() + rng.normal(0, 0.1, rows),
        }
    )


@pytest.fixture(scope="module")
def fitted():
    return AnomalyDetector(ProSAR()).fit(plant()[:NORMAL])


@pytest.fixture
def detector(fitted):
    return copy.copy(fitted)


def test_update_gives_the_scores_of_one_batch_of_all_rows_so_far(detector, tmp_path):
    table = plant()
    table.loc[1200:2800, "wear"] += 6  # longer than the rows that are remembered
    table = table.drop(range(1500, 1540))
    for start, stop in pairwise([NORMAL, 900, 901, 1500, 2400, 2700, 2960]):
        found = detector.update(table[start:stop])
        whole = detector.assess(table[NORMAL:stop])
        assert_allclose(found.scores[0], whole.scores[0, start - stop :], rtol=0.01, atol=0.01)
        detector.save(tmp_path / "detector")
        detector = AnomalyDetector.load(tmp_path / "detector", ProSAR())
    assert whole.alarms[0, 900:2100].all()


def test_row_by_row_the_alarms_are_those_of_a_batch(detector):
    table = plant(1200)
    table.loc[1110, "flow"] += 2
    table.loc[1130:1149, "wear"] += 4
    detector.update(table[NORMAL:1100])
    live = [detector.update(table[row : row + 1]).alarms.item() for row in range(1100, 1170)]
    assert live[10]
    assert all(live[30:50])
    # Without the rows after it, an event's alarm may last for up to eight rows more.
    differing = np.flatnonzero(live != detector.predict(table[NORMAL:])[0, 400:470])
    assert set(differing) <= {*range(11, 19), *range(50, 58)}


def test_overlapping_rows_are_not_counted_twice(detector):
    table, other = plant(), copy.copy(detector)
    for each in (detector, other):
        each.update(table[NORMAL:1000])
    again = detector.update(table[800:1100]).to_frame()
    pd.testing.assert_frame_equal(again, other.update(table[1000:1100]).to_frame())
    nothing = detector.update(table[800:1100])
    assert nothing.to_frame().empty
    assert nothing.events().empty


def test_series_may_arrive_apart_and_in_any_order():
    fleet = pd.concat([plant(1000, seed).assign(id=name) for seed, name in enumerate("ab")])
    detector = AnomalyDetector(ProSAR()).fit(fleet[fleet.index < 500])
    later = fleet[fleet.index >= 500]
    detector.update(later[(later.id == "b") & (later.index < 800)])
    frame = detector.update(later[::-1]).to_frame()
    assert frame.groupby("id").size().to_dict() == {"a": 500, "b": 200}
    both = frame.merge(detector.assess(later).to_frame(), on=["id", "time"])
    assert_allclose(both.score_x, both.score_y, rtol=0.01, atol=0.01)


def test_rows_that_cannot_continue_the_earlier_ones_are_refused(detector):
    table = plant()
    detector.update(table[NORMAL:1000])
    with pytest.raises(ValueError, match="had dates, but these have no times"):
        detector.update(table[1000:1100].drop(columns="date"))


def test_an_accepted_level_is_normal_as_the_old_one_is_and_faults_still_are_not(detector, tmp_path):
    table = plant()
    table.loc[1000:2399, "flow"] += 5
    table.loc[[2000, 2700], "flow"] += 2
    assert detector.predict(table)[0, 1000:2400].all()
    detector.accept(table[1000:1400]).save(tmp_path / "detector")
    alarms = AnomalyDetector.load(tmp_path / "detector", ProSAR()).predict(table)[0]
    assert alarms[1400:2350].mean() < 0.03
    assert alarms[2450:].mean() < 0.03
    assert alarms[[2000, 2700]].all()


def test_an_event_within_an_accepted_period_may_recur(detector):
    table = plant()
    for start in (1100, 2060):
        table.loc[start : start + 47, "flow"] += 4
    detector.accept(table[900:1400])
    assert detector.predict(table)[0, 2040:2130].mean() < 0.1


def test_a_few_accepted_rows_excuse_no_fault(detector):
    table = plant()
    table.loc[2000, "flow"] += 3
    detector.accept(table[1000:1030])
    assert detector.predict(table)[0, 2000]


def test_a_lone_row_of_a_fleet_needs_its_id():
    fleet = pd.concat([plant(301, seed).assign(id=name) for seed, name in enumerate("ab")])
    detector = AnomalyDetector(ProSAR()).fit(fleet[fleet.index < 300])
    with pytest.raises(ValueError, match="name the id column"):
        detector.update(fleet[-1:].drop(columns="id"))
    assert detector.update(read(fleet[-1:], id="id")).to_frame().id.tolist() == ["b"]


def test_a_later_event_takes_no_alarm_from_a_weak_one():
    x = np.random.default_rng(1).normal(size=(1, 1700, 3))
    x[0, 1000:1150, 0] += 1.5
    detector = AnomalyDetector(ProSAR()).fit(x[:, :900])
    alone = detector.predict(x)[0, 1000:1150]
    x[0, 1260:1500, 2] += 20
    assert alone.mean() > 0.6
    assert (detector.predict(x)[0, 1000:1150] == alone).all()
