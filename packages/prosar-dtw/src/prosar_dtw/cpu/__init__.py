"""The CPU back end: chooses a numba kernel for each job and spreads it over threads."""

from typing import NamedTuple

import numpy as np

from prosar_dtw.cpu.lanes import LANES, all_pairs
from prosar_dtw.cpu.strips import align
from prosar_dtw.cpu.survey import LENGTH, PEAK, Array, survey
from prosar_dtw.cpu.threads import spread

_ALL_PAIRS = np.empty(0, np.int64)
_NO_PATHS = np.empty((0, 0, 2), np.int64)
_FEWEST_FOR_LANES = 6  # with fewer series most lanes would idle, and strips are faster
_STRIP_SLOWDOWN = 3  # work per cell, against the lanes


class Batch(NamedTuple):
    """C-contiguous values (series, time, channels), and what `survey` found in them."""

    values: Array
    facts: Array
    plain: bool


def prepare(values: Array) -> Batch:
    facts = np.empty((len(values), 3))
    return Batch(values, facts, survey(values, facts))


def _work(x: Array, y: Array, band: int) -> int:
    (_, n, channels), m = x.shape, y.shape[1]
    return n * min(m, 2 * band + abs(n - m) + LANES) * (channels + 2)


def _align(x: Batch, y: Batch, band: int, pairs: Array, count: int, paths: Array) -> Array:
    out = np.empty(count, x.values.dtype)
    work = count * _work(x.values, y.values, band) * _STRIP_SLOWDOWN
    spread(align, count, work, x.values, x.facts, y.values, y.facts, band, pairs, out, paths)
    return out


def _across_lanes(x: Batch, y: Batch, band: int) -> Array:
    """The flat table of distances, with NaN for those that need the input's own precision."""
    strides = (len(y.values), 1)
    if len(x.values) > len(y.values):  # the larger batch fills the lanes better
        x, y, strides = y, x, (1, len(y.values))
    out = np.empty(len(x.values) * len(y.values), x.values.dtype)
    order = y.facts[:, LENGTH].argsort(kind="stable")
    # Subtracting a centre would round float32 values, whose differences are already exact.
    start = x.values[0, 0]
    centre = np.where(start == start, start, 0) if start.itemsize > 4 else np.zeros_like(start)
    peak = max(x.facts[:, PEAK].max(), y.facts[:, PEAK].max())
    count = len(x.values) * -(-len(order) // LANES)
    work = count * LANES * _work(x.values, y.values, band)
    inputs = (x.values, x.facts, y.values, y.facts, band, order, centre, peak)
    spread(all_pairs, count, work, *inputs, out, strides)
    return out


def distances(x: Batch, y: Batch, band: int) -> Array:
    """The (len(x), len(y)) table of distances."""
    rows, columns = len(x.values), len(y.values)
    if rows < _FEWEST_FOR_LANES and columns < _FEWEST_FOR_LANES:
        return _align(x, y, band, _ALL_PAIRS, rows * columns, _NO_PATHS).reshape(rows, columns)
    out = _across_lanes(x, y, band)
    (doubtful,) = np.isnan(out).nonzero()
    if len(doubtful):
        out[doubtful] = _align(x, y, band, doubtful, len(doubtful), _NO_PATHS)
    return out.reshape(rows, columns)


def paths(x: Batch, y: Batch, band: int, partner: Array) -> tuple[Array, Array]:
    """The distance and the padded path from each `x[i]` to `y[partner[i]]`."""
    count, steps, _ = x.values.shape
    out = np.empty((count, steps + y.values.shape[1] - 1, 2), np.int64)
    return _align(x, y, band, np.arange(count) * len(y.values) + partner, count, out), out
