"""Plain faults raise alarms for as long as they last, and nothing else does."""

import numpy as np
import pandas as pd
import pytest

from prosar_eval import AnomalyDetector
from prosar_models import ProSAR

STEPS = np.arange(1800)
FAULTS = {
    "shifted": lambda y: y + 4,
    "dead": lambda y: 0 * y,
    "frozen": lambda y: 0 * y + y[0],
    "saturated": lambda y: 0 * y + 32767,
    "noisy": lambda y: y + np.random.default_rng(9).normal(0, 2, len(y)),
}


def sensor(seed=0, noise=0.3, swing=2.0):
    cycle = 20 + swing * np.sin(STEPS * np.pi / 12)
    return cycle + np.random.default_rng(seed).normal(0, noise, len(STEPS))


def hourly(y, **more):
    return pd.DataFrame(
        {"date": pd.date_range("2023-03-01", periods=len(y), freq="h"), "y": y, **more}
    )


def assessed(data, normal=None):
    return AnomalyDetector(ProSAR()).fit(data[:normal]).assess(data)


def assert_alarms_on(alarms, fault):
    healthy = np.ones(len(alarms), bool)
    healthy[fault] = False
    assert alarms[fault].mean() > 0.9
    assert alarms[healthy].mean() < 0.03


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("fault", [slice(0, 600), slice(550, 1150)])
def test_a_file_is_its_own_reference_with_a_third_of_it_faulty(kind, fault):
    y = sensor(swing=0.5)
    y[fault] = FAULTS[kind](y[fault])
    assert_alarms_on(assessed(hourly(y)).alarms[0], fault)


def test_a_sensor_that_loses_most_of_its_noise_raises_alarms():
    y, fault = sensor(swing=0), slice(1200, 1500)
    y[fault] = 20 + (y[fault] - 20) / 8
    assert_alarms_on(assessed(hourly(y), 900).alarms[0], fault)


@pytest.mark.parametrize("slope", [-0.02, 0.002, 0.02])
def test_a_shift_on_a_trend_raises_alarms_until_it_ends(slope):
    y, fault = sensor() + slope * STEPS, slice(1100, 1500)
    y[fault] += 4
    assert_alarms_on(assessed(hourly(y), 900).alarms[0], fault)


def test_alarms_end_when_a_sensor_on_a_trend_thaws():
    y, fault = sensor(swing=0) + 0.01 * STEPS, slice(1100, 1340)
    y[fault] = y[fault.start]
    assert_alarms_on(assessed(hourly(y), 900).alarms[0], fault)


@pytest.mark.parametrize("kind", ["dead", "frozen", "shifted"])
def test_faults_of_a_slow_and_smooth_channel_last(kind):
    y = 20 + 0.8 * np.sin(STEPS / 100) + np.random.default_rng(0).normal(0, 0.003, len(STEPS))
    fault = slice(1400, 1580)
    y[fault] = FAULTS[kind](y[fault])
    alarms = assessed(hourly(y)).alarms[0]
    assert alarms[fault].all()
    assert alarms[:1350].mean() < 0.01


def test_a_small_lasting_shift_is_found_among_other_channels():
    noise, fault = np.random.default_rng(0).normal(size=(1, len(STEPS), 6)), slice(1200, 1500)
    noise[0, fault, 0] += 3
    assert_alarms_on(AnomalyDetector(ProSAR()).fit(noise[:, :900]).predict(noise)[0], fault)


def test_a_level_that_drifted_on_during_a_gap_is_found_again():
    y = sensor(swing=0) + 0.02 * STEPS
    y[1000:1400], y[1400:] = np.nan, y[1400:] - 5  # the trend slowed meanwhile
    assert assessed(hourly(y), 900).alarms[0, 1550:].mean() < 0.03


def test_a_file_that_begins_in_a_fault_has_no_alarms_after_it():
    y = sensor(swing=0) + 0.01 * STEPS
    y[1400:1500] += 20
    detector = AnomalyDetector(ProSAR()).fit(hourly(y)[:300])
    assert_alarms_on(detector.predict(hourly(y)[1400:])[0], slice(0, 100))


def test_a_steady_level_may_not_creep_away_but_a_wandering_one_may():
    creeping = sensor(swing=0) + np.maximum(STEPS - 1000, 0) * 0.005
    assert assessed(hourly(creeping), 900).alarms[0, 1400:].all()
    wandering = sensor(swing=0) + np.random.default_rng(3).normal(0, 0.1, len(STEPS)).cumsum()
    assert assessed(hourly(wandering), 900).alarms.mean() < 0.03


@pytest.mark.parametrize("size", [5, 1e6])
def test_one_wild_reading_gets_a_short_alarm_and_hides_no_smaller_one(size):
    y = sensor()
    y[1200] += size
    y[1290:1296] -= 2
    alarms = assessed(hourly(y), 900).alarms[0]
    assert alarms[1200]
    assert alarms[1150:1250].sum() <= 6
    assert alarms[1290:1296].all()


def test_noisier_series_in_the_file_hide_no_fault():
    y = sensor()
    y[1300:1310] += 2
    others = [hourly(sensor(seed, noise=1.5), id=f"loud {seed}") for seed in (1, 2)]
    assert assessed(pd.concat([hourly(y, id="calm"), *others])).alarms[0, 1300:1310].all()


@pytest.mark.parametrize("cycle", [sensor(noise=0), STEPS % 100.0], ids=["sine", "sawtooth"])
def test_a_cycle_without_noise_raises_no_alarm(cycle):
    assert assessed(hourly(cycle)).alarms.mean() < 0.01


def test_a_channel_that_stops_reporting_is_an_event_and_its_usual_gaps_are_not():
    table = hourly(sensor(), pump=sensor(1), sparse=np.where(STEPS % 30, np.nan, sensor(2)))
    table.loc[1500:, "pump"] = np.nan
    events = assessed(table).events().query("kind == 'missing'")
    assert events[["start", "end", "channels"]].to_numpy().tolist() == [
        [table.date[1500], table.date[1799], "pump"]
    ]


def test_tables_name_the_series_the_times_and_the_channels():
    table = pd.concat([hourly(sensor(n), score=sensor(n + 2), id=n + 7) for n in (0, 1)])
    table.iloc[1800 + 1300 : 1800 + 1310, 1] += 5
    found = assessed(table)
    frame, events = found.to_frame(), found.events()
    assert list(frame) == ["id", "time", "score", "alarm", "y", "score_contribution"]
    assert (frame.id.tolist(), frame.time.tolist()) == (table.id.tolist(), table.date.tolist())
    np.testing.assert_allclose(frame.y + frame.score_contribution, frame.score, rtol=1e-5)
    top = events.iloc[0]
    assert (top.id, top.channels, top.kind) == (8, "y", "unusual")
    assert top.start <= table.date.iloc[1300] <= top.peak <= table.date.iloc[1309] <= top.end
    covered = [
        frame[(frame.id == e.id) & frame.time.between(e.start, e.end)] for e in events.itertuples()
    ]
    assert sum(part.alarm.sum() for part in covered) == found.alarms.sum()
