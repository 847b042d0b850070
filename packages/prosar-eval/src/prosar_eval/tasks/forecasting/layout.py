"""From a dataset to a `Panel` and back: rows, scales, bounds and the known inputs' coding."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset, without_absurd
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.panel import Panel

_SPIKE_SPANS, _SPIKE_ROWS, _SPIKE_SHARE = 4, 30, 0.003
_FEW_ROWS, _RELATIVE_SPREAD = 8, 0.15
_BOUND_VISITS, _BOUND_SHARE = 5, 0.02
_SHOCK = 20
_ALIKE = 10
_MOST_CODES = 8
_BEND = 0.5


@dataclass(frozen=True)
class Layout:
    """A dataset on a clock's grid, still in its units.

    Attributes
    ----------
    panel : `values`, `others` and `known` are as they were read, in float64
    rows : for each series, the panel's row for each of its time stamps; -1 if closed
    leads : (series, horizon), how far after each series' end its `times` lie
    times : the stamps to forecast
    """

    panel: Panel
    rows: list[Array]
    leads: Array
    times: tuple[pd.Index, ...]

    @classmethod
    def of(
        cls, dataset: Dataset, ends: Array, clock: Clock, horizon: int, split: tuple[int, int]
    ) -> Self:
        """Lay out each series' rows before `ends`, and the known inputs for `horizon` more.

        `split` gives the channels at which the others and the known inputs begin.
        """
        reach, grids = horizon + clock.spare, {}
        blocks, days, rows, leads, times = [], [], [], [], []
        for series, end in enumerate(ends):
            length = int(dataset.lengths[series])
            stamps = pd.RangeIndex(length) if dataset.times is None else dataset.times[series]
            key = (stamps[0] if length else None, length, end)
            if key not in grids:
                stamps = stamps.append(dataset.future_times(series, clock.span(horizon)))
                later = end + clock.following(stamps[end:], horizon)
                grids[key] = *clock.place(stamps[: later[-1] + 1], reach), later, stamps[later]
            place, day, later, ahead = grids[key]
            size = int(place[:end].max(initial=-1)) + 1
            block = np.full((size + reach, dataset.values.shape[2]), np.nan)
            used = np.flatnonzero(place[:length] >= 0)
            block[place[used]] = without_absurd_history(dataset.values[series, :length])[used]
            block[size:, : split[1]] = np.nan
            blocks.append(block)
            days += [] if day is None else [day[: len(block)]]
            rows.append(place[:end])
            leads.append((place[later] - size + 1).clip(1, reach))
            times.append(ahead)
        lengths = np.array([len(block) - reach for block in blocks])
        values, others, known = np.split(np.ascontiguousarray(np.concatenate(blocks).T), split)
        dated = np.concatenate(days) if days else None
        zero = np.zeros((len(values), len(lengths)))
        panel = Panel(values, others, known, dated, lengths, reach, clock.periods, zero)
        return cls(panel, rows, np.array(leads), tuple(times))

    def place(self, stop: Array) -> Array:
        """The panel's row for each series' row `stop` of the dataset, or the next that is open."""
        ends = zip(self.rows, stop, strict=True)
        return np.array([rows[:end].max(initial=-1) + 1 for rows, end in ends])


def without_absurd_history(values: Array) -> Array:
    """Zeros that last to the end are a shutdown, however unlike the earlier values they are."""
    cleaned = without_absurd(values)
    if cleaned is values:
        return values
    stopped = np.logical_and.accumulate(np.nan_to_num(values[::-1]) == 0)[::-1]
    return np.where(stopped, values, cleaned)


def without_spikes(panel: Panel) -> Panel:
    """Blank single readings far outside their series' range, unless they come back each season."""
    values = panel.values.copy()
    for run in panel.runs(values, 0, panel.lengths):
        for line in run if run.shape[1] >= _SPIKE_ROWS else ():
            seen = np.sort(line[~np.isnan(line)])
            rare = max(1, int(len(seen) * min(_SPIKE_SHARE, 0.5 / panel.periods[-1])))
            if len(seen) >= _SPIKE_ROWS and (span := seen[-1 - rare] - seen[rare]) > 0:
                far = np.abs(line - seen[rare] - span / 2) > (_SPIKE_SPANS + 0.5) * span
                alone = np.convolve(far, np.ones(3), "same") == 1
                line[far & alone & (line != 0)] = np.nan
    return replace(panel, values=values)


def before_shock(panel: Panel) -> Array:
    """Each series' length, or the row of a shock in its last horizon, such as a shutdown.

    Nothing has followed such rows yet, and least squares would explain them by the noise before.
    """
    calm = (panel.lengths - panel.horizon).clip(0)
    changes = np.abs(panel.values - panel.lag(panel.values, panel.periods[0]))
    usual = panel.series_means(changes, calm)[:, panel.series]
    shock = ((changes > _SHOCK * usual) & (usual > 0)).any(axis=0) & ~panel.before(calm)
    rows = np.where(shock, panel.time, panel.lengths[panel.series])
    return np.asarray(np.minimum.reduceat(rows, panel.first))


