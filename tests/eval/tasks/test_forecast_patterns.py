"""What ordinary series do: shifts, calendar peaks, closures, sparse demand, limits and totals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from prosar_eval import Forecaster
from prosar_eval.tasks.forecasting import forecaster as module
from prosar_eval.tasks.forecasting.columns import usual_horizon


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def dated(values, frequency="D", start="2020-01-06"):
    return pd.DataFrame({"y": values}, pd.date_range(start, periods=len(values), freq=frequency))


def long_table(series, frequency="W-MON"):
    """Series that end together, under whole-number ids."""
    times = pd.date_range("2020-01-06", periods=max(map(len, series)), freq=frequency)
    parts = [
        pd.DataFrame({"id": number, "time": times[-len(y) :], "y": y})
        for number, y in enumerate(series)
    ]
    return pd.concat(parts)


def forecast(data, horizon, **options):
    return Forecaster(horizon=horizon, adapt=False, **options).fit(data).predict()


@pytest.mark.parametrize(
    ("before", "after", "rows"), [(499, 999, 25), (1000, 1500, 4), (80, 0, 30)]
)
def test_a_level_that_persists_is_the_present_state(rng, before, after, rows):
    y = np.append(np.full(200, before), np.full(rows, after)) * rng.normal(1, 0.005, 200 + rows)
    assert_allclose(forecast(dated(y), 7).values, after, atol=0.15 * abs(after - before))


def test_a_spike_in_the_held_out_rows_is_scored(rng):
    y = rng.normal(50, 1, 200)
    y[185] = 5000
    scores = Forecaster(horizon=1).fit(dated(y)).scores_
    assert scores.to_frame()["truth"].max() == 5000
    assert scores.by_target().loc[("y", "prosar"), "mae"] == pytest.approx(4950 / 40, rel=0.05)


@pytest.mark.parametrize("rows", [[0], [3, 90, 200], [50, 120, 170, 260, 297]])
def test_a_few_wild_values_barely_move_the_forecast(rng, rows):
    y = 100 + 10 * np.sin(np.arange(300) * 2 * np.pi / 7) + rng.normal(0, 2, 300)
    clean = forecast(dated(y), 14)
    y[rows] = 123_456
    found = forecast(dated(y), 14)
    assert_allclose([found.values, found.mean], [clean.values, clean.mean], atol=2)
    # The interval may rightly widen on a day of the month that had a wild value.
    assert np.median(np.abs(found.upper - clean.upper)) < 3


def test_the_result_names_a_fill_value(rng):
    y = rng.normal(20, 1, 100)
    assert forecast(dated(y), 3).notes == ()
    y[[40, 70]] = -9999
    (note,) = forecast(dated(y), 3).notes
    assert "-9999" in note


def test_rare_promotions_are_learned_and_a_mistyped_price_is_not(rng):
    price = rng.normal(10, 0.1, 407)
    price[[45, 130, 190, 260, 333, 380, 403]] = 5
    sales = 600 - 50 * price + rng.normal(0, 3, 407)
    table = dated(np.where(np.arange(407) < 400, sales, np.nan)).assign(price=price)
    table.iloc[100, 1] = 100_000
    assert_allclose(forecast(table, 7).values.ravel(), 600 - 50 * price[400:], rtol=0.05)


def test_a_yearly_peak_keeps_its_date(rng):
    table = dated(rng.normal(60, 3, 3 * 365 + 30))
    table[(table.index.month == 2) & (table.index.day == 14)] *= 4
    found = forecast(table, 20).to_frame().set_index("time")["y"]
    assert found["2023-02-14"] > 180
    assert found.drop("2023-02-14").max() < 75


def test_a_cycle_that_is_not_the_calendars_is_forecast(rng):
    pay_days = 100 + 60.0 * (np.arange(322) % 14 == 0)
    found = forecast(dated(pay_days[:308] + rng.normal(0, 2, 308)), 14)
    assert_allclose(found.values.ravel(), pay_days[308:], atol=6)


@pytest.mark.parametrize("period", [2, 5, 24, 37])
def test_the_season_of_a_noisy_series_without_dates_is_found(rng, period):
    y = 10 * np.cos(np.arange(600) * 2 * np.pi / period) + rng.normal(0, 0.3, 600)
    assert Forecaster(horizon=2).fit(y).scores_.period == period


def test_a_peak_at_the_end_of_the_month_keeps_its_day(rng):
    table = dated(rng.normal(40, 2, 770))
    table[table.index.is_month_end] += 90
    found = forecast(table, 120).to_frame()
    assert_allclose(found["y"], 40 + 90 * found["time"].dt.is_month_end, atol=15)


def test_a_peak_that_all_stores_had_comes_back_and_a_new_store_may_share_it(rng):
    year = np.where(np.isin(np.arange(104) % 52, [46, 47]), 1.7, 1)
    stores = [size * year[:92] * rng.normal(1, 0.03, 92) for size in range(100, 1100, 100)]
    found = forecast(long_table([*stores, stores[0][-8:]]), 10)
    assert_allclose(
        found.values[:10, :, 0], np.outer(range(100, 1100, 100), year[92:102]), rtol=0.15
    )
    assert found.upper[10, 6, 0] > 160


def test_random_demand_gets_no_season_and_a_mean_above_its_median(rng):
    demand = (rng.random((20, 60)) < 0.3) * (1 + rng.poisson(3, (20, 60)))
    found = forecast(long_table(demand, "MS"), 12)
    assert (found.lower == 0).all()
    assert found.values.mean() < 0.3
    assert found.mean.mean() == pytest.approx(demand.mean(), rel=0.25)


def test_intervals_of_short_flat_noise_are_even(rng):
    found = forecast(long_table(rng.normal(100, 10, (10, 28)), "MS"), 12)
    widths = (found.upper - found.lower).mean(axis=(0, 2))
    # The true width is 33. So few rows leave room for a slow trend, which widens later leads.
    assert 30 < widths.min() < widths.max() < 1.5 * widths.min()


def test_sparse_neighbours_leave_a_smooth_series_interval_alone(rng):
    smooth = 200 + 20 * np.sin(np.arange(250) * 2 * np.pi / 7) + rng.normal(0, 2, 250)
    found = forecast(long_table([smooth, *rng.poisson(0.03, (30, 250))], "D"), 14)
    assert (found.upper - found.lower)[0].mean() == pytest.approx(3.29 * 2, rel=0.25)


def test_zero_is_a_floor_only_where_the_history_shows_it(rng):
    falling = 820 - 4.0 * np.arange(220)
    found = forecast(dated(falling[:200] + rng.normal(0, 2, 200)), 20)
    assert_allclose(found.values.ravel(), falling[200:], atol=10)
    assert forecast(dated(rng.lognormal(0, 1.2, 200)), 20).lower.min() >= 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_running_total_never_turns_back(rng, sign):
    total = 500 + (rng.poisson(0.4, 300) * rng.uniform(5, 20, 300)).cumsum()
    found = forecast(dated(sign * total), 20)
    for part in (found.lower, found.values, found.upper):
        assert (np.diff(sign * part.ravel(), prepend=total[-1]) >= 0).all()


@pytest.mark.parametrize("blank", [20, 40])
def test_a_silent_sensor_is_forecast_with_the_others_from_the_files_end(plant, blank):
    table = plant(600)
    table.iloc[-blank:, 1] = np.nan
    found = forecast(table, usual_horizon(table, None))
    assert (found.columns, found.times[0][0]) == (("load", "heat"), plant(601).index[-1])


def test_categories_match_in_any_case_and_new_ones_are_named(rng):
    sky = rng.choice(["Clear", "light rain"], 155).astype(object)
    table = dated(np.where(sky == "Clear", 90.0, 30) + rng.normal(size=155)).assign(sky=sky)
    table.iloc[150:] = np.nan, "LIGHT  Rain"
    forecaster = Forecaster(horizon=5).fit(table)
    assert_allclose(forecaster.predict().values, 30, atol=2)
    table.iloc[150:, 1] = "clear"
    assert_allclose(forecaster.predict(table).values, 90, atol=2)
    table.iloc[150:, 1] = "hail"
    for call in (forecaster.predict, Forecaster(horizon=5).fit):
        with pytest.warns(UserWarning, match="hail"):
            call(table)


def test_a_holiday_flag_is_a_known_input_and_no_target(rng):
    holiday = (rng.random(207) < 0.1) | (np.arange(207) == 203)
    table = dated(100 - 50 * holiday + rng.normal(size=207)).assign(holiday=holiday * 1)
    table.iloc[200:, 0] = np.nan
    found = forecast(table.reset_index(names="date"), 7)
    assert found.columns == ("y",)
    assert_allclose(found.values.ravel(), 100 - 50 * holiday[200:], atol=3)


def test_frames_keep_the_ids_type_and_the_backtest_has_dated_cutoffs(rng):
    table = long_table(rng.normal(100, 5, (3, 60)))
    forecaster = Forecaster(horizon=4).fit(table)
    assert forecaster.predict().to_frame()["series"].tolist() == [0] * 4 + [1] * 4 + [2] * 4
    rows = forecaster.scores_.to_frame()
    joined = rows.merge(table, left_on=["series", "time"], right_on=["id", "time"])
    assert len(joined) == len(rows) == 3 * 9 * 4
    assert (joined["truth"] == joined["y"]).all()
    assert (rows["time"] - rows["cutoff"] == rows["lead"] * pd.Timedelta(weeks=1)).all()
    error, figures = rows["forecast"] - rows["truth"], forecaster.scores_.by_target().iloc[0]
    expected = [
        error.abs().mean(),
        *(np.array([error.sum(), error.abs().sum()]) / rows.truth.sum()),
    ]
    assert figures[["mae", "bias", "wape"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("shared", "own"), [(0, 5), (4, 3)])
def test_the_total_has_the_interval_of_a_sum(rng, shared, own):
    values = 100 + shared * rng.normal(size=140) + own * rng.normal(size=(25, 140))
    total = forecast(long_table(values, "MS"), 3).total()
    width = 3.29 * np.hypot(25 * shared, 5 * own)
    assert_allclose(total.upper - total.lower, width, rtol=0.35)
    assert_allclose(total.values, 2500, atol=width / 2)


def test_a_total_needs_series_that_end_together(rng):
    table = long_table(rng.normal(size=(2, 40)))
    with pytest.raises(ValueError, match="end together"):
        forecast(table[:-1], 3).total()


def test_another_series_without_an_id_gets_its_own_cycles(rng):
    hours = np.arange(900)
    first, second = (dated(10 + np.sin(hours * np.pi / 12 + turn), "h") for turn in (0, 3))
    forecaster = Forecaster(horizon=24).fit(first[:800] + rng.normal(0, 0.1, (800, 1)))
    assert not forecaster.suits(second)
    assert_allclose(forecaster.predict(second[:-24]).values[0], second[-24:], atol=0.1)


def test_without_a_network_the_regressions_and_seasonal_naive_serve(plant, monkeypatch):
    monkeypatch.setattr(module, "quantile_network", lambda model: None)
    table = plant(624)[["heat"]]
    found = Forecaster().fit(table[:600]).predict()
    assert_allclose(found.values[0], table[600:], atol=0.35)
    assert_allclose(found.upper - found.lower, 0.33, rtol=0.4)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    unit=st.sampled_from([1e-6, 3.6, 1e8]),
    offset=st.sampled_from([0, 1e9]),
)
def test_units_offsets_orders_and_names_change_no_forecast_beyond_noise(seed, unit, offset):
    rng, week = np.random.default_rng(seed), np.sin(np.arange(140) * 2 * np.pi / 7)
    table = long_table(40 + 6 * week + rng.normal(size=(3, 140)), "D")
    table = table.assign(z=rng.normal(20, 1, len(table)))
    changed = table.assign(y=(table["y"] + offset) * unit, id=table["id"].map("cba".__getitem__))
    changed = changed.sample(frac=1, random_state=seed)[["z", "time", "y", "id"]]
    expected = forecast(table, 7).to_frame()
    found = forecast(changed, 7).to_frame().sort_values(["series", "time"], ascending=[False, True])
    # The noise's standard deviation is 1. An offset changes what is multiplicative.
    for name in ("y", "y_lower", "y_upper"):
        assert_allclose(found[name] / unit - offset, expected[name], atol=0.6 if offset else 0.1)
