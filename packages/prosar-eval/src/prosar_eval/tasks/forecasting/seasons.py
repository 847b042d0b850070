"""Smooth daily, weekly and yearly cycles, fitted to each series and channel."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.panel import Panel, carry_forward

_YEAR = 365.2425
_DAILY_HARMONICS, _WEEKLY_HARMONICS, _YEARLY_HARMONICS, _DRIFTING_HARMONICS = 8, 15, 6, 3
_MIN_CYCLES, _MIN_YEARS = 3, 0.95
_PENALTY = 1.0


def calendars(panel: Panel, stop: Array) -> list[Array]:
    """Sets of frequencies, in cycles a day, that the rows before `stop` can support.

    The first is empty: a plain mean. The others have all the short cycles, with a coarse and a
    finer yearly cycle once the rows span a year.
    """
    plain = np.empty(0)
    longest = int(stop.argmax())
    if panel.days is None or stop[longest] < 2:
        return [plain]
    step = np.diff(panel.days[longest][: stop[longest]]).mean()
    span = step * np.median(stop)
    daily = np.arange(1, _DAILY_HARMONICS + 1) if span >= _MIN_CYCLES else plain
    weekly = np.arange(1, _WEEKLY_HARMONICS + 1) if span >= 7 * _MIN_CYCLES else plain
    short = np.concatenate([daily, weekly[weekly % 7 > 0] / 7])
    sets = [short]
    if span >= _MIN_YEARS * _YEAR:
        # Frequencies a year's beat away from a daily one let the day's shape change with season.
        drift = np.add.outer(daily[:_DRIFTING_HARMONICS], [-1 / _YEAR, 1 / _YEAR]).ravel()
        finest = int(np.clip(1 + span // _YEAR, 2, _YEARLY_HARMONICS))
        sets = [np.concatenate([short, drift, np.arange(1, k + 1) / _YEAR]) for k in (1, finest)]
    visible = [cycles[cycles * step <= 0.501] for cycles in sets]
    return [plain, *(cycles for cycles in visible if len(cycles))]


def short_cycle(frequencies: Array, harmonics: int) -> Array:
    """The first harmonics of the day among `frequencies`, or else those of the week."""
    wanted = np.arange(1, harmonics + 1) / (1 if 1 in frequencies else 7)
    found: Array = wanted[np.isin(wanted, frequencies)]
    return found


def harmonic_terms(days: Array, frequencies: Array) -> Array:
    """A constant, cosines and sines: (len(days), 1 + 2 * len(frequencies))."""
    turns = np.outer(days, frequencies)
    angles = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
    return np.column_stack([np.ones(len(days)), np.cos(angles), np.sin(angles)])


@dataclass(frozen=True)
class Split:
    """A panel as cycles plus anomalies, both (series, channels, time).

    `cycles` runs a horizon past the end. Gaps in `anomalies` hold the last value before them.
    """

    cycles: Array
    anomalies: Array


class Seasons:
    """The terms of one set of frequencies over a panel's rows and `horizon` more."""

    def __init__(self, panel: Panel, frequencies: Array, horizon: int) -> None:
        self._panel, self._frequencies, self._horizon = panel, frequencies, horizon
        self._latest: tuple[int, Array] | None = None

    def fit(self, rows: Array) -> Array:
        """Coefficients (series, channels, terms), from the rows marked in (series, time)."""
        values = self._panel.values
        terms = 1 + 2 * len(self._frequencies)
        ridge = np.diag([1e-9, *[_PENALTY] * (terms - 1)])
        coefficients = np.zeros((*values.shape[:2], terms))
        for members, design in self._clocks():
            used = np.flatnonzero(rows[members].any(axis=0))
            x = design[used]
            y = np.where(rows[members][:, None, used], values[members][..., used], np.nan)
            y = y.reshape(len(members) * values.shape[1], len(used))
            absent, gram, cross = np.isnan(y), x.T @ x + ridge, np.nan_to_num(y) @ x
            found = np.linalg.solve(gram, cross.T).T
            for line in np.flatnonzero(absent.any(axis=1)):
                seen = x[~absent[line]]
                found[line] = np.linalg.solve(seen.T @ seen + ridge, cross[line])
            coefficients[members] = found.reshape(len(members), -1, terms)
        return coefficients

    def split(self, coefficients: Array) -> Split:
        """One series' coefficients serve every series."""
        series, channels, steps = self._panel.values.shape
        coefficients = np.broadcast_to(coefficients, (series, *coefficients.shape[1:]))
        cycles = np.zeros((series, channels, steps + self._horizon), dtype=np.float32)
        for members, design in self._clocks():
            cycles[members, :, : len(design)] = coefficients[members] @ design.T
        return Split(cycles, carry_forward(self._panel.values - cycles[..., :steps]))

    def _clocks(self) -> Iterator[tuple[Array, Array]]:
        """Series with the same time stamps, and the terms that they share: (time, terms)."""
        days, groups = self._panel.days, defaultdict(list)
        for series, length in enumerate(self._panel.lengths):
            ends = () if days is None else days[series, [0, length]]
            groups[length, *ends].append(series)
        for members in groups.values():
            if self._latest is None or self._latest[0] != members[0]:
                self._latest = members[0], self._terms(members[0])
            yield np.array(members), self._latest[1]

    def _terms(self, series: int) -> Array:
        steps = self._panel.lengths[series] + self._horizon
        days = np.zeros(steps) if self._panel.days is None else self._panel.days[series][:steps]
        return harmonic_terms(days, self._frequencies)
