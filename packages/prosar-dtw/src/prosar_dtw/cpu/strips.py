"""DTW of one pair at a time, in the input's precision, with or without its path.

The cost matrix is cut into strips as tall as a vector. Lane `k` walks along row `k` of the strip,
`k` columns behind the first lane, so the vector is a piece of an anti-diagonal and its cells do
not depend on each other. Only a strip's last row is kept, and two bits a cell for a path.
"""

import math

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import helper, kernel
from prosar_dtw.cpu.survey import Array, describe, reach

STRIP_BYTES = 128
MOVES_BYTES = 1 << 24  # a path that needs more is traced a block of strips at a time


@helper
def _sweep(
    x: Array,
    scale: float,
    strip: Array,
    columns: Array,
    row: Array,
    top: int,
    n: int,
    m: int,
    band: int,
    gaps: bool,
    moves: Array,
    slot: int,
) -> float:
    """Advance `row` past the strip that starts at row `top`, and return the strip's last cell.

    `row[height + j]` is the total at column `j`. Moves are kept from `slot` on, unless it is -1.
    """
    zero = simd.zeros(x, STRIP_BYTES)
    height = simd.width(zero)
    channels, stride = columns.shape
    rows = height if top + height < n else n - top
    for k in range(height):
        source = np.uintp(top + k if k < rows else top)
        for channel in range(channels):
            strip[channel, k] = x[source, channel] * scale
    below, above = reach(n, m, band), reach(m, n, band)
    first = top - below if top > below else 0
    stop = (top + rows + above if top + rows + above < m else m) + rows - 1

    lag = simd.ramp(zero) + simd.ramp(zero)  # lane k is on diagonal step - top - 2k
    left = simd.full(np.inf, zero)
    diagonal = simd.shift_in(left, simd.broadcast(row, height + first - 1, zero))
    for step in range(first, stop):
        at = m + height - 1 - step
        cost = zero
        if channels == 1 and not gaps:
            cost = simd.add_square(cost, simd.load(strip, 0, zero) - simd.load(columns, at, zero))
        else:
            for c in range(channels):
                difference = simd.load(strip, c * height, zero) - simd.load(columns, at, zero)
                at += stride
                if gaps:
                    cost = simd.add_square(cost, simd.known(difference))
                else:
                    cost = simd.add_square(cost, difference)
        low, high = step - top - above, step - top + below
        if low > 0 or high < 2 * height:
            cost = simd.infinite_outside(cost, lag, simd.full(low, zero), simd.full(high, zero))
        up = simd.shift_in(left, simd.broadcast(row, height + step, zero))
        if slot >= 0:
            at = slot + 2 * (step - first)
            simd.store(moves, at, simd.less_bits(up, diagonal))
            simd.store(moves, at + 1, simd.less_bits(left, simd.minimum(up, diagonal)))
        left = cost + simd.minimum(up, simd.minimum(left, diagonal))
        diagonal = up
        simd.store(row, step + 1, simd.lane(left, height - 1))
    return float(simd.lane(left, rows - 1))


@helper
def _reverse_into(columns: Array, y: Array, m: int, scale: float, margin: int) -> None:
    """Lay `y` out channel by channel, last step first, between margins of zeros."""
    for channel in range(y.shape[1]):
        for k in range(margin):
            columns[channel, k] = columns[channel, np.uintp(margin + m + k)] = 0
        for j in range(m):
            columns[channel, np.uintp(margin + m - 1 - j)] = y[j, channel] * scale


@helper
def _finish(path: Array, start: int) -> None:
    """Move `path[start:]` to the front and pad it with -1."""
    for k in range(len(path)):
        for side in range(2):
            path[k, side] = path[np.uintp(start + k), side] if start + k < len(path) else -1


@kernel
def align(
    start: int,
    stop: int,
    x: Array,
    y: Array,
    band: int,
    pairs: Array,
    distances: Array,
    paths: Array,
) -> bool:
    """Fill `distances[start:stop]`, and the same `paths` unless that is empty.

    `pairs` holds flat indices into the (len(x), len(y)) table; if it is empty, all in order.
    Returns whether every series that it met was finite, not empty and free of gaps.
    """
    height = simd.width(simd.zeros(x, STRIP_BYTES))
    channels, trace = x.shape[2], len(paths) > 0
    span = y.shape[1] + 2 * height
    strips = (x.shape[1] + height - 1) // height
    block = strips
    if trace and 8 * span * strips > MOVES_BYTES:
        block = int(math.sqrt(strips))
    strip = np.empty((channels, height), x.dtype)
    columns = np.empty((channels, (span + 31) // 32 * 32 + 16), x.dtype)  # spread over cache sets
    rows = np.empty((1 + (strips + block - 1) // block, span), x.dtype)  # one above each block
    moves = np.empty((block * trace, 2 * span), np.uint32)
    row = rows[-1]
    plain = True

    for item in range(start, stop):
        pair = pairs[item] if len(pairs) else item
        a, b = pair // len(y), pair % len(y)
        n, x_gaps, x_peak = describe(x, a)
        m, y_gaps, y_peak = describe(y, b)
        gaps = x_gaps or y_gaps
        plain &= n > 0 and m > 0 and not gaps
        if n == 0 or m == 0:
            simd.store(distances, item, x.dtype.type(np.inf))
            if trace:
                _finish(paths[item], paths.shape[1])
            continue
        # A power of two that brings the peak near 2**30: squares neither overflow nor vanish.
        exponent = 30 - math.frexp(x_peak if x_peak > y_peak else y_peak)[1]
        scale = math.ldexp(1.0, exponent if exponent < 1000 else 1000)
        _reverse_into(columns, y[b], m, scale, height)
        for k in range(span):
            row[k] = 0 if k == height - 1 else np.inf

        # Sweep down to the last row, then walk back, sweeping each earlier block once more.
        i, j, position = n - 1, m - 1, paths.shape[1]
        below, block_rows = reach(n, m, band), block * height
        resume = 0
        while i >= 0:
            base = i // block_rows * block_rows
            total = 0.0
            for top in range(resume, i + 1, height):
                if top % block_rows == 0 and top < base:
                    for k in range(span):
                        rows[top // block_rows, k] = row[k]
                slot = (top - base) // height * 2 * span if trace and top >= base else -1
                total = _sweep(x[a], scale, strip, columns, row, top, n, m, band, gaps, moves, slot)
            if i == n - 1:
                simd.store(distances, item, x.dtype.type(math.sqrt(total) / scale))
            if not trace:
                break
            while i >= base:
                position -= 1
                paths[item, position, 0], paths[item, position, 1] = i, j
                lane = i & (height - 1)
                top = i - lane
                at = 2 * (j + lane - (top - below if top > below else 0))
                up = (moves[(top - base) // height, at] >> lane) & 1
                left = (moves[(top - base) // height, at + 1] >> lane) & 1
                if i == 0 or j == 0:
                    left, up = int(j > 0), int(j == 0)
                i, j = i - 1 + left, j - 1 + (up & ~left)
            if i >= 0:
                resume = base - block_rows
                for k in range(span):
                    row[k] = rows[resume // block_rows, k]
        if trace:
            _finish(paths[item], position)
    return plain
