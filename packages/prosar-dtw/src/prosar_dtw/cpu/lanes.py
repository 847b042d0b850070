"""All-pairs DTW in float32, with a different series of `y` in each SIMD lane.

Four rows advance together: their chains of min and add overlap, and each value of `y` that is
loaded serves four cells.
"""

import math
from typing import Any

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import helper, kernel
from prosar_dtw.cpu.survey import Array, reach

LANES = 16
_VECTOR_BYTES = 4 * LANES


@helper
def _add_channel(costs: Any, x: Array, at: Any, channel: int, y: Any, gaps: bool) -> Any:
    """Add one channel's squared differences to the costs of the four rows that start `at`."""
    a, b = simd.broadcast(x, at[0] + channel, y) - y, simd.broadcast(x, at[1] + channel, y) - y
    c, d = simd.broadcast(x, at[2] + channel, y) - y, simd.broadcast(x, at[3] + channel, y) - y
    if gaps:
        a, b, c, d = simd.known(a), simd.known(b), simd.known(c), simd.known(d)
    return (
        simd.add_square(costs[0], a),
        simd.add_square(costs[1], b),
        simd.add_square(costs[2], c),
        simd.add_square(costs[3], d),
    )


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
        at = (
            top * channels,
            (top + (rows > 1)) * channels,
            (top + 2 * (rows > 2)) * channels,
            (top + 3 * (rows > 3)) * channels,
        )
        first = top - below if top > below else 0
        diagonal = simd.load(row, first * LANES, zero)
        simd.store(row, first * LANES, infinity)
        left0 = left1 = left2 = left3 = infinity
        for j in range(first, top + 4 + above if top + 4 + above < m else m):
            # The same sum three times over, so that each is compiled for its own case.
            costs, column = (zero, zero, zero, zero), j * channels * LANES
            if gaps:
                for c in range(channels):
                    y = simd.load(group, column + c * LANES, zero)
                    costs = _add_channel(costs, x, at, c, y, gaps)
            elif channels == 1:
                costs = _add_channel(
                    costs, x, at, channels - 1, simd.load(group, column, zero), gaps
                )
            else:
                for c in range(channels):
                    y = simd.load(group, column + c * LANES, zero)
                    costs = _add_channel(costs, x, at, c, y, gaps)
            cost0, cost1, cost2, cost3 = costs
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


@kernel
def all_pairs(
    start: int,
    stop: int,
    x: Array,
    x_lengths: Array,
    y: Array,
    y_lengths: Array,
    order: Array,
    gaps: bool,
    band: int,
    out: Array,
) -> None:
    """Fill the part of `out` (len(x), len(y)) that items `start` to `stop` cover.

    Item `g * len(x) + a` is series `a` of `x` against group `g` of `y`. A group is `LANES`
    series that are consecutive in `order`, which sorts `y` by length.
    """
    count, (_, steps, channels) = len(x), y.shape
    group = np.empty((steps * channels, LANES), x.dtype)
    row = np.empty((steps + 1, LANES), x.dtype)
    limits = np.empty((2, LANES), x.dtype)
    members = np.empty((2, LANES), order.dtype)
    indices, lengths = members[0], members[1]

    for item in range(start, stop):
        first, a = item // count * LANES, item % count
        if item == start or a == 0:
            for lane in range(LANES):  # spare lanes repeat the last series
                indices[lane] = order[first + lane if first + lane < len(y) else len(y) - 1]
                lengths[lane] = y_lengths[indices[lane]]
            for at in range(lengths[LANES - 1] * channels):
                for lane in range(LANES):
                    source = indices[lane] * steps * channels + at
                    simd.store(group, at * LANES + lane, simd.element(y, source))
        _sweep(x[a], x_lengths[a], group, limits, lengths, band, gaps, row)
        for lane in range(LANES):
            out[a, indices[lane]] = math.sqrt(row[lengths[lane], lane])
