"""Forecasts for a user's data, in its units, with quantiles and a backtest."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.encoders import Encoder, Task
from prosar_eval.tasks.forecasting import storage
from prosar_eval.tasks.forecasting.backtest import Backtest
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.columns import HORIZON, Columns, named
from prosar_eval.tasks.forecasting.distributions import checked_levels
from prosar_eval.tasks.forecasting.fit import Fit, last_values
from prosar_eval.tasks.forecasting.forecast import Forecast
from prosar_eval.tasks.forecasting.layout import MAX_ROWS, Layout, forecast_ends, missing_inputs
from prosar_eval.tasks.forecasting.members import ADAPTED, Members, can_adapt
from prosar_eval.tasks.forecasting.network import quantile_network
from prosar_eval.tasks.forecasting.scoring import Errors
from prosar_eval.tasks.forecasting.validation import Validation, held_out_start, usual_start

MAX_HORIZON = 5000
_MIN_ROWS = 10
_LEAST_ADAPTED_WEIGHT = 0.05


class Forecaster(Task):
    """Forecast series from their past, the calendar, other columns and inputs known in advance.

    A network that was trained on generated series gives quantiles. It is averaged with a copy that
    is fine-tuned on a panel, and with ridge regressions for long series, by their held-out errors.

    Parameters
    ----------
    model : a `ProSAR` or another encoder, optional
        Nothing is pretrained. A `ProSAR` gives fine-tuning its seed and device, and a fitted
        encoder's channels are the default targets.
    horizon : the steps to forecast
    coverage : the share of true values that the intervals should hold
    targets : the columns to forecast; by default all but the known inputs
    known : the columns, of numbers or text, whose future is given in rows after the targets' last
        value; by default those that are filled in there
    quantiles : further levels to give, each between 0 and 1
    adapt : whether to fine-tune a copy of the network, which is kept if it helps on held-out rows
        "auto" does so from 2,000 rows on, if they are of 20 series or have known inputs.

    Attributes
    ----------
    targets_, known_ : tuple of str
    backtest_ : dict of str to Errors
        For "prosar", "seasonal-naive", "linear" and "last-value", over the last `backtest_rows_`
        rows, which none of them was fitted on.
    scores_ : Backtest
        The same for each target and series, in their units, and every forecast that was scored.
    weights_ : dict of str to float
        Each member's mean share of the forecast.
    """

    def __init__(
        self,
        model: Encoder | None = None,
        *,
        horizon: int = HORIZON,
        coverage: float = 0.9,
        targets: Sequence[str] | None = None,
        known: Sequence[str] | None = None,
        quantiles: Sequence[float] | None = None,
        adapt: bool | Literal["auto"] = "auto",
    ) -> None:
        self.model = model  # type: ignore[assignment]
        self.horizon = horizon
        self.coverage = coverage
        self.targets = targets
        self.known = known
        self.quantiles = quantiles
        self.adapt = adapt

    def fit(self, data: Any) -> Self:
        """Fit on the first 80% of each series, backtest and calibrate on the rest, refit on all.

        `data` is anything that `read` accepts.
        """
        check_horizon(self.horizon)
        interval, quantiles = checked_levels(self.coverage, self.quantiles)
        if self.adapt not in ("auto", True, False):
            raise ValueError(f"adapt must be 'auto', True or False, got {self.adapt!r}")
        source = read(data)
        usable = getattr(self.model, "feature_names_in_", None) if source.columns else None
        columns = Columns.from_dataset(
            source, self.horizon, targets=self.targets, known=self.known, usable=usable
        )
        dataset, ends = forecast_ends(columns.select(source), columns, self.horizon)
        if ends.max() < (needed := max(_MIN_ROWS, self.horizon + 1)):
            raise ValueError(
                f"a horizon of {self.horizon} needs a series of {needed} rows, "
                f"and the longest has {ends.max()}: use a shorter horizon or more data"
            )
        clock = Clock.from_dataset(dataset, len(columns.targets), ends)
        layout = Layout.from_dataset(dataset, ends, clock, self.horizon, columns.split)
        raw, network = layout.panel, quantile_network(self.model)
        _warn_of_new_values(layout, columns)

        start = held_out_start(raw)
        early = Members.fit(raw, start, network)
        if self.adapt is True or (self.adapt == "auto" and can_adapt(raw, start)):
            early.adapt(start)
        validation = Validation(early, start, interval)
        combination = validation.tune()
        self.scores_ = Backtest.from_validation(validation, layout, dataset)
        self.backtest_rows_ = int(validation.held.sum())
        del validation

        members = Members.fit(raw, raw.lengths, network, like=early)
        if (adapted := early.parameters.adapted_weights) is not None:
            place = early.parameters.members.index(ADAPTED)
            if combination.median_weights[place].mean() >= _LEAST_ADAPTED_WEIGHT:
                members.adapt(raw.lengths, start=adapted)
            else:
                combination = combination.without(place)
        self.model_ = self.model
        self.fit_ = Fit(
            horizon=int(self.horizon),
            coverage=float(self.coverage),
            quantiles=quantiles,
            columns=columns,
            ids=dataset.ids,
            frequency=dataset.frequency,
            rows=int(dataset.lengths.sum()),
            last_values=last_values(dataset),
            clock=clock,
            parameters=members.parameters,
            combination=combination,
            correlation=self.scores_.correlation,
        )
        # Without the known inputs' future the fit is still good for other data.
        problem = missing_inputs(layout, columns, dataset.ids)
        self._next = problem or self.fit_.forecast(members, layout, dataset)
        return self

    def predict(self, data: Any = None) -> Forecast:
        """Forecast from the end of each series of `data`, or of the fitted data.

        Nothing is refitted. Rows after the targets' last value hold the known inputs. A series
        that was fitted on keeps its scale and cycles, and any other takes them from `data`. It is
        recognised by its id, or if it has none by the last values that were fitted on.
        """
        check_is_fitted(self)
        if data is None:
            if isinstance(self._next, str):
                raise ValueError(self._next)
            return self._next
        fit = self.fit_
        dataset, ends = forecast_ends(fit.columns.select(data), fit.columns, fit.horizon)
        if fit.frequency and dataset.frequency != fit.frequency:
            raise ValueError(
                f"the forecaster was fitted on time stamps a step of {fit.frequency} apart "
                f"and got {dataset.frequency or 'none'}: resample the data, or fit again"
            )
        layout = Layout.from_dataset(dataset, ends, fit.clock, fit.horizon, fit.columns.split)
        if problem := missing_inputs(layout, fit.columns, dataset.ids):
            raise ValueError(problem)
        network = quantile_network(self.model_)
        members = Members.from_parameters(
            layout.panel, network, fit.parameters, fit.places(dataset)
        )
        return fit.forecast(members, layout, dataset)

    def suits(self, data: Any) -> bool:
        """Whether `data` can do without a fit of its own.

        It cannot if it has another step, twice the rows, new known inputs, or many rows and none
        of the fitted series.
        """
        fit, dataset = self.fit_, named(data)
        usable = [*fit.columns.targets, *fit.columns.others]
        now = Columns.from_dataset(
            dataset, fit.horizon, targets=self.targets, known=self.known, usable=usable
        )
        share = np.minimum(dataset.lengths, MAX_ROWS).sum() / fit.rows
        strangers = (fit.places(dataset.select(fit.columns.targets[:1])) < 0).all()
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
        shares = self.fit_.combination.median_weights.mean(axis=(1, 2))
        return dict(zip(self.fit_.parameters.members, shares.tolist(), strict=True))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. It holds the backtest and the latest forecast too."""
        check_is_fitted(self)
        options = {name: getattr(self, name) for name in storage.OPTIONS}
        saved = storage.Saved(options, self.fit_, self.scores_, self.backtest_rows_, self._next)
        storage.write(path, saved)

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder | None = None) -> Self:
        """Read what `save` wrote. `model` is as in the constructor."""
        saved = storage.read(path)
        self = cls(model, **saved.options)
        self.model_, self.fit_, self._next = self.model, saved.fit, saved.latest
        self.scores_, self.backtest_rows_ = saved.backtest, saved.backtest_rows
        return self


def check_horizon(horizon: int) -> None:
    if not isinstance(horizon, int | np.integer) or not 1 <= horizon <= MAX_HORIZON:
        raise ValueError(f"horizon must be 1 to {MAX_HORIZON} steps, got {horizon!r}")


def _warn_of_new_values(layout: Layout, columns: Columns) -> None:
    """Name each category of a known input that only the future rows have."""
    panel = layout.panel
    past = panel.before(panel.lengths)
    for name, line in zip(columns.known, panel.known, strict=True):
        if name not in columns.inputs and not (line[past] == 1).any():
            warnings.warn(f"{name} is new in the future rows, so it has no effect", stacklevel=3)


def before_backtest(dataset: Dataset) -> Dataset:
    """The first 80% of the rows of each series, which `Forecaster` does not backtest on."""
    stop = usual_start(dataset.lengths)
    head = dataset.rows(0, int(stop.max()))
    if stop.min() == stop.max():
        return head  # a memory map stays one
    late = np.arange(stop.max()) >= stop[:, None]
    return replace(head, values=np.where(late[..., None], np.nan, head.values))
