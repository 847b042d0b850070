"""The summary of a forecaster's backtest that `prosar forecast` prints."""

import math
from collections.abc import Iterator

import pandas as pd

from prosar_cli.output.terminal import Table
from prosar_eval import Forecaster
from prosar_eval.tasks.forecasting.backtest import Backtest

_TARGETS_SHOWN = 8
_CLEAR_DIFFERENCE = 0.02  # errors within this share of each other are called level
_FORMATS = {"mase": ".3f", "wape": ".1%", "bias": "+.1%", "coverage": ".0%"}


def backtest_table(forecaster: Forecaster, *, of_other_file: bool) -> Table:
    """A row for each target and method, and a verdict for each target."""
    scores, shown = forecaster.scores_, forecaster.targets_[:_TARGETS_SHOWN]
    figures, rows, notes = scores.by_target(), [], []
    for target in (name for name in shown if name in figures.index):
        own = pd.DataFrame(figures.loc[target])
        rows += [[target, str(method), *_cells(row)] for method, row in own.iterrows()]
        notes.append(f"{target}: {_verdict(own['mase'])}")
    notes.append(
        f"{_origins(scores)}, 1 to {scores.leads} steps ahead. mae is in the target's units, and "
        f"mase is that over the earlier mean change in {scores.period} steps. wape and bias are "
        "the errors' sizes and their sum, over the true values' sum. "
        f"The intervals should hold {forecaster.coverage:.0%}."
    )
    if len(scores.ids) > 1 or len(forecaster.targets_) > len(shown):
        notes.append(f"Worst: {'; '.join(_worst(scores)) or 'none'}.")
    if of_other_file:
        notes.append("This backtest is of the file first fitted on; --refit fits on this one.")
    where = f" of {len(scores.ids):,} series in all" if len(scores.ids) > 1 else ""
    title = f"Backtest on the last {forecaster.backtest_rows_:,} rows{where}"
    return Table(title, ["target", "method", "mae", *_FORMATS], rows, notes, labels=2)


def _cells(row: pd.Series) -> list[str]:
    formats = {"mae": ",.0f" if 1000 <= row["mae"] < 1e15 else ".4g"} | _FORMATS
    return [
        "" if math.isnan(row[name]) else f"{row[name]:{form}}" for name, form in formats.items()
    ]


def _origins(scores: Backtest) -> str:
    if scores.forecasts is None:
        return f"From {scores.origins:,} origins"
    cutoffs = scores.forecasts["cutoff"]
    first, last = pd.Index([cutoffs.min(), cutoffs.max()]).astype(str)
    return f"From {cutoffs.nunique():,} cutoffs between {first} and {last}"


def _verdict(mase: pd.Series) -> str:
    ours, baselines = mase["prosar"], mase.drop("prosar")
    if not baselines.min() > 0:
        return "a simple baseline makes no error on these rows, or nothing in them changes."
    best = baselines.idxmin()
    change = ours / baselines.min() - 1
    if abs(change) < _CLEAR_DIFFERENCE:
        return f"prosar is level with {best}, the best baseline."
    direction = "lower" if change < 0 else "HIGHER"
    return (
        f"prosar's error is {abs(change):.0%} {direction} than that of {best}, the best baseline."
    )


def _worst(scores: Backtest) -> Iterator[str]:
    for (series, target), ours, naive in scores.worst().itertuples():
        names = [series] * (len(scores.ids) > 1) + [target] * (len(scores.targets) > 1)
        yield f"{', '.join(names)} (mase {ours:.2f}, seasonal-naive {naive:.2f})"
