"""Triton kernels. They add and compare in the CPU kernels' order, so ties break the same way.

Three rules hold throughout, none of which Triton's interpreter would enforce:

- An offset that grows with the batch is int64.
- A barrier stands between a write to global memory and any read of it, and before it is
  written again, because the compiler may give the two to different threads.
- The grid is one-dimensional and bounded; a program loops over as many jobs as it must.

The interpreter has two needs of its own: a loop with a run-time bound is a `while` loop, and
the mask of a vector comes from comparing vectors, never from a scalar condition.
"""

# Triton reads annotations as argument types, so only constants have them.
# mypy: disable-error-code="no-untyped-def, untyped-decorator, misc, assignment"

import triton
import triton.language as tl

INFINITY = tl.constexpr(float("inf"))
MOVES_PER_WORD = tl.constexpr(16)  # two bits each

# Specialising on sizes would compile again for each batch, and turn a size of 1 into a constant.
_SIZES = ["count", "x_steps", "y_steps", "y_count", "channels", "band"]


@triton.jit(do_not_specialize=["count", "steps", "channels"])
def survey(x, transposed, lengths, scales, count, steps, channels, BLOCK: tl.constexpr):
    """Copy each series as (channels, time); find its length and a scale that suits its peak."""
    size = steps.to(tl.int64) * channels
    series = tl.program_id(0).to(tl.int64)
    while series < count:
        ends = tl.full([BLOCK], 0, tl.int32)
        peaks = tl.full([BLOCK], 0, x.dtype.element_ty)
        start = size * 0
        while start < size:
            at = start + tl.arange(0, BLOCK)
            step, channel = at // channels, at % channels
            values = tl.load(x + series * size + at, at < size, 0)
            tl.store(transposed + series * size + channel * steps + step, values, at < size)
            observed = (at < size) & (values == values)
            ends = tl.where(observed, step.to(tl.int32) + 1, ends)
            peaks = tl.where(tl.abs(values) > peaks, tl.abs(values), peaks)
            start += BLOCK
        tl.store(lengths + series, tl.max(ends, 0))
        # A power of two that brings the peak near 2**30: squares neither overflow nor vanish.
        peak = tl.max(peaks, 0)
        if x.dtype.element_ty == tl.float64:
            exponent = tl.minimum(2 * 1023 + 30 - (peak.to(tl.int64, bitcast=True) >> 52), 2023)
            tl.store(scales + series, (exponent << 52).to(tl.float64, bitcast=True))
        else:
            exponent = tl.minimum(2 * 127 + 30 - (peak.to(tl.int32, bitcast=True) >> 23), 247)
            tl.store(scales + series, (exponent << 23).to(tl.float32, bitcast=True))
        series += tl.num_programs(0)


@triton.jit
def _add_square(total, a, b, scale):
    difference = (a - b) * scale
    difference = tl.where(difference == difference, difference, 0)
    return tl.fma(difference, difference, total)


@triton.jit
def _reach(length, other, band):
    """How far a path may run ahead in a series of `length` steps: tslearn's convention."""
    return band + tl.maximum(length - other, 0)


