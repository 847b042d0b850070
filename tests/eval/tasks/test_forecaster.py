from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import Ridge

from prosar_eval import Forecaster, load, read
from prosar_eval.data.scaling import Scaling
from prosar_eval.tasks.forecasting import baselines
from prosar_eval.tasks.forecasting.autoregression import fit_maps, window_products
from prosar_eval.tasks.forecasting.panel import Panel
from prosar_eval.tasks.forecasting.stacking import average, error_products


def panel_of(values, horizon, periods=(1,)):
    lines = np.pad(values, ((0, 0), (0, horizon)), constant_values=np.nan).astype(np.float32)
    return Panel(
        lines,
        lines[:0],
        lines[:0],
        None,
        np.array([values.shape[1]]),
        horizon,
        periods,
    )


def held(forecaster, data, origins):
    """Whether each true value after the origins lay inside its interval."""
    forecasts = ((forecaster.predict(data.rows(max(0, t - 1500), t)), t) for t in origins)
    truths = ((f, data.values[:, t : t + forecaster.horizon]) for f, t in forecasts)
    return np.array([(f.lower <= truth) & (truth <= f.upper) for f, truth in truths])


def test_window_products_equal_the_windows_cut_out():
    rng = np.random.default_rng(0)
    runs = [rng.normal(size=shape) for shape in [(2, 60), (1, 12), (3, 11)]]
    cut = np.vstack([sliding_window_view(run, 12, axis=1).reshape(-1, 12) for run in runs[:2]])
    np.testing.assert_allclose(window_products(runs, 8, 4), cut[:, :8].T @ cut, atol=1e-10)


def test_maps_recover_an_autoregression_and_one_follows_the_level():
    x = np.convolve(np.random.default_rng(0).normal(size=20_000), 0.7 ** np.arange(40))
    free, anchored = fit_maps(window_products([x[None]], 5, 2), len(x), 1.0, np.array([1, 2]))
    np.testing.assert_allclose(free, [[0, 0]] * 4 + [[0.7, 0.49]], atol=0.03)
    np.testing.assert_allclose(anchored.sum(axis=0), 1, atol=1e-5)


def test_stacking_weighs_independent_errors_by_their_precision_in_each_channel():
    spreads = np.array([[1, 2], [2, 1]])[..., None, None]
    errors = np.random.default_rng(0).normal(size=(2, 2, 20_000, 1)) * spreads
    weights = average(error_products(errors), np.array([1]), 1, 20_000)
    np.testing.assert_allclose(weights[..., 0], [[0.8, 0.2], [0.2, 0.8]], atol=0.02)


def test_a_few_hundred_rows_give_units_dates_and_a_backtest(plant, encoder):
    table = plant(324)
    past = table[:300].copy()
    forecaster = Forecaster(encoder(covariates=7), horizon=24).fit(past)
    frame = forecaster.predict().to_frame()
    assert frame.columns[:4].tolist() == ["time", "load", "load_lower", "load_upper"]
    assert frame["time"].tolist() == table.index[300:].tolist()
    assert np.abs(frame["load"] - table["load"][300:].to_numpy()).mean() < 60
    assert (frame["heat_lower"] < frame["heat"]).all()
    errors = forecaster.backtest_
    assert max(errors["prosar"].mse, errors["linear"].mse) < 0.05 * errors["last-value"].mse
    assert forecaster.backtest_rows_ == 60
    assert not hasattr(forecaster.model_, "rows_seen_")  # nothing is pretrained
    pd.testing.assert_frame_equal(past, table[:300])


def test_one_channel_that_leads_another_is_used(encoder):
    cause = np.random.default_rng(0).normal(size=1500)
    data = np.column_stack([cause, np.roll(cause, 1)])
    assert Forecaster(encoder(), horizon=1).fit(data).backtest_["prosar"].mse < 0.65


def test_several_unequal_series_with_gaps_and_a_constant_channel(plant, encoder):
    series = []
    for rows, level in [(500, 0), (380, 100), (30, -50)]:
        heat = plant(rows + 6, seed=rows)["heat"].to_numpy() + level
        series.append(np.column_stack([heat, np.full(len(heat), 7.25)]))
    past = [values[:-6].copy() for values in series]
    past[0][100:130, 0] = past[0][-1, 0] = np.nan
    forecaster = Forecaster(encoder(), horizon=6).fit(past)
    forecast = forecaster.predict()
    np.testing.assert_allclose(forecast.values[:2], [s[-6:] for s in series[:2]], atol=0.5)
    np.testing.assert_allclose(forecast.upper[..., 1], 7.25, atol=0.01)
    assert forecast.to_frame().loc[6, ["series", "time"]].tolist() == [1, 380]
    shift = np.array([500, 0])
    moved = forecaster.predict([past[1] + shift])
    np.testing.assert_allclose(moved.values[0], series[1][-6:] + shift, atol=0.5)


