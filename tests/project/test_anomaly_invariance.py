"""How a table is written down does not change its alarms."""

import numpy as np
import pandas as pd
import pytest

from prosar_eval import AnomalyDetector
from prosar_models import ProSAR

ROWS = 500
NAMES = {"a": "zulu", "b": "mike", "c": "alpha"}
REWRITTEN = {
    "units": lambda table: table.assign(flow=table.flow * 1e-7, heat=table.heat * 3600),
    "offset": lambda table: table.assign(flow=table.flow + 1e9, heat=table.heat - 273.15),
    "row order": lambda table: table.sample(frac=1, random_state=0),
    "column order": lambda table: table[table.columns[::-1]],
    "series names": lambda table: table.assign(id=table.id.map(NAMES)).sort_values(["id", "date"]),
}


def answer(table):
    frame = AnomalyDetector(ProSAR()).fit(table).assess(table).to_frame()
    frame["id"] = frame.id.replace({new: old for old, new in NAMES.items()})
    return frame.set_index(["id", "time"]).sort_index()


@pytest.fixture(scope="module", params=[0, 1])
def fleet(request):
    rng, parts = np.random.default_rng(request.param), []
    for name, size in zip(NAMES, (1, 3, 20), strict=True):
        flow = np.sin(np.arange(ROWS) * np.pi / 12) + rng.normal(0, 0.1, ROWS)
        flow[(start := rng.integers(50, 450)) : start + 8] += 2
        dates = pd.date_range("2024-01-01", periods=ROWS, freq="h")
        heat = rng.normal(size=ROWS)
        parts.append(pd.DataFrame({"id": name, "date": dates, "flow": size * flow, "heat": heat}))
    table = pd.concat(parts)
    return table, answer(table)


@pytest.mark.parametrize("change", REWRITTEN)
def test_the_answer_stays(fleet, change):
    table, plain = fleet
    changed = answer(REWRITTEN[change](table))
    assert plain.alarm.sum() >= 24
    assert (changed.alarm != plain.alarm).mean() < 0.005
    assert (changed.score - plain.score).abs().mean() < 0.05 * plain.score.mean()