@triton.jit
def _walk_back(moves, trail, path, n, m, words, capacity, HEIGHT: tl.constexpr):
    """Follow the moves from the last cell into `trail`, then copy it reversed into `path`."""
    i, j = tl.where(m > 0, n - 1, -1), m - 1
    length = n * 0
    while i >= 0:
        tl.store(trail + 2 * length, i)
        tl.store(trail + 2 * length + 1, j)
        lane = i % HEIGHT
        step = j + lane
        word = ((i // HEIGHT).to(tl.int64) * words + step // MOVES_PER_WORD) * HEIGHT + lane
        move = (tl.load(moves + word) >> (2 * (step % MOVES_PER_WORD))) & 3
        move = tl.where(j == 0, 1, tl.where(i == 0, 2, move))
        i -= (move != 2).to(tl.int32)
        j -= (move != 1).to(tl.int32)
        length += 1
    tl.debug_barrier()
    start = n * 0
    while start < 2 * capacity:
        at = start + tl.arange(0, HEIGHT)
        source = 2 * (length - 1 - at // 2) + at % 2
        index = tl.load(trail + source, at < 2 * length, -1)
        tl.store(path + at, index.to(tl.int64), at < 2 * capacity)
        start += HEIGHT


@triton.jit(do_not_specialize=[*_SIZES, "words"])
def strips(
    x,
    x_lengths,
    x_scales,
    y,
    y_lengths,
    y_scales,
    distances,
    rows,
    partner,
    moves,
    trails,
    paths,
    words,
    count,
    x_steps,
    y_steps,
    y_count,
    channels,
    band,
    HEIGHT: tl.constexpr,
    UNROLL: tl.constexpr,
    TRACE: tl.constexpr,
):
    """One pair a program: all pairs, or if `TRACE` each `x[i]` with `y[partner[i]]` and its path.

    Both batches are (series, channels, time). Lane `k` walks along row `k` of a strip, `k`
    columns behind the first lane. Strips hand on their last row through two buffers in turn.
    """
    program = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, HEIGHT)
    infinite = tl.full([HEIGHT], INFINITY, x.dtype.element_ty)
    capacity = x_steps + y_steps - 1
    rows += program * 2 * y_steps
    if TRACE:
        moves += program * ((x_steps + HEIGHT - 1) // HEIGHT) * words * HEIGHT
        trails += program * 2 * capacity
    pair = program
    while pair < count:
        if TRACE:
            a, b = pair, tl.load(partner + pair)
        else:
            a, b = pair // y_count, pair % y_count
        n, m = tl.load(x_lengths + a), tl.load(y_lengths + b)
        scale = tl.minimum(tl.load(x_scales + a), tl.load(y_scales + b))
        below, above = _reach(n, m, band), _reach(m, n, band)
        left = infinite
        top = n * 0
        while top < n:
            i = top + lane
            low = tl.maximum(i - below, 0)
            high = tl.where(i < n, tl.minimum(i + above, m - 1), -1)
            strip = top // HEIGHT
            previous, following = rows + strip % 2 * y_steps, rows + (1 - strip % 2) * y_steps
            written = tl.where(top > 0, tl.minimum(top + above, m), 0)  # columns of `previous`
            last = tl.minimum(top + HEIGHT, n) - 1
            step = tl.maximum(top - below, 0)
            stop = tl.minimum(last + above + 1, m) + last - top
            corner = tl.load(previous + step - 1, (step > 0) & (step <= written), INFINITY)
            diagonal = tl.where(lane == 0, tl.where(top == 0, 0, corner), infinite)
            left = infinite
            word = lane * 0
            while step < stop:
                j = step - lane
                inside = (j >= low) & (j <= high)
                entering = tl.load(previous + step, step < written, INFINITY)
                cost = tl.full([HEIGHT], 0, x.dtype.element_ty)
                x_at, y_at = x + a * channels * x_steps + i, y + b * channels * y_steps + j
                channel = n * 0
                while channel < channels:
                    for k in tl.static_range(UNROLL):
                        wanted = channel + k < tl.where(inside, channels, 0)
                        x_value, y_value = tl.load(x_at, wanted, 0), tl.load(y_at, wanted, 0)
                        cost = _add_square(cost, x_value, y_value, scale)
                        x_at += x_steps
                        y_at += y_steps
                    channel += UNROLL
                up = tl.where(lane == 0, entering, tl.gather(left, tl.maximum(lane - 1, 0), 0))
                best = tl.minimum(diagonal, up)
                if TRACE:
                    move = tl.where(left < best, 2, tl.where(up < diagonal, 1, 0))
                    slot = step % MOVES_PER_WORD
                    word = tl.where(slot == 0, 0, word) | (move << (2 * slot))
                    at = (strip.to(tl.int64) * words + step // MOVES_PER_WORD) * HEIGHT + lane
                    tl.store(moves + at, word, tl.minimum(MOVES_PER_WORD - 1 - slot, high - j) == 0)
                left = tl.where(inside, cost + tl.minimum(best, left), infinite)
                diagonal = up
                tl.store(following + j, left, inside & (lane == HEIGHT - 1))
                step += 1
            tl.debug_barrier()
            top += HEIGHT
        final = lane == tl.maximum(n - 1, 0) % HEIGHT
        tl.store(distances + pair + lane * 0, tl.sqrt(left) / scale, final)
        if TRACE:
            _walk_back(moves, trails, paths + pair * 2 * capacity, n, m, words, capacity, HEIGHT)
            tl.debug_barrier()
        pair += tl.num_programs(0)


@triton.jit(do_not_specialize=_SIZES)
def lanes(
    x,
    x_lengths,
    x_scales,
    y,
    y_lengths,
    y_scales,
    distances,
    rows,
    count,
    x_steps,
    y_steps,
    y_count,
    channels,
    band,
    PAIRS: tl.constexpr,
    ROWS: tl.constexpr,
):
    """All pairs, one a thread, with `ROWS` rows at a time in registers.

    `x` is (series, channels, time) and `y` is (time, channels, series), so neighbouring threads
    read the same value of `x` and neighbouring values of `y`.
    """
    program = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, PAIRS)
    zero = tl.full([PAIRS], 0, x.dtype.element_ty)
    infinite = tl.full([PAIRS], INFINITY, x.dtype.element_ty)
    row = rows + program * y_steps * PAIRS + lane
    first_pair = program * PAIRS
    while first_pair < count:
        pair = tl.minimum(first_pair + lane, count - 1)
        a, b = pair // y_count, pair % y_count
        n, m = tl.load(x_lengths + a), tl.load(y_lengths + b)
        scale = tl.minimum(tl.load(x_scales + a), tl.load(y_scales + b))
        below, above = _reach(n, m, band), _reach(m, n, band)
        most_n, most_m = tl.max(n, 0), tl.max(m, 0)
        most_below, most_above = tl.max(below, 0), tl.max(above, 0)
        top = most_n * 0
        written = lane * 0  # columns of `row` that hold totals
        while top < most_n:
            j = tl.maximum(top - most_below, 0)
            stop = tl.minimum(top + ROWS + most_above, most_m)
            corner = tl.load(row + (j - 1) * PAIRS, j <= tl.where(j > 0, written, -1), INFINITY)
            corner = tl.where(top == 0, zero, corner)
            left = (infinite,) * ROWS
            while j < stop:
                entering = tl.load(row + j * PAIRS, j < written, INFINITY)
                costs = (zero,) * ROWS
                x_at = x + a * channels * x_steps + top
                y_at = y + j.to(tl.int64) * channels * y_count + b
                channel = top * 0
                while channel < channels:
                    y_value = tl.load(y_at)
                    sums = ()
                    for k in tl.static_range(ROWS):
                        x_value = tl.load(x_at + k, top + k < n, 0)
                        sums += (_add_square(costs[k], x_value, y_value, scale),)
                    costs = sums
                    x_at += x_steps
                    y_at += y_count
                    channel += 1
                diagonal, up = corner, entering
                cells = ()
                for k in tl.static_range(ROWS):
                    inside = (j - top - k >= -below) & (j - top - k <= above)
                    cell = costs[k] + tl.minimum(tl.minimum(diagonal, left[k]), up)
                    # Past the end of its series a pair hands its last row down unchanged.
                    up = tl.where(top + k < n, tl.where(inside, cell, infinite), up)
                    diagonal = left[k]
                    cells += (up,)
                corner, left = entering, cells
                tl.store(row + j * PAIRS, up)
                j += 1
            tl.debug_barrier()
            written = stop + lane * 0
            top += ROWS
        total = tl.load(row + (m - 1) * PAIRS, (n > 0) & (m > 0), INFINITY)
        tl.store(distances + pair, tl.sqrt(total) / scale, first_pair + lane < count)
        tl.debug_barrier()
        first_pair += tl.num_programs(0).to(tl.int64) * PAIRS
