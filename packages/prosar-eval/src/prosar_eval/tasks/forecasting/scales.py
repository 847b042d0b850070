"""Each series' own scale, and the coding of the known inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.panel import Panel

_FLAT_SPREAD = 1e-4  # of its size, for a series that has never moved
_SAME_SERIES_SPREADS = 10  # a series that has moved further since the fit is measured afresh
_MOST_CATEGORIES = 8  # a numeric input with no more values than this may be a code
_NONLINEAR_WEIGHT = 0.5  # shrinks the nonlinear terms of an input more than its linear one
_LARGEST = 1e6  # in spreads; the squares must fit in float32


@dataclass(frozen=True)
class Scales:
    """The `mean` and `spread` of each column of each series: (columns, series)."""

    mean: Array
    spread: Array

    @classmethod
    def fit(cls, panel: Panel, stop: Array) -> Self:
        """Measure the rows before `stop`."""
        lines = np.vstack([panel.values, panel.others, panel.known])
        mean = np.nan_to_num(panel.series_means(lines, stop))
        spread = np.sqrt(panel.series_means((lines - mean[:, panel.series]) ** 2, stop))
        size = np.nan_to_num(panel.series_means(np.abs(lines), stop))
        flat = _FLAT_SPREAD * np.where(size > 0, size, 1)
        spread = np.where(spread > 1e-13 * size, spread, flat)
        # A known input is taken relative to its size, so that one that has never moved in some
        # series still has a scale there. Flags keep theirs.
        for row in range(len(lines) - len(panel.known), len(lines)):
            flag = np.isin(lines[row][~np.isnan(lines[row])], (0, 1)).all()
            unit = np.where(size[row] > 0, size[row], size[row].max() or 1)
            usual = np.sqrt(np.mean((spread[row] / unit) ** 2))
            spread[row] = 1 if flag else unit * (usual if usual > 10 * _FLAT_SPREAD else 1)
        return cls(mean, spread)

    def continued(self, fitted: Self, places: Array, targets: int) -> tuple[Self, Array]:
        """Keep the `fitted` scales of the series at `places` there (-1 if new), unless a series
        has become quite another. Also returns the places that are kept."""
        mean, spread = fitted.mean[:, places], fitted.spread[:, places]
        change = np.maximum(np.abs(self.mean - mean), self.spread) / spread
        same = (places >= 0) & (change[:targets] <= _SAME_SERIES_SPREADS).all(axis=0)
        kept = type(self)(np.where(same, mean, self.mean), np.where(same, spread, self.spread))
        return kept, np.where(same, places, -1)

    def apply(self, panel: Panel, codes: tuple[Array, ...] = ()) -> Panel:
        """Standardise `panel`. A known input gains its absolute value, or else its `codes`."""
        lines = np.vstack([panel.values, panel.others, panel.known])
        lines -= self.mean[:, panel.series]
        lines /= self.spread[:, panel.series]
        lines = lines.clip(-_LARGEST, _LARGEST).astype(np.float32)
        values, others, known = np.split(lines, np.cumsum([panel.channels, len(panel.others)]))
        known = panel.carry_forward(known)
        inputs = [known]
        for raw, line, own in zip(panel.known, known, codes, strict=True):
            if len(own) != 2:
                terms = raw == own[:, None] if len(own) else np.abs(line[None])
                inputs.append(np.float32(_NONLINEAR_WEIGHT) * terms)
        return panel.with_columns(values=values, others=others, known=np.vstack(inputs))

    def of_targets(self, series: Array, targets: int) -> tuple[Array, Array]:
        """The mean and the spread at origins in `series`, each (origins, targets, 1)."""
        return self.mean[:targets, series].T[..., None], self.spread[:targets, series].T[..., None]


def known_codes(panel: Panel) -> tuple[Array, ...]:
    """The values of each known input that has so few that they may be categories."""
    found = (np.unique(line[~np.isnan(line)]) for line in panel.known)
    return tuple(codes if len(codes) <= _MOST_CATEGORIES else codes[:0] for codes in found)
