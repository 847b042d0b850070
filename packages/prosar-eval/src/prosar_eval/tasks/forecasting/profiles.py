"""Simple seasonal forecasts and sizes of change, from running statistics that see no later row."""

from typing import NamedTuple

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.baselines import same_phase
from prosar_eval.tasks.forecasting.panel import Panel

_FEW_SEASONS, _MANY_SEASONS = 3, 8
_UNIT_SEASONS, _UNIT_ROWS = 4, 24
_LEVEL_SEASONS = (4, 60)
_USUAL_CHANGE = 0.5
_SURPRISE_ROWS = 3
_MOST_OF_A_SEASON = 0.8


class _Simple(NamedTuple):
    """A `shape`, read at the target's phase, on a `level`, read at the origin. The shape may be
    a share of the series' `height`, and then the level goes on with its `drift`."""

    period: int
    shape: Array
    level: Array
    height: Array | None = None
    drift: Array | None = None


class Profiles:
    """Statistics of each row of `panel`, as (channels, rows).

    A place is an index into such an array, flattened: one channel at one origin.

    Attributes
    ----------
    filled : the values, with gaps bridged by the seasonal profile
    profile : the usual departure from the level at each row's phase of the shortest season
    changes : the change over the shortest season, 0 where there is none
    unit : the recent mean size of that change, never 0
    height : how far the level is from 0, and at least `unit`
    recent, surprise : its size in the last three rows, and that as a multiple of the usual
    """

    def __init__(self, panel: Panel) -> None:
        self.panel, self.period = panel, panel.periods[0]
        short = self.period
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

        self.height = np.abs(self._level(values, short) - panel.zero[:, panel.series]) + self.unit
        self._forecasts = self._simple_forecasts()

    def _simple_forecasts(self) -> list[_Simple]:
        panel, values, profile = self.panel, self.filled, self.profile
        short, long = self.period, panel.periods[-1]
        level = self._level(values, short)
        slow, settled = (panel.trailing_mean(values, n * max(short, 3)) for n in _LEVEL_SEASONS)
        relative = self._by_phase((values - level) / self.height, short, _MANY_SEASONS)
        drift = panel.trailing_mean(self.changes, _LEVEL_SEASONS[1] * max(short, 3)) / short
        adjusted = values - relative * self.height
        found = [
            _Simple(short, profile, level),
            _Simple(short, values, np.zeros_like(values)),
            _Simple(short, values, self.changes),
            _Simple(short, self._by_phase(values - level, short, _FEW_SEASONS), level),
            _Simple(short, profile, values - profile),
            _Simple(short, profile, slow),
            _Simple(short, profile, settled),
            _Simple(short, relative, level, self.height, drift),
            _Simple(short, relative, adjusted, self.height, drift),
        ]
        if long > short:
            level = self._level(values, long)
            shape = self._by_phase(values - level, long, _MANY_SEASONS)
            found += [
                _Simple(long, values, found[1].level),
                _Simple(long, shape, level),
                _Simple(long, shape, panel.trailing_mean(values - shape, short)),
            ]
        return found

    def candidates(self, places: Array, steps: int, chosen: slice = slice(None)) -> Array:
        """(places, forecasts, steps), the last value first. Until a series has been through a
        season, a forecast that needs a shorter one stands in."""
        forecasts = self._forecasts[chosen]
        found = np.empty((len(places), 1 + len(forecasts), steps), dtype=np.float32)
        found[:, 0] = self.filled.take(places)[:, None]
        sources = {p: same_phase(places, p, steps) for p in {part.period for part in forecasts}}
        time = self.panel.time[places % len(self.panel.time)]
        for index, part in enumerate(forecasts, 1):
            values = part.shape.take(sources[part.period], mode="clip")
            if part.height is not None and part.drift is not None:
                values *= part.height.take(places)[:, None]
                values += part.drift.take(places)[:, None] * np.arange(1, steps + 1, dtype="f")
            found[:, index] = values + part.level.take(places)[:, None]
            young = time < part.period - 1
            found[young, index] = found[young, int(part.period > self.period)]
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
