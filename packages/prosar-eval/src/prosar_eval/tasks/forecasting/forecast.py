"""What `Forecaster.predict` returns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.distributions import normal_scores

TOTAL = "total"


def series_columns(dataset: Dataset) -> pd.DataFrame:
    """A row a series: `series`, its id in its own type, and the id's parts if it has several.

    A lone series without an id has no column.
    """
    parts = dataset.id_frame()
    if dataset.ids is None and len(dataset) == 1:
        return parts[[]]
    if parts.shape[1] == 1:
        return parts.set_axis(["series"], axis=1)
    return pd.DataFrame({"series": dataset.ids}).join(parts.drop(columns="series", errors="ignore"))


@dataclass(frozen=True)
class Forecast:
    """The steps after each series' end.

    Attributes
    ----------
    values, lower, upper : (series, horizon, targets), the median and the interval's ends
    mean, std : likewise, the expected value and the standard deviation
    naive : likewise, seasonal naive's forecast
    times : the future time stamps of each series, or step numbers
    columns, ids : the names of the targets and of the series
    quantiles : dict from each level that was asked for to (series, horizon, targets)
    coverage : the share of true values that the interval should hold
    correlation : (targets,), between the series' errors in the backtest
    series : a row a series, with the columns that name it in `to_frame`
    notes : name each fill value, such as -9999, that was taken as missing
    """

    values: Array
    lower: Array
    upper: Array
    mean: Array
    std: Array
    naive: Array
    times: tuple[pd.Index, ...]
    columns: tuple[str, ...]
    ids: tuple[str, ...] | None
    quantiles: dict[float, Array]
    coverage: float
    correlation: Array
    series: pd.DataFrame
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """A row for each future step: `series` if there are several or they have ids, `time`, for
        each target `NAME`, `NAME_lower`, `NAME_upper` and quantiles as in `NAME_q0.1`, and then
        each `NAME_mean`. An id of several columns comes last, in its parts."""
        count, horizon, _ = self.values.shape
        parts = {"": self.values, "_lower": self.lower, "_upper": self.upper}
        parts |= {f"_q{level:.10g}": part for level, part in self.quantiles.items()}
        cells = np.stack(list(parts.values()), axis=3).reshape(count * horizon, -1)
        names = [name + suffix for name in self.columns for suffix in parts]
        means = self.mean.reshape(count * horizon, -1)
        ids = self.series.iloc[np.arange(count).repeat(horizon)].reset_index(drop=True)
        pieces = [
            ids.iloc[:, :1],
            pd.DataFrame({"time": self.times[0].append(list(self.times[1:]))}),
            pd.DataFrame(cells, columns=names),
            pd.DataFrame(means, columns=[f"{name}_mean" for name in self.columns]),
            ids.iloc[:, 1:],
        ]
        return pd.concat(pieces, axis=1)

    def to_long_frame(self) -> pd.DataFrame:
        """A row for each series, future step and target, with the columns of a backtest's frame."""
        count, horizon, targets = self.values.shape
        ids = self.series.iloc[np.arange(count).repeat(horizon * targets)].reset_index(drop=True)
        parts = {"forecast": self.values, "lower": self.lower, "upper": self.upper}
        parts |= {"mean": self.mean, "seasonal-naive": self.naive}
        return ids.iloc[:, :1].assign(
            target=pd.Categorical(self.columns)[np.tile(np.arange(targets), count * horizon)],
            time=self.times[0].append(list(self.times[1:])).repeat(targets),
            **{name: part.ravel() for name, part in parts.items()},
        )

    def total(self) -> Self:
        """The sum of all series, as one series named "total", with an interval of its own.

        Its forecast is the sum of the means. Its errors are taken as normal, and the series' errors
        as correlated to the degree that the backtest showed. A series without any value adds 0.
        """
        first = self.times[0]
        if other := [t for t in self.times if t is not first and not t.equals(first)]:
            raise ValueError(
                f"a total needs series that end together, but one is forecast from {first[0]} and "
                f"another from {other[0][0]}: give every series a row for the last time"
            )
        mean, naive, together, squares = (
            np.nansum(part, axis=0, keepdims=True)
            for part in (self.mean, self.naive, self.std, self.std**2)
        )
        std = np.sqrt(self.correlation * together**2 + (1 - self.correlation) * squares)
        floor = np.where((self.lower < 0).any(axis=0), -np.inf, 0)
        levels = [(1 - self.coverage) / 2, (1 + self.coverage) / 2, *self.quantiles]
        lower, upper, *rest = (np.maximum(mean + z * std, floor) for z in normal_scores(levels))
        return type(self)(
            values=mean,
            lower=lower,
            upper=upper,
            mean=mean,
            std=std,
            naive=naive,
            times=(first,),
            columns=self.columns,
            ids=(TOTAL,),
            quantiles=dict(zip(self.quantiles, rest, strict=True)),
            coverage=self.coverage,
            correlation=self.correlation,
            series=pd.DataFrame({"series": [TOTAL]}),
            notes=self.notes,
        )
