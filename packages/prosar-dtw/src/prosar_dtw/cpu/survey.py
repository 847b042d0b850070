"""One pass over a batch, for what the kernels and the input checks need to know."""

import math
from typing import Any

from numpy.typing import NDArray

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import helper, kernel

Array = NDArray[Any]

# Columns of the table of facts: steps up to the last observed one, whether any value among
# them is missing, and the largest magnitude.
LENGTH, GAPS, PEAK = range(3)


@kernel
def survey(x: Array, facts: Array) -> bool:
    """Fill `facts` (series, 3). True if every series is finite, not empty and free of gaps."""
    count, steps, channels = x.shape
    zero = simd.zeros(x, 64)
    lanes = simd.width(zero)
    plain = True
    for series in range(count):
        start = series * steps * channels
        end = start + steps * channels
        while end > start and math.isnan(simd.lane(simd.broadcast(x, end - 1, zero), 0)):
            end -= 1
        length = (end - start + channels - 1) // channels
        end = start + length * channels
        peaks = nans = zero
        while start < end:
            whole = start + lanes <= end
            values = simd.load(x, start, zero) if whole else simd.broadcast(x, start, zero)
            peaks = simd.maximum(simd.maximum(values, zero - values), peaks)
            nans = nans + (values - values)
            start += lanes if whole else 1
        peak, gaps = 0.0, False
        for lane in range(lanes):
            peak = simd.lane(peaks, lane) if simd.lane(peaks, lane) > peak else peak
            gaps |= math.isnan(simd.lane(nans, lane))
        facts[series, LENGTH], facts[series, GAPS], facts[series, PEAK] = length, gaps, peak
        plain &= length > 0 and not gaps
    return plain


@helper
def scale_for(peak: float) -> float:
    """A power of two that brings `peak` near 2**30, where squares neither overflow nor vanish."""
    exponent = 30 - math.frexp(peak)[1]
    return math.ldexp(1.0, exponent if exponent < 1000 else 1000)


@helper
def reach(length: int, other: int, band: int) -> int:
    """How far a path may run ahead in a series of `length` steps: tslearn's convention."""
    return band + (length - other if length > other else 0)
