import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("own_runs")


def test_anomalies_finds_a_planted_fault(ok, make_plant):
    table = make_plant().assign(is_anomaly=0)
    table.loc[400:409, ["flow", "is_anomaly"]] = [1400, 1]
    table.to_csv("today.csv", index=False)
    printed = ok("anomalies", "runs/plant", "today.csv", "--out", "s.csv", "--intervals", "top.csv")
    assert float(printed.partition("roc_auc ")[2][:5]) > 0.9
    assert len(pd.read_csv("s.csv").score.dropna()) == 600
    peak = pd.read_csv("top.csv", parse_dates=["peak"]).peak[0]
    assert table.date[400] <= peak <= table.date[430]
