"""A saved forecaster. Every key of the format is written out here."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from prosar_eval.tasks.archive import decode_tree, encode_tree, read_archive, write_archive
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.backtest import Backtest
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.columns import Columns
from prosar_eval.tasks.forecasting.correction import Correction
from prosar_eval.tasks.forecasting.distributions import normal_scores
from prosar_eval.tasks.forecasting.fit import Fit
from prosar_eval.tasks.forecasting.forecast import Forecast
from prosar_eval.tasks.forecasting.linear import CycleModel, LinearModel
from prosar_eval.tasks.forecasting.members import Parameters
from prosar_eval.tasks.forecasting.scales import Scales
from prosar_eval.tasks.forecasting.validation import Combination

FORMAT = 2
OPTIONS = ("horizon", "coverage", "targets", "known", "quantiles", "adapt")

# The keys that are stored for each part, and for now its attributes of the same names.
_FIT = ("horizon", "coverage", "quantiles", "ids", "frequency", "rows", "last_values")
_COLUMNS = ("targets", "others", "known", "inputs", "order", "required")
_CLOCK = ("step", "opened", "spare", "periods")
_SCALES = ("mean", "spread")
_CYCLES = ("frequencies", "coefficients", "maps", "shares", "usual_drift")
_CORRECTION = ("frequencies", "weights")
_COMBINATION = ("median_weights", "mean_weights", "widening", "gap_limit")
_SCORES = ("targets", "ids", "sums", "covered", "naive", "spread", "origins", "leads", "period")
_LATEST = ("values", "lower", "upper", "mean", "std", "naive", "series", "notes")

type Tree = dict[str, Any]


@dataclass(frozen=True)
class Saved:
    """`latest` is the forecast of the fitted data, or why there is none."""

    options: dict[str, Any]
    fit: Fit
    backtest: Backtest
    backtest_rows: int
    latest: Forecast | str


def write(path: str | PathLike[str], saved: Saved) -> None:
    fit, parameters, latest = saved.fit, saved.fit.parameters, saved.latest
    linear, correction = parameters.linear, parameters.correction
    tree = {
        "options": {name: np.array(value).tolist() for name, value in saved.options.items()},
        "fit": _take(fit, _FIT),
        "columns": _take(fit.columns, _COLUMNS),
        "clock": _take(fit.clock, _CLOCK),
        "scales": _take(parameters.scales, _SCALES),
        "codes": parameters.codes,
        "slopes": parameters.slopes,
        "regression": linear and [_take(part, _CYCLES) for part in linear.parts],
        "correction": correction and _take(correction, _CORRECTION),
        "adapted_weights": parameters.adapted_weights and dict(parameters.adapted_weights),
        "combination": _take(fit.combination, _COMBINATION),
        "correlation": fit.correlation,
        "scores": _take(saved.backtest, _SCORES),
        "backtest_forecasts": saved.backtest.forecasts,
        "backtest_rows": saved.backtest_rows,
        "latest": latest if isinstance(latest, str) else _latest_tree(latest),
    }
    arrays: dict[str, Array] = {}
    write_archive(path, {"format": FORMAT, "forecaster": encode_tree(tree, arrays)}, **arrays)


def read(path: str | PathLike[str]) -> Saved:
    with read_archive(path, "forecaster", FORMAT) as (header, arrays):
        tree = decode_tree(header["forecaster"], arrays)
        tree = _from_format_1(tree) if header["format"] == 1 else tree
        regression, correction = tree["regression"], tree["correction"]
        parameters = Parameters(
            scales=Scales(**tree["scales"]),
            codes=tree["codes"],
            slopes=tree["slopes"],
            linear=regression and LinearModel(tuple(CycleModel(**part) for part in regression)),
            correction=correction and Correction(**correction),
            adapted_weights=tree["adapted_weights"],
        )
        fit = Fit(
            **tree["fit"],
            columns=Columns(**tree["columns"]),
            clock=Clock(**tree["clock"]),
            parameters=parameters,
            combination=Combination(**tree["combination"]),
            correlation=tree["correlation"],
        )
        forecasts, latest = tree["backtest_forecasts"], tree["latest"]
        backtest = Backtest(**tree["scores"], correlation=fit.correlation, forecasts=forecasts)
        latest = latest if isinstance(latest, str) else _latest(latest, fit)
        return Saved(tree["options"], fit, backtest, tree["backtest_rows"], latest)


def _take(part: object, keys: tuple[str, ...]) -> Tree:
    return {key: getattr(part, key) for key in keys}


def _latest_tree(forecast: Forecast) -> Tree:
    times = pd.DataFrame({"time": forecast.times[0].append(list(forecast.times[1:]))})
    return _take(forecast, _LATEST) | {"times": times, "quantiles": [*forecast.quantiles.values()]}


def _latest(tree: Tree, fit: Fit) -> Forecast:
    times = pd.Index(tree["times"]["time"].array)
    return Forecast(
        **{key: tree[key] for key in _LATEST},
        times=tuple(times[at : at + fit.horizon] for at in range(0, len(times), fit.horizon)),
        columns=fit.columns.targets,
        ids=fit.ids,
        quantiles=dict(zip(fit.quantiles, tree["quantiles"], strict=True)),
        coverage=fit.coverage,
        correlation=fit.correlation,
    )


def _from_format_1(old: Tree) -> Tree:
    """Keep the options, the scores, the latest forecast and the known inputs' effects.

    Format 1's other members are dropped, so new data is forecast by the network alone.
    """
    (fit, scores, rows), latest = old["fitted"], old["next"]
    targets, coverage = len(fit["columns"]["targets"]), float(np.ptp(fit["bounds"]))
    if not isinstance(latest, str):
        times = pd.Index(latest["times"].ravel())
        if latest["zone"]:
            times = pd.to_datetime(times, utc=True).tz_convert(latest["zone"])
        count = len(latest["values"])
        series = pd.DataFrame({"series": fit["ids"] or range(count)})
        latest |= {
            "std": (latest["upper"] - latest["lower"]) / np.ptp(normal_scores(fit["bounds"])),
            "times": pd.DataFrame({"time": times}),
            "quantiles": [values for _, values in latest["quantiles"]],
            "notes": (),
            "series": series if fit["ids"] or count > 1 else series[[]],
        }
    fit |= {"coverage": coverage, "last_values": np.empty(0)}
    alone = Combination.network_alone(targets, fit["horizon"] + fit["clock"]["spare"])
    return {
        "options": {name: value for name, value in old["options"].items() if name != "model"},
        "fit": {key: fit[key] for key in _FIT},
        "columns": fit["columns"],
        "clock": fit["clock"],
        "scales": {key: fit["scales"][key] for key in _SCALES},
        "codes": fit["codes"],
        "slopes": fit["parameters"]["slopes"],
        "regression": None,
        "correction": None,
        "adapted_weights": None,
        "combination": _take(alone, _COMBINATION),
        "correlation": np.ones(targets),
        "scores": scores,
        "backtest_forecasts": None,
        "backtest_rows": rows,
        "latest": latest,
    }
