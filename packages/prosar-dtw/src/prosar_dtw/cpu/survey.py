"""What the kernels and the input checks need to know of a series."""

import math
from typing import Any

from numpy.typing import NDArray

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import helper, kernel

Array = NDArray[Any]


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
        if length * channels >= lanes:  # the last vector overlaps the one before
            values = simd.load(x, start if start + lanes < end else end - lanes, zero)
            start += lanes
        else:
            values = simd.broadcast(x, start, zero)
            start += 1
        peaks = simd.maximum(simd.maximum(values, zero - values), peaks)
        nans = nans + (values - values)
    peak, gaps = 0.0, False
    for lane in range(lanes):
        peak = simd.lane(peaks, lane) if simd.lane(peaks, lane) > peak else peak
        gaps |= math.isnan(simd.lane(nans, lane))
    return length, gaps, peak


@kernel
def is_plain(x: Array) -> bool:
    """Whether every series is finite, not empty and free of gaps, so needs no further check."""
    for series in range(len(x)):
        length, gaps, _ = describe(x, series)
        if length == 0 or gaps:
            return False
    return True


@helper
def safe_scale(peak: float, itemsize: int) -> float:
    """A power of two that brings `peak` near 2**30, so that squares neither overflow nor vanish."""
    largest_exponent = 1000 if itemsize > 4 else 120  # the scale itself must be finite
    return math.ldexp(1.0, min(30 - math.frexp(peak)[1], largest_exponent))


@helper
def reach(length: int, other: int, band: int) -> int:
    """How far a path may run ahead in a series of `length` steps: tslearn's convention."""
    return band + (length - other if length > other else 0)
