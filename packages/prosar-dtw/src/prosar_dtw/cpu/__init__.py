"""The CPU back end: chooses a numba kernel for each job and spreads it over threads.

Batches are C-contiguous (series, time, channels) arrays, both float32 or both float64.
"""

import numpy as np

from prosar_dtw.cpu.lanes import LANES, all_pairs
from prosar_dtw.cpu.paired import align_groups
from prosar_dtw.cpu.precision import Narrow, find_doubtful, narrow
from prosar_dtw.cpu.strips import MOVES_BYTES, align
from prosar_dtw.cpu.survey import Array, is_plain
from prosar_dtw.cpu.sweep import VECTOR_BYTES
from prosar_dtw.cpu.threads import spread

__all__ = ["distances", "is_plain", "paths", "plain_distances"]

_ALL_PAIRS = np.empty(0, np.int64)
_NO_PATHS = np.empty((0, 0, 2), np.int64)
_FEWEST_FOR_LANES = 8  # with fewer series most lanes would idle, and strips are faster
_STRIP_SLOWDOWN = 2  # time per cell, against the lanes
_SMALL_WORK = 6e5  # planning a job of this size would take about as long as doing it


def _work(x: Array, y: Array, band: int) -> float:
    """The work in one pair, in the unit of `spread`."""
    (_, n, channels), m = x.shape, y.shape[1]
    width = m if band >= m else min(m, 2 * band + abs(n - m) + LANES)
    return float(n * width * (channels + 2))


def _in_strips(x: Array, y: Array, band: int, pairs: Array, paths: Array = _NO_PATHS) -> Array:
    out = np.empty((1, len(pairs)), x.dtype)
    work = len(pairs) * _work(x, y, band) * _STRIP_SLOWDOWN
    spread(align, len(pairs), work, x, y, band, pairs, out, paths)
    return out.ravel()


def _in_lanes(x: Narrow, y: Narrow, band: int) -> Array:
    rows, columns = len(x.values), len(y.values)
    if rows > columns:  # the larger batch fills the lanes better
        return np.ascontiguousarray(_in_lanes(y, x, band).T)
    out = np.empty((rows, columns), np.float32)
    order = y.lengths.argsort(kind="stable")
    gaps = np.count_nonzero(x.gaps) + np.count_nonzero(y.gaps) > 0
    count = rows * -(-columns // LANES)
    inputs = (x.values, x.lengths, y.values, y.lengths, order, gaps, band)
    spread(all_pairs, count, count * LANES * _work(x.values, y.values, band), *inputs, out)
    return out


def plain_distances(x: Array, y: Array, band: int) -> Array | None:
    """`distances`, or None unless `is_plain` holds for both batches."""
    pairs = len(x) * len(y)
    if pairs <= LANES and pairs * _work(x, y, band) <= _SMALL_WORK:
        out = np.empty((len(x), len(y)), x.dtype)
        return out if align(0, pairs, x, y, band, _ALL_PAIRS, out, _NO_PATHS) else None
    a, b = narrow(x, x), narrow(y, x)
    plain = all(batch.lengths.all() and not batch.gaps.any() for batch in (a, b))
    return _distances(x, y, a, b, band) if plain else None


def distances(x: Array, y: Array, band: int) -> Array:
    """The (len(x), len(y)) table of distances."""
    return _distances(x, y, narrow(x, x), narrow(y, x), band)


def _distances(x: Array, y: Array, a: Narrow, b: Narrow, band: int) -> Array:
    """Compute in float32 from `a` and `b`, and again from `x` and `y` where that may be off."""
    if max(len(x), len(y)) < _FEWEST_FOR_LANES:
        pairs = np.arange(len(x) * len(y))
        rough = _in_strips(a.values, b.values, band, pairs).reshape(len(x), len(y))
    else:
        rough = _in_lanes(a, b, band)
    rounded = (x.shape[1] + y.shape[1]) * x.shape[2] if x.itemsize > 4 else 0
    pairs = find_doubtful(rough, a.peaks, b.peaks, rounded)
    out = rough.astype(x.dtype, copy=False)
    if len(pairs):
        out.flat[pairs] = _in_strips(x, y, band, pairs)
    return out


def paths(x: Array, y: Array, band: int, partner: Array) -> tuple[Array, Array]:
    """The distance and the padded path from each `x[i]` to `y[partner[i]]`."""
    out = np.empty((len(x), x.shape[1] + y.shape[1] - 1, 2), np.int64)
    pairs = np.arange(len(x)) * len(y) + partner
    lanes = VECTOR_BYTES // x.itemsize
    moves_bytes = x.shape[1] * y.shape[1] * lanes // 4
    if 2 * len(x) <= lanes or moves_bytes > MOVES_BYTES:  # most lanes would idle, or need too much
        return _in_strips(x, y, band, pairs, out), out
    found, groups = np.empty(len(x), x.dtype), -(-len(x) // lanes)
    spread(align_groups, groups, len(x) * _work(x, y, band), x, y, band, partner, found, out)
    undone = np.flatnonzero(np.isnan(found))
    if len(undone):
        rest = np.empty_like(out[: len(undone)])
        found[undone] = _in_strips(x, y, band, pairs[undone], rest)
        out[undone] = rest
    return found, out
