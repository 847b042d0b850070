"""The normal rows: their units, their folds, and how to know them again."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.data import Dataset, without_absurd
from prosar_eval.data.absurd import logger_codes
from prosar_eval.tasks.anomalies.filters import quantiles
from prosar_eval.tasks.arrays import Array, any_value

FOLDS = 5
UNSEEN = FOLDS
"""The fold of a row that is not one of the normal rows."""

_LAGS = (1, 3, 7, 17, 41)
_SAMPLED_STEPS = 20_000
_LONG_SERIES, _UNLIKE = 200, 1.5
_SHORT_SERIES, _MIXED = 30, 5.0
_CONSTANT_MOVE = 10.0  # in spreads: what any move of a constant channel counts as
_LIMIT = 1e6
_KEY_ROWS = 8
_FOLD_RANGES = 3.0


@dataclass(frozen=True)
class Units:
    """The centre and spread of each channel: (1, channels), or a row a series if those differ.

    Attributes
    ----------
    ids : the normal series' names, if they have any
    markers : readings such as -9999, by which this logger marks a missing value
    """

    centre: Array
    spread: Array
    ids: Array
    markers: Array

    @classmethod
    def of(cls, normal: Dataset) -> Self:
        values = without_absurd(normal.values)
        absurd = np.unique(normal.values[np.isnan(values) & ~np.isnan(normal.values)])
        centre, spread = _measured(values)
        usual_centre, usual_spread = (quantiles(part, 0.5) for part in (centre, spread))
        # Series of one kind share their units, so that one can be odd as a whole.
        unlike = (np.abs(centre - usual_centre) > usual_spread) | (
            np.fmax(spread, usual_spread) > _UNLIKE * np.fmin(spread, usual_spread)
        )
        small, large = quantiles(np.where(spread > 0, spread, np.nan), [0.1, 0.9])
        mixed = (large > _MIXED * small).any()  # short series differ a little by chance
        if not unlike.any() or np.median(normal.lengths) < (
            _SHORT_SERIES if mixed else _LONG_SERIES
        ):
            centre, spread = _measured(values.reshape(1, -1, values.shape[2]))
        return cls(centre, spread, np.array(normal.ids or (), str), absurd[logger_codes(absurd)])

    def apply(self, data: Dataset) -> Array:
        """(series, time, channels) in spreads from the centre, as float32.

        A series takes the units of the normal one with its name or, without names, its place.
        A series that has no counterpart is measured itself.
        """
        values, centre, spread = data.values, self.centre, self.spread
        if len(self.markers):
            values = np.where(np.isin(values, self.markers), np.nan, values)
        named = data.ids is not None and len(self.ids) > 0
        if len(centre) > 1 and (named or len(data) != len(centre)):
            centre, spread = _measured(without_absurd(values))
            places = {name: place for place, name in enumerate(self.ids)}
            for series, name in enumerate(data.ids or ()):
                if (place := places.get(name)) is not None:
                    centre[series], spread[series] = self.centre[place], self.spread[place]
        moves = values - centre[:, None]
        if (constant := ~(spread > 0)).any():
            moved = np.sign(moves) * (np.abs(moves) > 1e-6 * np.abs(centre[:, None]))
            moves = np.where(constant[:, None], _CONSTANT_MOVE * moved, moves)
        scaled = moves / np.where(constant, 1, spread)[:, None]
        return np.asarray(scaled.clip(-_LIMIT, _LIMIT), dtype=np.float32)


def _measured(values: Array) -> tuple[Array, Array]:
    """Each series' medians, and spreads that neither a trend nor a few spikes inflate."""
    step = -(-values.shape[1] // _SAMPLED_STEPS)
    centre = quantiles(values[:, ::step], 0.5, axis=1)[0].astype(np.float64)
    lags = [lag for lag in _LAGS if lag < values.shape[1]] or [0]
    moves = np.hstack([values[:, lag::step] - values[:, : -lag or None : step] for lag in lags])
    usual = quantiles(np.abs(moves), 0.8, axis=1)[0] / 2
    # A flag, or a count that is mostly 0, has no usual move.
    reach = np.fmax.reduce(np.abs(values - centre[:, None]), axis=1)
    spread = np.where(usual > 1e-6 * reach, usual, reach / 4)
    return centre, np.where(reach > 1e-13 * np.abs(centre), spread, 0)


def assign_folds(x: Array) -> Array:
    """The fold of each step, (series, time): a stretch of each series, or whole short series."""
    observed = any_value(x, 2)
    rows = observed.sum(axis=1, keepdims=True)
    if np.count_nonzero(rows) >= FOLDS and np.median(rows) < _LONG_SERIES:
        turn = np.empty(len(x), dtype=np.int8)
        turn[np.argsort(-rows[:, 0], kind="stable")] = np.arange(len(x)) % FOLDS
        return np.broadcast_to(turn[:, None], observed.shape)
    before = np.maximum(observed.cumsum(axis=1) - 1, 0)
    return np.asarray(before * FOLDS // np.maximum(rows, 1), dtype=np.int8)


def usual_range(values: Array, folds: Array) -> tuple[Array, Array]:
    """The median of (series, time, ...) `values`, and the range from it to the 99th percentile.

    The range is held near that of the middle fold, so a fault among the normal rows adds little.
    """
    step = 1 + folds.size // _SAMPLED_STEPS
    rows, folds = values.reshape(-1, *values.shape[2:])[::step], folds.ravel()[::step]
    median, high = quantiles(rows, [0.5, 0.99])
    highs = np.array([quantiles(rows[folds == fold], 0.99)[0] for fold in range(FOLDS)])
    return median, np.fmin(high - median, _FOLD_RANGES * (quantiles(highs, 0.5)[0] - median))


@dataclass(frozen=True)
class SeenRows:
    """Hashes of the normal rows, so that these are never judged by what was learned from them."""

    keys: Array
    folds: Array

    @classmethod
    def of(cls, values: Array, folds: Array) -> Self:
        keys, first, counts = np.unique(_keys(values), return_index=True, return_counts=True)
        return cls(keys[counts == 1], folds.ravel()[first[counts == 1]])

    def find(self, values: Array) -> Array:
        """The fold of each step of `values`, (series, time), or `UNSEEN`."""
        keys = _keys(values)
        folds = np.full(keys.shape, UNSEEN, dtype=np.int8)
        if len(self.keys):
            place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
            folds = np.where(self.keys[place] == keys, self.folds[place], folds)
        for _ in range(_KEY_ROWS - 1):  # a key vouches for all its rows
            folds[:, :-1] = np.where(folds[:, :-1] == UNSEEN, folds[:, 1:], folds[:, :-1])
        return folds


def _keys(values: Array) -> Array:
    """A hash of each row with those just before it: (series, time)."""
    with np.errstate(over="ignore"):
        bits = np.nan_to_num(values.astype(np.float32)).view(np.uint32)
    powers = np.cumprod(np.full(bits.shape[2] + 1, 0x9E3779B97F4A7C15, dtype=np.uint64))
    rows = np.einsum("stc,c->st", bits, powers[:-1])
    keys: Array = rows.copy()
    for _ in range(_KEY_ROWS - 1):
        keys[:, 1:] = keys[:, :-1] * powers[-1] + rows[:, 1:]
    return keys
