"""Data as people have it: known inputs, mixed scales, bad readings, gaps and clocks."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from prosar_eval import Forecaster, read


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def forecast(encoder):
    return lambda data, **options: Forecaster(encoder(), **options).fit(data).predict()


@pytest.fixture
def shop(rng):
    """Daily sales that follow a price and the weather, with 14 future rows; and their truth."""
    days = pd.date_range("2023-01-01", periods=414)
    price, weather = rng.uniform(8, 12, 414), rng.choice(["rain", "sun", "snow"], 414)
    sales = 300 - 15 * price + 40 * (weather == "sun") + 20 * (days.day_of_week > 4)
    table = pd.DataFrame({"date": days, "y": sales + rng.normal(size=414), "price": price})
    table = table.assign(weather=weather, visits=rng.normal(size=414))
    table.loc[400:, ["y", "visits"]] = np.nan
    return table, sales[400:]


def hourly(values, start="2024-01-01"):
    return pd.DataFrame({"y": values}, pd.date_range(start, periods=len(values), freq="h"))


def daily_wave(rows, rng):
    return 1000 + 500 * np.sin(np.arange(rows) * np.pi / 12) + rng.normal(0, 30, rows)


def long_table(series, frequency):
    """Series that all end on one day."""
    return pd.concat(
        pd.DataFrame(
            {
                "id": str(name),
                "time": pd.date_range(end="2024-01-01", periods=len(y), freq=frequency),
                "y": y,
            }
        )
        for name, y in series.items()
    )


@pytest.mark.parametrize(
    "roles", [{}, {"targets": ["y"]}, {"targets": ["y"], "known": ["price", "weather"]}]
)
def test_future_rows_are_forecast_from_what_is_filled_in(shop, forecast, roles):
    table, truth = shop
    found = forecast(table, horizon=14, **roles)
    assert found.columns == (("y",) if roles else ("y", "visits"))
    assert found.times[0].tolist() == table["date"][400:].tolist()
    assert np.abs(found.values[0, :, 0] - truth).mean() < 2


def test_a_known_input_must_reach_the_horizon(shop, encoder):
    table, truth = shop
    roles = {"targets": ["y"], "known": ["price", "weather"]}
    forecaster = Forecaster(encoder(), horizon=14, **roles).fit(table[:300])
    assert np.abs(forecaster.predict(table).values[0, :, 0] - truth).mean() < 2
    with pytest.raises(ValueError, match="'price' has no value for 2023-10-28"):
        forecaster.predict()
    with pytest.raises(ValueError, match=r"'price' has no value for .* step 11 of 14"):
        forecaster.predict(table[:410])
    with pytest.raises(ValueError, match=r"'weather' has no value for .* step 6 of 14"):
        forecaster.predict(table.assign(weather=table["weather"].drop(405)))


def test_categories_may_be_coded_as_numbers(rng, forecast):
    code = rng.integers(1, 5, 310)
    y = np.array([0, 10, 50, 20, 30])[code] + rng.normal(0, 0.5, 310)
    table = hourly(np.where(np.arange(310) < 300, y, np.nan)).assign(kind=code)
    assert np.abs(forecast(table, horizon=10).values.ravel() - y[300:]).max() < 3


def test_a_sensor_that_is_late_or_dead_makes_no_future_rows(plant, forecast):
    for blank in (3, 250):
        table = plant(600)
        table.iloc[-blank:, 1] = np.nan
        found = forecast(table)
        assert (found.columns, found.times[0][0]) == (("load", "heat"), plant(601).index[-1])


def test_each_series_is_on_its_own_scale(rng, encoder):
    week = np.tile([1, 1, 1, 1, 1.2, 1.5, 0.5], 44)
    sizes = np.array([0.002, 20, 5e4, 3e9])
    series = {
        f"item{n}": size * week[:294] * rng.normal(1, 0.03, 294) for n, size in enumerate(sizes)
    }
    table = long_table(series | {"steady": np.full(294, 7.0)}, "D")
    forecaster = Forecaster(encoder(), horizon=14).fit(table)
    found = forecaster.predict()
    np.testing.assert_allclose(found.values[:4, :, 0], np.outer(sizes, week[294:]), rtol=0.04)
    widths = (found.upper - found.lower).mean(axis=(1, 2))
    np.testing.assert_allclose(widths, [*(0.105 * sizes), 0], rtol=0.35, atol=1e-4)
    ours = forecaster.scores_.by_series().query("method == 'prosar' and series != 'steady'")
    assert ours["mase"].between(0.5, 0.95).all()


@pytest.mark.parametrize(
    ("row", "reading"), [(300, 350_000), (-10, -9999), (-1, 1e30), (-30, 9000), (-2, 20_000)]
)
def test_one_bad_reading_barely_moves_the_forecast(rng, forecast, row, reading):
    y = daily_wave(960, rng)
    clean = forecast(hourly(y))
    y[row] = reading
    found = forecast(hourly(y))
    np.testing.assert_allclose([found.values, found.upper], [clean.values, clean.upper], atol=20)


def test_bounds_that_all_history_respects_hold(rng, forecast):
    rate = 25 * (1 + np.sin(np.arange(730) * 2 * np.pi / 365.25 - 2)) + 0.1
    counts = rng.poisson(rate * (np.arange(730) % 7 > 0))
    table = pd.DataFrame(
        {"sold": counts, "full": np.minimum(counts + 70, 100), "owed": -counts},
        pd.date_range("2022-01-01", periods=730),
    )
    found = forecast(table, horizon=200)
    assert found.lower.min(axis=(0, 1))[:2].tolist() == [0, 70]
    assert found.upper.max(axis=(0, 1))[1:].tolist() == [100, 0]


def test_closed_hours_are_skipped(rng, forecast):
    hours = pd.date_range("2024-01-01", periods=24 * 66, freq="h")
    hours = hours[(hours.hour >= 9) & (hours.hour < 17) & (hours.day_of_week < 5)]
    truth = 50 + 20 * np.sin((hours.hour.to_numpy() - 9) / 7 * np.pi)
    table = pd.DataFrame({"y": truth + rng.normal(size=len(hours))}, hours)
    found = forecast(table[:-24], horizon=24)
    assert found.times[0].tolist() == hours[-24:].tolist()
    np.testing.assert_allclose(found.values.ravel(), truth[-24:], atol=1.2)
    np.testing.assert_allclose(found.upper - found.lower, 3.4, atol=1.4)


@pytest.mark.parametrize("end", ["2024-04-01 23:00", "2024-10-28 23:00", "2024-04-04 23:00"])
def test_the_day_follows_the_local_clock(rng, forecast, end):
    hours = pd.date_range(end=end, periods=1000, freq="h", tz="Europe/Berlin")
    truth = 10 + 10.0 * ((hours.hour >= 8) & (hours.hour < 17))
    found = forecast(pd.DataFrame({"y": truth + rng.normal(0, 0.2, 1000)}, hours)[:-48], horizon=48)
    assert found.times[0].tolist() == hours[-48:].tolist()
    np.testing.assert_allclose(found.values.ravel(), truth[-48:], atol=0.6)


def test_a_yearly_event_that_the_backtest_never_saw_comes_back(rng, forecast):
    year = np.ones(52)
    year[[42, 45, 46]] = 1.4, 1.3, 1.8
    truth = np.outer([10, 200, 3000], np.tile(year, 2))
    series = dict(enumerate((truth * rng.normal(1, 0.03, truth.shape))[:, :91]))
    found = forecast(long_table(series, "W-MON"), horizon=13)
    np.testing.assert_allclose(found.values[..., 0], truth[:, 91:], rtol=0.12)


def test_walmart_has_christmas(real_data, forecast):
    data = read(real_data / "covariates/walmart.csv").select(["Weekly_Sales"])
    truth, last_year = data.values[:, 91:104], data.values[:, 39:52]
    found = forecast(data.rows(0, 91), horizon=13).values
    assert np.nanmean(np.abs(found - truth)) <= np.nanmean(np.abs(last_year - truth))


def test_widths_follow_the_hour(rng, forecast):
    noise = np.where(np.arange(1440) % 24 == 8, 40, 2)
    found = forecast(hourly(200 + noise * rng.normal(size=1440)))
    np.testing.assert_allclose((found.upper - found.lower).ravel(), 3.3 * noise[:24], rtol=0.6)


@pytest.mark.parametrize("tail", [[0] * 3, [np.nan] * 30])
def test_a_shutdown_or_an_outage_widens_the_intervals(rng, forecast, tail):
    # The level wanders: about a fixed one, an outage would rightly cost no certainty.
    y = daily_wave(960, rng) + 5000 + rng.normal(0, 20, 960).cumsum()
    usual, found = forecast(hourly(y)), forecast(table := hourly(np.append(y[: -len(tail)], tail)))
    assert found.times[0][0] > table.index[-1]
    assert (found.upper - found.lower).mean() > 1.3 * (usual.upper - usual.lower).mean()


def test_short_series_are_forecast_with_the_help_of_the_others(rng, encoder):
    lines = {n: 10 ** rng.uniform(1, 5) * (20 + np.arange(n + 6)) for n in [1, 2, *range(14, 42)]}
    table = long_table({n: y[:n] * rng.normal(1, 0.01, n) for n, y in lines.items()}, "YS")
    found = Forecaster(encoder(), horizon=6).fit(table).predict()
    assert (found.lower < found.upper).all()
    np.testing.assert_allclose(
        found.values[2:, :, 0], [y[-6:] for y in lines.values()][2:], rtol=0.08
    )


@pytest.mark.parametrize("start", [100, 590, 779])
def test_a_long_hole_is_bridged(rng, forecast, start):
    y = daily_wave(1024, rng)
    past = y[:1000].copy()
    past[start : start + 220] = np.nan
    found = forecast(hourly(past))
    assert np.abs(found.values.ravel() - y[1000:]).mean() < 60
    assert 50 < (found.upper - found.lower).mean() < 400


def test_memory_follows_the_values_and_not_the_padding(rng, encoder):
    x = np.full((501, 10_000, 1), np.nan, dtype=np.float32)
    x[0, :, 0], x[1:, :40] = daily_wave(10_000, rng), rng.normal(size=(500, 40, 1))
    forecaster = Forecaster(encoder(), horizon=6, adapt=False)  # fine-tuning takes a fixed amount
    tracemalloc.start()
    found = forecaster.fit(x).predict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(found.upper).all()
    assert peak < 5 * x.nbytes


def test_a_holiday_named_in_one_future_row_is_known(rng, forecast):
    holiday = np.where(np.arange(314) % 31 == 23, "feast", "")
    truth = 100 - 60 * (holiday != "")
    table = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=314), "holiday": holiday})
    table["y"] = np.where(np.arange(314) < 300, truth + rng.normal(size=314), np.nan)
    np.testing.assert_allclose(forecast(table, horizon=14).values.ravel(), truth[300:], atol=2)
