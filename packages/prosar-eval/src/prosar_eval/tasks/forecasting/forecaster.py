"""Forecasts for a user's data, in its units, with intervals and a backtest."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.arrays import Array, Scaling, any_value, subsample
from prosar_eval.tasks.encoders import (
    Encoder,
    StepEmbeddings,
    Task,
    encoder_channels,
    fitted_encoder,
    like_fitted,
)
from prosar_eval.tasks.forecasting.baselines import last_value, linear
from prosar_eval.tasks.forecasting.blend import Blend
from prosar_eval.tasks.forecasting.head import Head, Residuals
from prosar_eval.tasks.forecasting.intervals import Intervals
from prosar_eval.tasks.forecasting.panel import Origins, Panel
from prosar_eval.tasks.forecasting.scoring import Errors, every_horizon, score

MAX_HORIZON = 5000
_FITTED_TENTHS = 8
_MIN_ROWS = 30
_MAX_BACKTEST_ORIGINS = 5000


@dataclass(frozen=True)
class Forecast:
    """The steps after each series' end.

    Attributes
    ----------
    values, lower, upper : (series, horizon, channels), in the data's units
    times : the future time stamps of each series, or step numbers
    """

    values: Array
    lower: Array
    upper: Array
    times: tuple[pd.Index, ...]
    columns: tuple[str, ...]
    ids: tuple[str, ...] | None

    def to_frame(self) -> pd.DataFrame:
        """A row for each future step: `series` if there are several or they have ids, `time`,
        then `NAME`, `NAME_lower` and `NAME_upper` for each channel."""
        series, horizon, _ = self.values.shape
        cells = np.stack([self.values, self.lower, self.upper], axis=3)
        names = [name + suffix for name in self.columns for suffix in ("", "_lower", "_upper")]
        frame = pd.DataFrame(cells.reshape(series * horizon, -1), columns=names)
        frame.insert(0, "time", self.times[0].append(list(self.times[1:])), allow_duplicates=True)
        if self.ids is not None or series > 1:
            labels = np.repeat(np.arange(series) if self.ids is None else self.ids, horizon)
            frame.insert(0, "series", labels, allow_duplicates=True)
        return frame


class Forecaster(Task):
    """Forecast every channel from its own past, the calendar and the causal embedding.

    Parameters
    ----------
    model : an encoder. Of an unfitted one, `fit` pretrains a copy on the first 80% of the rows.
    horizon : the steps to forecast
    coverage : the share of true values that the intervals should hold

    Attributes
    ----------
    backtest_ : dict of str to Errors
        For "prosar", "linear" and "last-value", on the standardised scale, over the last
        `backtest_rows_` rows, which none of the three was fitted on.
    """

    def __init__(self, model: Encoder, *, horizon: int = 24, coverage: float = 0.9) -> None:
        super().__init__(model)
        self.horizon = horizon
        self.coverage = coverage

    def fit(self, data: Any) -> Self:
        """Fit on the first 80% of each series, backtest and calibrate on the rest, refit on all.

        `data` is anything that `read` accepts.
        """
        dataset = read(data)
        self._check(int(dataset.lengths.max()))
        early, start, stop = np.outer([6, _FITTED_TENTHS, 10], dataset.lengths) // 10
        self.model_ = fitted_encoder(self.model, before_backtest(dataset))
        self.data_ = dataset = encoder_channels(self.model_, dataset)
        _check_observed(dataset)
        self.scaling_ = Scaling.of(before_backtest(dataset).values)
        panel = Panel.of(dataset, self.scaling_, self.horizon)
        embeddings = StepEmbeddings(self.model_, dataset)

        def fit_head(train_end: Array, end: Array) -> Head:
            residuals = Residuals.of(Blend.fit(panel, end, self.horizon), panel, end)
            return Head.fit(residuals, embeddings, train_end)

        horizons = [self.horizon]
        origins = panel.origins(start, stop, self.horizon)
        if not len(origins):
            raise ValueError(
                "the last fifth of the rows is empty: remove the empty rows at the end"
            )
        forecast = fit_head(early, start).on(panel, embeddings)
        predictors = {
            "prosar": every_horizon(forecast, horizons),
            "linear": linear(panel, early, start, horizons),
            "last-value": last_value(panel, horizons),
        }
        sample = origins[subsample(len(origins), _MAX_BACKTEST_ORIGINS)]
        errors = score(predictors, panel, sample, horizons)
        self.backtest_: dict[str, Errors] = {name: errors[name][self.horizon] for name in errors}
        self.backtest_rows_ = int((stop - start).sum())
        self.intervals_ = Intervals.calibrate(forecast, panel, origins, self.horizon, self.coverage)
        self.head_ = fit_head(start, stop)
        return self

    def predict(self, data: Any = None) -> Forecast:
        """Forecast from the end of each series of `data`, or of the fitted data.

        A forecaster fitted on one series takes `data` as rows of that series and keeps its mean
        and cycles. One fitted on several takes them from each series in `data`.
        """
        check_is_fitted(self)
        dataset = self.data_ if data is None else like_fitted(data, self.data_.columns)
        if (got := dataset.values.shape[2]) != (wanted := self.data_.values.shape[2]):
            raise ValueError(f"the forecaster was fitted on {wanted} channels and got {got}")
        if self.data_.frequency and dataset.frequency != self.data_.frequency:
            raise ValueError(
                f"the forecaster was fitted on time stamps a step of {self.data_.frequency} apart "
                f"and got {dataset.frequency or 'none'}: resample the data, or fit again"
            )
        head, horizon = self.head_, self.head_.blend.horizon
        panel = Panel.of(dataset, self.scaling_, horizon)
        if data is not None and len(self.data_) > 1:
            head = replace(head, blend=head.blend.for_other_series(panel))
        series = np.arange(len(dataset))
        origins = Origins(series, dataset.lengths - 1, np.zeros_like(series))
        values = head.on(panel, StepEmbeddings(self.model_, dataset))(origins)
        radius = self.intervals_.half_widths(panel, origins)
        middle, lower, upper = (
            self.scaling_.undo(part.transpose(0, 2, 1))
            for part in (values, values - radius, values + radius)
        )
        times = tuple(dataset.future_times(index, horizon) for index in range(len(dataset)))
        columns = self.data_.columns or tuple(f"channel_{index}" for index in range(wanted))
        return Forecast(middle, lower, upper, times, columns, dataset.ids)

    def _check(self, rows: int) -> None:
        if not isinstance(self.horizon, int | np.integer) or not 1 <= self.horizon <= MAX_HORIZON:
            raise ValueError(f"horizon must be 1 to {MAX_HORIZON} steps, got {self.horizon!r}")
        if not 0 < self.coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {self.coverage}")
        if rows < (needed := max(_MIN_ROWS, 6 * self.horizon + 10)):
            raise ValueError(
                f"a horizon of {self.horizon} needs a series of {needed} rows to backtest on, "
                f"and the longest has {rows}: use a shorter horizon or more data"
            )


def before_backtest(dataset: Dataset) -> Dataset:
    """The rows of each series that `Forecaster` does not backtest on: safe to pretrain on."""
    stop = np.maximum(dataset.lengths * _FITTED_TENTHS // 10, 1)
    head = dataset.rows(0, int(stop.max()))
    if stop.min() == stop.max():
        return head  # a memory map stays one
    late = np.arange(stop.max()) >= stop[:, None]
    return replace(head, values=np.where(late[..., None], np.nan, head.values))


def _check_observed(dataset: Dataset) -> None:
    observed = any_value(dataset.values, (0, 1))
    if not observed.all():
        index = int(observed.argmin())
        name = repr(dataset.columns[index]) if dataset.columns else index
        raise ValueError(f"channel {name} has no value to forecast from: leave it out")
