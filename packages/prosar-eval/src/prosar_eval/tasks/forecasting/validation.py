"""Forecasts from rolling origins in held-out rows, which weigh the members and size intervals."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array, any_value
from prosar_eval.tasks.forecasting.bounds import Bounds
from prosar_eval.tasks.forecasting.distributions import smoothing, widening
from prosar_eval.tasks.forecasting.members import Members
from prosar_eval.tasks.forecasting.panel import Origins, Panel
from prosar_eval.tasks.forecasting.proposals import Proposals, weighted_mean

_FITTED_TENTHS = 8
_MOST_FORECASTS = 150_000  # values; more would change no weight or score by much
_LEAST_ORIGINS = 100
_MANY_SERIES = 8
_NEAR_A_BOUND = 0.05  # in the forecast's standard deviations
ROUNDING = 1e-6  # of a series' spread, on whose scale forecasts are made in float32


def usual_start(lengths: Array) -> Array:
    """The first held-out row of series of these `lengths`."""
    return np.asarray(np.maximum(lengths * _FITTED_TENTHS // 10, 1))


def held_out_start(panel: Panel) -> Array:
    """Where the last fifth of each series' values begins, or earlier to make room for a horizon."""
    seen = any_value(panel.values, 0)
    total = panel.series_sums(seen[None])[0]
    kept = usual_start(total)
    if (total - kept).max() < panel.horizon:
        kept = np.minimum(kept, np.maximum(total - panel.horizon, (total + 1) // 2))
    rank = seen.cumsum() - (total.cumsum() - total)[panel.series]
    start = panel.series_sums((rank < kept[panel.series])[None])[0] + 1
    return np.asarray(np.minimum(start, panel.lengths))


def rolling_origins(panel: Panel, start: Array, stop: Array) -> Origins:
    """Evenly spaced origins from which the whole horizon, or all held-out rows, can be scored."""
    origins = panel.origins(start - 1, stop)
    if not len(origins):
        raise ValueError("the last rows hold too few values to backtest on: give more data")
    reach = np.zeros_like(stop)
    np.maximum.at(reach, origins.series, np.minimum(origins.room, panel.horizon))
    origins = origins[origins.room >= reach[origins.series]]
    limit = max(_LEAST_ORIGINS, _MOST_FORECASTS // (panel.channels * panel.horizon))
    stride = -(-len(origins) // limit)
    while stride > 1 and np.gcd(stride, panel.periods[-1]) > 1:  # or some phases would get none
        stride += 1
    last = np.cumsum(np.bincount(origins.series)) - 1
    return origins[(last[origins.series] - np.arange(len(origins))) % stride == 0]


@dataclass(frozen=True)
class Combination:
    """How the members become one forecast.

    Attributes
    ----------
    median_weights, mean_weights : (members, targets, horizon)
    widening : (targets,), the factor on the distance from the median to each quantile
    gap_limit : (targets,), see `Proposals.within`
    """

    median_weights: Array
    mean_weights: Array
    widening: Array
    gap_limit: Array

    @classmethod
    def network_alone(cls, targets: int, horizon: int) -> Self:
        weights = np.ones((1, targets, horizon), dtype=np.float32)
        return cls(weights, weights, np.ones(targets), np.ones(targets))

    def without(self, member: int) -> Self:
        """Hand the weight of one `member` to the first."""
        kept = []
        for weights in (self.median_weights, self.mean_weights):
            others = np.delete(weights, member, axis=0)
            others[0] += weights[member]
            kept.append(others)
        return replace(self, median_weights=kept[0], mean_weights=kept[1])

    def apply(self, members: Members, proposals: Proposals, bounds: Bounds) -> Combined:
        """The forecast in the data's units and within bounds. The interval's ends come first."""
        proposals = proposals.within(self.gap_limit)
        median = weighted_mean(proposals.medians, self.median_weights)
        mean = weighted_mean(proposals.means, self.mean_weights)
        networks, origins = proposals.distributions, proposals.origins
        shares = self.median_weights[: len(networks)].mean(axis=(1, 2)) + 1e-6
        pairs = list(zip(shares / shares.sum(), networks, strict=True))
        _, spread = members.parameters.scales.of_targets(origins.series, len(self.widening))
        distances = spread * sum(share * network.distances for share, network in pairs)
        deviation = spread * sum(share * network.deviation for share, network in pairs)
        own = sum(share * network.median for share, network in pairs)
        median, mean, own = members.in_units(np.stack([median, mean, own]), origins)
        # A quantile that the network puts on a bound, as for sparse demand, stays exactly there.
        distances = np.concat([[0 * median], distances])
        limits = bounds.reached(own + distances, _NEAR_A_BOUND * deviation + ROUNDING * spread)
        at_bound = ~np.isnan(limits[:3]).all(axis=0)
        factor = self.widening[:, None] * smoothing(distances[2] - distances[1])
        factor = np.where(at_bound, 1, factor)
        median = np.where(np.isnan(limits[0]), median, limits[0])
        quantiles = np.where(np.isnan(limits), median + factor * distances, limits)[1:]
        bounded = bounds.apply(np.concat([[median, mean], quantiles]), median)
        return Combined(
            median=bounded[0],
            mean=bounded[1],
            quantiles=bounded[2:],
            deviation=factor * deviation,
            at_bound=at_bound,
        )


@dataclass(frozen=True)
class Combined:
    """Each is (origins, targets, leads), and `quantiles` has the levels in front."""

    median: Array
    mean: Array
    quantiles: Array
    deviation: Array
    at_bound: Array


class Validation:
    """The forecasts of `members` in the rows from `start` on, which they were not fitted on.

    `interval` holds the levels of the interval's two ends.
    """

    def __init__(self, members: Members, start: Array, interval: Array) -> None:
        self.members, self.start, self._interval = members, start, interval
        panel = members.panel
        self.held = panel.lengths - start
        self.origins = rolling_origins(panel, start, panel.lengths)
        self._proposals = members.propose(self.origins, interval)
        self._bounds = Bounds.from_history(members.raw, start, self.origins)
        self._truth = panel.future(self.origins, panel.horizon)
        self._gap_limit = self._proposals.gap_limit(self._truth)

    def tune(self, cells: Array | bool = True) -> Combination:
        """The weights and the widening that suit the marked `cells` of the held-out values."""
        members, proposals = self.members, self._proposals
        truth = np.where(cells, self._truth, np.nan)
        rows = 1 + int(self.held.sum() * np.mean(cells))
        ordinary = proposals.within(self._gap_limit)
        weights = [members.weigh(ordinary, truth, rows, median=m) for m in (True, False)]
        plain = Combination(
            weights[0], weights[1], np.ones(members.panel.channels), self._gap_limit
        )
        found = plain.apply(members, proposals, self._bounds)
        error = members.in_units(truth, self.origins) - found.median
        lower, upper = found.quantiles - found.median
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(found.at_bound, np.nan, error / np.where(error > 0, upper, lower))
        independent = rows / np.sqrt(members.panel.horizon)
        factors = widening(np.abs(ratios), float(np.ptp(self._interval)), independent)
        return replace(plain, widening=factors)

    def cross_fitted(self) -> Combined:
        """The forecasts of each half of the held-out values, tuned on the other half.

        The halves are of the series if there are many, or else of the time.
        """
        origins = self.origins
        series = np.unique(origins.series, return_inverse=True)[1]
        if series.max() + 1 >= _MANY_SERIES:
            half = series[:, None, None] % 2 == 0
        else:
            left = origins.room[:, None, None] - np.arange(self.members.panel.horizon)
            half = left > self.held[origins.series, None, None] / 2
        first, second = (
            vars(self.tune(cells).apply(self.members, self._proposals, self._bounds))
            for cells in (~half, half)
        )
        return Combined(**{name: np.where(half, first[name], second[name]) for name in first})
