"""Limits that a series' history shows it to have, such as zero, a capacity, or never falling."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.panel import Origins, Panel

# An extreme value is a limit if the series comes back to exactly it this often.
_LEAST_VISITS = 5
_LEAST_VISIT_SHARE = 0.02
# After this many steps without a fall, the chance of one is under 5% (the rule of three).
_STEPS_WITHOUT_A_FALL = 60


@dataclass(frozen=True)
class Floors:
    """The lower limits at some origins, each (origins, targets, 1).

    Attributes
    ----------
    lowest : a value that the series has reached and not passed, or -inf
    positive : whether it has stayed above zero, which may or may not be a limit
    rising : whether it is a running total, whose last value is then its `lowest`
    """

    lowest: Array
    positive: Array
    rising: Array

    @classmethod
    def from_history(cls, panel: Panel, values: Array, stop: Array, origins: Origins) -> Self:
        """Find limits in the rows before `stop`, and keep those that still hold at each origin."""
        early = np.where(panel.before(stop), values, np.nan)
        lowest = np.fmin.reduceat(early, panel.first, axis=1)
        moves = np.fmax.reduceat(early, panel.first, axis=1) > lowest
        there = early == lowest[:, panel.series]
        visits = panel.series_sums(there & ~np.roll(there, 1, axis=1))
        often = visits >= np.maximum(_LEAST_VISITS, _LEAST_VISIT_SHARE * stop)
        is_limit = (moves & often) | (lowest == 0)

        def never(happens: Array) -> Array:
            times = np.where(happens, panel.time, len(panel.time))
            first_time = np.minimum.reduceat(times, panel.first, axis=1)
            return np.asarray(first_time[:, origins.series] > origins.time)

        holds = is_limit[:, origins.series] & never(values < lowest[:, panel.series])
        limit = np.where(holds, lowest[:, origins.series], -np.inf)
        latest = np.take_along_axis(values, panel.latest(~np.isnan(values)), axis=1)
        long_enough = moves & (panel.series_sums(~np.isnan(early)) > _STEPS_WITHOUT_A_FALL)
        rising = long_enough[:, origins.series] & never(values < panel.lag(latest, 1))
        limit = np.where(rising, latest[:, panel.rows(origins)], limit)
        return cls(*(part.T[..., None] for part in (limit, never(values < 0), rising)))

    def under(self, median: Array) -> Array:
        """The limit at each lead. Zero counts unless the `median` itself passes through it."""
        zero = np.where(self.positive & (median >= 0), 0, -np.inf)
        return np.asarray(np.maximum(self.lowest, zero))

    def apply(self, forecasts: Array, limit: Array) -> Array:
        """Raise (..., origins, targets, leads) to `limit`, and never let a total fall."""
        raised = np.maximum(forecasts, limit)
        if self.rising.any():
            return np.where(self.rising, np.maximum.accumulate(raised, axis=-1), raised)
        return np.asarray(raised)


@dataclass(frozen=True)
class Bounds:
    """The floors of the series, and those of their negatives, which are ceilings."""

    floors: Floors
    ceilings: Floors

    @classmethod
    def from_history(cls, panel: Panel, stop: Array, origins: Origins) -> Self:
        """`panel` is in the data's units."""
        floors = Floors.from_history(panel, panel.values, stop, origins)
        ceilings = Floors.from_history(panel, -panel.values, stop, origins)
        return cls(floors, ceilings)

    def reached(self, values: Array, tolerance: Array) -> Array:
        """The limit that each of `values` is at or past, if the series has been there; else NaN."""
        floor, ceiling = self.floors.lowest, -self.ceilings.lowest
        at_ceiling = (values >= ceiling - tolerance) & (ceiling > floor)
        return np.where(values <= floor + tolerance, floor, np.where(at_ceiling, ceiling, np.nan))

    def apply(self, forecasts: Array, median: Array) -> Array:
        """Bring (..., origins, targets, leads) within the bounds."""
        floor, ceiling = self.floors.under(median), self.ceilings.under(-median)
        # A series that has only ever been zero can still rise.
        ceiling = np.where((floor == 0) & (ceiling == 0), -np.inf, ceiling)
        lowered = -self.ceilings.apply(-forecasts, ceiling)
        return self.floors.apply(lowered, floor) + 0.0
