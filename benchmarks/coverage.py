"""How often the forecaster's 90% intervals hold the truth on the benchmarks' test rows."""

import numpy as np

from prosar_eval import Forecaster, forecasting_problem, load
from prosar_models import ProSAR

HORIZON = 24
ORIGINS = 120


def coverage(name: str) -> float:
    source = load(name)
    _, start, stop = forecasting_problem(source).ends[:, 0]
    data = source.train
    forecaster = Forecaster(ProSAR(), horizon=HORIZON).fit(data.rows(0, start))
    held = []
    for origin in np.linspace(start, stop - HORIZON, ORIGINS, dtype=int):
        forecast = forecaster.predict(data.rows(origin - 2000, origin))
        truth = data.values[:, origin : origin + HORIZON]
        held.append((forecast.lower <= truth) & (truth <= forecast.upper))
    return float(np.mean(held))


if __name__ == "__main__":
    for name in ("ETTh1", "WTH"):
        print(f"{name}: {coverage(name):.1%}", flush=True)
