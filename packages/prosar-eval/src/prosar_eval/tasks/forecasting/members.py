"""The forecasts that are averaged: the network, its adapted copy, and ridge regressions."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive
from prosar_eval.tasks.forecasting.correction import Correction, Features
from prosar_eval.tasks.forecasting.distributions import Summary, summarise
from prosar_eval.tasks.forecasting.effects import effects, fit_effects
from prosar_eval.tasks.forecasting.linear import LinearForecasts, LinearModel
from prosar_eval.tasks.forecasting.network import QuantileNetwork
from prosar_eval.tasks.forecasting.panel import Origins, Panel, typical_length
from prosar_eval.tasks.forecasting.proposals import Proposals
from prosar_eval.tasks.forecasting.scales import Scales, known_codes
from prosar_eval.tasks.forecasting.spikes import without_spikes
from prosar_eval.tasks.forecasting.stacking import stack, trial_leads

NETWORK, ADAPTED = "network", "adapted-network"
REGRESSION, CORRECTED = "regression", "corrected-regression"

_REGRESSION_ROWS = 150  # fewer rows of a single column teach a regression nothing
# Fine-tuning learns what many series have in common, or what known inputs do.
_ADAPTED_SERIES = 20
_ADAPTED_ROWS = 2000


@dataclass(frozen=True)
class Parameters:
    """All that the members learn from the user's data. What they do not use is None."""

    scales: Scales
    codes: tuple[Array, ...]
    slopes: Array
    linear: LinearModel | None = None
    correction: Correction | None = None
    adapted_weights: Mapping[str, Array] | None = None

    @property
    def members(self) -> tuple[str, ...]:
        adapted = () if self.adapted_weights is None else (ADAPTED,)
        return (NETWORK, *adapted, *(() if self.linear is None else (REGRESSION, CORRECTED)))


