"""Statistics along the time axis of (series, time, channels) arrays that hold NaN."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from prosar_eval.tasks.arrays import Array


def quantiles(values: Array, levels: ArrayLike, axis: int = 0) -> Array:
    """As `np.nanquantile` by the nearest value, but much faster, and silent if all is NaN."""
    ordered = np.sort(np.moveaxis(values, axis, 0), axis=0)
    if not len(ordered):
        ordered = np.full((1, *ordered.shape[1:]), np.nan)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    places = np.rint(np.multiply.outer(np.atleast_1d(levels), last)).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def moving_mean(values: Array, width: int) -> Array:
    """The centred mean of deviations, shrunk where steps are missing so that its noise stays."""
    if width == 1:
        return values
    known = np.isfinite(values)
    sums, shares = (
        scipy.ndimage.uniform_filter1d(part, width, axis=1, mode="constant")
        for part in (np.where(known, values, 0), known.astype(values.dtype))
    )
    mean: Array = sums / np.sqrt(np.where(known, shares, np.nan))
    return mean


def moving_least(values: Array, width: int) -> Array:
    """The least value within `width` steps, centred; NaN only if they all are."""
    least = scipy.ndimage.minimum_filter1d(np.fmin(values, np.inf), width, axis=1, mode="nearest")
    return np.where(np.isinf(least), np.nan, least)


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
