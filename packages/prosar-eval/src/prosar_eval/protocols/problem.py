"""A forecasting benchmark: its channels, splits and horizons."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from prosar_eval.data import Dataset, Source
from prosar_eval.data.scaling import Scaling
from prosar_eval.protocols.results import Split
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.encoders import with_calendar

HORIZONS = (24, 48, 168, 336, 720)  # those of TS2Vec and the paper, on hourly data
_SHORT_HORIZONS = (1, 6, 12)  # for data too short for any of those
_SPLIT_TENTHS = (6, 8, 10)  # where the training, validation and test rows end, as in TS2Vec
_CALENDAR_INPUTS = 7  # the fields of `Dataset.calendar`
_MIN_ROWS = 20  # so that the validation and the test split have four rows each


@dataclass(frozen=True, eq=False)
class ForecastingProblem:
    """What `forecasting_problem` returns.

    Attributes
    ----------
    name, setting : the dataset's name, and "univariate" or "multivariate"
    data : the channels to forecast, in their own units
    ends : (3, series), the rows at which the training, validation and test splits end
    """

    name: str
    setting: str
    data: Dataset
    ends: Array
    horizons: tuple[int, ...]
    cache: dict[Split, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The channels' names, without the calendar."""
        return self.data.columns

    @property
    def covariates(self) -> int:
        """How many trailing channels of `train` and `validation` are calendar inputs."""
        return _CALENDAR_INPUTS if self.data.has_dates else 0

    @property
    def train(self) -> Array:
        """The rows to pretrain on: (series, time, channels + covariates)."""
        return self._between(np.zeros_like(self.ends[0]), self.ends[0])

    @property
    def validation(self) -> Array:
        """The rows to stop pretraining by: (series, time, channels + covariates)."""
        return self._between(self.ends[0], self.ends[1])

    @cached_property
    def scaling(self) -> Scaling:
        """Training statistics. Errors are measured on this scale."""
        return Scaling.fit(self.train[..., : self.data.values.shape[2]])

    def _between(self, starts: Array, stops: Array) -> Array:
        head = self.data.rows(0, int(stops.max()))
        values = with_calendar(head) if self.covariates else head.values
        rows = np.full(
            (len(values), (stops - starts).max(), values.shape[2]), np.nan, dtype=values.dtype
        )
        for series, (start, stop) in enumerate(zip(starts, stops, strict=True)):
            rows[series, : stop - start] = values[series, start:stop]
        return rows


def forecasting_problem(
    source: Source,
    *,
    univariate: bool = False,
    target: str | None = None,
    horizons: Sequence[int] | None = None,
) -> ForecastingProblem:
    """Set up the forecasting protocol for a benchmark or for a user's file.

    Parameters
    ----------
    source : what `load` returns. Data without splits of its own is split 60/20/20.
    univariate : forecast one channel from its own past
    target : that channel, if not the benchmark's own. Naming one implies `univariate`.
    horizons : by default the benchmark's own, or those of 24, 48, 168, 336 and 720 that take
        at most half of a split; for shorter data, those of 1, 6 and 12.
    """
    data, benchmark = source.train, source.benchmark
    single = univariate or target is not None or data.values.shape[2] == 1
    if target is not None or (univariate and data.values.shape[2] > 1):
        target = target or (benchmark.target if benchmark else None)
        if target is None:
            raise ValueError(f"{source.name} has several channels: name the target to forecast")
        data = data.select([target])
    if benchmark and benchmark.splits:
        ends = np.array(benchmark.splits)[:, None].repeat(len(data), axis=1)
    else:
        ends = np.outer(_SPLIT_TENTHS, data.lengths) // 10
    needed = max(_MIN_ROWS, ends.max())
    if data.lengths.max() < needed:
        raise ValueError(
            f"{source.name} has {data.lengths.max()} rows and forecasting needs {needed}: "
            "give longer series"
        )
    if benchmark and benchmark.channels_as_series and not single:
        data = _channels_as_series(data, int(ends[0, 0]))
        ends = ends.repeat(len(data), axis=1)
    if horizons is None and benchmark and benchmark.horizons:
        horizons = benchmark.horizons
    shorter_split = np.diff(ends, axis=0).min(axis=0)  # validation or test, of each series
    chosen = _horizons(horizons, int(shorter_split.max()))
    setting = "univariate" if single else "multivariate"
    return ForecastingProblem(source.name, setting, data, ends, chosen)


def _channels_as_series(data: Dataset, train_end: int) -> Dataset:
    """Each column becomes a series. It is standardised first, as they will share one channel."""
    values = Scaling.fit(data.values[:, :train_end]).apply(data.values).transpose(2, 1, 0)
    return replace(
        data,
        values=np.ascontiguousarray(values),
        columns=None,
        labels=None,
        step_labels=None,
        ids=data.columns,
        times=None if data.times is None else data.times * len(values),
    )


def _horizons(asked: Sequence[int] | None, split_rows: int) -> tuple[int, ...]:
    if asked is None:
        usual = HORIZONS if 2 * HORIZONS[0] <= split_rows else _SHORT_HORIZONS
        return tuple(horizon for horizon in usual if 2 * horizon <= split_rows)
    if not len(asked) or min(asked) < 1 or max(asked) >= split_rows:
        raise ValueError(
            f"horizons must be between 1 and {split_rows - 1} to fit in a split of this data, "
            f"got {list(asked)}"
        )
    return tuple(sorted({int(horizon) for horizon in asked}))
