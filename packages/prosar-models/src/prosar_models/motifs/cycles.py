"""Cycles in one channel: their period by autocorrelation, their turns, and their removal."""

import numpy as np
import pandas as pd
import scipy

from prosar_models.io.inputs import Array
from prosar_models.motifs.matching import correlations, unit_windows, window_steps

_TURNS = 3  # the autocorrelation must peak at this many multiples of a period
_PROMINENCE = 0.2  # of each of those peaks; noise stays far below
_NEAR_BEST = 0.85  # the first peak this near the highest is the period, and no harmonic
_LEAST_BREADTH = 0.2  # a shape that fills less of its period is an event at regular intervals
_LEAST_MATCH = 0.7  # of a good turn's correlation
_LEAST_SIZE = 0.1  # of a large turn's standard deviation: less is rest
_NEIGHBOURS = 6  # turns on each side, whose median is the cycle: enough to outvote an event


def period(line: Array, series: Array, longest: int) -> float | None:
    """The period of `line` (steps,), up to `longest`, if it has one. `series` labels each step."""
    lags = min((_TURNS + 1) * longest, int(np.bincount(series).max()))
    correlation = _autocorrelation(line, series, lags)
    peaks, _ = scipy.signal.find_peaks(correlation, prominence=_PROMINENCE)
    heights = correlation[peaks[peaks <= longest]] - correlation[: longest + 1].min()
    if not len(heights):
        return None
    estimate = float(peaks[np.argmax(heights >= _NEAR_BEST * heights.max())])
    for turn in range(2, _TURNS + 1):  # each multiple gives a finer estimate
        nearest = peaks[np.abs(peaks - turn * estimate).argmin()]
        if abs(nearest - turn * estimate) > estimate / 6:
            return None
        estimate = nearest / turn
    return estimate


def turns(line: Array, series: Array, length: int) -> tuple[Array, Array] | None:
    """The start of each turn of about `length` steps, and its correlation with their mean."""
    values = np.nan_to_num(line).astype(np.float64)[:, None]
    # Begin with the window that is most like the next one. A lone event is not.
    moves = values[:, 0] - scipy.ndimage.uniform_filter1d(values[:, 0], length)
    these, following = moves[:-length], moves[length:]
    shared = np.sign(these * following) * np.minimum(np.abs(these), np.abs(following))
    likeness = scipy.signal.oaconvolve(shared, np.ones(length), "valid")
    within = series[: len(likeness)] == series[2 * length - 1 :]
    starts = np.array([np.argmax(likeness * within)])
    for _ in range(2):
        shape = unit_windows(unit_windows(values[window_steps(starts, length)]).mean(axis=0))
        matches = correlations(values, np.isnan(line), series, shape, length)
        centres, _ = scipy.signal.find_peaks(matches, 0, distance=0.8 * length)
        if len(centres) < _TURNS:
            return None
        sizes = values[window_steps(centres - length // 2, length)].std(axis=(1, 2))
        centres = centres[sizes > _LEAST_SIZE * _nearly_largest(sizes)]
        centres = centres[matches[centres] > _LEAST_MATCH * _nearly_largest(matches[centres])]
        starts = centres - length // 2
    # Noise fills the whole period, so only what two halves of the turns share is measured.
    windows = unit_windows(values[window_steps(starts, length)])[..., 0]
    energy = windows[::2].mean(axis=0) * windows[1::2].mean(axis=0)
    breadth = energy.sum() ** 2 / (length * np.square(energy).sum())
    return (starts, matches[centres]) if breadth > _LEAST_BREADTH else None


def _nearly_largest(values: Array) -> float:
    """The 95th percentile, and never the largest, which may be a window's match with itself."""
    return float(np.quantile(values, 0.95, method="lower"))


def seasonal_median(line: Array, series: Array, period: float) -> Array:
    """At each step, the median of the same phase in the neighbouring turns of its series."""
    by_series = pd.Series(line).groupby(series)
    shifts = [round(turn * period) for turn in range(-_NEIGHBOURS, _NEIGHBOURS + 1) if turn]
    others = np.sort([by_series.shift(shift).to_numpy() for shift in shifts], axis=0)
    last = np.maximum(np.isfinite(others).sum(axis=0, keepdims=True) - 1, 0)
    middle = np.take_along_axis(others, np.concatenate([last // 2, (last + 1) // 2]), axis=0)
    return np.asarray(middle.mean(axis=0))


def _autocorrelation(line: Array, series: Array, lags: int) -> Array:
    """Within series, at each of the `lags` that enough pairs of steps span."""
    known = np.isfinite(line)
    spaced = np.arange(len(line)) + lags * np.unique(series, return_inverse=True)[1]
    padded = np.zeros((2, spaced[-1] + 1))
    padded[:, spaced] = np.nan_to_num(line), known
    size = scipy.fft.next_fast_len(padded.shape[1] + lags, real=True)
    products, pairs = scipy.fft.irfft(np.abs(scipy.fft.rfft(padded, size)) ** 2, size)[:, :lags]
    enough = np.maximum(pairs, pairs[0] / 8 + 1)  # the last lags are noisy, and fade out
    return np.asarray(products / enough / (products[0] / enough[0] + 1e-12))
