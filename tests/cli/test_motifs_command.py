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


def test_length_bounds_occurrences_and_unequal_ones_are_drawn(ok, prosar):
    x = np.random.default_rng(0).normal(0, 0.2, 4000)
    for turn, length in enumerate(range(52, 76, 3)):
        x[200 + 450 * turn + turn**3 % 90 :][:length] += np.sin(np.linspace(0, 6 * np.pi, length))
    pd.DataFrame({"y": x}).to_csv("bursts.csv", index=False)
    ok("motifs", "bursts.csv", "--length", "40:80", "--out", "m.csv")
    found = pd.read_csv("m.csv")
    steps = found.end - found.start + 1
    assert (len(found), steps.between(40, 80).all(), steps.nunique() > 1) == (8, True, True)
    ok("viz", "motifs", "runs/bursts", "--out", "m.svg")
    assert "8 times" in Path("m.svg").read_text()
    assert prosar("motifs", "bursts.csv", "--length", "40", "--out", "m.csv").refused("MIN:MAX")
