"""Smooth daily, weekly and yearly cycles, fitted to each series and channel."""

from collections.abc import Iterator

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.clock import YEAR
from prosar_eval.tasks.forecasting.panel import Panel, typical_length

# The cycles need only be smooth, as the autoregression takes up what they leave.
_DAILY_HARMONICS = 8
_WEEKLY_HARMONICS = 15
_YEARLY_HARMONICS = 6
_DRIFTING_HARMONICS = 3  # of the day, whose shape may change through the year
_MIN_CYCLES = 3  # fewer days or weeks cannot tell a cycle from noise
_MIN_YEARS = 0.95
_PENALTY = 1.0  # only to keep the solution unique where phases are missing


def calendars(panel: Panel, stop: Array) -> list[Array]:
    """Sets of frequencies, in cycles a day, that the rows before `stop` can support.

    The first is empty: a plain mean. The others have all the short cycles, with a coarse and a
    finer yearly cycle once the rows span a year.
    """
    plain = np.empty(0)
    longest = int(stop.argmax())
    if panel.days is None or stop[longest] < 2:
        return [plain]
    steps = np.diff(panel.days[panel.first[longest] :][: stop[longest]])
    step, span = np.median(steps), steps.mean() * typical_length(stop)
    daily = np.arange(1, _DAILY_HARMONICS + 1) if span >= _MIN_CYCLES else plain
    weekly = np.arange(1, _WEEKLY_HARMONICS + 1) if span >= 7 * _MIN_CYCLES else plain
    short = np.concatenate([daily, weekly[weekly % 7 > 0] / 7])
    sets = [short]
    if span >= _MIN_YEARS * YEAR:
        # Frequencies a year's beat away from a daily one let the day's shape change with season.
        drift = np.add.outer(daily[:_DRIFTING_HARMONICS], [-1 / YEAR, 1 / YEAR]).ravel()
        finest = int(np.clip(1 + span // YEAR, 2, _YEARLY_HARMONICS))
        sets = [np.concatenate([short, drift, np.arange(1, k + 1) / YEAR]) for k in (1, finest)]
    visible = [cycles[cycles * step <= 0.511] for cycles in sets]
    return [plain, *(cycles for cycles in visible if len(cycles))]


def main_cycles(frequencies: Array) -> Array:
    """Two harmonics of the day among `frequencies`, or else of the week, and one of the year."""
    wanted = np.append(np.array([1, 2]) / (1 if 1 in frequencies else 7), 1 / YEAR)
    found: Array = wanted[np.isin(wanted, frequencies)]
    return found


def harmonic_terms(days: Array, frequencies: Array) -> Array:
    """A constant, cosines and sines: (len(days), 1 + 2 * len(frequencies))."""
    turns = np.outer(days, frequencies)
    angles = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
    return np.column_stack([np.ones(len(days)), np.cos(angles), np.sin(angles)])


class Seasons:
    """The terms of one set of frequencies over a panel's rows."""

    def __init__(self, panel: Panel, frequencies: Array) -> None:
        self._panel, self._frequencies = panel, frequencies
        days = np.zeros(len(panel.time)) if panel.days is None else panel.days
        clocks = np.column_stack([panel.lengths, days[panel.first]])
        groups = np.unique(clocks, axis=0, return_inverse=True)[1].ravel()
        self._days, self._groups = days, [np.flatnonzero(groups == g) for g in np.unique(groups)]
        self._latest: tuple[int, Array] | None = None

    def fit(self, rows: Array) -> Array:
        """Coefficients (series, channels, terms), from the marked `rows`."""
        panel, terms = self._panel, 1 + 2 * len(self._frequencies)
        coefficients = np.zeros((len(panel.lengths), panel.channels, terms))
        for members, places, design in self._clocks():
            used = np.flatnonzero(rows[places].any(axis=0))
            if not len(used):
                continue
            x, places = design[used], places[:, used]
            y = np.where(rows[places], panel.values[:, places], np.nan).reshape(-1, len(used))
            gram = x.T @ x + self._ridge(float(np.ptp(self._days[places[0]])))
            absent, cross = np.isnan(y), np.nan_to_num(y) @ x
            found = np.linalg.solve(gram, cross.T).T
            for line in np.flatnonzero(absent.any(axis=1)):
                unseen = x[absent[line]]
                found[line] = np.linalg.solve(gram - unseen.T @ unseen, cross[line])
            coefficients[members] = found.reshape(-1, len(members), terms).swapaxes(0, 1)
        return coefficients

    def split(self, coefficients: Array) -> tuple[Array, Array]:
        """The cycles and the residuals, both (channels, rows). Gaps hold the last residual."""
        cycles = np.zeros_like(self._panel.values)
        for members, places, design in self._clocks():
            cycles[:, places] = coefficients[members].swapaxes(0, 1) @ design.T
        return cycles, self._panel.carry_forward(self._panel.values - cycles)

    def _ridge(self, span: float) -> Array:
        """A series that has not been through most of a week or year gets no cycle for it."""
        cycles = [np.isclose((self._frequencies * days + 0.5) % 1, 0.5) for days in (1, 7)]
        covered = span >= 0.7 * np.select(cycles, [1, 7], YEAR)
        return np.diag([1e-6, *np.tile(np.where(covered, _PENALTY, 1e9), 2)])

    def _clocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """Series with the same time stamps, their rows, and the terms (time, terms) they share."""
        for members in self._groups:
            steps = self._panel.lengths[members[0]] + self._panel.horizon
            places = self._panel.first[members, None] + np.arange(steps)
            if self._latest is None or self._latest[0] != members[0]:
                self._latest = members[0], harmonic_terms(self._days[places[0]], self._frequencies)
            yield members, places, self._latest[1]
