"""Compute in float32, and know which distances it got wrong."""

import math
from typing import NamedTuple

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import kernel
from prosar_dtw.cpu.survey import Array, describe
from prosar_dtw.cpu.threads import spread

_TOLERANCE = 1e-4  # the share of a distance that rounding the input may reach at worst
_WORK_PER_VALUE = 20  # in the unit of `spread`
_ROUNDING = 2.0**-24
_UNDERFLOW = 2.0**-40  # a distance below this may have lost its squares


class Narrow(NamedTuple):
    """A batch in float32, and what `describe` says of each series."""

    values: Array
    lengths: Array
    gaps: Array
    peaks: Array


@kernel
def _narrow(
    start: int,
    stop: int,
    x: Array,
    origin: Array,
    out: Array,
    lengths: Array,
    gaps: Array,
    peaks: Array,
) -> None:
    _, steps, channels = x.shape
    size = steps * channels if x.itemsize > 4 else 0  # float32 is `out` already
    centres = np.empty((size, 1), x.dtype)
    for step in range(size // channels):
        for c in range(channels):
            centre = simd.element(origin, c)
            centres[step * channels + c, 0] = centre if math.isfinite(centre) else 0
    for series in range(start, stop):
        for at in range(size):
            value = simd.element(x, series * size + at) - simd.element(centres, at)
            simd.store(out, series * size + at, np.float32(value))
        lengths[series], gaps[series], peaks[series] = describe(out, series)


def narrow(x: Array, origin: Array) -> Narrow:
    """Float32 stays as it is. Float64 loses the first step of `origin` before it is rounded."""
    count = len(x)
    values = x if x.itemsize == 4 else np.empty(x.shape, np.float32)
    out = Narrow(values, np.empty(count, np.int64), np.empty(count, np.bool_), np.empty(count))
    spread(_narrow, count, x.size * _WORK_PER_VALUE, x, origin, *out)
    return out


@kernel
def find_doubtful(table: Array, x_peaks: Array, y_peaks: Array, terms: int) -> Array:
    """Flat indices of the float32 distances that may be off.

    `terms` is the most rounded values that a path can meet, or 0 if the input was float32.
    """
    margin = math.sqrt(terms) * _ROUNDING / _TOLERANCE
    pairs = np.empty(table.size, np.int64)  # its pages stay untouched unless they are needed
    count = 0
    for a in range(len(x_peaks)):
        for b in range(len(y_peaks)):
            if not _UNDERFLOW + margin * (x_peaks[a] + y_peaks[b]) < table[a, b] < np.inf:
                pairs[count] = a * len(y_peaks) + b
                count += 1
    return pairs[:count]
