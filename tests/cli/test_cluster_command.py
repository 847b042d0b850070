from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("own_runs")


def test_cluster_groups_series_and_names_exemplars(prosar, ok):
    command = ["cluster", "runs/gestures", "gestures.csv", "--out", "groups.csv"]
    assert "24 series form 2 clusters" in ok(*command)
    table = pd.read_csv("groups.csv")
    assert list(table) == ["series", "cluster", "exemplar"]
    assert table.cluster.tolist() in ([0, 1] * 12, [1, 0] * 12)
    assert sorted(table.cluster[table.exemplar]) == [0, 1]
    assert "kept" in ok(*command)
    assert prosar(*command, "--clusters", 25).refused("24 series", "too few")
    ok("viz", "clusters", "runs/gestures", "--out", "groups.svg")
    assert table.series[table.exemplar].iloc[0] in Path("groups.svg").read_text(encoding="utf-8")


def test_cluster_tells_mornings_from_evenings(ok):
    options = ["--window", 12, "--clusters", 2]
    ok("cluster", "runs/plant", "plant.csv", *options, "--out", "halves.csv")
    table = pd.read_csv("halves.csv")
    assert table.loc[1, ["start", "end"]].tolist() == ["2024-01-01 12:00:00", "2024-01-01 23:00:00"]
    assert table.cluster.tolist() in ([0, 1] * 25, [1, 0] * 25)
    ok("viz", "clusters", "runs/plant", *options, "--out", "halves.svg")
    assert "Jan" in Path("halves.svg").read_text(encoding="utf-8")
