from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("own_runs")


def test_forecast_continues_the_file_in_its_units(ok, make_plant):
    printed = ok("forecast", "runs/plant", "plant.csv", "--horizon", 12, "--out", "next.csv")
    assert all(word in printed for word in ("last 120 rows", "linear", "last-value"))
    table, truth = pd.read_csv("next.csv", parse_dates=["time"]), make_plant(612)[600:]
    assert table.time.tolist() == truth.date.tolist()
    np.testing.assert_allclose(table.flow, truth.flow, atol=8)
    np.testing.assert_allclose(table.drift, truth.drift, atol=0.1)
    assert ((table.flow_lower < table.flow) & (table.flow < table.flow_upper)).all()


def test_tomorrows_file_is_forecast_by_the_kept_forecaster(ok, make_plant):
    command = ["forecast", "runs/plant", "--target", "flow", "--quantiles", "0.1,0.9", "--out"]
    assert "kept" not in ok(*command, "today.csv", "plant.csv")
    make_plant(624).to_csv("later.csv", index=False)
    assert "Using the forecaster kept" in ok(*command, "tomorrow.csv", "later.csv")
    table, truth = pd.read_csv("tomorrow.csv", parse_dates=["time"]), make_plant(648)[624:]
    assert list(table) == ["time", "flow", "flow_lower", "flow_upper", "flow_q0.1", "flow_q0.9"]
    assert table.time.tolist() == truth.date.tolist()
    np.testing.assert_allclose(table.flow, truth.flow, atol=8)
    assert "kept" not in ok(*command, "again.csv", "later.csv", "--refit")


def test_future_rows_set_the_horizon_the_targets_and_the_known_inputs(prosar, ok):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=207)})
    table = table.assign(price=rng.uniform(1, 2, 207), offer=rng.choice(["", "", "half"], 207))
    truth = 90 - 20 * table.price + 30 * (table.offer == "half")
    table.assign(sales=truth[:200] + rng.normal(0, 0.1, 200)).to_csv("shop.csv", index=False)
    printed = ok("forecast", "shop.csv", "--steps", 1, "--out", "next.csv")
    assert "sales given price, offer" in printed
    assert all(word in printed for word in ("seasonal-naive", "mase", "coverage"))
    np.testing.assert_allclose(pd.read_csv("next.csv").sales, truth[200:], atol=1)
    refused = prosar(
        "forecast", "shop.csv", "--steps", 1, "--target", "sales", "--horizon", 8, "--out", "a.csv"
    )
    assert "'price' has no value for 2024-07-26" in refused.err
    ok("viz", "forecast", "--out", "shop.svg")
    drawn = Path("shop.svg").read_text()
    assert ("sales" in drawn, "seasonal naive" in drawn, "price" in drawn) == (True, True, False)
