"""Forecast accuracy on five panels, two price markets and the nine long-horizon settings.

    PROSAR_DATA=FOLDER python -m benchmarks.forecasting [panels] [prices] [long] [speed]

FOLDER holds `panels/NAME.parquet` (id, time, y), `covariates/epf_NP.csv` and `epf_DE.csv`, and the
forecasting benchmarks. Each figure is kept in `--cache`, so a stopped run goes on where it was.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import prosar_eval
from prosar_eval import Forecaster, before_backtest, read
from prosar_models import ProSAR

# Horizon, season, and the MASE published for TiRex (GIFT-Eval for M4, fev for the others).
PANELS = {
    "m4_hourly": (48, 24, 0.722),
    "m3_monthly": (18, 12, 0.831),
    "m3_quarterly": (8, 4, 1.154),
    "m1_monthly": (18, 12, 1.060),
    "tourism_quarterly": (8, 4, 1.606),
}
MARKETS = {"epf_NP": 0.850, "epf_DE": 0.604}  # Chronos-2's MASE, published by fev-bench
SETTINGS = [
    *((name, True) for name in ("ETTh1", "ETTh2", "ETTm1", "Electricity", "WTH")),
    *((name, False) for name in ("ETTh1", "ETTh2", "ETTm1", "WTH")),
]
VARIANTS: dict[str, dict[str, Any]] = {
    "prosar": {},
    "no pretraining": {},
    "no gradient step": {"steps": 1, "settings": {"train.learning_rate": 1e-12}},
}
DAY, DAYS = 24, 20
_pretrained: dict[str, Any] = {}
Kept = Callable[[str, Callable[[], Any]], Any]


def path_of(name: str) -> Path:
    return Path(os.environ["PROSAR_DATA"], name)


@cache
def panel(name: str) -> tuple[prosar_eval.Dataset, list[np.ndarray]]:
    """The rows before the test, and each whole series."""
    table = pd.read_parquet(path_of(f"panels/{name}.parquet"))
    groups = table.groupby("id", observed=True)
    past = read(table[groups.cumcount(ascending=False) >= PANELS[name][0]])
    return past, [groups.get_group(key)["y"].to_numpy() for key in past.ids or ()]


def naive_error(history: np.ndarray, season: int) -> float:
    return float(np.abs(history[season:] - history[:-season]).mean())


def score_panel(name: str, variant: str) -> dict[str, Any]:
    (horizon, season, _), (past, whole) = PANELS[name], panel(name)
    started, model = time.process_time(), ProSAR(**VARIANTS[variant])
    if variant == "no pretraining":
        model = (_pretrained.get(name) or model.fit(before_backtest(past))).untrained()
    forecaster = Forecaster(model, horizon=horizon).fit(past)
    forecast, seconds = forecaster.predict(), time.process_time() - started
    if variant == "prosar":
        _pretrained[name] = forecaster.model_
    truth = np.array([y[-horizon:] for y in whole])[..., None]
    units = np.array([naive_error(y[:-horizon], season) for y in whole])[:, None, None]
    held = ((forecast.lower <= truth) & (truth <= forecast.upper)).mean(axis=(1, 2))
    by_size = held[np.argsort([np.abs(y[:-horizon]).mean() for y in whole])]
    quarter = len(held) // 4
    return {
        "mase": float(np.mean(np.abs(forecast.values - truth) / units)),
        "naive": float(np.mean(np.abs(forecast.naive - truth) / units)),
        "backtest": forecaster.backtest_["prosar"].mase,
        "held": [float(part.mean()) for part in (held, by_size[:quarter], by_size[-quarter:])],
        "seconds": seconds,
    }


def score_market(name: str, variant: str) -> dict[str, float]:
    data = read(path_of(f"covariates/{name}.csv"))
    inputs = [column for column in data.columns or () if column != "OT"]
    data = data.select(["OT", *inputs])
    prices = data.values[0, :, 0]
    first = len(prices) - DAYS * DAY
    model = ProSAR(**VARIANTS[variant])
    forecaster = Forecaster(model, horizon=DAY, targets=["OT"], known=inputs)
    forecaster.fit(data.rows(0, first))
    errors = []
    for origin in range(first, len(prices), DAY):
        given = data.rows(origin - 200 * DAY, origin + DAY)
        values = given.values.copy()
        values[:, -DAY:, 0] = np.nan
        forecast = forecaster.predict(replace(given, values=values))
        both = np.stack([forecast.values, forecast.naive])[:, 0, :, 0]
        error = np.abs(both - prices[origin : origin + DAY]).mean(axis=1)
        errors.append(error / naive_error(prices[:origin], DAY))
    return dict(zip(("mase", "naive"), np.mean(errors, axis=0).tolist(), strict=True))


def score_setting(name: str, univariate: bool) -> dict[str, float]:
    problem = prosar_eval.forecasting_problem(prosar_eval.load(name), univariate=univariate)
    model = ProSAR(covariates=problem.covariates).fit(problem.train, validation=problem.validation)
    results = prosar_eval.evaluate_forecasting(problem, model, methods=["prosar"])
    results += prosar_eval.forecasting_baselines(problem)
    table = pd.DataFrame(results).groupby(["method", "metric"])["value"].mean()
    return {" ".join(key): value for key, value in table.items()}


def autoets_seconds(name: str) -> float:
    """CPU seconds for the same forecasts and intervals."""
    from statsforecast.models import AutoETS

    (horizon, season, _), started = PANELS[name], time.process_time()
    for y in panel(name)[1]:
        AutoETS(season).forecast(y[:-horizon], horizon, level=[90])
    return time.process_time() - started


def panels(kept: Kept) -> pd.DataFrame:
    rows = {}
    for name, (*_, published) in PANELS.items():
        found = {v: kept(f"{name} {v}", partial(score_panel, name, v)) for v in VARIANTS}
        ours = found["prosar"]
        rows[name] = {variant: figures["mase"] for variant, figures in found.items()}
        rows[name] |= {"seasonal-naive": ours["naive"], "TiRex (published)": published}
        rows[name] |= dict(zip(("held", "smallest", "largest"), ours["held"], strict=True))
    table = pd.DataFrame(rows).T
    ratios = table.iloc[:, :-3].div(table["TiRex (published)"], axis=0)
    table.loc["geometric mean over TiRex"] = np.exp(np.log(ratios).mean())
    return table


def prices(kept: Kept) -> pd.DataFrame:
    rows = {}
    for name, published in MARKETS.items():
        variants = ("prosar", "no gradient step")
        found = {v: kept(f"{name} {v}", partial(score_market, name, v)) for v in variants}
        rows[name] = {variant: figures["mase"] for variant, figures in found.items()}
        rows[name] |= {
            "seasonal-naive": found["prosar"]["naive"],
            "Chronos-2 (published)": published,
        }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table


def long(kept: Kept) -> pd.DataFrame:
    rows = {}
    for name, univariate in SETTINGS:
        key = f"{name} {'univariate' if univariate else 'multivariate'}"
        rows[key] = kept(key, partial(score_setting, name, univariate))
    table = pd.DataFrame(rows).T[["prosar mse", "prosar mae", "linear mse", "seasonal-naive mse"]]
    for setting in ("univariate", "multivariate"):
        table.loc[f"mean, {setting}"] = table.filter(like=f" {setting}", axis=0).mean()
    return table


def speed(kept: Kept, name: str = "m3_monthly") -> pd.DataFrame:
    ours = kept(f"{name} prosar", partial(score_panel, name, "prosar"))["seconds"]
    theirs = kept(f"{name} AutoETS", partial(autoets_seconds, name))
    return pd.DataFrame(
        {"prosar": ours, "AutoETS": theirs, "ratio": theirs / ours}, ["CPU seconds"]
    )


def main() -> None:
    parts = {part.__name__: part for part in (panels, prices, long, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--cache", type=Path, default=Path("runs/forecasting"))
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    def kept(key: str, measure: Callable[[], Any]) -> Any:
        if not (path := arguments.cache / f"{key}.json").exists():
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())

    ProSAR(steps=1).fit(np.sin(np.arange(200.0))[None, :, None])  # compiles the DTW kernels
    for name in arguments.parts or parts:
        table = parts[name](kept)
        print(f"\n| {name} | {' | '.join(table)} |\n|---{'|---:' * table.shape[1]}|")
        for label, row in table.iterrows():
            cells = ("" if np.isnan(value) else f"{value:.3f}" for value in row)
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
