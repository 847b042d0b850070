"""All-pairs DTW in float32, with a different series of `y` in each SIMD lane.

Four rows advance together: their chains of min and add overlap, and each value of `y` that is
loaded serves four cells.
"""

import math

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.costs import add_squares
from prosar_dtw.cpu.jit import helper, kernel
from prosar_dtw.cpu.survey import Array, reach

LANES = 16
_VECTOR_BYTES = 4 * LANES


@helper
def _interleave(y: Array, starts: Array, size: int, group: Array) -> None:
    """Copy `size` values from each of `starts` into the columns of `group`."""
    whole = size - (size & 3)
    for at in range(0, whole, 4):
        simd.store(group, at * LANES, simd.transposed(y, starts, at, LANES))
    for at in range(whole, size):
        for lane in range(LANES):
            simd.store(group, at * LANES + lane, simd.element(y, starts[lane] + at))


@helper
def _mark_band(n: int, lengths: Array, band: int, penalties: Array) -> None:
    """Row `n + 2 + j - i` starts the cost of cell (i, j): 0 inside a lane's band, else infinity."""
    zero = simd.zeros(penalties, _VECTOR_BYTES)
    for lane in range(LANES):  # the last two rows are spare
        penalties[-2, lane] = -reach(n, lengths[lane], band)
        penalties[-1, lane] = reach(lengths[lane], n, band)
    low = simd.load(penalties, (len(penalties) - 2) * LANES, zero)
    high = simd.load(penalties, (len(penalties) - 1) * LANES, zero)
    for at in range(n + 2 + lengths[LANES - 1]):
        penalty = simd.infinite_outside(zero, simd.full(at - n - 2, zero), low, high)
        simd.store(penalties, at * LANES, penalty)


@helper
def _sweep(
    x: Array,
    n: int,
    group: Array,
    m: int,
    below: int,
    above: int,
    gaps: bool,
    penalties: Array,
    row: Array,
) -> None:
    """Leave the totals of the last row of `x` in `row`, whose entry `j + 1` is column `j`.

    `m` is the group's greatest length, and `below` and `above` bound the band of any lane.
    """
    simd.align_stack()
    channels = x.shape[1]
    zero = simd.zeros(row, _VECTOR_BYTES)
    infinity = simd.full(np.inf, zero)
    simd.store(row, 0, zero)
    for j in range(m):
        simd.store(row, (j + 1) * LANES, infinity)

    for top in range(0, n, 4):
        rows = n - top
        starts = (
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
            at = (n + 2 + j - top) * LANES
            costs = (
                simd.load(penalties, at, zero),
                simd.load(penalties, at - LANES, zero),
                simd.load(penalties, at - 2 * LANES, zero),
                simd.load(penalties, at - 3 * LANES, zero),
            )
            at = j * channels * LANES
            costs = add_squares(costs, x, starts, group, at, LANES, channels, gaps)
            up = simd.load(row, (j + 1) * LANES, zero)
            cell0 = costs[0] + simd.minimum(left0, simd.minimum(diagonal, up))
            cell1 = costs[1] + simd.minimum(cell0, simd.minimum(left0, left1))
            cell2 = costs[2] + simd.minimum(cell1, simd.minimum(left1, left2))
            cell3 = costs[3] + simd.minimum(cell2, simd.minimum(left2, left3))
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
    penalties = np.empty((x.shape[1] + steps + 4, LANES), x.dtype)
    members = np.empty((3, LANES), order.dtype)
    indices, lengths, starts = members[0], members[1], members[2]

    n = -1
    for item in range(start, stop):
        first, a = item // count * LANES, item % count
        if item == start or a == 0:
            for lane in range(LANES):  # spare lanes repeat the last series
                indices[lane] = order[first + lane if first + lane < len(y) else len(y) - 1]
                lengths[lane] = y_lengths[indices[lane]]
                starts[lane] = indices[lane] * steps * channels
            _interleave(y, starts, lengths[LANES - 1] * channels, group)
            n = -1
        if n != x_lengths[a]:
            n = x_lengths[a]
            _mark_band(n, lengths, band, penalties)
        m = lengths[LANES - 1]
        below, above = reach(n, lengths[0], band), reach(m, n, band)
        _sweep(x[a], n, group, m, below, above, gaps, penalties, row)
        for lane in range(LANES):
            out[a, indices[lane]] = math.sqrt(row[lengths[lane], lane])
