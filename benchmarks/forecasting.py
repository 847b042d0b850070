"""Forecast accuracy and speed: nine panels, two price markets and nine long-horizon settings.

    PROSAR_DATA=FOLDER python -m benchmarks.forecasting [PART ...]

FOLDER holds `panels/NAME.parquet` (id, time, y), `covariates/epf_NP.csv` and `epf_DE.csv`, and the
forecasting benchmarks. Each figure is kept in `--cache`, so a stopped run goes on where it was.
Chronos-2 needs the package chronos-forecasting, and downloads its weights. Use one thread.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import prosar_eval
from benchmarks.commands import time_commands, write_files
from benchmarks.harness import measure
from prosar_eval import Forecaster, read
from prosar_models.forecasting.pretrained import QuantileNetwork

# The horizon, and the lag of MASE.
PANELS = {
    "m4_hourly": (48, 24),
    "m3_monthly": (18, 12),
    "m3_quarterly": (8, 4),
    "m1_monthly": (18, 12),
    "tourism_quarterly": (8, 4),
    "tourism_yearly": (4, 1),
    "traffic_weekly": (8, 1),
    "ausgrid_weekly": (8, 1),
    "web_weekly": (8, 1),
}
# Published MASE: TiRex's by GIFT-Eval for M4 and by fev otherwise, and Chronos-2's by fev-bench.
TIREX = pd.Series([0.722, 0.831, 1.154, 1.060, 1.606], list(PANELS)[:5])
MARKETS = {"epf_NP": 0.850, "epf_DE": 0.604}
SETTINGS = [
    *((name, True) for name in ("ETTh1", "ETTh2", "ETTm1", "Electricity", "WTH")),
    *((name, False) for name in ("ETTh1", "ETTh2", "ETTm1", "WTH")),
]
DAY = 24
DAYS = 20


class Untrained:
    """The control's model: it supplies the same network, as it was before its training."""

    def quantile_network(self) -> QuantileNetwork:
        return QuantileNetwork().untrained()


VARIANTS: dict[str, dict[str, Any]] = {
    "prosar": {},
    "adapt=False": {"adapt": False},
    "untrained, adapt=False": {"model": Untrained(), "adapt": False},
}


@dataclass(frozen=True)
class Run:
    """Where figures are kept, and whether they are of the test rows or of those before them."""

    folder: Path
    split: str

    def kept(self, key: str, score: Callable[[str], Any]) -> Any:
        if not (path := self.folder / f"{key}, {self.split}.json").exists():
            path.write_text(json.dumps(score(self.split)))
        return json.loads(path.read_text())


def path_of(name: str) -> Path:
    return Path(os.environ["PROSAR_DATA"], name)


@cache
def panel(name: str, split: str) -> tuple[prosar_eval.Dataset, list[np.ndarray]]:
    """The rows before the scored ones, and each series with those rows."""
    table, horizon = pd.read_parquet(path_of(f"panels/{name}.parquet")), PANELS[name][0]

    def without_last(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows.groupby("id", observed=True).cumcount(ascending=False) >= horizon]

    table = without_last(table) if split == "validation" else table
    past, groups = read(without_last(table)), table.groupby("id", observed=True)["y"]
    return past, [groups.get_group(key).to_numpy() for key in past.ids or ()]


def naive_error(history: np.ndarray, season: int) -> float:
    changes = np.abs(history[season:] - history[:-season])
    return float(changes.mean()) if changes.any() else np.nan


def panel_scores(name: str, split: str, forecasts: np.ndarray) -> dict[str, float]:
    """Score (3, series, horizon): the lower ends, the medians and the upper ends."""
    (horizon, season), whole = PANELS[name], panel(name, split)[1]
    truth = np.array([y[-horizon:] for y in whole])
    units = np.array([naive_error(y[:-horizon], season) for y in whole])
    lower, median, upper = forecasts
    return {
        "mase": float(np.nanmean(np.abs(median - truth).mean(axis=1) / units)),
        "held": float(np.mean((lower <= truth) & (truth <= upper))),
    }


def score_panel(name: str, variant: str, split: str) -> dict[str, Any]:
    past, started = panel(name, split)[0], time.process_time()
    forecaster = Forecaster(horizon=PANELS[name][0], **VARIANTS[variant]).fit(past)
    forecast, seconds = forecaster.predict(), time.process_time() - started
    ours = np.stack([forecast.lower, forecast.values, forecast.upper])[..., 0]
    naive = panel_scores(name, split, np.stack([forecast.naive[..., 0]] * 3))["mase"]
    facts = {"naive": naive, "seconds": seconds, "weights": forecaster.weights_}
    return panel_scores(name, split, ours) | facts


@cache
def chronos() -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", use_kernels=False)


def score_chronos(name: str, split: str) -> dict[str, float]:
    """Chronos-2 on each series alone. Batches are of similar lengths, and loading is not timed."""
    horizon, pipeline = PANELS[name][0], chronos()
    series = [y[:-horizon].astype(np.float32) for y in panel(name, split)[1]]
    order, started = np.argsort([len(y) for y in series]), time.process_time()
    quantiles, _ = pipeline.predict_quantiles(
        [series[index] for index in order], horizon, [0.05, 0.5, 0.95], batch_size=64
    )
    seconds = time.process_time() - started
    found = np.concat([own.numpy() for own in quantiles])[order.argsort()]
    return panel_scores(name, split, np.moveaxis(found, 2, 0)) | {"seconds": seconds}


