"""The CPU back end: chooses a numba kernel for each job and spreads it over threads.

Batches are C-contiguous (series, time, channels) arrays, both float32 or both float64.
"""

import numpy as np

from prosar_dtw.cpu.lanes import LANES, all_pairs
from prosar_dtw.cpu.precision import doubtful, narrow
from prosar_dtw.cpu.strips import align
from prosar_dtw.cpu.survey import Array, Facts, survey
from prosar_dtw.cpu.threads import spread

_ALL_PAIRS = np.empty(0, np.int64)
_NO_PATHS = np.empty((0, 0, 2), np.int64)
_FEWEST_FOR_LANES = 8  # with fewer series most lanes would idle, and strips are faster
_STRIP_SLOWDOWN = 2  # time per cell, against the lanes
_SMALL_WORK = 3e5  # planning a job of this size would take about as long as doing it


def _work(x: Array, y: Array, band: int) -> int:
    """The work in one pair, in the unit of `spread`."""
    (_, n, channels), m = x.shape, y.shape[1]
    return n * min(m, 2 * band + abs(n - m) + LANES) * (channels + 2)


def _in_strips(x: Array, y: Array, band: int, pairs: Array, paths: Array = _NO_PATHS) -> Array:
    out = np.empty((1, len(pairs)), x.dtype)
    work = len(pairs) * _work(x, y, band) * _STRIP_SLOWDOWN
    spread(align, len(pairs), work, x, y, band, pairs, out, paths)
    return out.ravel()


def _in_lanes(x: Array, x_facts: Facts, y: Array, y_facts: Facts, band: int) -> Array:
    if len(x) > len(y):  # the larger batch fills the lanes better
        return _in_lanes(y, y_facts, x, x_facts, band).T
    out = np.empty((len(x), len(y)), np.float32)
    order = y_facts.lengths.argsort(kind="stable")
    gaps = bool(x_facts.gaps.any() or y_facts.gaps.any())
    count = len(x) * -(-len(y) // LANES)
    inputs = (x, x_facts.lengths, y, y_facts.lengths, order, gaps, band)
    spread(all_pairs, count, count * LANES * _work(x, y, band), *inputs, out)
    return out


def is_plain(x: Array) -> bool:
    """Whether every series is finite, not empty and free of gaps, so needs no further check."""
    facts = survey(x)
    return bool(facts.lengths.all() and not facts.gaps.any())


def small_plain_distances(x: Array, y: Array, band: int) -> Array | None:
    """`distances` in a single kernel call, or None unless the job is small and plain."""
    rows, steps, channels = x.shape
    columns, length, _ = y.shape
    if rows * columns * steps * length * (channels + 2) > _SMALL_WORK or rows * columns > LANES:
        return None
    out = np.empty((rows, columns), x.dtype)
    return out if align(0, rows * columns, x, y, band, _ALL_PAIRS, out, _NO_PATHS) else None


def distances(x: Array, y: Array, band: int) -> Array:
    """The (len(x), len(y)) table of distances."""
    x32, y32 = narrow(x, y)
    x_facts, y_facts = survey(x32), survey(y32)
    if max(len(x), len(y)) < _FEWEST_FOR_LANES:
        rough = _in_strips(x32, y32, band, np.arange(len(x) * len(y))).reshape(len(x), len(y))
    else:
        rough = _in_lanes(x32, x_facts, y32, y_facts, band)
    out = np.ascontiguousarray(rough, x.dtype)
    pairs = doubtful(out, x, y, x_facts.peaks, y_facts.peaks)
    if len(pairs):
        out.flat[pairs] = _in_strips(x, y, band, pairs)
    return out


def paths(x: Array, y: Array, band: int, partner: Array) -> tuple[Array, Array]:
    """The distance and the padded path from each `x[i]` to `y[partner[i]]`."""
    out = np.empty((len(x), x.shape[1] + y.shape[1] - 1, 2), np.int64)
    return _in_strips(x, y, band, np.arange(len(x)) * len(y) + partner, out), out
