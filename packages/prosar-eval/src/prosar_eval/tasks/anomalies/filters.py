"""Statistics along the time axis of (series, time, channels) arrays that hold NaN."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from prosar_eval.tasks.arrays import Array

_END_WIDTH = 9  # a one-sided median lags a slope by half its width, so it is kept short


def by_channel(values: Array) -> Array:
    """The same array with each channel's steps adjacent in memory.

    NumPy's results keep that layout, in which it broadcasts over few channels far faster.
    """
    return np.ascontiguousarray(values.swapaxes(1, 2)).swapaxes(1, 2)


def repeated(values: Array, times: int) -> Array:
    """Each step so many `times`, laid out as by `by_channel`."""
    return values if times == 1 else values.swapaxes(1, 2).repeat(times, axis=2).swapaxes(1, 2)


def quantiles(values: Array, levels: ArrayLike, axis: int = 0) -> Array:
    """As `np.nanquantile` by the nearest value, but much faster, and silent if all is NaN."""
    ordered = np.array(np.moveaxis(values, axis, -1), order="C")
    if not ordered.shape[-1]:
        ordered = np.full((*ordered.shape[:-1], 1), np.nan)
    ordered.sort()
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True) - 1, 0)
    places = np.rint(last * np.atleast_1d(levels)).astype(int)
    return np.moveaxis(np.take_along_axis(ordered, places, axis=-1), -1, 0)


def median(values: Array, axis: int = 0) -> Array:
    return np.asarray(quantiles(values, 0.5, axis)[0])


def moving_mean(values: Array, width: int) -> tuple[Array, Array]:
    """The centred mean of the values that are there, and their share of the window."""
    known = np.isfinite(values)
    complete = known.all()  # then one line's shares serve for all
    present = (known[:1, :, :1] if complete else known).astype(values.dtype)
    sums, shares = (
        scipy.ndimage.uniform_filter1d(part, width, 1, np.empty_like(part), mode="constant")
        for part in (values if complete else np.where(known, values, 0), present)
    )
    sums /= np.where(present, shares, np.nan)
    return sums, shares


def moving_min(values: Array, width: int, *, beyond: float = np.nan) -> Array:
    """The least of the `width` centred windows' `values` that hold each step; NaN if all are.

    Values past the ends count as `beyond`.
    """
    steps, before = values.shape[1], (width - 1) // 2
    least = np.full_like(values, beyond, shape=(len(values), steps + width - 1, *values.shape[2:]))
    least[:, before : before + steps] = values
    covered = 1
    while covered < width:  # by doubling, which is several times as fast as SciPy's filter
        shift = min(covered, width - covered)
        least, covered = np.fmin(least[:, :-shift], least[:, shift:]), covered + shift
    return least


def moving_max(values: Array, width: int) -> Array:
    """The greatest of `values`, which hold no NaN, within `width` steps, centred."""
    return np.asarray(scipy.ndimage.maximum_filter1d(values, width, axis=1))


def moving_median(values: Array, width: int) -> Array:
    """The centred median of `width` observed values; near a series' ends, of the nearest few."""
    lines = np.moveaxis(values, 1, 2)
    known = np.isfinite(lines)
    joined = lines[known]  # SciPy's fast algorithm takes one line
    medians = scipy.ndimage.median_filter(joined, width)

    counts = known.sum(axis=2).reshape(-1, 1)
    stops = np.cumsum(counts, axis=0)
    starts = stops - counts
    near = np.arange(min(width // 2, values.shape[1]))
    line, offset = np.nonzero(near < counts)
    first, last = starts[line], stops[line] - 1
    for steps in (first + offset[:, None], last - offset[:, None]):
        begin = np.maximum(np.minimum(steps - _END_WIDTH // 2, last + 1 - _END_WIDTH), first)
        neighbours = np.minimum(begin + np.arange(_END_WIDTH), last)
        medians[steps[:, 0]] = median(joined[neighbours], axis=1)

    result = np.full_like(lines, np.nan)
    result[known] = medians
    return np.moveaxis(result, 2, 1)


def run_lengths(mask: Array) -> Array:
    """At each True step, the length of the run of True that it lies in; elsewhere 0."""
    if not mask.any():
        return np.zeros_like(mask, dtype=int)
    along_time = np.zeros((3, 3, 3), dtype=bool)
    along_time[1, :, 1] = True
    runs, _ = scipy.ndimage.label(mask, along_time)
    return np.where(mask, np.bincount(runs.ravel())[runs], 0)


def bridged(values: Array, longest: int) -> Array:
    """`values` with straight lines across gaps of up to `longest` steps."""
    if not np.isnan(values).any():
        return values
    filled = values.copy()
    for gap in range(1, min(longest, values.shape[1] - 2) + 1):
        spans = np.lib.stride_tricks.sliding_window_view(values, gap + 2, axis=1)
        series, time, channel = np.nonzero(np.isnan(spans[..., 1:-1]).all(axis=3))
        before, after = spans[series, time, channel, 0], spans[series, time, channel, -1]
        for step in range(1, gap + 1):
            line = before + (after - before) * step / (gap + 1)
            place = series, time + step, channel
            filled[place] = np.fmin(filled[place], line)
    return filled
