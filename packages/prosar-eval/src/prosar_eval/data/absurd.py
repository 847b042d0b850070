"""Readings such as -9999 or 1e30, which stand for a failed sensor and not for a measurement."""

import numpy as np
from numpy.typing import NDArray

from prosar_eval.data.dataset import Floats

Limits = tuple[Floats, Floats]

_GAP = 100  # spans of the other values; the spikes in the public archives leave gaps of up to 5
_MOST_ODD, _FEWEST_USUAL = 8, 12  # distinct values
_HUGE = 1e19  # its square overflows float32
_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 99_999.9, 999_999, 9_999_999)
_CODES = np.array([*_NINES, 2**15 - 1, 2**15, 2**16 - 1, 2**31, 2**32], dtype=np.float32)


def plausible_limits(values: Floats) -> Limits:
    """The lowest and highest believable reading of each channel of ([series,] time, channels).

    A few distinct values are absurd, however often they occur, if a wide empty gap parts them from
    all the others. For the codes that loggers write, such as -9999, a narrow gap is enough.
    """
    levels = [np.unique(c[np.isfinite(c)]).astype(float) for c in digest(values).T]
    return np.array([-_upper(-u[::-1]) for u in levels]), np.array([_upper(u) for u in levels])


def digest(values: Floats) -> Floats:
    """The extremes of 256 stretches of `values` and a sample, or all if few: (rows, channels)."""
    x = values[None] if values.ndim == 2 else values
    if x.shape[0] * x.shape[1] <= 2**13:
        return x.reshape(-1, x.shape[2])
    series, steps = np.random.default_rng(0).integers(x.shape[:2], size=(2048, 2)).T
    rows = [x[series, steps]]
    for part in filter(np.size, np.array_split(x, 256, int(x.shape[1] > len(x)))):
        channels = np.ascontiguousarray(np.moveaxis(part, 2, 0)).reshape(x.shape[2], -1)
        rows += [np.fmin.reduce(channels, axis=1), np.fmax.reduce(channels, axis=1)]
    return np.vstack(rows)


def logger_codes(values: Floats) -> NDArray[np.bool_]:
    """Which of `values` have the size of a usual code for a failed sensor."""
    size = np.minimum(np.abs(values), 2 * _HUGE).astype(np.float32)
    return np.isin(size, _CODES) | (size > _HUGE)


def _upper(levels: Floats) -> float:
    """The upper limit for sorted distinct values."""
    if not (count := len(levels)):
        return np.inf
    half = levels[(count - 1) // 2 :]
    below, above = half[:-1], half[1:]
    rich = count > _FEWEST_USUAL
    with np.errstate(over="ignore"):
        reach = half + _GAP * (half - levels[count // 4]) if rich else _HUGE + 1e6 * np.abs(half)
    coded = np.logical_and.accumulate(logger_codes(above)[::-1])[::-1]
    few = np.arange(len(above), 0, -1) <= min(_MOST_ODD, count // 4)
    far = (above > reach[:-1]) & (few | coded)
    cuts = np.flatnonzero(
        far | (coded & (np.abs(above) < _HUGE) & (above - below > np.abs(above) / 2))
    )
    return float(min(reach[cuts[0]], half[cuts[0] :][:2].mean()) if len(cuts) else reach[-1])


def without_absurd(values: Floats, limits: Limits | None = None) -> Floats:
    """`values` ([series,] time, channels) with NaN for absurd readings; itself if it has none.

    Given the `limits` of earlier data, a reading must be absurd by those too. So later data on
    another scale is kept, and so is a spike of a size that was seen before.
    """
    odd = True if limits is None else outside(values, limits)
    if np.any(odd):
        odd &= outside(values, plausible_limits(values))
    return np.where(odd, np.nan, values) if np.any(odd) else values


def outside(values: Floats, limits: Limits) -> NDArray[np.bool_]:
    """Which of `values` (..., channels) lie beyond their channel's limits."""
    return (values < limits[0]) | (values > limits[1])