@pytest.mark.parametrize("frequency", ["MS", "B", "W", "s"])
def test_a_trend_and_a_cycle_continue_at_any_frequency(encoder, frequency):
    steps = np.arange(252)
    values = 1e6 + 0.5 * steps + 10 * np.sin(2 * np.pi * steps / 12)
    table = pd.DataFrame({"y": values}, pd.date_range("2000-01-03", periods=252, freq=frequency))
    forecast = Forecaster(encoder(), horizon=12).fit(table[:240]).predict()
    np.testing.assert_allclose(forecast.values[0, :, 0], values[240:], rtol=0, atol=1.5)
    assert forecast.times[0].tolist() == table.index[240:].tolist()


def test_a_yearly_cycle_beyond_the_look_back_is_forecast(encoder):
    days = np.arange(1150)
    cycle = 10 * np.sin(2 * np.pi * days / 365.25)
    noisy = cycle + 3 * np.random.default_rng(0).normal(size=len(days))
    table = pd.DataFrame({"y": noisy}, pd.date_range("2020-01-01", periods=len(days)))
    forecast = Forecaster(encoder(), horizon=100).fit(table[:1050]).predict()
    assert np.abs(forecast.values[0, :, 0] - cycle[1050:]).mean() < 0.7


def test_large_offsets_do_not_swamp_scaling():
    values = 1e9 + np.array([[[0.0, 5.0], [0.02, 5.0], [np.nan, 5.0]]])
    np.testing.assert_allclose(
        Scaling.fit(values).apply(values)[0, :2], [[-1, 0], [1, 0]], atol=1e-4
    )


def test_data_unlike_the_fitted_data_is_refused(plant, encoder):
    data = read(plant(200))
    forecaster = Forecaster(encoder(), horizon=4).fit(data)
    with pytest.raises(ValueError, match="resample"):
        forecaster.predict(plant(200)[::2])
    with pytest.raises(ValueError, match="heat"):
        forecaster.predict(plant(200)[["load"]])
    with pytest.raises(ValueError, match="'heat' has no value"):
        Forecaster(forecaster.model_).fit(replace(data, values=data.values * [1, np.nan]))


def test_dated_series_with_their_own_starts_and_ends(plant, encoder):
    whole = {"north": plant(506)[["heat"]], "south": plant(206, seed=1)[["heat"]][7:]}
    table = pd.concat({name: part[:-6] for name, part in whole.items()}, names=["id", "date"])
    frame = (
        Forecaster(encoder(covariates=7), horizon=6).fit(table.reset_index()).predict().to_frame()
    )
    for name, part in whole.items():
        rows = frame[frame["series"] == name]
        assert rows["time"].tolist() == part.index[-6:].tolist()
        np.testing.assert_allclose(rows["heat"], part["heat"][-6:], atol=0.4)


@pytest.mark.parametrize("values", [np.full(30, 3.5), np.arange(30.0) % 2])
def test_the_fewest_rows_with_nothing_left_to_explain(encoder, values):
    forecast = Forecaster(encoder(), horizon=2).fit(values).predict()
    np.testing.assert_allclose(forecast.values.ravel(), values[:2], atol=0.02)


def test_forecasts_stay_near_a_level_that_has_moved_for_good(encoder):
    x = np.random.default_rng(0).normal(size=(1, 1200, 1))
    forecaster = Forecaster(encoder().fit(x), horizon=50).fit(x[:, :600])
    assert abs(forecaster.predict(x).values.mean()) < 0.15
    x[:, 600:] += 5
    assert forecaster.predict(x).values.mean() == pytest.approx(5, abs=0.3)


def test_the_linear_baseline_is_ridge_on_windows_less_their_last_value(monkeypatch):
    monkeypatch.setattr(baselines, "PENALTIES", (10.0,))
    x = np.random.default_rng(0).normal(size=(1, 200)).cumsum(axis=1)
    windows = sliding_window_view(x[0], 53)
    windows = windows - windows[:, 49:50]
    ridge = Ridge(10).fit(windows[:, :49], windows[:, 50:])
    expected = np.vstack([ridge.coef_.T, ridge.intercept_])
    found = baselines.WindowRidge.fit(panel_of(x, 3), np.array([200])).weights
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_backtest_of_the_baselines_by_hand(plant, encoder):
    table = plant(200)[["load"]]
    x, forecaster = table["load"].to_numpy(), Forecaster(encoder(), horizon=3).fit(table)
    unit = np.abs(x[24:160] - x[:136]).mean()
    last = np.abs([x[t + 1 : t + 4] - x[t] for t in range(159, 197)]).mean()
    seasonal = np.abs([x[t + 1 : t + 4] - x[t - 23 : t - 20] for t in range(159, 197)]).mean()
    found = forecaster.scores_.by_target().loc["load"]
    for method, error in [("last-value", last), ("seasonal-naive", seasonal)]:
        assert found.loc[method, ["mae", "mase"]].tolist() == pytest.approx(
            [error, error / unit], 1e-4
        )
        assert forecaster.backtest_[method].mae == pytest.approx(error / x.std(), 1e-4)


