"""Forecasts from rolling origins in the held-out rows: they weigh, calibrate and judge."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive, WindowRidge
from prosar_eval.tasks.forecasting.layout import Scales
from prosar_eval.tasks.forecasting.members import Members
from prosar_eval.tasks.forecasting.panel import typical_length
from prosar_eval.tasks.forecasting.quantiles import Calibration, Uncertainty
from prosar_eval.tasks.forecasting.scoring import Errors, error_sums, mean_errors

METHODS = ("prosar", "seasonal-naive", "linear", "last-value")
_MAX_CELLS, _ORIGINS_RANGE = 1_500_000, (100, 30_000)
_MANY_SERIES = 8


class Validation:
    """The forecasts of `members` from the rows after those that they were fitted on."""

    def __init__(self, members: Members, stop: Array) -> None:
        self.members, panel, start = members, members.panel, members.stop
        self.held, self.validated = stop - start, typical_length(stop - start)
        origins = panel.origins(start - 1, stop)
        limit = int(np.clip(_MAX_CELLS // (panel.channels * panel.horizon), *_ORIGINS_RANGE))
        # Origins near the end have only short leads, which are easy: they are never scored.
        whole = origins.room >= np.minimum(panel.horizon, self.held[origins.series])
        if len(origins) > limit and whole.any():
            origins = origins[whole][subsample(int(whole.sum()), limit)]
        if not len(origins):
            raise ValueError("the last rows hold too few values to backtest on: give more data")
        reach = np.zeros_like(stop)
        np.maximum.at(reach, origins.series, np.minimum(origins.room, panel.horizon))
        self.origins, self.whole = origins, origins.room >= reach[origins.series]
        self.proposals = members.propose(origins)
        self.truth = panel.future(origins, panel.horizon)

    def mean_weights(self) -> Array:
        return self.members.weigh(self.proposals, self.truth, int(self.held.sum()), median=False)

    def tune(self, levels: Array, cells: Array | bool = True) -> tuple[Array, Calibration, Array]:
        """Stacking weights and a calibration from the marked `cells`, and with them the forecast
        and then its quantiles from every origin."""
        truth, rows = np.where(cells, self.truth, np.nan), 1 + int(self.held.sum() * np.mean(cells))
        weights = self.members.weigh(self.proposals, truth, rows, median=True)
        forecast = self.members.combine(self.proposals, weights, validated=self.validated)
        uncertainty = Uncertainty.of(self.members, self.proposals, forecast)
        calibration = Calibration.fit(uncertainty, truth - forecast, levels, rows)
        return weights, calibration, np.vstack([forecast[None], calibration(uncertainty, forecast)])

    def cross_fitted(self, bounds: Array) -> Array:
        """The forecast and its lower and upper bound, tuned for each half of the held-out values
        on the other: half of the series if there are many, or else half of the time."""
        origins, horizon = self.origins, self.members.panel.horizon
        if len(np.unique(origins.series)) >= _MANY_SERIES:
            half = np.unique(origins.series, return_inverse=True)[1][:, None, None] % 2 == 0
        else:
            left = origins.room[:, None, None] - np.arange(horizon)
            half = left > self.held[origins.series, None, None] / 2
        return np.where(half, self.tune(bounds, ~half)[2], self.tune(bounds, half)[2])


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

    @classmethod
    def of(
        cls,
        validation: Validation,
        scales: Scales,
        bounds: Array,
        names: tuple[tuple[str, ...], tuple[str, ...]],
        horizon: int,
    ) -> Self:
        """`bounds` are the levels of the interval's ends; `names` the targets and ids."""
        members, whole = validation.members, validation.whole
        panel, origins, truth = members.panel, validation.origins[whole], validation.truth[whole]
        truth[..., horizon:] = np.nan  # rows that are spare for a clock change
        mean, spread = (part[: panel.channels] for part in (scales.mean, scales.spread))
        floor, ceiling = (
            ((bound - mean) / spread)[:, origins.series].T[..., None].astype(np.float32)
            for bound in (scales.floor, scales.ceiling)
        )
        forecast, lower, upper = validation.cross_fitted(bounds)[:, whole].clip(floor, ceiling)
        ridge = WindowRidge.fit(panel, members.stop) if len(panel.known) else members.fitted.ridge
        forecasts = [
            forecast,
            SeasonalNaive(panel, panel.periods[0])(origins, panel.horizon),
            ridge(panel, origins, panel.horizon),
            SeasonalNaive(panel, 1)(origins, panel.horizon),
        ]
        sums = [error_sums(f - truth, origins.series, len(panel.lengths)) for f in forecasts]
        inside = ((lower - 1e-6 <= truth) & (truth <= upper + 1e-6)).astype(np.float32)
        covered = error_sums(inside, origins.series, len(panel.lengths))[1]
        naive, leads = panel.naive_errors(members.stop), min(horizon, int(origins.room.max()))
        return cls(
            *names, np.stack(sums), covered, naive, spread, len(origins), leads, panel.periods[0]
        )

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
        """The means of `by_series` over the series, indexed by target and method."""
        groups = self.by_series().groupby(["target", "method"], sort=False)
        return groups[["mae", "mase", "coverage"]].mean().sort_index(level=0, sort_remaining=False)

    def worst(self, count: int = 3) -> pd.DataFrame:
        """The series and targets with the highest MASE, with seasonal naive's beside it."""
        table = self.by_series().pivot(index=["series", "target"], columns="method", values="mase")
        return table[list(METHODS[:2])].dropna().nlargest(count, METHODS[0])
