"""What a fitted forecaster knows, and the forecast that follows from it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive
from prosar_eval.tasks.forecasting.bounds import Bounds
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.columns import Columns
from prosar_eval.tasks.forecasting.distributions import checked_levels
from prosar_eval.tasks.forecasting.forecast import Forecast, series_columns
from prosar_eval.tasks.forecasting.layout import Layout
from prosar_eval.tasks.forecasting.members import Members, Parameters
from prosar_eval.tasks.forecasting.panel import Origins
from prosar_eval.tasks.forecasting.validation import Combination

_MARK_VALUES = 12  # in a row, these hardly occur by chance in another series


@dataclass(frozen=True)
class Fit:
    """All that forecasts need, beside the data. It keeps the options that it was fitted with.

    Attributes
    ----------
    rows : how many there were, in all series
    last_values : of the first target, by which a lone series without an id is recognised later
    correlation : (targets,), between the series' errors in the backtest
    """

    horizon: int
    coverage: float
    quantiles: tuple[float, ...]
    columns: Columns
    ids: tuple[str, ...] | None
    frequency: str | None
    rows: int
    last_values: Array
    clock: Clock
    parameters: Parameters
    combination: Combination
    correlation: Array

    def places(self, dataset: Dataset) -> Array:
        """Each series' place among those that were fitted on, or -1 for a new one."""
        if self.ids is not None and dataset.ids is not None:
            fitted = {name: place for place, name in enumerate(self.ids)}
            return np.array([fitted.get(name, -1) for name in dataset.ids])
        count, values = len(self.last_values), _observed(dataset)
        alone = self.parameters.scales.mean.shape[1] == len(dataset) == 1
        if alone and 0 < count <= len(values):
            same = np.isclose(sliding_window_view(values, count), self.last_values, 1e-6, 0)
            return np.array([0 if same.all(axis=1).any() else -1])
        return np.full(len(dataset), -1)

    def forecast(self, members: Members, layout: Layout, dataset: Dataset) -> Forecast:
        """Forecast from the end of each series of `layout`."""
        panel = members.panel
        series = np.arange(len(panel.lengths))
        origins = Origins(series, (panel.lengths - 1).clip(0), room=0 * series)
        interval, _ = checked_levels(self.coverage, None)
        proposals = members.propose(origins, np.append(interval, self.quantiles))
        bounds = Bounds.from_history(members.raw, panel.lengths, origins)
        found = self.combination.apply(members, proposals, bounds)
        naive = SeasonalNaive(members.raw, panel.periods[0])(origins, panel.horizon)
        parts = np.concat([[found.median, found.mean, found.deviation, naive], found.quantiles])
        parts[:, np.isnan(panel.series_means(panel.values, panel.lengths)).T] = np.nan
        parts = np.take_along_axis(parts, layout.leads[None, :, None] - 1, 3).swapaxes(2, 3)
        median, mean, std, naive, lower, upper, *rest = parts
        return Forecast(
            values=median,
            lower=lower,
            upper=upper,
            mean=mean,
            std=std,
            naive=naive,
            times=layout.times,
            columns=self.columns.targets,
            ids=dataset.ids,
            quantiles=dict(zip(self.quantiles, rest, strict=True)),
            coverage=self.coverage,
            correlation=self.correlation,
            series=series_columns(dataset),
            notes=layout.notes,
        )


def last_values(dataset: Dataset) -> Array:
    return _observed(dataset)[-_MARK_VALUES:]


def _observed(dataset: Dataset) -> Array:
    values = dataset.values[0, :, 0]
    return np.asarray(values[~np.isnan(values)], dtype=np.float64)