def test_the_backtest_finds_no_skill_in_noise_and_names_the_worst_series(encoder):
    x = np.random.default_rng(0).normal(size=(12, 200, 1))
    x[7, 160:] *= 5
    scores = Forecaster(encoder(), horizon=4).fit(x).scores_
    assert scores.worst(1).index.tolist() == [("7", "channel_0")]
    ours = scores.by_series().query("method == 'prosar' and series != '7'")
    assert ours["mae"].mean() > 0.98 * np.abs(np.delete(x, 7, 0)[:, 160:]).mean()


def test_the_backtest_never_sees_what_it_scores(plant):
    table, found = plant(700), []
    table.iloc[640:655, 0] = np.nan
    for _ in range(2):
        rows = Forecaster(horizon=12).fit(table).scores_.to_frame()
        found.append(rows[(rows["time"] >= table.index[680]) & (rows["cutoff"] < table.index[680])])
        table.iloc[680:] += table.std()
    columns = ["forecast", "lower", "upper", "mean", "seasonal-naive", "linear", "last-value"]
    assert len(found[0]) > 100
    # Only the scale on which the targets are weighed against each other comes from all rows.
    for target, noise in [("load", 30), ("heat", 0.1)]:
        before, after = (rows.loc[rows["target"] == target, columns] for rows in found)
        np.testing.assert_allclose(before, after, atol=0.02 * noise)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_later_rows(plant, encoder, level):
    data = read(plant(3000))
    forecaster = Forecaster(encoder(), horizon=6, coverage=level).fit(data.rows(0, 1800))
    assert held(forecaster, data, range(1800, 2990, 7)).mean() == pytest.approx(level, abs=0.05)


@pytest.mark.parametrize(
    ("name", "start", "stop"), [("ETTh1", 11520, 14400), ("WTH", 28051, 35000)]
)
def test_intervals_cover_real_test_rows(real_data, encoder, name, start, stop):
    data = load(name).train
    data = data.select(data.columns[-1:])
    forecaster = Forecaster(encoder()).fit(data.rows(0, start))
    assert 0.85 <= held(forecaster, data, range(start, stop, 47)).mean() <= 0.95


def test_any_quantiles_are_calibrated_and_never_cross(encoder):
    x = (
        np.random.default_rng(0).exponential(size=(40, 300, 1))
        * np.logspace(-3, 6, 40)[:, None, None]
    )
    levels = [0.01, 0.25, 0.5, 0.51, 0.8, 0.99]
    forecast = Forecaster(encoder(), horizon=20, quantiles=levels[::-1]).fit(x[:, :280]).predict()
    assert (np.diff(list(forecast.quantiles.values()), axis=0) >= 0).all()
    np.testing.assert_array_equal(forecast.quantiles[0.5], forecast.values)
    below = [np.mean(x[:, 280:] <= forecast.quantiles[level]) for level in (0.01, 0.25, 0.8, 0.99)]
    np.testing.assert_allclose(below, [0.01, 0.25, 0.8, 0.99], atol=0.05)
    assert forecast.to_frame().columns[5] == "channel_0_q0.01"


def test_a_saved_forecaster_gives_tomorrows_forecast(plant, encoder, tmp_path):
    table = plant(400).tz_localize("UTC").tz_convert("Asia/Tokyo")
    forecaster = Forecaster(encoder(), horizon=6, quantiles=[0.2]).fit(table[:350])
    forecaster.save(tmp_path / "kept")
    loaded = Forecaster.load(tmp_path / "kept", forecaster.model_)
    for data in (None, table[100:]):
        pd.testing.assert_frame_equal(
            loaded.predict(data).to_frame(), forecaster.predict(data).to_frame()
        )
    assert loaded.backtest_ == forecaster.backtest_
    assert loaded.suits(table)
    assert not loaded.suits(plant(800))
    (tmp_path / "kept").write_bytes(b"half a file")
    with pytest.raises(ValueError, match="damaged"):
        Forecaster.load(tmp_path / "kept", forecaster.model_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "1 to 5000"),
        ({"horizon": 200}, "201 rows"),
        ({"coverage": 90}, "0 and 1"),
        ({"quantiles": [0.5, 1]}, "0 and 1"),
        ({"targets": ["wind"]}, "wind"),
        ({"targets": ["load"], "known": ["load"]}, "both"),
    ],
)
def test_impossible_requests_are_explained(plant, encoder, options, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(encoder(), **options).fit(plant(200))


def test_a_file_shorter_than_the_look_back_is_forecast(plant, encoder):
    table = plant(1206)[["heat"]]
    forecaster = Forecaster(encoder(), horizon=6).fit(table[:1100])
    for rows, error in [(30, 0.3), (2, 1.5)]:
        found = forecaster.predict(table[1200 - rows : 1200]).values[0]
        np.testing.assert_allclose(found, table[1200:], atol=error)
