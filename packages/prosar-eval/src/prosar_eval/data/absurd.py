"""Fill values such as -9999 or 1e30, which a logger writes where it has no measurement.

A reading is absurd if it is a usual fill value, and is also over five times as large as every
other reading of its sign in its channel. Any other reading is real, however far out it lies.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from prosar_eval.data.blocks import Floats, blocks, channel_blocks, observed_lengths
from prosar_eval.data.messages import counted, option, quoted

Limits = tuple[Floats, Floats]

_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 99_999.9, 999_999, 9_999_999)
_INTEGER_LIMITS = (2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32)
# Of either sign, as they are in float64 and in float32.
FILL_VALUES = np.union1d([*_NINES, *_INTEGER_LIMITS], np.array(_NINES, dtype=np.float32))
# Anything larger is a fill value too, as 1e20, 9.97e36 and 3.4e38 are.
HUGE = 1e19
# A price may go from 449 to 999, but an air pressure does not go from 1013 to 9999.
_HEADROOM = 5
# A logger has a fill value or two. A channel with more than this is measured in tiny units.
_MOST_FILL_VALUES = 8
# A positive value that ends a series this many times over is its state: a price, a full scale.
_PERSISTENT_STEPS = 3


def is_fill_value(values: Floats) -> NDArray[np.bool_]:
    """Which of `values` are usual fill values, whatever their channel holds."""
    size = np.abs(values)
    return np.isin(size, FILL_VALUES) | (size > HUGE)


def plausible_limits(values: Floats) -> Limits:
    """For each channel of ([series,] time, channels), the range in which a fill value is real."""
    values = values[None] if values.ndim == 2 else values
    lowest, highest = _extremes(values)
    for channel in np.flatnonzero(is_fill_value(lowest) | is_fill_value(highest)):
        lowest[channel], highest[channel] = _real_extremes(values[..., channel, None])
    with np.errstate(over="ignore"):
        return _HEADROOM * lowest, _HEADROOM * highest


def absurd_readings(values: Floats, limits: Limits) -> NDArray[np.bool_]:
    """Which of `values` (..., channels) are fill values beyond their channel's `limits`."""
    absurd = (values < limits[0]) | (values > limits[1])
    absurd[absurd] = is_fill_value(values[absurd])
    return absurd


def without_absurd(values: Floats, limits: Limits | None = None) -> Floats:
    """`values` ([series,] time, channels) with NaN for absurd readings; itself if it has none.

    Given the `limits` of earlier data, a reading must be absurd by those too.
    """
    if limits is not None and not absurd_readings(values, limits).any():
        return values
    lower, upper = plausible_limits(values)
    if limits is not None:
        lower, upper = np.minimum(lower, limits[0]), np.maximum(upper, limits[1])
    absurd = absurd_readings(values, (lower, upper))
    return np.where(absurd, np.nan, values) if absurd.any() else values


def absurd_notes(values: Floats, limits: Limits, names: Sequence[str] | None = None) -> list[str]:
    """A line for each absurd value in each channel of (series, time, channels)."""
    counts: dict[tuple[int, float], int] = {}
    for block in blocks(values):
        absurd = absurd_readings(values[block], limits)
        for channel in np.flatnonzero(absurd.any(axis=(0, 1))).tolist() if absurd.any() else ():
            found = values[block][..., channel][absurd[..., channel]]
            for value, count in zip(*np.unique(found, return_counts=True), strict=True):
                counts[channel, value] = counts.get((channel, value), 0) + int(count)
    return [
        f"channel {quoted(names[channel]) if names else channel} has "
        f"{counted(count, 'absurd reading')} of {value:.10g}: not learned from, but still scored; "
        f"{option('missing')} removes a value altogether"
        for (channel, value), count in sorted(counts.items())
    ]


def _extremes(values: Floats) -> Limits:
    """Each channel's lowest and highest reading, or zero if that lies further out."""
    lowest, highest = np.zeros((2, values.shape[-1]))
    for part in channel_blocks(values):
        lowest = np.fmin(lowest, np.fmin.reduce(part, axis=1))
        highest = np.fmax(highest, np.fmax.reduce(part, axis=1))
    return lowest, highest


def _real_extremes(channel: Floats) -> tuple[float, float]:
    """`_extremes` of (series, time, 1) without its fill values, unless they persist."""
    lowest, highest, fill_values = 0.0, _persistent_code(channel), set[float]()
    for (part,) in channel_blocks(channel):
        coded = is_fill_value(part)
        fill_values.update(np.unique(part[coded]))
        if len(fill_values) > _MOST_FILL_VALUES:
            return -np.inf, np.inf
        lowest = min(lowest, np.nanmin(part[~coded], initial=0))
        highest = max(highest, np.nanmax(part[~coded], initial=0))
    # Beside nothing but zeros, 999 or 65535 may well be a channel's "on".
    return lowest, highest if lowest or highest else float(FILL_VALUES.max())


def _persistent_code(channel: Floats) -> float:
    """The highest fill value at which a series of (series, time, 1) has come to stay, or 0."""
    steps = observed_lengths(channel)[:, None] - np.arange(1, _PERSISTENT_STEPS + 1)
    last = channel[np.arange(len(channel))[:, None], steps.clip(min=0), 0]
    stays = (last == last[:, :1]).all(axis=1) & (steps[:, -1] >= 0)
    return float(last[stays & (last[:, 0] < HUGE), 0].max(initial=0))
