"""The anomaly detector with ProSAR's short prototypes, on data of the kinds that misled it."""

import numpy as np
import pandas as pd
import pytest

from prosar_eval import AnomalyDetector, top_intervals
from prosar_models import ProSAR

NORMAL = 1000
FAULT = slice(1400, 1410)


def plant(rows=1800, channels=3, seed=0):
    """Daily cycles in unlike units: (1, rows, channels)."""
    rng = np.random.default_rng(seed)
    cycle = np.sin(np.arange(rows)[:, None] * np.pi / 12 + np.arange(channels))
    return ((10 + cycle + rng.normal(0, 0.1, cycle.shape)) * 10.0 ** np.arange(channels))[None]


def fitted(x, **options):
    return AnomalyDetector(ProSAR(), **options).fit(x)


def assert_only_fault(found, fault=FAULT, series=0):
    top = found.intervals(top=1)[0]
    assert top.series == series
    assert fault.start - 5 <= top.peak < fault.stop + 5
    assert found.alarms[series, fault].mean() > 0.7
    assert found.alarms.mean() < 0.04


@pytest.fixture(scope="module")
def detector():
    return fitted(plant()[:, :NORMAL])


@pytest.mark.parametrize(("size", "length"), [(1.5, 10), (50, 10), (5e4, 1), (3, 150)])
def test_an_interval_ends_with_its_event_and_names_its_channel(detector, size, length):
    x = plant()
    x[0, 1400 : 1400 + length, 1] += 10 * size
    found = detector.assess(x)
    top = found.intervals()[0]
    for interval in (top, top_intervals(found.scores)[0]):
        assert abs(interval.start - 1400) <= 16
        assert abs(interval.stop - 1400 - length) <= 16
    assert not found.alarms[0, 1416 + length : 1600 + length].any()
    assert found.channels(top) == [1]
    np.testing.assert_allclose(found.contributions.sum(axis=2), found.scores)


def test_a_small_event_beside_a_large_one_is_listed_too(detector):
    x = plant()
    x[0, 1400:1405, 0] += 30
    x[0, 1480:1485, 2] -= 300
    found = detector.assess(x)
    assert [found.channels(interval) for interval in found.intervals(top=2)] == [[0], [2]]


def test_seen_and_unseen_normal_rows_score_alike(detector):
    x = plant()
    for first in (0, 333):
        scores = detector.score(x[:, first:])[0]
        seen, unseen = np.split(scores, [NORMAL - first])
        # A seen row has four folds' prototypes to match, and an unseen one five.
        assert np.median(seen) == pytest.approx(np.median(unseen), rel=0.25)


@pytest.mark.parametrize("size", [2, 1e4])
def test_a_file_can_be_its_own_reference(size):
    x = plant()
    x[0, FAULT, 0] += size
    assert_only_fault(fitted(x).assess(x))


def test_on_another_day_the_fault_ranks_first_and_the_new_level_raises_alarms(detector):
    x = plant(seed=1) + np.array([50, -3000, 0])
    x[0, FAULT, 2] += 200
    with pytest.warns(UserWarning, match="throughout"):
        found = detector.assess(x)
    assert FAULT.start - 5 <= found.intervals()[0].peak < FAULT.stop + 5
    assert found.alarms.mean() > 0.9
    assert found.contributions[0, FAULT, 2].max() > 10 * np.median(found.contributions[0, :, 2])


def test_each_series_of_a_panel_is_judged_in_its_own_units():
    x = np.concatenate([plant(channels=1, seed=seed) * 30**seed for seed in range(3)])
    x[0, FAULT] -= 2
    names = np.repeat(["a", "b", "c"], 1800)
    table = pd.DataFrame({"id": names, "time": np.tile(np.arange(1800), 3), "y": x.ravel()})
    detector = fitted(table[table.time < NORMAL])
    assert_only_fault(detector.assess(table))
    alone = detector.score(table[table.id == "c"])
    np.testing.assert_allclose(alone[0], detector.score(table)[2], rtol=1e-3)


def test_short_series_of_mixed_size_get_their_own_units_too():
    x = np.concatenate([plant(250, channels=1, seed=seed) * 3**seed for seed in range(8)])
    x[0, 200:210] -= 2
    assert_only_fault(fitted(x[:, :120]).assess(x), slice(200, 210))


@pytest.mark.parametrize("marker", [-9999, 1e30])
def test_a_loggers_marker_raises_an_alarm_and_spoils_no_fit(marker):
    x = plant(channels=1)
    x[0, FAULT] -= 1.5
    x[0, 400] = marker
    found = fitted(x[:, :NORMAL]).assess(x)
    first, second = found.intervals(top=2)
    assert first.peak == 400
    assert FAULT.start - 5 <= second.peak < FAULT.stop + 5
    assert found.alarms[0, FAULT].all()
    assert found.alarms.mean() < 0.04


def test_units_do_not_matter_even_to_a_constant_channel():
    x = np.concatenate([plant(channels=2), np.zeros((1, 1800, 1))], axis=2)
    detector, scores = fitted(x[:, :NORMAL]), []
    for move in (1e-4, 1):
        x[0, FAULT, 2] = move
        assert_only_fault(found := detector.assess(x))
        scores.append(found.scores)
    np.testing.assert_allclose(*scores)