def score_market(name: str, variant: str, split: str) -> dict[str, float]:
    data = read(path_of(f"covariates/{name}.csv"))
    inputs = [column for column in data.columns or () if column != "OT"]
    data = data.select(["OT", *inputs])
    days = DAYS if split == "test" else 3 * DAYS
    prices = data.values[0, : None if split == "test" else -DAYS * DAY, 0]
    first = len(prices) - days * DAY
    forecaster = Forecaster(horizon=DAY, targets=["OT"], known=inputs, **VARIANTS[variant])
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


def score_setting(name: str, univariate: bool, split: Any) -> dict[str, float]:
    source = prosar_eval.load(name, univariate=univariate)
    problem = prosar_eval.forecasting_problem(source, univariate=univariate)
    methods = ["prosar", "untrained"]
    results = prosar_eval.evaluate_forecasting(problem, None, methods=methods, split=split)
    results += prosar_eval.forecasting_baselines(problem, split=split)
    table = pd.DataFrame(results).groupby(["method", "metric"])["value"].mean()
    return {" ".join(key): value for key, value in table.items()}


def panels(run: Run) -> pd.DataFrame:
    rows = {}
    for name in PANELS:
        found = {v: run.kept(f"{name} {v}", partial(score_panel, name, v)) for v in VARIANTS}
        if find_spec("chronos"):
            found["Chronos-2"] = run.kept(f"{name} Chronos-2", partial(score_chronos, name))
        rows[name] = {variant: figures["mase"] for variant, figures in found.items()}
        rows[name] |= {"seasonal-naive": found["prosar"]["naive"], "held": found["prosar"]["held"]}
    table = pd.DataFrame(rows).T
    if run.split == "test":
        table.insert(table.shape[1] - 1, "TiRex (published)", TIREX)
        ratios = table.drop(columns="held").loc[TIREX.index].div(TIREX, axis=0)
        table.loc["geometric mean of the first five over TiRex"] = np.exp(np.log(ratios).mean())
    return table


def prices(run: Run) -> pd.DataFrame:
    rows = {}
    for name, published in MARKETS.items():
        variants = ("prosar", "untrained, adapt=False")
        found = {v: run.kept(f"{name} {v}", partial(score_market, name, v)) for v in variants}
        rows[name] = {variant: figures["mase"] for variant, figures in found.items()}
        rows[name]["seasonal-naive"] = found["prosar"]["naive"]
        if run.split == "test":
            rows[name]["Chronos-2 (published)"] = published
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table


def long(run: Run) -> pd.DataFrame:
    rows = {}
    for name, univariate in SETTINGS:
        key = f"{name} {'univariate' if univariate else 'multivariate'}"
        rows[key] = run.kept(key, partial(score_setting, name, univariate))
    shown = ["prosar mse", "prosar mae", "untrained mse", "linear mse", "seasonal-naive mse"]
    table = pd.DataFrame(rows).T[shown]
    for setting in ("univariate", "multivariate"):
        table.loc[f"mean, {setting}"] = table.filter(like=f" {setting}", axis=0).mean()
    return table


def speed(run: Run, name: str = "m3_monthly") -> pd.DataFrame:
    """CPU seconds, ours with the backtest. Nothing here comes from the cache."""
    seconds = {v: score_panel(name, v, run.split)["seconds"] for v in ("prosar", "adapt=False")}
    seconds["Chronos-2"] = score_chronos(name, run.split)["seconds"]
    table = pd.DataFrame({"CPU seconds": seconds})
    return table.assign(**{"times faster": seconds["Chronos-2"] / table["CPU seconds"]})


def growth(_: Run) -> pd.DataFrame:
    """Seconds and added memory for many monthly series of 100 rows, from a DataFrame."""
    rows, months = {}, pd.date_range("2010", periods=100, freq="MS")
    for count in (10_000, 100_000):
        values = 100 + np.random.default_rng(0).normal(size=(count, 100)).cumsum(axis=1)
        ids = np.arange(count).repeat(100)
        table = pd.DataFrame({"id": ids, "time": np.tile(months, count), "y": values.ravel()})
        timing = measure(lambda t=table: Forecaster(horizon=12).fit(t).predict(), budget=0)
        rows[f"{count:,} series"] = {"seconds": timing.seconds, "MB": timing.peak_mb}
    return pd.DataFrame(rows).T


def commands(_: Run) -> pd.DataFrame:
    """Seconds for the whole command, beside a bare import of torch or `prosar data inspect`."""
    rows = {}
    for count, peer in ((40, "import torch"), (500_000, "data inspect")):
        with tempfile.TemporaryDirectory() as name:
            write_files(folder := Path(name), count)
            ours = time_commands(folder, "forecast plant.csv --horizon 12 --out next.csv")
            if peer == "import torch":
                theirs = time_commands(folder, "", program=("-c", peer))
            else:
                theirs = time_commands(folder, f"{peer} plant.csv")
        figures = {"seconds": ours.seconds, "ratio": ours.seconds / theirs.seconds}
        rows[f"{count:,} rows, over {peer}"] = figures
    return pd.DataFrame(rows).T


def main() -> None:
    parts = {part.__name__: part for part in (panels, prices, long, speed, growth, commands)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--cache", type=Path, default=Path("runs/forecasting"))
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    Forecaster(adapt=True).fit(np.sin(np.arange(200.0)))  # imports torch and loads the kernels
    for name in arguments.parts or parts:
        table = parts[name](Run(arguments.cache, arguments.split))
        print(f"\n| {name} | {' | '.join(table)} |\n|---{'|---:' * table.shape[1]}|")
        for label, row in table.iterrows():
            cells = ("" if np.isnan(value) else f"{value:.3f}" for value in row)
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
