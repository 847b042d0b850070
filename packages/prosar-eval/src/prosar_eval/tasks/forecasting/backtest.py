"""How the forecasts did on held-out rows, beside the baselines."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive, WindowRidge
from prosar_eval.tasks.forecasting.forecast import series_columns
from prosar_eval.tasks.forecasting.layout import Layout
from prosar_eval.tasks.forecasting.scoring import Errors, error_sums, mean_errors
from prosar_eval.tasks.forecasting.validation import ROUNDING, Validation

METHODS = ("prosar", "seasonal-naive", "linear", "last-value")


@dataclass(frozen=True)
class Backtest:
    """How forecasts did on rows that nothing behind them was fitted on.

    Attributes
    ----------
    targets, ids : the names of the targets and series
    sums : (methods, 3, targets, series), see `error_sums`; on each series' own scale
    covered : (targets, series), how many true values the intervals held
    naive, spread : (targets, series), MASE's denominator on that scale, and the scale
    origins, leads : the origins that were scored, and the most steps ahead
    period : the season of seasonal naive and of MASE, in steps
    correlation : (targets,), the mean correlation between the series' errors at one time
    forecasts : what `to_frame` returns; None if the forecaster was saved without them
    """

    targets: tuple[str, ...]
    ids: tuple[str, ...]
    sums: Array
    covered: Array
    naive: Array
    spread: Array
    origins: int
    leads: int
    period: int
    correlation: Array
    forecasts: pd.DataFrame | None

    @classmethod
    def from_validation(cls, validation: Validation, layout: Layout, dataset: Dataset) -> Self:
        """Score every reading of `dataset`, whose first channels are the targets."""
        members, origins, start = validation.members, validation.origins, validation.start
        panel, horizon = members.panel, layout.leads.shape[1]
        count, names = len(panel.lengths), (dataset.columns or ())[: panel.channels]
        truth = panel.with_columns(values=layout.readings).future(origins, panel.horizon)
        truth[..., horizon:] = np.nan  # rows that are spare for a clock change
        found = validation.cross_fitted()
        baselines = [
            SeasonalNaive(panel, panel.periods[0])(origins, panel.horizon),
            WindowRidge.fit(panel, start)(panel, origins, panel.horizon),
            SeasonalNaive(panel, 1)(origins, panel.horizon),
        ]
        forecasts = [found.median, *(members.in_units(own, origins) for own in baselines)]
        scales = members.parameters.scales
        _, spread = scales.of_targets(origins.series, panel.channels)
        sums = [error_sums((own - truth) / spread, origins.series, count) for own in forecasts]
        lower, upper = found.quantiles
        inside = (lower - ROUNDING * spread <= truth) & (truth <= upper + ROUNDING * spread)

        origin, target, lead = np.nonzero(~np.isnan(truth))
        cutoff_rows = panel.rows(origins)[origin]
        columns = {"truth": truth, "forecast": found.median, "lower": lower, "upper": upper}
        columns |= {"mean": found.mean} | dict(zip(METHODS[1:], forecasts[1:], strict=True))
        table = series_columns(dataset).iloc[origins.series[origin]].reset_index(drop=True)
        table = table.assign(
            target=pd.Categorical.from_codes(target, pd.Index(names)),
            cutoff=layout.stamps_at(cutoff_rows),
            time=layout.stamps_at(cutoff_rows + lead + 1),
            lead=lead + 1,
            **{name: cells[origin, target, lead] for name, cells in columns.items()},
        )
        correlation = np.zeros(panel.channels)
        if count > 1:
            correlation = _mean_correlation(table, found.deviation[origin, target, lead])
        return cls(
            targets=names,
            ids=dataset.ids or tuple(map(str, range(count))),
            sums=np.stack(sums),
            covered=error_sums(inside.astype(np.float32), origins.series, count)[1],
            naive=panel.naive_errors(start),
            spread=scales.spread[: panel.channels],
            origins=len(origins),
            leads=min(horizon, int(origins.room.max())),
            period=panel.periods[0],
            correlation=correlation,
            forecasts=table,
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each series, target, cutoff and lead that was scored.

        `cutoff` is the last time that the forecast saw, and `time` the one that it is for. Then
        come the `truth`, the median `forecast`, `lower`, `upper`, `mean` and each baseline.
        """
        if self.forecasts is None:
            raise ValueError("this forecaster was saved with its scores alone: fit it again")
        return self.forecasts.copy()

    def errors(self) -> dict[str, Errors]:
        return {
            m: mean_errors(sums, self.naive) for m, sums in zip(METHODS, self.sums, strict=True)
        }

    def by_series(self) -> pd.DataFrame:
        """A row for each method, target and series that was scored: `mae` in the target's units,
        `mase`, the `values` scored, and for "prosar" the `coverage` reached."""
        absolute, count = self.sums[:, 1], self.sums[:, 2]
        coverage = np.full(count.shape, np.nan)
        coverage[0] = self.covered / count[0].clip(1)
        mae = absolute / count.clip(1)
        cells = {"mae": mae * self.spread, "mase": mae / self.naive, "coverage": coverage}
        index = pd.MultiIndex.from_product(
            [METHODS, self.targets, self.ids], names=["method", "target", "series"]
        )
        table = pd.DataFrame({k: v.ravel() for k, v in (cells | {"values": count}).items()}, index)
        return table[table["values"] > 0].reset_index()

    def by_target(self) -> pd.DataFrame:
        """The means of `by_series` over the series, indexed by target and method.

        `bias` and `wape` are the sums of the errors and of their sizes, as shares of the sum of
        the true values' sizes. A positive bias means that forecasts were too high.
        """
        groups = self.by_series().groupby(["target", "method"], sort=False)
        table = groups[["mae", "mase", "coverage"]].mean().assign(bias=np.nan, wape=np.nan)
        if (rows := self.forecasts) is not None:
            for target, own in rows.groupby("target", observed=True):
                errors = own[["forecast", *METHODS[1:]]].sub(own["truth"], axis=0)
                size, place = (
                    own["truth"].abs().sum() or np.nan,
                    (table.index.get_level_values(0) == target),
                )
                table.loc[place, "bias"] = errors.sum().to_numpy() / size
                table.loc[place, "wape"] = errors.abs().sum().to_numpy() / size
        return table.sort_index(level=0, sort_remaining=False)

    def worst(self, count: int = 3) -> pd.DataFrame:
        """The series and targets with the highest MASE, with seasonal naive's beside it."""
        table = self.by_series().pivot(index=["series", "target"], columns="method", values="mase")
        return table[list(METHODS[:2])].dropna().nlargest(count, METHODS[0])


def _mean_correlation(table: pd.DataFrame, deviation: Array) -> Array:
    """For each target, how alike two series' standardised errors are at one cutoff and lead."""
    score = np.tanh(
        (table["truth"] - table["mean"]) / np.where(deviation > 0, 2 * deviation, np.inf)
    )
    cells = pd.DataFrame({"score": score, "square": score**2, "count": 1})
    sums = cells.groupby([table["target"], table["cutoff"], table["lead"]], observed=True).sum()
    products = sums["score"] ** 2 - sums["square"]
    largest = sums["square"] * (sums["count"] - 1)
    by_target = [part.groupby(level=0, observed=False).sum() for part in (products, largest)]
    # Where no two series share a cutoff, the widest interval for their total is the safe one.
    return np.asarray((by_target[0] / by_target[1]).fillna(1).clip(0, 1))
