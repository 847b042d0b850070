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
