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
    suffixes = ["", "_lower", "_upper", "_q0.1", "_q0.9", "_mean"]
    assert list(table) == ["time", *(f"flow{suffix}" for suffix in suffixes)]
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


def test_a_planner_gets_the_total_the_backtest_and_a_verdict_for_each_target(ok):
    rng, weeks = np.random.default_rng(0), pd.date_range("2023-01-02", periods=80, freq="W-MON")
    table = pd.DataFrame({"store": np.repeat([7, 12], 80), "date": np.tile(weeks, 2)})
    table = table.assign(sales=rng.normal(500, 20, 160), visits=rng.normal(90, 5, 160))
    table.to_csv("stores.csv", index=False)
    options = ["--horizon", 4, "--total", "--no-adapt", "--backtest", "past.csv"]
    printed = " ".join(ok("forecast", "stores.csv", *options, "--out", "next.csv").split())
    for words in ("sales: prosar", "visits: prosar", "13 cutoffs between 2024-03-18", "wape bias"):
        assert words in printed
    rows = pd.read_csv("next.csv").set_index(["series", "time"])
    np.testing.assert_allclose(rows.sales["total"], rows.sales_mean["7"] + rows.sales_mean["12"])
    past = pd.read_csv("past.csv", parse_dates=["time"]).query("target == 'sales'")
    joined = past.merge(table, left_on=["series", "time"], right_on=["store", "date"])
    assert len(joined) == 2 * 13 * 4
    np.testing.assert_allclose(joined.truth, joined.sales)
