"""DTW of one pair at a time, in the input's precision, with or without its path.

The cost matrix is cut into strips. Lane `k` walks along rows `2k` and `2k + 1` of a strip, `k`
columns behind the first lane, so the cells in one vector do not depend on each other. Only a
strip's last row is kept and, for a path, two bits a cell.
"""

import math

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.costs import add_squares
from prosar_dtw.cpu.jit import helper, kernel
from prosar_dtw.cpu.survey import Array, describe, reach, safe_scale

_VECTOR_BYTES = 64
_ODD_BITS = 16  # in a word of moves, where those of the odd rows start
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

    `row[lanes + j]` is the total at column `j`. Moves are kept from `slot` on, unless it is -1:
    for each step a word of where up beats the diagonal, and one of where left beats both.
    """
    zero = simd.zeros(x, _VECTOR_BYTES)
    simd.align_stack()
    lanes, one = simd.width(zero), simd.full(1, zero)
    channels, stride = columns.shape
    rows = 2 * lanes if top + 2 * lanes < n else n - top
    for k in range(2 * lanes):
        source, target = (top + k if k < rows else top) * channels, (k & 1) * lanes + (k >> 1)
        for c in range(channels):
            simd.store(strip, c * 2 * lanes + target, simd.element(x, source + c) * scale)
    below, above = reach(n, m, band), reach(m, n, band)
    first = top - below if top > below else 0
    last_lane = (rows - 1) >> 1
    stop = (top + rows + above if top + rows + above < m else m) + last_lane

    lag = simd.ramp(zero) + simd.ramp(zero) + simd.ramp(zero)  # row 2k has j - i = step - top - 3k
    even = odd = simd.full(np.inf, zero)
    diagonal = simd.shift_in(odd, simd.broadcast(row, lanes + first - 1, zero))
    for step in range(first, stop):
        at = m + lanes - 1 - step
        even_cost, odd_cost = add_squares(
            (zero, zero), strip, None, columns, at, stride, channels, gaps
        )
        if step - top > above or step - top + below < 3 * lanes:
            low, high = simd.full(step - top - above, zero), simd.full(step - top + below, zero)
            even_cost = simd.infinite_outside(even_cost, lag, low, high)
            odd_cost = simd.infinite_outside(odd_cost, lag + one, low, high)
        up = simd.shift_in(odd, simd.broadcast(row, lanes + step, zero))
        cell = even_cost + simd.minimum(up, simd.minimum(even, diagonal))
        if slot >= 0:
            ups = simd.less_bits(up, diagonal) | simd.less_bits(cell, even) << _ODD_BITS
            lefts = simd.less_bits(even, simd.minimum(up, diagonal))
            lefts |= simd.less_bits(odd, simd.minimum(cell, even)) << _ODD_BITS
            simd.store(moves, slot + 2 * (step - first), np.uint32(ups))
            simd.store(moves, slot + 2 * (step - first) + 1, np.uint32(lefts))
        odd = odd_cost + simd.minimum(cell, simd.minimum(odd, even))
        diagonal, even = up, cell
        simd.store(row, step + 1, simd.lane(odd, lanes - 1))
    return float(simd.lane(even if rows & 1 else odd, last_lane))


@helper
def _reverse_into(columns: Array, y: Array, m: int, scale: float) -> None:
    """Lay `y` out channel by channel, last step first, between margins of zeros."""
    channels, stride = columns.shape
    zero = simd.zeros(y, _VECTOR_BYTES)
    for c in range(channels):
        end = c * stride + simd.width(zero) + m
        simd.store(columns, c * stride, zero)
        simd.store(columns, end, zero)
        for j in range(m):
            simd.store(columns, end - 1 - j, simd.element(y, j * channels + c) * scale)


@helper
def step_back(i: int, j: int, up: int, left: int) -> tuple[int, int]:
    """The cell before (i, j) on its path, given its two bits of moves."""
    if i == 0 or j == 0:
        left, up = int(j > 0), int(j == 0)
    return i - 1 + left, j - 1 + (up & ~left)


@helper
def finish_path(path: Array, start: int) -> None:
    """Move `path[start:]` to the front and pad it with -1."""
    filled = path.size - 2 * start
    for k in range(filled):
        simd.store(path, k, simd.element(path, 2 * start + k))
    for k in range(filled, path.size):
        simd.store(path, k, -1)


@helper
def _walk_back(
    x: Array, moves: Array, base: int, below: int, i: int, j: int, path: Array, position: int
) -> tuple[int, int, int]:
    """Follow the moves from (i, j) up past row `base`, filling `path` backwards from `position`."""
    height = 2 * simd.width(simd.zeros(x, _VECTOR_BYTES))
    while i >= base:
        position -= 1
        simd.store(path, 2 * position, i)
        simd.store(path, 2 * position + 1, j)
        top, lane = i & -height, (i & (height - 1)) >> 1
        step = j + lane - (top - below if top > below else 0)
        at, bit = (top - base) // height * moves.shape[1] + 2 * step, lane + (i & 1) * _ODD_BITS
        up = simd.element(moves, at) >> bit & 1
        left = simd.element(moves, at + 1) >> bit & 1
        i, j = step_back(i, j, up, left)
    return i, j, position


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
    lanes = simd.width(simd.zeros(x, _VECTOR_BYTES))
    height = 2 * lanes
    channels, trace = x.shape[2], len(paths) > 0
    span = y.shape[1] + 2 * lanes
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
                finish_path(paths[item], paths.shape[1])
            continue
        scale = x.dtype.type(safe_scale(max(x_peak, y_peak), x.itemsize))
        _reverse_into(columns, y[b], m, scale)
        for k in range(span):
            row[k] = 0 if k == lanes - 1 else np.inf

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
            i, j, position = _walk_back(x, moves, base, below, i, j, paths[item], position)
            if i >= 0:
                resume = base - block_rows
                for k in range(span):
                    row[k] = rows[resume // block_rows, k]
        if trace:
            finish_path(paths[item], position)
    return plain
