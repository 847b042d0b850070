"""Forecasts for a user's data, in its units, with quantiles and a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.archive import packed, read_archive, unpacked, write_archive
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.encoders import Encoder, Task, fitted_encoder
from prosar_eval.tasks.forecasting.backtest import Backtest, Validation
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive, WindowRidge
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.columns import HORIZON, Columns, named
from prosar_eval.tasks.forecasting.forecast import Forecast
from prosar_eval.tasks.forecasting.history import (
    MAX_ROWS,
    backtest_start,
    before,
    history,
    lay_out,
    missing_inputs,
    pretrained_before,
    usual_start,
)
from prosar_eval.tasks.forecasting.inputs import Correction
from prosar_eval.tasks.forecasting.layout import Layout, Scales, before_shock, known_codes
from prosar_eval.tasks.forecasting.linear import CycleModel, LinearModel
from prosar_eval.tasks.forecasting.members import TRUST, Members, Parameters
from prosar_eval.tasks.forecasting.network import quantile_network
from prosar_eval.tasks.forecasting.panel import Origins
from prosar_eval.tasks.forecasting.quantiles import Calibration, Uncertainty, checked_levels
from prosar_eval.tasks.forecasting.scoring import Errors

FORMAT = 1
MAX_HORIZON = 5000
_MIN_ROWS = 10


@dataclass(frozen=True)
class Fit:
    """All that forecasts need, beside the data. It keeps the options that it was fitted with."""

    horizon: int
    bounds: Array
    quantiles: tuple[float, ...]
    columns: Columns
    ids: tuple[str, ...] | None
    frequency: str | None
    rows: int
    clock: Clock
    scales: Scales
    codes: tuple[Array, ...]
    parameters: Parameters
    weights: Array
    mean_weights: Array
    validated: int
    calibration: Calibration


_STORED = (
    *(Fit, Columns, Clock, Scales, Parameters, LinearModel, CycleModel),
    *(Correction, WindowRidge, Calibration, Backtest),
)


class Forecaster(Task):
    """Forecast series from their past, the calendar, other columns and inputs known in advance.

    The encoder's quantile network is adapted to the horizon, and stacked with linear and seasonal
    forecasts by their errors on held-out rows. With an encoder that has none, those stand alone.

    Parameters
    ----------
    model : an encoder. Of an unfitted one, `fit` pretrains a copy on the first 80% of the rows.
    horizon : the steps to forecast
    coverage : the share of true values that the intervals should hold
    targets : the columns to forecast; by default all but the known inputs
    known : the columns, of numbers or text, whose future is given in rows after the targets' last
        value; by default those that are filled in there
    quantiles : further levels to give, each between 0 and 1

    Attributes
    ----------
    targets_, known_ : tuple of str
    backtest_ : dict of str to Errors
        For "prosar", "seasonal-naive", "linear" and "last-value", over the last `backtest_rows_`
        rows, which none of them was fitted on.
    scores_ : Backtest
        The same for each target and series, in their units, with the coverage reached.
    weights_ : dict of str to float
        Each member's mean share of the forecast.
    """

    def __init__(
        self,
        model: Encoder,
        *,
        horizon: int = HORIZON,
        coverage: float = 0.9,
        targets: Sequence[str] | None = None,
        known: Sequence[str] | None = None,
        quantiles: Sequence[float] | None = None,
    ) -> None:
        super().__init__(model)
        self.horizon = horizon
        self.coverage = coverage
        self.targets = targets
        self.known = known
        self.quantiles = quantiles

    def fit(self, data: Any) -> Self:
        """Fit on the first 80% of each series, backtest and calibrate on the rest, refit on all.

        `data` is anything that `read` accepts.
        """
        if not isinstance(self.horizon, int | np.integer) or not 1 <= self.horizon <= MAX_HORIZON:
            raise ValueError(f"horizon must be 1 to {MAX_HORIZON} steps, got {self.horizon!r}")
        bounds, quantiles = checked_levels(self.coverage, self.quantiles)
        source = read(data)
        usable = getattr(self.model, "feature_names_in_", None) if source.columns else None
        columns = Columns.of(
            named(source), self.horizon, targets=self.targets, known=self.known, usable=usable
        )
        dataset, ends = history(columns.select(source), columns, self.horizon)
        if ends.max() < (needed := max(_MIN_ROWS, self.horizon + 1)):
            raise ValueError(
                f"a horizon of {self.horizon} needs a series of {needed} rows, "
                f"and the longest has {ends.max()}: use a shorter horizon or more data"
            )
        clock = Clock.of(dataset.select(columns.targets).rows(0, int(ends.max())))
        layout = lay_out(dataset, ends, columns, clock, self.horizon)
        start = backtest_start(dataset, len(columns.targets), self.horizon)
        early = before(dataset.select([*columns.targets, *columns.others]), start)
        self.model_ = fitted_encoder(
            self.model, early if source.columns else replace(early, columns=None)
        )
        network = quantile_network(self.model_)
        # Weights that may have seen the held-out rows would flatter the backtest.
        unseen = self.model_ is not self.model or pretrained_before(
            self.model_, source, dataset, start
        )

        raw, stop = layout.panel, layout.panel.lengths
        scales, codes, held = Scales.of(raw, stop), known_codes(raw), layout.place(start)
        panel = scales.apply(raw, codes)
        members = Members(panel, held)
        members.adapt(network, start=None, pretrained=unseen)
        validation = Validation(members, stop)
        weights, calibration, _ = validation.tune(np.union1d(bounds, quantiles))
        ids = dataset.ids or tuple(map(str, range(len(dataset))))
        then = replace(Scales.of(raw, held), mean=scales.mean, spread=scales.spread)
        self.scores_ = Backtest.of(validation, then, bounds, (columns.targets, ids), self.horizon)
        self.backtest_rows_ = int(validation.held.sum())

        earlier, members = members.fitted.network, Members(panel, before_shock(panel))
        members.adapt(network, start=earlier if unseen else None)
        self.fit_ = Fit(
            int(self.horizon), bounds, quantiles, columns, dataset.ids, dataset.frequency,
            int(dataset.lengths.sum()), clock, scales, codes, members.fitted,
            weights, validation.mean_weights(), validation.validated, calibration,
        )  # fmt: skip
        # Without the known inputs' future the fit is still good for other data.
        problem = missing_inputs(layout, columns, dataset.ids)
        self._next = problem or self._forecast(members, layout, scales, dataset.ids)
        return self

    def predict(self, data: Any = None) -> Forecast:
        """Forecast from the end of each series of `data`, or of the fitted data.

        Nothing is refitted. Rows after the targets' last value hold the known inputs. A series
        that was fitted on, by its id or as the only one, keeps its scale and cycles; any other
        takes them from `data`.
        """
        check_is_fitted(self)
        if data is None:
            if isinstance(self._next, str):
                raise ValueError(self._next)
            return self._next
        fit = self.fit_
        dataset, ends = history(fit.columns.select(data), fit.columns, fit.horizon)
        if fit.frequency and dataset.frequency != fit.frequency:
            raise ValueError(
                f"the forecaster was fitted on time stamps a step of {fit.frequency} apart "
                f"and got {dataset.frequency or 'none'}: resample the data, or fit again"
            )
        layout = lay_out(dataset, ends, fit.columns, fit.clock, fit.horizon)
        if problem := missing_inputs(layout, fit.columns, dataset.ids):
            raise ValueError(problem)
        fitted = {name: place for place, name in enumerate(fit.ids or ())}
        alone = fit.scales.mean.shape[1] == len(dataset) == 1 and None in (fit.ids, dataset.ids)
        places = [0 if alone else fitted.get(n, -1) for n in dataset.ids or [""] * len(dataset)]
        raw = layout.panel
        scales, kept = Scales.of(raw, raw.lengths).continued(fit.scales, np.array(places))
        panel = scales.apply(raw, fit.codes)
        members = Members(panel, panel.lengths, fit.parameters.for_series(panel, kept))
        members.attach(quantile_network(self.model_))
        return self._forecast(members, layout, scales, dataset.ids)

    def suits(self, data: Any) -> bool:
        """Whether `data` can do without a fit of its own.

        It cannot if it has another step, twice the rows, new known inputs, or many rows and none
        of the fitted series.
        """
        fit, dataset = self.fit_, named(data)
        usable = [*fit.columns.targets, *fit.columns.others]
        now = Columns.of(
            dataset, fit.horizon, targets=self.targets, known=self.known, usable=usable
        )
        share = np.minimum(dataset.lengths, MAX_ROWS).sum() / fit.rows
        strangers = fit.ids and dataset.ids and set(fit.ids).isdisjoint(dataset.ids)
        return (
            dataset.frequency == fit.frequency
            and set(now.inputs) <= set(self.known_)
            and bool(share <= (0.25 if strangers else 2))
        )

    @property
    def targets_(self) -> tuple[str, ...]:
        return self.fit_.columns.targets

    @property
    def known_(self) -> tuple[str, ...]:
        return self.fit_.columns.inputs

    @property
    def backtest_(self) -> dict[str, Errors]:
        return self.scores_.errors()

    @property
    def weights_(self) -> dict[str, float]:
        return dict(zip(TRUST, self.fit_.weights.mean(axis=(1, 2)).tolist(), strict=True))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. It holds the adapted network and the latest forecast."""
        check_is_fitted(self)
        options = self.get_params(deep=False) | {"model": None}
        state = {
            "options": {name: np.array(value).tolist() for name, value in options.items()},
            "fitted": (self.fit_, self.scores_, self.backtest_rows_),
            "next": self._next if isinstance(self._next, str) else self._next.packed(),
        }
        arrays: dict[str, Array] = {}
        header = {"format": FORMAT, "forecaster": packed(state, arrays)}
        write_archive(path, header, **arrays)

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` runs the network, and a later `fit` starts from it."""
        with read_archive(path, "forecaster", FORMAT) as (header, arrays):
            state = dict(unpacked(header["forecaster"], arrays, _STORED))
        self = cls(**state["options"] | {"model": model})
        self.model_, (self.fit_, self.scores_, self.backtest_rows_) = model, state["fitted"]
        if self.fit_.parameters.network and quantile_network(model) is None:
            raise ValueError(f"{path} was fitted with another model: use that one, or fit it again")
        latest = state["next"]
        self._next = latest if isinstance(latest, str) else Forecast.unpacked(**latest)
        return self

    def _forecast(
        self, members: Members, layout: Layout, scales: Scales, ids: tuple[str, ...] | None
    ) -> Forecast:
        fit, panel = self.fit_, members.panel
        series = np.arange(len(panel.lengths))
        origins = Origins(series, (panel.lengths - 1).clip(0), 0 * series)
        proposals = members.propose(origins)
        naive = SeasonalNaive(panel, panel.periods[0])(origins, panel.horizon)
        median = members.combine(proposals, fit.weights, validated=fit.validated)
        mean = members.combine(proposals, fit.mean_weights, validated=fit.validated)
        quantiles = fit.calibration(Uncertainty.of(members, proposals, median), median)
        wanted = np.searchsorted(fit.calibration.levels, [*fit.bounds, *fit.quantiles])
        parts = scales.undo(np.vstack([[mean, naive, median], quantiles[wanted]]), series)
        parts[:, np.isnan(panel.series_means(panel.values, panel.lengths)).T] = np.nan
        parts = np.take_along_axis(parts, layout.leads[None, :, None] - 1, 3).swapaxes(2, 3)
        mean, naive, median, lower, upper, *rest = parts
        asked = dict(zip(fit.quantiles, rest, strict=True))
        return Forecast(
            median, lower, upper, mean, naive, layout.times, fit.columns.targets, ids, asked
        )


def before_backtest(dataset: Dataset) -> Dataset:
    """The rows of each series that `Forecaster` does not backtest on: safe to pretrain on."""
    return before(dataset, usual_start(dataset.lengths))
