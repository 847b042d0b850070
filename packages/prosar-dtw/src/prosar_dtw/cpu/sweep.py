"""The DTW recurrence with a different pair of series in each SIMD lane.

Four rows advance together: their chains of min and add overlap, and each value of `y` that is
loaded serves four cells.
"""

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.costs import add_squares
from prosar_dtw.cpu.jit import helper
from prosar_dtw.cpu.survey import Array, reach

VECTOR_BYTES = 64


@helper
def interleave(y: Array, starts: Array, size: int, group: Array) -> None:
    """Copy `size` values from each of `starts` into the columns of `group`."""
    zero = simd.zeros(y, VECTOR_BYTES)
    lanes = simd.width(zero)
    whole = size - (size & 3)
    for at in range(0, whole, 4):
        simd.store(group, at * lanes, simd.transposed(y, starts, at, zero))
    for at in range(whole, size):
        for lane in range(lanes):
            simd.store(group, at * lanes + lane, simd.element(y, starts[lane] + at))


@helper
def mark_band(n: int, lengths: Array, band: int, penalties: Array) -> None:
    """Row `n + 2 + j - i` starts the cost of cell (i, j): 0 inside a lane's band, else infinity."""
    zero = simd.zeros(penalties, VECTOR_BYTES)
    lanes = simd.width(zero)
    for lane in range(lanes):  # the last two rows are spare
        penalties[-2, lane] = -reach(n, lengths[lane], band)
        penalties[-1, lane] = reach(lengths[lane], n, band)
    low = simd.load(penalties, (len(penalties) - 2) * lanes, zero)
    high = simd.load(penalties, (len(penalties) - 1) * lanes, zero)
    for at in range(n + 2 + lengths[lanes - 1]):
        penalty = simd.infinite_outside(zero, simd.full(at - n - 2, zero), low, high)
        simd.store(penalties, at * lanes, penalty)


@helper
def sweep(
    x: Array,
    n: int,
    group: Array,
    m: int,
    below: int,
    above: int,
    gaps: bool,
    penalties: Array,
    row: Array,
    block: Array | None,
    moves: Array | None,
) -> None:
    """Leave the totals of the last row of `x` in `row`, whose entry `j + 1` is column `j`.

    `m` is the group's greatest length, and `below` and `above` bound the band of any lane.

    For distances, `x` (steps, channels) is one series for all lanes, and `block` and `moves` are
    None. For paths, `x` (steps, channels, lanes) holds a series for each lane, and `block` is room
    for four of its steps. In `moves[i // 4, j, lane]`, bit `i % 4` then says that cell (i, j) is
    better reached from above than diagonally, and bit `4 + i % 4` best of all from the left.
    """
    simd.align_stack()
    channels = x.shape[1]
    zero = simd.zeros(row, VECTOR_BYTES)
    lanes = simd.width(zero)
    infinity = simd.full(np.inf, zero)
    simd.store(row, 0, zero)
    for j in range(m):
        simd.store(row, (j + 1) * lanes, infinity)

    for top in range(0, n, 4):
        rows = n - top
        starts = (
            top * channels,
            (top + (rows > 1)) * channels,
            (top + 2 * (rows > 2)) * channels,
            (top + 3 * (rows > 3)) * channels,
        )
        if block is not None:
            for k in range(4):
                for c in range(channels):
                    values = simd.load(x, (starts[k] + c) * lanes, zero)
                    simd.store(block, (4 * c + k) * lanes, values)
        first = top - below if top > below else 0
        diagonal = simd.load(row, first * lanes, zero)
        simd.store(row, first * lanes, infinity)
        left0 = left1 = left2 = left3 = infinity
        for j in range(first, top + 4 + above if top + 4 + above < m else m):
            at = (n + 2 + j - top) * lanes
            costs = (
                simd.load(penalties, at, zero),
                simd.load(penalties, at - lanes, zero),
                simd.load(penalties, at - 2 * lanes, zero),
                simd.load(penalties, at - 3 * lanes, zero),
            )
            at = j * channels * lanes
            if block is None:
                costs = add_squares(costs, x, starts, group, at, lanes, channels, gaps)
            else:
                costs = add_squares(costs, block, None, group, at, lanes, channels, gaps)
            up = simd.load(row, (j + 1) * lanes, zero)
            above0 = simd.minimum(diagonal, up)
            cell0 = costs[0] + simd.minimum(left0, above0)
            above1 = simd.minimum(left0, cell0)
            cell1 = costs[1] + simd.minimum(left1, above1)
            above2 = simd.minimum(left1, cell1)
            cell2 = costs[2] + simd.minimum(left2, above2)
            above3 = simd.minimum(left2, cell2)
            cell3 = costs[3] + simd.minimum(left3, above3)
            if moves is not None:
                bits = simd.less_bytes(
                    (up, cell0, cell1, cell2, left0, left1, left2, left3),
                    (diagonal, left0, left1, left2, above0, above1, above2, above3),
                )
                simd.store(moves, (top // 4 * m + j) * lanes, bits)
            diagonal, left0, left1, left2, left3 = up, cell0, cell1, cell2, cell3
            if rows < 4:
                cell3 = cell0 if rows == 1 else cell1 if rows == 2 else cell2
            simd.store(row, (j + 1) * lanes, cell3)