@dataclass(frozen=True)
class Scales:
    """Each series' own scale for each column, and the bounds that its targets have respected.

    `mean` and `spread` are (columns, series); `floor` and `ceiling` are (targets, series).
    """

    mean: Array
    spread: Array
    floor: Array
    ceiling: Array

    @classmethod
    def of(cls, panel: Panel, stop: Array) -> Self:
        """Measure the rows before `stop`."""
        lines = np.vstack([panel.values, panel.others, panel.known])
        mean = np.nan_to_num(panel.series_means(lines, stop))
        spread = np.sqrt(panel.series_means((lines - mean[:, panel.series]) ** 2, stop))
        size = np.nan_to_num(panel.series_means(np.abs(lines), stop))
        # A few equal values say little of a series' spread; many say that it has none.
        flat = np.where(stop < _FEW_ROWS, _RELATIVE_SPREAD, 1e-4) * np.where(size > 0, size, 1)
        spread = np.where(spread > 1e-13 * size, spread, flat)
        # A known input is taken relative to its size, so that one that has never moved in some
        # series still has a scale there. Flags keep theirs.
        for row in range(len(lines) - len(panel.known), len(lines)):
            flag = np.isin(lines[row][~np.isnan(lines[row])], (0, 1)).all()
            unit = np.where(size[row] > 0, size[row], size[row].max() or 1)
            usual = np.sqrt(np.mean((spread[row] / unit) ** 2))
            spread[row] = 1 if flag else unit * (usual if usual > 1e-3 else 1)
        floor, ceiling = (_floor(panel, sign * panel.values, stop) * sign for sign in (1, -1))
        return cls(mean, spread, floor, np.where((floor == 0) & (ceiling == 0), np.inf, ceiling))

    def continued(self, fitted: Self, places: Array) -> tuple[Self, Array]:
        """Keep the `fitted` scales for the series at `places` there (-1 if new), unless a series
        has become quite another. Also returns the places that are kept."""
        mean, spread = fitted.mean[:, places], fitted.spread[:, places]
        targets = slice(len(self.floor))
        change = np.maximum(np.abs(self.mean - mean), self.spread) / spread
        same = (places >= 0) & (change[targets] <= _ALIKE).all(axis=0)
        floor, ceiling = fitted.floor[:, places], fitted.ceiling[:, places]
        pairs = [
            (mean, self.mean),
            (spread, self.spread),
            (np.minimum(floor, self.floor), self.floor),
            (np.maximum(ceiling, self.ceiling), self.ceiling),
        ]
        return type(self)(*(np.where(same, *pair) for pair in pairs)), np.where(same, places, -1)

    def apply(self, panel: Panel, codes: tuple[Array, ...]) -> Panel:
        """Standardise `panel`. A known input gains a bend at its mean, or else its `codes`."""
        lines = np.vstack([panel.values, panel.others, panel.known])
        lines = ((lines - self.mean[:, panel.series]) / self.spread[:, panel.series]).clip(
            -1e6, 1e6
        )
        values, others, known = np.split(lines, np.cumsum([panel.channels, len(panel.others)]))
        inputs = [known := panel.carry_forward(known)]
        for raw, line, own in zip(panel.known, known, codes, strict=True):
            if len(own) != 2:
                inputs.append(_BEND * (raw == own[:, None] if len(own) else np.abs(line[None])))
        values, others, known = (
            part.astype(np.float32) for part in (values, others, np.vstack(inputs))
        )
        zero = (-self.mean / self.spread)[: panel.channels].astype(np.float32)
        return replace(panel, values=values, others=others, known=known, zero=zero)

    def undo(self, scaled: Array, series: Array) -> Array:
        """(..., origins, targets, leads) in the data's units and within bounds."""
        mean, spread, floor, ceiling = (
            part[: len(self.floor), series].T[..., None]
            for part in (self.mean, self.spread, self.floor, self.ceiling)
        )
        restored: Array = (scaled * spread + mean).clip(floor, ceiling)
        return restored


def known_codes(panel: Panel) -> tuple[Array, ...]:
    """The values of each known input that has so few that they may be categories."""
    found = (np.unique(line[~np.isnan(line)]) for line in panel.known)
    return tuple(codes if len(codes) <= _MOST_CODES else codes[:0] for codes in found)


def _floor(panel: Panel, lines: Array, stop: Array) -> Array:
    """A lowest value that a series keeps coming back to, or else 0 if it has none below."""
    lines = np.where(panel.before(stop), lines, np.nan)
    lowest = np.fmin.reduceat(lines, panel.first, axis=1)
    there = lines == lowest[:, panel.series]
    visits = np.add.reduceat(there & ~np.roll(there, 1, axis=1), panel.first, axis=1, dtype=int)
    moves = np.fmax.reduceat(lines, panel.first, axis=1) > lowest
    often = moves & (visits >= np.maximum(_BOUND_VISITS, _BOUND_SHARE * stop))
    return np.where(often, lowest, np.where(lowest >= 0, 0, -np.inf))
