"""Paths for a batch of complete series, in the input's precision, with a pair in each SIMD lane."""

import math

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import helper, kernel
from prosar_dtw.cpu.strips import finish_path, step_back
from prosar_dtw.cpu.survey import Array, describe, reach, safe_scale
from prosar_dtw.cpu.sweep import VECTOR_BYTES, interleave, mark_band, sweep


@helper
def _gather(x: Array, starts: Array, scales: Array, group: Array) -> None:
    """Put the series of `x` at `starts`, times their `scales`, into the lanes of `group`."""
    zero = simd.zeros(x, VECTOR_BYTES)
    interleave(x, starts, x.shape[1] * x.shape[2], group)
    scale = simd.load(scales, 0, zero)
    for at in range(0, group.size, simd.width(zero)):
        simd.store(group, at, simd.load(group, at, zero) * scale)


@helper
def _walk_back(moves: Array, lane: int, n: int, path: Array) -> None:
    _, m, lanes = moves.shape
    i, j, position = n - 1, m - 1, len(path)
    while i >= 0:
        position -= 1
        simd.store(path, 2 * position, i)
        simd.store(path, 2 * position + 1, j)
        bits = simd.element(moves, ((i >> 2) * m + j) * lanes + lane) >> (i & 3)
        i, j = step_back(i, j, bits & 1, bits >> 4 & 1)
    finish_path(path, position)


@kernel
def align_groups(
    start: int,
    stop: int,
    x: Array,
    y: Array,
    band: int,
    partner: Array,
    distances: Array,
    paths: Array,
) -> None:
    """Align each `x[i]` with `y[partner[i]]`, for groups `start` to `stop` of a vector's width.

    A pair with padding or gaps is left undone, and its distance is NaN.
    """
    lanes = simd.width(simd.zeros(x, VECTOR_BYTES))
    (count, n, channels), m = x.shape, y.shape[1]
    x_group = np.empty((n, channels, lanes), x.dtype)
    y_group = np.empty((m, channels, lanes), x.dtype)
    block = np.empty((channels, 4, lanes), x.dtype)
    row = np.empty((m + 1, lanes), x.dtype)
    moves = np.empty(((n + 3) // 4, m, lanes), np.uint8)
    penalties = np.empty((n + m + 4, lanes), x.dtype)
    mark_band(n, np.full(lanes, m), band, penalties)
    below, above = reach(n, m, band), reach(m, n, band)
    x_starts, y_starts = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    scales, complete = np.empty(lanes, x.dtype), np.empty(lanes, np.bool_)

    for first in range(start * lanes, stop * lanes, lanes):
        for lane in range(lanes):
            a = min(first + lane, count - 1)  # spare lanes repeat the last pair
            x_length, x_gaps, x_peak = describe(x, a)
            y_length, y_gaps, y_peak = describe(y, partner[a])
            complete[lane] = x_length == n and y_length == m and not (x_gaps or y_gaps)
            scales[lane] = safe_scale(max(x_peak, y_peak), x.itemsize)
            x_starts[lane], y_starts[lane] = a * n * channels, partner[a] * m * channels
        if complete.any():
            _gather(x, x_starts, scales, x_group)
            _gather(y, y_starts, scales, y_group)
            sweep(x_group, n, y_group, m, below, above, False, penalties, row, block, moves)
        for lane in range(min(lanes, count - first)):
            if complete[lane]:
                distances[first + lane] = math.sqrt(float(row[m, lane])) / scales[lane]
                _walk_back(moves, lane, n, paths[first + lane])
            else:
                distances[first + lane] = np.nan