class Members:
    """The members on one panel. Make them with `fit` or `from_parameters`.

    Attributes
    ----------
    raw : the panel in its units
    panel : the same standardised, and without spikes
    """

    def __init__(
        self, raw: Panel, panel: Panel, network: QuantileNetwork | None, parameters: Parameters
    ) -> None:
        self.raw, self.panel, self.parameters, self._network = raw, panel, parameters, network
        self._effects = effects(panel, parameters.slopes)
        adjusted = panel.values - self._effects if len(panel.known) else panel.values
        self._adjusted = panel.with_columns(values=adjusted)

    @classmethod
    def fit(
        cls,
        raw: Panel,
        stop: Array,
        network: QuantileNetwork | None,
        *,
        scales: Scales | None = None,
        like: Self | None = None,
    ) -> Self:
        """Fit on the rows before `stop`; with the scales and the kinds of members of `like`."""
        if like is None:
            clean = without_spikes(raw, network)
            scales, codes = scales or Scales.fit(clean, raw.lengths), known_codes(raw)
            panel = scales.apply(clean, codes)
            columns = panel.channels + len(panel.others) + len(panel.known)
            regress = network is None or columns > 1 or typical_length(stop) >= _REGRESSION_ROWS
        else:
            panel, scales, codes = like.panel, like.parameters.scales, like.parameters.codes
            regress = like.parameters.linear is not None
        self = cls(raw, panel, network, Parameters(scales, codes, fit_effects(panel, stop)))
        if like is not None and network is not None and not len(raw.known):
            self._history = like._history
        if regress:
            self.parameters = replace(self.parameters, linear=LinearModel.fit(self._adjusted, stop))
            correction = Correction.fit(self._adjusted, stop, self._linear, self._features)
            self.parameters = replace(self.parameters, correction=correction)
        return self

    @classmethod
    def from_parameters(
        cls, raw: Panel, network: QuantileNetwork | None, fitted: Parameters, places: Array
    ) -> Self:
        """Serve other rows. `places` is each series' place among those fitted on, or -1."""
        clean = without_spikes(raw, network)
        scales, kept = Scales.fit(clean, raw.lengths).continued(fitted.scales, places, raw.channels)
        parameters = replace(fitted, scales=scales, slopes=fitted.slopes[np.append(kept, -1)])
        self = cls(raw, scales.apply(clean, fitted.codes), network, parameters)
        if fitted.linear is not None:
            linear = fitted.linear.for_series(self._adjusted, kept)
            self.parameters = replace(parameters, linear=linear)
        return self

    def with_network(self, network: QuantileNetwork | None) -> Self:
        """The same regressions beside another network."""
        members = copy.copy(self)
        members._network = network
        return members

    def adapt(self, stop: Array, start: Mapping[str, Array] | None = None) -> None:
        """Add a copy of the network, trained on the rows before `stop` from weights `start`."""
        if self._network is not None:
            network = self._network if start is None else self._network.with_weights(start)
            adapted = network.adapted(self._history, stop, self.panel.horizon)
            self.parameters = replace(self.parameters, adapted_weights=adapted.weights)

    def propose(
        self, origins: Origins, levels: Array, network_leads: int | None = None
    ) -> Proposals:
        """Every member's forecast, and the networks' quantiles at `levels`.

        Beyond `network_leads`, if given, the networks are left out where there is a regression.
        """
        panel, fitted = self.panel, self.parameters
        leads = panel.horizon
        if network_leads is not None and fitted.linear is not None:
            leads = min(leads, network_leads)
        weights = [] if fitted.adapted_weights is None else [fitted.adapted_weights]
        found = [self._distribution(w, origins, leads, levels) for w in (None, *weights)]
        medians = [summary.median for summary in found]
        means = [summary.mean for summary in found]
        if fitted.correction is not None:
            linear = self._linear(origins, panel.horizon)
            change = fitted.correction(self._features, panel.rows(origins))
            corrected = linear.copy()
            corrected[..., : change.shape[2]] += change
            medians, means = ([*own, linear, corrected] for own in (medians, means))
        if len(panel.known):
            known = panel.cut(self._effects, origins, 1, panel.horizon)
            medians, means = (
                [part + known[..., : part.shape[2]] for part in own] for own in (medians, means)
            )
        return Proposals(origins, medians, means, found, self._naive_error_at(origins, leads))

    def weigh(self, proposals: Proposals, truth: Array, rows: int, *, median: bool) -> Array:
        """The members' weights (members, targets, horizon) for the median or else the mean, from
        `truth` in that many held-out `rows`."""
        panel, forecasts = self.panel, proposals.medians if median else proposals.means
        if len(forecasts) == 1:
            return np.ones((1, panel.channels, panel.horizon), dtype=np.float32)
        leads = trial_leads(panel.horizon)
        errors = np.repeat(forecasts[-1][None, ..., leads - 1], len(forecasts), axis=0)
        for own, values in zip(errors, forecasts, strict=True):
            reached = leads[leads <= values.shape[2]]
            own[..., : len(reached)] = values[..., reached - 1]
        errors -= truth[..., leads - 1]
        naive = np.nan_to_num(self._naive_errors, nan=1)
        # Series count by their own naive errors; for a mean, targets count by their spreads.
        units = naive if median else naive / naive.mean(axis=1, keepdims=True)
        errors /= units.T[proposals.origins.series, :, None].astype(np.float32)
        return stack(errors.swapaxes(1, 2), leads, panel.horizon, rows, median=median)

    def in_units(self, scaled: Array, origins: Origins) -> Array:
        """Turn (..., origins, targets, leads) back into the data's units."""
        mean, spread = self.parameters.scales.of_targets(origins.series, self.panel.channels)
        return np.asarray(scaled * spread + mean)

    def _distribution(
        self, weights: Mapping[str, Array] | None, origins: Origins, leads: int, at: Array
    ) -> Summary:
        """One network's forecasts; where none is installed, seasonal naive's with normal errors."""
        if self._network is None:
            naive = SeasonalNaive(self._adjusted, self.panel.periods[0])(origins, leads)
            deviation = np.sqrt(np.pi / 2) * self._naive_error_at(origins, leads)
            return Summary.normal(naive, deviation, at)
        network = self._network if weights is None else self._network.with_weights(weights)
        parts, targets = [], self.panel.channels
        for part in chunks(len(origins), targets * leads * len(network.levels)):
            some = origins[part]
            mean, spread = self.parameters.scales.of_targets(some.series, targets)
            quantiles = network.predict(self._history, some.series, some.time, leads)
            scaled = (quantiles - mean[..., None]) / spread[..., None]
            parts.append(summarise(scaled.astype(np.float32), network.levels, at))
        return Summary.joined(parts)

    def _naive_error_at(self, origins: Origins, leads: int) -> Array:
        """Seasonal naive's usual error, growing as a random walk's: (origins, targets, leads)."""
        size = np.nan_to_num(self._naive_errors, nan=1e-6).T[origins.series, :, None]
        cycles = 1 + np.arange(leads) // self.panel.periods[0]
        return np.asarray(size * np.sqrt(cycles), dtype=np.float32)

    @cached_property
    def _history(self) -> Any:
        """The network sees spikes, since it judges for itself which of them come back."""
        assert self._network is not None
        raw, network, scales = self.raw, self._network, self.parameters.scales
        if not len(raw.known):
            return network.history(raw.values, raw.starts, raw.days, raw.periods)
        mean, spread = scales.mean[: raw.channels], scales.spread[: raw.channels]
        values = raw.values - spread[:, raw.series] * self._effects
        history = network.history(values, raw.starts, raw.days, raw.periods)
        return network.with_known(history, self.panel.known, mean, spread, raw.horizon)

    @cached_property
    def _naive_errors(self) -> Array:
        return self.panel.naive_errors(self.panel.lengths)

    @cached_property
    def _linear(self) -> LinearForecasts:
        assert self.parameters.linear is not None
        return LinearForecasts(self.parameters.linear, self._adjusted)

    @cached_property
    def _features(self) -> Features:
        return Features(self._adjusted, self._linear.residuals)


def can_adapt(panel: Panel, stop: Array) -> bool:
    """Whether fine-tuning on each series' rows before `stop` may pay."""
    something_to_learn = len(stop) >= _ADAPTED_SERIES or len(panel.known) > 0
    return something_to_learn and int(stop.sum()) >= _ADAPTED_ROWS
