from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("own_runs")


def test_the_daily_cycle_is_listed_by_its_dates_and_drawn(ok):
    assert "24 steps long" in ok("motifs", "runs/plant", "plant.csv", "--out", "m.csv")
    found = pd.read_csv("m.csv", parse_dates=["start", "end"]).query("motif == 0")
    assert list(found) == ["motif", "series", "start", "end", "distance"]
    assert (found.end - found.start == pd.Timedelta("23h")).all()
    ok("viz", "motifs", "runs/plant", "--out", "m.svg")
    assert f"{len(found)} times" in Path("m.svg").read_text()


def test_noise_has_no_motif(ok, make_plant):
    flow, drift = np.random.default_rng(0).normal(size=(2, 600))
    make_plant().assign(flow=flow, drift=drift).to_csv("noise.csv", index=False)
    assert "No shape recurs" in ok("motifs", "runs/plant", "noise.csv", "--out", "m.csv")
    assert pd.read_csv("m.csv").empty
    ok("viz", "motifs", "runs/plant", "--file", "noise.csv")
