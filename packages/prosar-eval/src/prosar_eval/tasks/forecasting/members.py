"""The forecasts that are stacked: the linear model, the network, and simple seasonal ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive, WindowRidge
from prosar_eval.tasks.forecasting.inputs import Correction, Features, effects, fit_effects
from prosar_eval.tasks.forecasting.linear import LinearForecasts, LinearModel
from prosar_eval.tasks.forecasting.network import (
    MAX_LEADS,
    Arrays,
    Batches,
    QuantileNetwork,
    network_layout,
)
from prosar_eval.tasks.forecasting.panel import Origins, Panel
from prosar_eval.tasks.forecasting.profiles import Profiles
from prosar_eval.tasks.forecasting.stacking import stack, trial_leads

TRUST = {
    "autoregressions": 1.0,
    "corrected": 1.0,
    "corrected-by-level": 0.5,
    "network": 1.0,
    "network-mean": 1.0,
    "ridge": 0.2,
    "profile": 0.1,
    "seasonal-naive": 0.1,
    "longest-season": 0.1,
    "last-value": 0.1,
}
"""The members, and their shares before anything is known of their errors."""

_SKEW_SHARE = 0.185  # Pearson and Tukey's mean from the 5%, 50% and 95% quantiles
_NEGLIGIBLE = 1e-3
_EVENT_SIZES = (3.0, 6.0)
_SHORTEST_EVENT_SEASON = 24


@dataclass(frozen=True)
class Parameters:
    """What the members have learned. `network` is None until one has been adapted."""

    slopes: Array
    linear: LinearModel
    correction: Correction
    ridge: WindowRidge
    network_layout: tuple[int, Array]
    network: dict[str, Array] | None = None

    def for_series(self, panel: Panel, fitted: Array) -> Self:
        """See `LinearModel.for_series`."""
        slopes = self.slopes[np.append(fitted, -1)]
        linear = self.linear.for_series(_adjusted(panel, slopes)[0], fitted)
        return replace(self, slopes=slopes, linear=linear)


def _adjusted(panel: Panel, slopes: Array) -> tuple[Panel, Array]:
    """The panel less the effects of its known inputs, and those effects."""
    parts = effects(panel, slopes)
    return replace(panel, values=panel.values - parts) if len(panel.known) else panel, parts


class Members:
    """The members on one panel, fitted on its rows before `stop` unless `fitted` is given."""

    def __init__(self, panel: Panel, stop: Array, fitted: Parameters | None = None) -> None:
        self.panel, self.stop = panel, stop
        slopes = fitted.slopes if fitted else fit_effects(panel, stop)
        self._adjusted, self._effects = adjusted, _ = _adjusted(panel, slopes)
        linear = fitted.linear if fitted else LinearModel.fit(adjusted, stop)
        self._linear = LinearForecasts(linear, adjusted)
        self._features = Features(adjusted, self._linear.residuals)
        self.fitted = fitted or Parameters(
            slopes,
            linear,
            Correction.fit(adjusted, stop, self._linear, self._features),
            WindowRidge.fit(adjusted, stop),
            network_layout(adjusted),
        )
        self.profiles = Profiles(adjusted)
        self.batches = Batches(
            self.profiles, self._effects, self._features, self.fitted.network_layout
        )
        self._naive = {
            "seasonal-naive": SeasonalNaive(adjusted, panel.periods[0]),
            "longest-season": SeasonalNaive(adjusted, panel.periods[-1]),
            "last-value": SeasonalNaive(adjusted, 1),
        }
        self._predict: Callable[[Array], Array] | None = None

    def adapt(
        self, network: QuantileNetwork | None, *, start: Arrays | None, pretrained: bool = True
    ) -> None:
        """Train `network` on the fitted rows, and use it from now on."""
        if network is not None:
            weights = self.batches.train(network, self.stop, start=start, pretrained=pretrained)
            self.fitted = replace(self.fitted, network=weights)
        self.attach(network)

    def attach(self, network: QuantileNetwork | None) -> None:
        weights = self.fitted.network
        self._predict = self.batches.predictor(network, weights) if network and weights else None

    def places(self, origins: Origins) -> Array:
        """Each channel at each origin, as `Profiles` counts them: (origins * channels,)."""
        lines = np.arange(self.panel.channels) * len(self.panel.time)
        return np.add.outer(self.panel.rows(origins), lines).ravel()

    def propose(self, origins: Origins, weights: Array | None = None) -> Proposals:
        """Every member's forecast, or only those that have any of the `weights`."""
        horizon, places = self.panel.horizon, self.places(origins)
        shape = (len(origins), self.panel.channels, -1)
        linear, widths = self._linear(origins, horizon), None
        found: list[Array] = []
        both = self.fitted.correction(self._features, self.panel.rows(origins))
        corrections = {"corrected": both[0], "corrected-by-level": both[1]}
        for index, name in enumerate(TRUST):
            used = np.ones(horizon) if weights is None else weights[index].max(axis=0)
            steps = int(np.flatnonzero(used > _NEGLIGIBLE).max(initial=-1)) + 1
            values = linear[..., :0]
            if name == "network" and self._predict is not None:
                quantiles = self._predict(places).swapaxes(0, 1).reshape(3, *shape)
                values, widths = quantiles[1], np.diff(quantiles, axis=0)
            elif name == "network-mean" and widths is not None:
                values = found[-1] + _SKEW_SHARE * (widths[1] - widths[0])
            elif name in corrections:
                values = corrections[name] + linear[..., : corrections[name].shape[2]]
            elif steps and name == "ridge":
                values = self.fitted.ridge(self._adjusted, origins, steps)
            elif steps and name == "profile":
                values = self.profiles.smoothed(places, min(steps, MAX_LEADS)).reshape(shape)
            elif steps and name in self._naive:
                values = self._naive[name](origins, steps)
            found.append(values)
        known = self.panel.cut(self._effects, origins, 1, horizon) if len(self.panel.known) else 0
        return Proposals(origins, linear, found, widths, known)

    def weigh(self, proposals: Proposals, truth: Array, rows: int, *, median: bool) -> Array:
        """Stacking weights (members, channels, horizon) for the median or else the mean, from
        `truth` in that many held-out `rows`."""
        leads, origins = trial_leads(self.panel.horizon), proposals.origins
        truth = (truth - proposals.effects)[..., leads - 1]
        errors = np.repeat(proposals.linear[None, ..., leads - 1], len(TRUST), axis=0)
        for own, values in zip(errors, proposals.values, strict=True):
            reached = leads[leads <= values.shape[2]]
            own[..., : len(reached)] = values[..., reached - 1]
        errors -= truth
        naive = np.nan_to_num(self.panel.naive_errors(self.panel.lengths), nan=1)
        # Series count by their own naive errors; for a mean, targets count by their spreads.
        units = naive if median else naive / naive.mean(axis=1, keepdims=True)
        errors /= units.T[origins.series, :, None].astype(np.float32)
        trust = np.array(list(TRUST.values()))
        return stack(errors.swapaxes(1, 2), trust, leads, self.panel.horizon, rows, median=median)

    def combine(self, proposals: Proposals, weights: Array, *, validated: int) -> Array:
        """The stacked forecast, (origins, channels, horizon).

        Weights from `validated` rows say nothing of an event that lies elsewhere in a longer
        season, such as Christmas, so there the forecast repeats the last season.
        """
        total = proposals.linear.copy()
        for values, weight in zip(proposals.values, weights, strict=True):
            steps = values.shape[2]
            total[..., :steps] += (values - proposals.linear[..., :steps]) * weight[:, :steps]
        period = self.panel.periods[-1]
        if period > validated and period >= _SHORTEST_EVENT_SEASON:
            steps, origins = min(self.panel.horizon, period), proposals.origins
            share, growth = self._events
            repeated = self._naive["longest-season"](origins, steps)
            repeated += growth[:, self.panel.rows(origins)].T[..., None]
            trusted = self.panel.cut(share, origins, 1 - period, steps)
            trusted[origins.time < period - 1] = 0
            total[..., :steps] += trusted * (repeated - total[..., :steps])
        total += proposals.effects
        return total

    def forecast(self, origins: Origins, weights: Array, *, validated: int) -> Array:
        return self.combine(self.propose(origins, weights), weights, validated=validated)

    @cached_property
    def _events(self) -> tuple[Array, Array]:
        """How surely each row stands out of its surroundings as it did a season before, from 0
        to 1; and the recent growth over a season. Both are (channels, rows)."""
        panel, period = self._adjusted, self.panel.periods[-1]
        lines = self.profiles.filled
        if period > panel.periods[0]:
            lines = lines - self.profiles.profile
        sizes = np.zeros_like(lines)
        for run, size in zip(
            *(panel.runs(x, 0, panel.lengths) for x in (lines, sizes)), strict=True
        ):
            for line, out in zip(run, size, strict=True) if run.shape[1] >= period else ():
                event = line - scipy.ndimage.median_filter(
                    line, 1 + 2 * (period // 5), mode="mirror"
                )
                noise = np.median(np.abs(event[event != 0])) if event.any() else 1
                out[:] = event / noise
        earlier = panel.lag(sizes, period)
        sizes = np.fmin(np.abs(sizes), 2 * earlier * np.sign(sizes))
        changes = panel.values - panel.lag(panel.values, period)
        growth = np.nan_to_num(panel.trailing_mean(changes, period // 4))
        return np.interp(sizes, _EVENT_SIZES, (0, 1)).astype(np.float32), growth


@dataclass(frozen=True)
class Proposals:
    """The members' forecasts from some origins, each (origins, channels, leads).

    Attributes
    ----------
    linear : the autoregressions', which continue any of `values` that ends before the horizon
    values : one for each of `TRUST`
    widths : (2, origins, channels, leads), from the network's median down to its 5% quantile
        and up to its 95% quantile
    effects : those of the known inputs, which the forecasts leave out
    """

    origins: Origins
    linear: Array
    values: list[Array]
    widths: Array | None
    effects: Array | int
