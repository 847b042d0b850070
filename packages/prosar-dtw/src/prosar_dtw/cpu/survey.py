"""One pass over a batch, for what the kernels and the input checks need to know."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import helper, kernel

Array = NDArray[Any]


class Facts(NamedTuple):
    """What `describe` says of each series of a batch."""

    lengths: Array
    gaps: Array
    peaks: Array


@helper
def describe(x: Array, series: int) -> tuple[int, bool, float]:
    """Steps up to the last observed one, whether any value in them is not finite, and the peak."""
    _, steps, channels = x.shape
    zero = simd.zeros(x, 32)
    lanes = simd.width(zero)
    start = series * steps * channels
    end = start + steps * channels
    while end > start and math.isnan(simd.element(x, end - 1)):
        end -= 1
    length = (end - start + channels - 1) // channels
    end = start + length * channels
    peaks = nans = zero
    while start < end:
        whole = start + lanes <= end
        values = simd.load(x, start, zero) if whole else simd.broadcast(x, start, zero)
        peaks = simd.maximum(simd.maximum(values, zero - values), peaks)
        nans = simd.add_square(nans, values - values)
        start += lanes if whole else 1
    peak, gaps = 0.0, False
    for lane in range(lanes):
        peak = simd.lane(peaks, lane) if simd.lane(peaks, lane) > peak else peak
        gaps |= math.isnan(simd.lane(nans, lane))
    return length, gaps, peak


@kernel
def _fill(x: Array, lengths: Array, gaps: Array, peaks: Array) -> None:
    for series in range(len(x)):
        lengths[series], gaps[series], peaks[series] = describe(x, series)


def survey(x: Array) -> Facts:
    facts = Facts(np.empty(len(x), np.int64), np.empty(len(x), np.bool_), np.empty(len(x)))
    _fill(x, *facts)
    return facts


@helper
def reach(length: int, other: int, band: int) -> int:
    """How far a path may run ahead in a series of `length` steps: tslearn's convention."""
    return band + (length - other if length > other else 0)
