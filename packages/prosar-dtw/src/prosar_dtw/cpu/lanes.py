"""All-pairs DTW in float32, with a different series of `y` in each SIMD lane.

Four rows advance together: their chains of min and add overlap, and each value of `y` that is
loaded serves four cells.
"""

import math

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import helper, kernel
from prosar_dtw.cpu.survey import GAPS, LENGTH, PEAK, Array, reach, scale_for

LANES = 16
_VECTOR_BYTES = 4 * LANES
_TOLERANCE = 1e-4  # the share of a distance that rounding the input to float32 may reach
_UNDERFLOW = 2.0**-40  # scaled distances below this may have lost their squares


@helper
def _sweep(
    x: Array, n: int, group: Array, limits: Array, lengths: Array, band: int, gaps: bool, row: Array
) -> None:
    """Leave the totals of the last row of `x` in `row`, whose entry `j + 1` is column `j`."""
    channels = x.shape[1]
    zero = simd.zeros(row, _VECTOR_BYTES)
    one, infinity = simd.full(1, zero), simd.full(np.inf, zero)
    for lane in range(LANES):
        limits[0, lane] = -reach(n, lengths[lane], band)
        limits[1, lane] = reach(lengths[lane], n, band)
    m, shortest = lengths[LANES - 1], lengths[0]
    below, above = reach(n, shortest, band), reach(m, n, band)  # in some lane's band
    all_below, all_above = reach(n, m, band), reach(shortest, n, band)  # in every lane's
    simd.store(row, 0, zero)
    for j in range(m):
        simd.store(row, (j + 1) * LANES, infinity)

    for top in range(0, n, 4):
        rows = n - top
        at0 = top * channels
        at1 = at0 + channels * (rows > 1)
        at2 = at1 + channels * (rows > 2)
        at3 = at2 + channels * (rows > 3)
        first = top - below if top > below else 0
        diagonal = simd.load(row, first * LANES, zero)
        simd.store(row, first * LANES, infinity)
        left0 = left1 = left2 = left3 = infinity
        for j in range(first, top + 4 + above if top + 4 + above < m else m):
            y = simd.load(group, j * channels * LANES, zero)
            cost0 = simd.add_square(zero, simd.broadcast(x, at0, zero) - y, gaps)
            cost1 = simd.add_square(zero, simd.broadcast(x, at1, zero) - y, gaps)
            cost2 = simd.add_square(zero, simd.broadcast(x, at2, zero) - y, gaps)
            cost3 = simd.add_square(zero, simd.broadcast(x, at3, zero) - y, gaps)
            for c in range(1, channels):
                y = simd.load(group, (j * channels + c) * LANES, zero)
                cost0 = simd.add_square(cost0, simd.broadcast(x, at0 + c, zero) - y, gaps)
                cost1 = simd.add_square(cost1, simd.broadcast(x, at1 + c, zero) - y, gaps)
                cost2 = simd.add_square(cost2, simd.broadcast(x, at2 + c, zero) - y, gaps)
                cost3 = simd.add_square(cost3, simd.broadcast(x, at3 + c, zero) - y, gaps)
            if j - top > all_above or j - top - 3 < -all_below:
                low, high = simd.load(limits, 0, zero), simd.load(limits, LANES, zero)
                offset = simd.full(j - top, zero)
                cost0 = simd.infinite_outside(cost0, offset, low, high)
                cost1 = simd.infinite_outside(cost1, offset - one, low, high)
                cost2 = simd.infinite_outside(cost2, offset - one - one, low, high)
                cost3 = simd.infinite_outside(cost3, offset - one - one - one, low, high)
            up = simd.load(row, (j + 1) * LANES, zero)
            cell0 = cost0 + simd.minimum(left0, simd.minimum(diagonal, up))
            cell1 = cost1 + simd.minimum(cell0, simd.minimum(left0, left1))
            cell2 = cost2 + simd.minimum(cell1, simd.minimum(left1, left2))
            cell3 = cost3 + simd.minimum(cell2, simd.minimum(left2, left3))
            diagonal, left0, left1, left2, left3 = up, cell0, cell1, cell2, cell3
            if rows < 4:
                cell3 = cell0 if rows == 1 else cell1 if rows == 2 else cell2
            simd.store(row, (j + 1) * LANES, cell3)


@helper
def _narrow(
    series: Array, length: int, centre: Array, scale: float, out: Array, at: int, stride: int
) -> float:
    """Write a series centred, scaled and in float32, and return the largest magnitude written."""
    peak = 0.0
    for step in range(length):
        for channel in range(series.shape[1]):
            value = series[step, channel] * scale - centre[channel] * scale
            simd.store(out, at, np.float32(value))
            at += stride
            peak = abs(value) if abs(value) > peak else peak
    return peak


@kernel
def all_pairs(
    start: int,
    stop: int,
    x: Array,
    x_facts: Array,
    y: Array,
    y_facts: Array,
    band: int,
    order: Array,
    centre: Array,
    peak: float,
    out: Array,
    strides: tuple[int, int],
) -> None:
    """Fill the distances of items `start` to `stop`, with NaN where float32 cannot be trusted.

    Item `g * len(x) + a` is series `a` of `x` against group `g` of `y`. Groups are consecutive
    in `order`, which sorts `y` by length. `peak` is the largest magnitude of both batches.
    """
    count, steps, channels = x.shape
    scale = scale_for(peak)
    rounding = 2.0**-24 / _TOLERANCE if x.itemsize > 4 else 0.0
    # Each series of x is narrowed once, into the slot of the first item that uses it.
    slots = count if count < stop - start else stop - start
    narrow_x = np.empty((slots, steps * channels), np.float32)
    group = np.zeros((y.shape[1] * channels, LANES), np.float32)
    row = np.empty((y.shape[1] + 1, LANES), np.float32)
    limits = np.empty((2, LANES), np.float32)
    peaks = np.empty((1, LANES + slots), np.float32)[0]
    lengths = np.empty((1, LANES), np.intp)[0]
    group_gaps = False

    for item in range(start, stop):
        first, a, slot = item // count * LANES, item % count, (item - start) % count
        members = LANES if first + LANES < len(y) else len(y) - first
        if item == start or a == 0:
            group_gaps = False
            for lane in range(LANES):
                b = order[first + (lane if lane < members else members - 1)]
                lengths[lane] = y_facts[b, LENGTH]
                group_gaps |= y_facts[b, GAPS] > 0
                peaks[lane] = _narrow(y[b], lengths[lane], centre, scale, group, lane, LANES)
        n = int(x_facts[a, LENGTH])
        series = narrow_x[slot].reshape((steps, channels))
        if item - start < count:
            peaks[LANES + slot] = _narrow(x[a], n, centre, scale, series, 0, 1)
        _sweep(series, n, group, limits, lengths, band, group_gaps or x_facts[a, GAPS] > 0, row)
        for lane in range(members):
            distance = math.sqrt(row[lengths[lane], lane])
            error = rounding * (peaks[lane] + peaks[LANES + slot])
            trusted = distance > _UNDERFLOW + error * math.sqrt((n + lengths[lane]) * channels)
            at = a * strides[0] + order[first + lane] * strides[1]
            out[at] = distance / scale if trusted else np.nan
