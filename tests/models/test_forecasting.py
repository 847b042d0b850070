"""The forecasting network, its candidates and its training."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from tests.models.simulated_device import simulated_device

from prosar_eval import Forecaster
from prosar_models import ProSAR
from prosar_models.forecasting import __main__ as command
from prosar_models.forecasting import training
from prosar_models.forecasting.draws import SERIES
from prosar_models.forecasting.features import describe
from prosar_models.forecasting.generator import generate
from prosar_models.forecasting.history import History, Queries, calendar_slots
from prosar_models.forecasting.network import LEVELS, initial_weights, quantiles
from prosar_models.forecasting.pretrained import WEIGHTS_FILE, QuantileNetwork
from prosar_models.forecasting.smoothers import SMOOTHERS, Smoother
from prosar_models.forecasting.spikes import without_spikes


@pytest.fixture(scope="module")
def saws():
    """Series of many sizes that climb, and drop at a height that the generator knows nothing of."""
    rng = np.random.default_rng(0)
    periods = rng.integers(7, 16, (40, 1))
    shapes = (np.arange(126) + rng.integers(0, 16, (40, 1))) % periods / periods
    values = np.logspace(0, 2, 40)[:, None] * (1 + shapes + rng.normal(0, 0.01, (40, 126)))
    return values[..., None]


@pytest.fixture(scope="module")
def batch():
    return training.generated_batch(seed=1234, step=0)


def loss_of(weights, batch):
    tensors = {name: torch.tensor(value) for name, value in weights.items()}
    return float(training.pinball_loss(tensors, batch.apply(torch.tensor), torch.tensor(LEVELS)))


def candidate(values, smoother, periods, horizon):
    history = History.from_rows(
        np.append(values, [np.nan] * horizon)[None],
        np.array([0, len(values) + horizon]),
        None,
        periods,
    )
    zero, leads = np.zeros(1, int), np.arange(1, horizon + 1)[None]
    found = describe(history, Queries(zero, zero, zero + len(values) - 1, leads))
    return found.centre[0] + found.unit[0] * found.candidates[0, :, SMOOTHERS.index(smoother)]


def test_candidates_equal_their_formulas():
    y = 50 + np.random.default_rng(0).normal(size=200).cumsum()
    level = pd.Series(y).ewm(alpha=0.2, adjust=False).mean().iloc[-1]
    assert_allclose(candidate(y, Smoother("none", 0.2), (1,), 3), level, rtol=1e-6)
    assert_allclose(candidate(y, Smoother("repeated", 0.0), (4,), 8), [*y[-4:]] * 2, rtol=1e-6)
    level, slope = y[0], 0.0
    for value in y:
        miss = value - level - 0.9 * slope
        level, slope = level + 0.9 * slope + 0.8 * miss, 0.9 * slope + 0.8 * 0.25 * miss
    damped = level + slope * np.cumsum(0.9 ** np.arange(1, 4))
    assert_allclose(candidate(y, Smoother("none", 0.8, 0.25, 0.9), (1,), 3), damped, rtol=1e-6)


@pytest.mark.parametrize(
    ("far_rows", "blanked"),
    [([0], [0]), ([4, 30, 41], [4, 30, 41]), ([30, 31, 32], [30]), ([30, 37, 44], [30])],
)
def test_a_far_value_counts_once_it_persists_or_recurs(far_rows, blanked):
    values = np.arange(50.0) % 3
    values[far_rows] = 100
    assert np.isnan(without_spikes(values, (7, 7))).nonzero()[0].tolist() == blanked


def test_sparse_demand_has_no_spikes():
    assert not np.isnan(without_spikes(9.0 * (np.arange(99) % 31 == 25), (7, 7))).any()


def test_the_last_day_of_every_month_has_one_slot():
    days = pd.date_range("2023-01-01", "2024-12-31")
    slots = calendar_slots((days - pd.Timestamp(0)).days.to_numpy())
    assert_array_equal(slots[0] == 30, days.is_month_end)
    assert len(set(slots[1][(days.month == 12) & (days.day == 24)])) == 1


@pytest.mark.parametrize("seed", range(30))
def test_rows_after_the_origin_change_no_input(seed):
    rng = np.random.default_rng(seed)
    history, horizon = generate(rng)
    values = history.values.reshape(SERIES, -1)
    rows, step = values.shape[1], rng.choice([1.0, 7.0])
    origin, series = int(rng.random() ** 2 * (rows - horizon)), np.arange(SERIES)
    queries = Queries(
        0 * series, series, 0 * series + origin, np.tile(np.arange(1, horizon + 1), (SERIES, 1))
    )
    changed = np.where(np.arange(rows) > origin, rng.uniform(0, 50, values.shape), values)
    days, periods = np.tile(step * np.arange(rows), SERIES), history.periods
    before, after = (
        describe(History.from_rows(own.reshape(1, -1), history.starts, days, periods), queries)
        for own in (values, changed)
    )
    for name, own in before._asdict().items():
        assert_array_equal(own, getattr(after, name), err_msg=name)


def test_numpy_and_torch_give_the_same_rising_quantiles(batch):
    weights = QuantileNetwork().weights
    found = quantiles(weights, batch.inputs)
    tensors = {name: torch.tensor(value) for name, value in weights.items()}
    expected = quantiles(tensors, batch.apply(torch.tensor).inputs, torch)
    assert_allclose(found, expected, rtol=1e-3, atol=1e-2)
    assert (np.diff(found, axis=2) >= -1e-4).all()


def test_the_pinball_loss_written_out(batch):
    weights, some = initial_weights(), batch.apply(lambda part: part[:50])
    predicted = np.maximum(quantiles(weights, some.inputs), some.floor[..., None])
    miss = 4 * (np.asinh(some.truth[..., None] / 4) - np.asinh(predicted / 4))
    levels = np.array(LEVELS)
    losses = np.maximum(levels * miss, (levels - 1) * miss) * np.where(levels == 0.5, 3, 1)
    known = ~np.isnan(some.truth)
    expected = np.average(losses.mean(axis=2)[known], weights=some.weight[known])
    assert loss_of(weights, some) == pytest.approx(expected, rel=1e-4)


def test_the_shipped_network_is_small_and_beats_its_untrained_self(batch):
    assert WEIGHTS_FILE.stat().st_size < 2e6
    network = QuantileNetwork()
    assert loss_of(network.weights, batch) < 0.85 * loss_of(network.untrained().weights, batch)


def test_the_training_command_learns_and_follows_its_seed(batch, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_PANELS", 2)
    for name in "ab":
        command.main([str(tmp_path / name), "--steps", "12", "--seed", "3"])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert loss_of(load_file(tmp_path / "a"), batch) < loss_of(initial_weights(3), batch)


def test_fine_tuning_lowers_the_error_and_is_saved(saws, tmp_path):
    forecaster = Forecaster(ProSAR(), horizon=6).fit(saws[:, :120])
    plain = Forecaster(ProSAR(), horizon=6, adapt=False).fit(saws[:, :120])
    ours, without = (
        np.abs(f.predict().values / saws[:, 120:] - 1).mean() for f in (forecaster, plain)
    )
    assert ours < 0.7 * without
    assert list(plain.weights_) == ["network"]
    forecaster.save(tmp_path / "kept.npz")
    loaded = Forecaster.load(tmp_path / "kept.npz")
    assert_allclose(loaded.predict(saws[:, :120]).upper, forecaster.predict().upper, 1e-4)


def test_fine_tuning_that_hurts_on_the_held_out_rows_is_dropped(saws, monkeypatch):
    def spoiled(self, *_):
        bias = self.weights["shape.bias"] + 20 * np.eye(len(LEVELS) + 1, dtype="f")[0]
        return self.with_weights({**self.weights, "shape.bias": bias})

    monkeypatch.setattr(QuantileNetwork, "adapted", spoiled)
    assert Forecaster(horizon=6, adapt=True).fit(saws).weights_ == {"network": pytest.approx(1)}


def test_fine_tuning_sees_no_held_out_row_and_runs_on_another_device(saws, monkeypatch):
    monkeypatch.setattr(training, "_TUNING_ORIGINS", 200)
    monkeypatch.setattr(training, "_TUNING_STEPS", (3, 3))
    network, stop = QuantileNetwork(device="cpu"), np.full(40, 100)
    history = network.history(saws.reshape(1, -1), np.arange(41) * 126, None, (1,))
    expected = network.adapted(history, stop, 6).weights
    late = np.arange(40 * 126) % 126 >= 100
    changed = replace(history, values=np.where(late, -5.0, history.values))
    with simulated_device():
        found = replace(network, device="mps").adapted(changed, stop, 6).weights
    for name, value in expected.items():
        assert_allclose(found[name], value, atol=1e-5)
    assert not np.allclose(expected["lead.weight"], network.weights["lead.weight"])


def test_a_forecast_without_fine_tuning_imports_no_torch():
    program = (
        "import sys, numpy; from prosar_eval import Forecaster; "
        "Forecaster(horizon=3).fit(numpy.arange(40.0)).predict(); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_collections_model_forecasts_with_known_inputs(saws):
    model = ProSAR(steps=3).fit(saws[:, :30])
    price = np.random.default_rng(0).uniform(1, 2, 205)
    sales = np.where(np.arange(205) < 200, 50 - 20 * price, np.nan)
    table = pd.DataFrame({"y": sales, "price": price}, pd.date_range("2024-01-01", periods=205))
    forecast = Forecaster(model, horizon=5).fit(table).predict()
    assert model.kind_ == "collection"
    assert_allclose(forecast.values.ravel(), 50 - 20 * price[200:], atol=0.3)