@pytest.mark.parametrize("slope", [0.0005, 0.01, 1])
@pytest.mark.parametrize("first", [0, NORMAL])
def test_a_steady_trend_is_no_anomaly(slope, first):
    x = plant(4000)
    x[0, :, 0] += slope * np.arange(4000)
    x[0, FAULT, 0] += 1.5
    found = fitted(x[:, :NORMAL]).assess(x[:, first:])
    assert_only_fault(found, slice(FAULT.start - first, FAULT.stop - first))


@pytest.mark.parametrize(
    ("kind", "first"),
    [("valve", 0), ("valve", 4000), ("set point", 4000), ("batch", 0), ("batch", 4000)],
)
def test_rare_events_that_the_normal_rows_hold_are_normal(kind, first):
    rng, steps, x = np.random.default_rng(0), np.arange(6000), plant(6000)
    x[0, :, 2] = {
        "valve": steps // 310 % 2,
        "set point": rng.choice([20, 35, 50, 80], 30)[steps // 230] + rng.normal(0, 0.2, 6000),
        "batch": 30 * np.exp(-(steps % 470) / 8) + rng.normal(0, 0.2, 6000),
    }[kind]
    x[0, 5000:5030, 0] += 0.8
    found = fitted(x[:, : first or None]).assess(x[:, first:])
    assert_only_fault(found, slice(5000 - first, 5030 - first))


@pytest.mark.parametrize("size", [3, 30])
def test_several_spikes_in_their_own_reference_are_all_found(size):
    x, spikes = plant(3000), [350, 1010, 1500, 2230, 2800]
    x[0, spikes, 0] += size * np.array([1, -1.2, 1.5, 1, -2])
    found = fitted(x).assess(x)
    assert found.alarms[0, spikes].all()
    assert sorted(event.peak for event in found.intervals()) == pytest.approx(spikes, abs=3)


def test_missing_values_are_no_anomaly(detector):
    x = plant()
    x[0, FAULT, 0] += 1.5
    x[0, 1100:1200, 1] = x[0, 1600:1650] = np.nan
    x[np.random.default_rng(1).random(x.shape) < 0.03] = np.nan
    found = detector.assess(x)
    assert_only_fault(found)
    np.testing.assert_array_equal(np.isnan(found.scores), np.isnan(x).all(axis=2))


def test_channels_that_part_ways_are_found_within_their_own_ranges():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(1800, 1)) + rng.normal(0, 0.1, (1800, 3)))[None]
    x[0, 1400:1440, 2] = rng.normal(size=40)
    found = fitted(x[:, :NORMAL]).assess(x)
    assert_only_fault(found, slice(1400, 1440))
    assert found.channels(found.intervals()[0])[0] == 2


def test_a_working_day_at_the_weekend_is_found():
    times = pd.date_range("2024-01-01", periods=4 * 24 * 63, freq="15min")
    working = (times.hour >= 8) & (times.hour < 18)
    odd = times.normalize() == "2024-02-24"
    noise = np.random.default_rng(0).normal(0, 0.05, len(times))
    table = pd.DataFrame({"load": (working & ((times.day_of_week < 5) | odd)) + noise}, times)
    alarms = fitted(table[:"2024-02-11"]).predict(table)[0]
    assert alarms[odd & working].all()
    assert alarms[~odd].mean() < 0.02


def test_a_few_rows_give_a_message_and_arriving_rows_keep_their_past(detector):
    x = plant()
    x[0, 1770:1780, 0] += 1.5
    whole = detector.score(x)[0, -60:]
    with pytest.warns(UserWarning, match="60 rows are too few"):
        assert detector.predict(x[:, -60:])[0, 30:40].all()
    detector.update(x[:, :-60])
    np.testing.assert_allclose(detector.update(x[:, -60:]).scores[0], whole, rtol=0.01)
    assert detector.update(plant(1801)[:, -1:] + 100).alarms.tolist() == [[True]]


@pytest.mark.parametrize("rate", [0.05, 0.01])
def test_false_alarms_keep_to_the_stated_rate(rate):
    shares = [
        fitted(x[:, :2000], false_alarms=rate).predict(x[:, 2000:]).mean()
        for x in (plant(8000, channels=1, seed=seed) for seed in range(4))
    ]
    assert rate / 5 < np.mean(shares) < 2 * rate


def test_a_saved_detector_gives_the_same_answers(detector, tmp_path):
    detector.save(path := tmp_path / "detector")
    loaded, x = AnomalyDetector.load(path, ProSAR()), plant()
    np.testing.assert_array_equal(loaded.score(x), detector.score(x))
    assert loaded.threshold_ == detector.threshold_
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="damaged"):
        AnomalyDetector.load(path, ProSAR())


def test_a_long_recording_is_fitted_on_stretches_of_it():
    x = plant(130_000, channels=2)  # twice the steps that are fitted
    x[0, 77_000:77_010, 1] += 20
    assert_only_fault(fitted(x).assess(x), slice(77_000, 77_010))


@pytest.mark.parametrize("shape", [(1, 20, 1), (1, 37, 4), (10, 2, 2), (3, 9, 1), (40, 30, 2)])
def test_tiny_and_constant_data_get_finite_scores(shape):
    for x in (np.random.default_rng(0).normal(size=shape), np.ones(shape)):
        found = fitted(x).assess(x)
        assert np.isfinite(found.scores).all()
        assert found.alarms.mean() < 0.1
