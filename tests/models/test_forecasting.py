import numpy as np
import pandas as pd
import pytest
import torch

from prosar_eval import Forecaster, before_backtest, read
from prosar_models import ProSAR
from prosar_models.forecasting.adaptation import QuantileNetwork
from prosar_models.forecasting.network import LEVELS, normalise, pinball


@pytest.fixture(scope="module")
def saws():
    """Series of many sizes that climb and, at a height that only a nonlinear rule sees, drop."""
    rng = np.random.default_rng(0)
    periods = rng.integers(7, 16, (40, 1))
    shapes = (np.arange(126) + rng.integers(0, 16, (40, 1))) % periods / periods
    return (np.logspace(0, 2, 40)[:, None] * (1 + shapes + rng.normal(0, 0.01, (40, 126))))[
        ..., None
    ]


@pytest.fixture(scope="module")
def pretrained(saws):
    return ProSAR(steps=80, settings={"data.kind": "stream"}).fit(
        before_backtest(read(saws[:, :120]))
    )


def test_the_pinball_loss_written_out():
    quantiles, truth = torch.tensor([[[1.0, 0], [2, 0], [4, 0]]]), torch.tensor([[3, torch.nan]])
    expected = LEVELS[0] * 2 + LEVELS[1] * 1 + (1 - LEVELS[2]) * 1
    assert pinball(quantiles, truth, torch.tensor([[2.0]])) == pytest.approx(2 * expected)


def test_windows_lose_their_level_and_scale():
    window = torch.tensor([[torch.nan, 1, 3, 2, torch.nan]])
    scaled, last, spread = normalise(1000 * window + 7)
    torch.testing.assert_close(scaled, normalise(window)[0])
    assert (last.item(), spread.item()) == pytest.approx((2007, 1000 * np.std([1, 3, 2])))


def test_learning_lowers_the_error_and_is_saved(saws, pretrained, tmp_path):
    forecaster = Forecaster(pretrained, horizon=6).fit(saws[:, :120])
    plain = Forecaster(object(), horizon=6).fit(saws[:, :120])
    ours, without = (
        np.abs(f.predict().values / saws[:, 120:] - 1).mean() for f in (forecaster, plain)
    )
    assert ours < 0.7 * without
    forecaster.save(tmp_path / "kept.npz")
    loaded = Forecaster.load(tmp_path / "kept.npz", pretrained)
    np.testing.assert_allclose(
        loaded.predict(saws[:, :120]).upper, forecaster.predict().upper, 1e-4
    )
    with pytest.raises(ValueError, match="another model"):
        Forecaster.load(tmp_path / "kept.npz", object())


def test_weights_that_saw_the_last_rows_stay_out_of_the_backtest(saws, pretrained, monkeypatch):
    calls, adapt = [], QuantileNetwork.adapt

    def watched(self, draw, windows, **options):
        calls.append("on" if options["start"] else options["pretrained"])
        return adapt(
            QuantileNetwork(self.pretrained, 1, 1e-3, 0, self.device), draw, windows, **options
        )

    monkeypatch.setattr(QuantileNetwork, "adapt", watched)
    for rows in (120, 90):
        Forecaster(pretrained, horizon=6).fit(saws[:, :rows])
    assert calls == [True, "on", False, True]


def test_a_collections_model_forecasts_with_known_inputs(saws):
    model = ProSAR(steps=3).fit(saws[:, :30])
    price = np.random.default_rng(0).uniform(1, 2, 205)
    sales = np.where(np.arange(205) < 200, 50 - 20 * price, np.nan)
    table = pd.DataFrame({"y": sales, "price": price}, pd.date_range("2024-01-01", periods=205))
    forecast = Forecaster(model, horizon=5).fit(table).predict()
    assert model.kind_ == "collection"
    np.testing.assert_allclose(forecast.values.ravel(), 50 - 20 * price[200:], atol=0.3)
