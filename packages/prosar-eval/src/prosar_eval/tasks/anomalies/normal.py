"""The normal rows: their units, their folds, and how to recognise them later."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.anomalies.filters import by_channel, median, moving_max, quantiles
from prosar_eval.tasks.arrays import Array, any_value

FOLDS = 5
UNSEEN = FOLDS
"""The fold of a row that is not one of the normal rows."""

_LONG_SERIES = 200  # the rows that a series needs to be calibrated alone
_LAGS = (1, 3, 7, 17, 41)  # without a common factor, so that no cycle hides from them all
_SAMPLED_STEPS = 20_000  # enough for a quantile
_UNLIKE_RATIO = 1.5  # between the spreads of long series that cannot share their units
_UNLIKE_SHORT_RATIO = 5.0  # the same for short series, whose spreads differ by chance
_FEWEST_ROWS = 30  # for a series' own median and spread
_CONSTANT_MOVE = 10.0  # in spreads: what any move of a constant channel counts as
_ROUNDING = 1e-6  # a relative difference that float32 cannot hold
_LIMIT = 1e6  # in spreads: keeps squares within float32
_KEY_ROWS = 8  # a single row of rounded values recurs by chance


@dataclass(frozen=True)
class Units:
    """The centre and spread of each channel: (1, channels), or a row a series if those differ."""

    centre: Array
    spread: Array

    @classmethod
    def fit(cls, values: Array, length: int) -> Self:
        """Measure series of about `length` rows. Like ones share units, so that one can be odd."""
        centre, spread = _centre_and_spread(values)
        if length >= _LONG_SERIES:
            usual = median(spread)
            apart = np.abs(centre - median(centre)) > usual
            unlike = apart | (np.fmax(spread, usual) > _UNLIKE_RATIO * np.fmin(spread, usual))
        else:
            small, large = quantiles(np.where(spread > 0, spread, np.nan), [0.1, 0.9])
            unlike = (large > _UNLIKE_SHORT_RATIO * small) & (length >= _FEWEST_ROWS)
        if not unlike.any():
            centre, spread = _centre_and_spread(values.reshape(1, -1, values.shape[2]))
        return cls(centre, spread)

    def scaled(self, values: Array, places: Array) -> Array:
        """(series, time, channels) in spreads from the centre, as float32.

        `places` gives each series' position among the normal ones. One with -1 is measured itself.
        """
        centre, spread = self.centre, self.spread
        if len(centre) > 1:
            centre, spread = centre[places], spread[places]
            if (new := places < 0).any():
                centre[new], spread[new] = _centre_and_spread(values[new])
        moves = by_channel(values) - centre[:, None]
        if (constant := ~(spread > 0)).any():
            moved = np.sign(moves) * (np.abs(moves) > _ROUNDING * np.abs(centre[:, None]))
            moves = np.where(constant[:, None], _CONSTANT_MOVE * moved, moves)
        moves /= np.where(constant, 1, spread)[:, None]
        return np.asarray(moves.clip(-_LIMIT, _LIMIT), dtype=np.float32)


def _centre_and_spread(values: Array) -> tuple[Array, Array]:
    """Each series' medians, and spreads that neither a trend nor a few spikes inflate."""
    step = -(-values.shape[1] // _SAMPLED_STEPS)
    centre = median(values[:, ::step], axis=1).astype(np.float64)
    lags = [lag for lag in _LAGS if lag < values.shape[1]] or [0]
    moves = np.hstack([values[:, lag::step] - values[:, : -lag or None : step] for lag in lags])
    usual = quantiles(np.abs(moves), 0.8, axis=1)[0] / 2  # about a standard deviation, in noise
    # A flag, or a count that is mostly 0, has no usual move.
    largest = np.fmax.reduce(np.abs(values - centre[:, None]), axis=1)
    spread = np.where(usual > 1e-12 * largest, usual, largest / 4)
    return centre, np.where(largest > 1e-13 * np.abs(centre), spread, 0)


def is_pooled(values: Array) -> bool:
    """Whether the series are many and short, so that each is a case and not a recording."""
    rows = any_value(values, 2).sum(axis=1)
    return bool(np.count_nonzero(rows) >= FOLDS and np.median(rows[rows > 0]) < _LONG_SERIES)


def by_content(x: Array) -> Array:
    """An order of the series, the longest first, that their names and places do not change."""
    return np.lexsort([np.nansum(np.abs(x), axis=(1, 2)), -any_value(x, 2).sum(axis=1)])


def assign_folds(x: Array) -> Array:
    """The fold of each step, (series, time): a stretch of each series, or whole short series."""
    observed = any_value(x, 2)
    rows = observed.sum(axis=1, keepdims=True)
    if is_pooled(x):
        turn = np.empty(len(x), dtype=np.int8)
        turn[by_content(x)] = np.arange(len(x)) % FOLDS
        return np.broadcast_to(turn[:, None], observed.shape)
    before = np.maximum(observed.cumsum(axis=1) - 1, 0)
    return np.asarray(before * FOLDS // np.maximum(rows, 1), dtype=np.int8)


def split_folds(x: Array, folds: Array, overlap: int) -> list[Array]:
    """Each fold's series and steps, and `overlap` more on each side. Others' steps are NaN."""
    parts = []
    for fold in range(FOLDS):
        inside = moving_max(folds == fold, 2 * overlap + 1) & any_value(x, 2)
        series, steps = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
        place = series, slice(steps[0], steps[-1] + 1)
        parts.append(np.where(inside[place][..., None], x[place], np.nan))
    return parts


@dataclass(frozen=True)
class SeenRows:
    """Hashes of the normal rows, so that these are never judged by what was learned from them.

    Values are hashed as float32, less an `origin` (channels,), which keeps their digits.
    """

    keys: Array
    folds: Array
    origin: Array

    @classmethod
    def fit(cls, values: Array, folds: Array, origin: Array) -> Self:
        hashes = _hashes(values - origin)
        keys, first, counts = np.unique(hashes, return_index=True, return_counts=True)
        return cls(keys[counts == 1], folds.ravel()[first[counts == 1]], origin)

    def find(self, values: Array) -> Array:
        """The fold of each step of `values`, (series, time), or `UNSEEN`."""
        folds = np.full(values.shape[:2], UNSEEN, dtype=np.int8)
        if len(self.keys):
            keys = _hashes(values - self.origin)
            place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
            folds = np.where(self.keys[place] == keys, self.folds[place], folds)
        for _ in range(_KEY_ROWS - 1):  # a key that matches identifies all its rows
            folds[:, :-1] = np.where(folds[:, :-1] == UNSEEN, folds[:, 1:], folds[:, :-1])
        return folds


def _hashes(values: Array) -> Array:
    """A polynomial hash of each row with those just before it: (series, time)."""
    with np.errstate(over="ignore"):
        bits = np.nan_to_num(values.astype(np.float32)).view(np.uint32)
    powers = np.cumprod(np.full(bits.shape[2] + 1, 0x9E3779B97F4A7C15, dtype=np.uint64))
    rows = np.einsum("stc,c->st", bits, powers[:-1])
    keys: Array = rows.copy()
    for _ in range(_KEY_ROWS - 1):
        keys[:, 1:] = keys[:, :-1] * powers[-1] + rows[:, 1:]
    return keys
