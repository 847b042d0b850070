"""Simple seasonal forecasts and sizes of change, from running statistics that see no later row."""

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.baselines import same_phase
from prosar_eval.tasks.forecasting.panel import Panel

_FEW_SEASONS, _MANY_SEASONS = 3, 8
_UNIT_SEASONS, _UNIT_ROWS = 4, 24
_USUAL_CHANGE = 0.5
_SURPRISE_ROWS = 3
_MOST_OF_A_SEASON = 0.8


class Profiles:
    """Statistics of each row of `panel`, as (channels, rows).

    A place is an index into such an array, flattened: one channel at one origin.

    Attributes
    ----------
    filled : the values, with gaps bridged by the seasonal profile
    profile : the usual departure from the level at each row's phase of the shortest season
    changes : the change over the shortest season, 0 where there is none
    unit : the recent mean size of that change, never 0
    recent, surprise : its size in the last three rows, and that as a multiple of the usual
    """

    def __init__(self, panel: Panel) -> None:
        self.panel, self.period = panel, panel.periods[0]
        short, long = self.period, panel.periods[-1]
        # The mean of a part of a season, as beside a gap, is no level.
        share = self._level(np.isfinite(panel.values).astype(np.float32), short)
        whole = share >= _MOST_OF_A_SEASON * np.median(share, axis=1, keepdims=True)
        level = np.where(whole, self._level(panel.values, short), np.nan)
        self.profile = profile = self._by_phase(panel.values - level, short, _MANY_SEASONS)
        expected = np.nan_to_num(panel.lag(profile, short))
        self.filled = values = panel.carry_forward(panel.values - expected) + expected
        changes = panel.values - panel.lag(panel.values, short)
        self.changes = np.nan_to_num(changes)

        sizes = np.abs(np.where(np.isnan(changes), panel.values - panel.lag(values, 1), changes))
        seen, everything = ~np.isnan(sizes), len(panel.time)
        # A series with few rows is taken to change as much as is usual, and a calm spell cannot
        # make the unit vanish.
        count = panel.trailing_sum(seen, everything)
        overall = (panel.trailing_sum(np.nan_to_num(sizes), everything) + 1e-3) / count.clip(1)
        overall += _USUAL_CHANGE * 0.5**count
        recent = panel.trailing_mean(sizes, max(_UNIT_ROWS, _UNIT_SEASONS * short))
        self.unit = np.where(np.isnan(recent), overall, 0.9 * recent + 0.1 * overall)
        self._sizes = self._by_phase(np.where(seen, sizes, self.unit), short, 2 * _MANY_SEASONS)

        surprises = np.where(seen, sizes, 0)
        self.recent = panel.trailing_sum(surprises, _SURPRISE_ROWS) / _SURPRISE_ROWS
        usual = np.fmax(panel.lag(self._sizes, short), panel.lag(self.unit, _SURPRISE_ROWS))
        self.surprise = np.nan_to_num(panel.trailing_mean(surprises / usual, _SURPRISE_ROWS))

        level = self._level(values, short)
        few = self._by_phase(values - level, short, _FEW_SEASONS)
        slow = panel.trailing_mean(values, _UNIT_SEASONS * max(short, 3))
        none = np.zeros_like(values)
        # Each forecast is a shape, read at the target's phase, plus a level, read at the origin.
        self._forecasts = [
            (short, profile, level),
            (short, values, none),
            (short, values, self.changes),
            (short, few, level),
            (short, profile, values - profile),
            (short, profile, slow),
        ]
        if long > short:
            shape = self._by_phase(values - self._level(values, long), long, _MANY_SEASONS)
            self._forecasts += [
                (long, values, none),
                (long, shape, self._level(values, long)),
                (long, shape, panel.trailing_mean(values - shape, short)),
            ]

    def candidates(self, places: Array, steps: int, chosen: slice = slice(None)) -> Array:
        """(places, forecasts, steps), the last value first. It stands in for a seasonal forecast
        until a series has been through that season."""
        forecasts = self._forecasts[chosen]
        found = np.empty((len(places), 1 + len(forecasts), steps), dtype=np.float32)
        found[:, 0] = self.filled.take(places)[:, None]
        sources = {p: same_phase(places, p, steps) for p in {part[0] for part in forecasts}}
        time = self.panel.time[places % len(self.panel.time)]
        for index, (period, shape, level) in enumerate(forecasts, 1):
            found[:, index] = shape.take(sources[period], mode="clip") + level.take(places)[:, None]
            young = time < period - 1
            found[young, index] = found[young, 0]
        return found

    def smoothed(self, places: Array, steps: int) -> Array:
        """The seasonal profile on the last season's level: (places, steps)."""
        return self.candidates(places, steps, slice(1))[:, 1]

    def spread(self, places: Array, steps: int) -> Array:
        """The usual size of a change at the phase of each of the next steps: (places, steps)."""
        young = self.panel.time[places % len(self.panel.time), None] < self.period - 1
        sizes = self._sizes.take(same_phase(places, self.period, steps), mode="clip")
        unit = self.unit.take(places)[:, None]
        spread: Array = np.where(young, unit, 0.95 * sizes + 0.05 * unit)
        return spread

    def _level(self, values: Array, period: int) -> Array:
        """The mean of the last season. The first season's rows share its mean."""
        panel = self.panel
        wait = np.minimum(period - 1, (panel.lengths + panel.horizon - 1)[panel.series])
        rows = np.arange(len(panel.time)) + (wait - panel.time).clip(0)
        level: Array = panel.trailing_mean(values, period).take(rows, axis=1)
        return level

    def _by_phase(self, lines: Array, period: int, seasons: int) -> Array:
        """The mean of each row and those whole seasons before it, older ones counting less."""
        seen = ~np.isnan(lines)
        sums, weights, decay = np.where(seen, lines, 0), seen.astype(np.float32), 1 - 1 / seasons
        for lag in 2 ** np.arange(int(np.log2(seasons)) + 2):
            reach = (self.panel.time >= lag * period) * np.float32(decay**lag)
            sums += np.roll(sums, lag * period, axis=1) * reach
            weights += np.roll(weights, lag * period, axis=1) * reach
        means: Array = sums / weights.clip(1e-6)
        return means
