"""All-pairs DTW in float32, with a different series of `y` in each SIMD lane."""

import math

import numpy as np

from prosar_dtw.cpu.jit import kernel
from prosar_dtw.cpu.survey import Array, reach
from prosar_dtw.cpu.sweep import VECTOR_BYTES, interleave, mark_band, sweep

LANES = VECTOR_BYTES // 4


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
            interleave(y, starts, lengths[LANES - 1] * channels, group)
            n = -1
        if n != x_lengths[a]:
            n = x_lengths[a]
            mark_band(n, lengths, band, penalties)
        m = lengths[LANES - 1]
        below, above = reach(n, lengths[0], band), reach(m, n, band)
        sweep(x[a], n, group, m, below, above, gaps, penalties, row, None, None)
        for lane in range(LANES):
            out[a, indices[lane]] = math.sqrt(row[lengths[lane], lane])
