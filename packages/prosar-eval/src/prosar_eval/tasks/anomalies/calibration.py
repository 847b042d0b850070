"""The usual range of each measure on each series and channel, from rows that may hold faults."""

import numpy as np

from prosar_eval.tasks.anomalies.filters import median, quantiles
from prosar_eval.tasks.anomalies.measures import Measure, Rows
from prosar_eval.tasks.anomalies.normal import FOLDS
from prosar_eval.tasks.arrays import Array, any_value

_SAMPLED_STEPS = 10_000  # enough for a 99th percentile
_CLEAN_RANGES = 2.0  # how far chance takes one clean fold's range above another's
# A channel whose level drifts changes in its noise and shapes too, and few rows show little of
# that. Its ranges are doubled if there are very few rows, and widened by half at this many.
_DRIFT_ROWS = 1000
_LEAST_RANGE = 0.015  # so that rounding is no anomaly in noiseless data
_LEAST_LEVEL = 0.25  # in spreads: a mean over whole cycles hardly varies, until one is cut short
_LEAST_OF_MEDIAN = 0.75  # a measure that hardly varies must still rise by a good part of itself
_LEAST_OF_RESOLUTION = 0.15  # so that one tick of a coarse sensor is no anomaly
_NEGLIGIBLE_MOVE = 0.05  # in spreads: less is jitter, and no tick


def usual_range(values: Array, folds: Array, *, robust: bool = True) -> Array:
    """The median of `values`, and the range from it to the 99th percentile: (2, series, channels).

    If `robust`, the range is no wider than that of the widest clean fold. The second calmest of the
    five is clean even if a fault fills a third of the rows, and so is any that is near it.
    """
    step = 1 + values.shape[1] // _SAMPLED_STEPS
    values, folds = values[:, ::step], folds[:, ::step, None]
    middle, high = quantiles(values, [0.5, 0.99], axis=1)
    span = high - middle
    if robust:
        each = (np.where(folds == fold, values, np.nan) for fold in range(FOLDS))
        spans = np.sort([quantiles(part, 0.99, axis=1)[0] - middle for part in each], axis=0)
        faulty = spans > _CLEAN_RANGES * np.abs(spans[1])
        span = np.fmin(span, np.fmax.reduce(np.where(faulty, np.nan, spans)))
    return np.array([middle, span])


def floored(usual: Array, least: Array | float = 0.0) -> Array:
    """A (median, range) whose range is wide enough to divide by."""
    middle, span = usual
    span = np.fmax(np.fmax(span, least), np.fmax(_LEAST_OF_MEDIAN * middle, _LEAST_RANGE))
    return np.array(np.broadcast_arrays(middle, span), dtype=np.float32)


def with_median(each: Array) -> Array:
    """(..., series, channels) with a last row, the median, for series that have no counterpart.

    Where short series are pooled, that last row is the only one.
    """
    return np.concatenate([each, median(each, axis=-2)[..., None, :]], axis=-2)


def for_series(each: Array, places: Array) -> Array:
    """The rows of `with_median` for the series at `places`, of which -1 takes the last."""
    return each.take(places.clip(max=each.shape[-2] - 1), axis=-2)


class Calibrator:
    """Finds the usual range of each measure as the normal `rows` are scored.

    Parameters
    ----------
    wander : (series, channels), the least range of a level
    pooled : whether the series are too short to be calibrated alone
    trusted : whether the rows are known to hold no fault
    """

    def __init__(self, rows: Rows, wander: Array, *, pooled: bool, trusted: bool) -> None:
        self._folds, self._least_level = rows.folds, np.fmax(wander, _LEAST_LEVEL)
        self._pooled, self._trusted = pooled, trusted
        steps = median(any_value(rows.detrended, 2).sum(axis=1))
        self._margin = 1 + (wander > 0) * _DRIFT_ROWS / (_DRIFT_ROWS + steps)
        self._least = self._stored(
            _LEAST_OF_RESOLUTION * resolution(self.by_series(rows.detrended))
        )
        self.ranges: dict[str, Array] = {}

    def calibrate(self, measure: Measure) -> Array:
        # A rare shape of trusted rows is among the prototypes, and needs no wider range.
        usual = self.usual_range(measure.values, measure.stride, robust=measure.kind == "shape")
        is_level = measure.kind in ("level", "joint")
        usual = floored(usual, np.fmax(self._least, is_level * self._least_level))
        # The normal rows set the threshold, so they get no margin: it would cancel out.
        middle, span = usual
        self.ranges[measure.name] = np.array([middle, self._margin * span], dtype=np.float32)
        return for_series(usual, np.arange(len(self._folds)))

    def usual_range(self, values: Array, stride: int = 1, *, robust: bool = False) -> Array:
        """As the function, and `robust` in any case unless the rows are trusted."""
        values, folds = self.by_series(values), self.by_series(self._folds[:, ::stride])
        return self._stored(usual_range(values, folds, robust=robust or not self._trusted))

    def by_series(self, values: Array) -> Array:
        """(series, time, ...) as it is, or as one series if they are pooled."""
        return values.reshape(1, -1, *values.shape[2:]) if self._pooled else values

    def _stored(self, each: Array) -> Array:
        return each if self._pooled else with_median(each)


def resolution(x: Array) -> Array:
    """Each channel's smallest usual move, times the share of steps at which it stands still."""
    moves = np.abs(np.diff(x, axis=1))
    tick = quantiles(np.where(moves > _NEGLIGIBLE_MOVE, moves, np.nan), 0.1, axis=1)[0]
    still = np.sum(moves <= _NEGLIGIBLE_MOVE, axis=1) / np.isfinite(moves).sum(axis=1).clip(1)
    return np.asarray(tick * still)
