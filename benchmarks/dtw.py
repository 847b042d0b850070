"""DTW against the fastest of dtaidistance, aeon and tslearn for each shape.

Every library gets float64 random walks in its own layout, prepared outside the timing, through
its fastest entry point: the one-pair function for one pair, else the threaded all-pairs one.

`python -m benchmarks.dtw` times only batched paths, and one series against many of unequal length.
"""

import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import torch
from aeon import distances as aeon
from dtaidistance import dtw as dtai
from dtaidistance import dtw_ndim as dtai_ndim
from threadpoolctl import threadpool_limits
from tslearn import metrics as tslearn

import prosar_dtw
from benchmarks.harness import Row, Timing, measure

LENGTHS = (30, 200, 1200, 5000)
CHANNELS = (1, 7, 64)
ONE_AGAINST_UNEQUAL = (1, 1000, 30, 7)

# Caps on work, counted in cells x (channels + 2), that keep the suite to a few minutes.
OUR_WORK = 8e9
PEER_WORK = 4e8
PROBE_WORK = 2e7
FAR_SLOWER = 1.5  # a peer this far behind the best in the probe is not timed in full
BUDGET = 0.1

Call = Callable[[], object]


def _layout(series, convert):
    members = [np.ascontiguousarray(convert(member)) for member in series]
    return np.stack(members) if isinstance(series, np.ndarray) else members


def _dtai_layout(series):
    return _layout(series, lambda member: member[:, 0] if member.shape[1] == 1 else member)


def _dtaidistance(x, y, band, paths) -> Call:
    window = None if band is None else band + 1
    module = dtai if x[0].shape[1] == 1 else dtai_ndim
    a, b = _dtai_layout(x), _dtai_layout(y)
    if paths:
        return lambda: [dtai.warping_path_fast(*p, window=window) for p in zip(a, b, strict=True)]
    if len(x) == len(y) == 1:
        (a,), (b,) = a, b
        return lambda: module.distance_fast(a, b, window=window, use_pruning=False)
    both = np.concatenate([a, b]) if isinstance(a, np.ndarray) else a + b
    block = ((0, len(x)), (len(x), len(both)))
    return lambda: module.distance_matrix(
        both, window=window, block=block, compact=True, parallel=True, use_c=True
    )


def _aeon(x, y, band, paths) -> Call | None:
    if band is not None and not isinstance(x, np.ndarray):
        return None  # between unequal lengths its band has another shape
    window = None if band is None else (band + 0.5) / len(x[0])
    a, b = _layout(x, np.transpose), _layout(y, np.transpose)
    if paths:
        return lambda: [aeon.dtw_alignment_path(*p, window)[0] for p in zip(a, b, strict=True)]
    if len(x) == len(y) == 1:
        (a,), (b,) = a, b
        return lambda: aeon.dtw_distance(a, b, window)
    return lambda: aeon.dtw_pairwise_distance(a, b, window, n_jobs=torch.get_num_threads())


def _tslearn(x, y, band, paths) -> Call:
    options = {} if band is None else {"sakoe_chiba_radius": band}
    if paths:
        return lambda: [tslearn.dtw_path(*p, **options)[0] for p in zip(x, y, strict=True)]
    if len(x) == len(y) == 1:
        return lambda: tslearn.dtw(x[0], y[0], **options)
    return lambda: tslearn.cdist_dtw(x, y, n_jobs=torch.get_num_threads(), **options)


PEERS = {"dtaidistance": _dtaidistance, "aeon": _aeon, "tslearn": _tslearn}


def _walks(rng, count, length, channels, unequal):
    walks = rng.standard_normal((count, length, channels)).cumsum(axis=1)
    if not unequal:
        return walks
    return [walk[: rng.integers(length // 2, length + 1)].copy() for walk in walks]


def _pair_work(length, channels, band=None):
    return length * (length if band is None else min(length, 2 * band + 1)) * (channels + 2)


def _subset(x, y, pairs, paths):
    """About `pairs` pairs. Peers spread the rows over threads, so each thread gets as many."""
    threads = torch.get_num_threads()
    columns = 1 if paths else int(min(len(y), max(1, pairs / threads)))
    rows = max(1, int(pairs / columns / threads)) * threads
    return x[:rows], y[: rows if paths else columns]


def _contenders(names, x, y, band, paths) -> list[str]:
    """The peers that come close to the best on a small piece of the job."""
    length, channels = max(map(len, x)), x[0].shape[1]
    share = min(1, math.sqrt(PROBE_WORK / _pair_work(length, channels)))
    x, y = _subset(x, y, min(200, PROBE_WORK / _pair_work(length, channels)), paths)
    x, y = (_layout(s, lambda member: member[: int(share * len(member))]) for s in (x, y))
    seconds = {}
    for name in names:
        if call := PEERS[name](x, y, band and int(share * band), paths):
            call()  # compiles
            seconds[name] = measure(call, budget=BUDGET / 10).seconds
    return [name for name in seconds if seconds[name] <= FAR_SLOWER * min(seconds.values())]


def _check(name, ours, theirs, rows, columns, paths) -> None:
    if paths:
        for path, other in zip(ours[:rows], theirs, strict=True):
            np.testing.assert_array_equal(path[path[:, 0] >= 0], other)
    else:
        expected = np.reshape(theirs, (rows, columns))
        expected = np.sqrt(expected) if name == "aeon" else expected  # it takes no root
        np.testing.assert_allclose(ours[:rows, :columns], expected, rtol=1e-4)


def _compare(work, shape, *, banded=False, unequal=False, paths=False, peers=tuple(PEERS)) -> Row:
    rows, columns, length, channels = shape
    band = length // 10 if banded else None
    rng = np.random.default_rng(0)
    x, y = (_walks(rng, count, length, channels, unequal) for count in (rows, columns))
    function = prosar_dtw.alignment_path if paths else prosar_dtw.pairwise_distance
    ours = measure(lambda: function(x, y, band=band), budget=BUDGET)

    answer = ours.answer
    if rows < columns:  # or the peers would use one thread
        x, y, answer = y, x, answer.T
    a, b = _subset(x, y, PEER_WORK / _pair_work(length, channels, band), paths)
    share = len(a) / len(x) * (1 if paths else len(b) / len(y))
    timings = {}
    for name in _contenders(peers, x, y, band, paths):
        timings[name] = measure(PEERS[name](a, b, band, paths), budget=BUDGET)
        _check(name, answer, timings[name].answer, len(a), len(b), paths)
    best = min(timings, key=lambda name: timings[name].seconds)

    case = f"{rows}" if paths else f"{rows} x {columns}"
    case += f" pairs, {'up to ' * unequal}{length} steps, {channels} ch"
    case += f", band {band}" * banded
    note = f"peer's time scaled from {share:.2%} of the pairs" * (share < 1)
    peer = Timing(timings[best].seconds / share, timings[best].peak_mb)
    return Row(work, case, ours, peer, best, note)


def _distance_rows(quick: bool) -> Iterator[Row]:
    work = "all-pairs DTW"
    grid = [(30, 1), (200, 7)] if quick else list(itertools.product(LENGTHS, CHANNELS))
    for (length, channels), banded in itertools.product(grid, (False, True)):
        pairs = OUR_WORK / _pair_work(length, channels, length // 10 if banded else None)
        many, side = int(np.clip(pairs, 16, 1000)), min(1000, math.isqrt(int(pairs)))
        counts = [(1, 1), (1, many)] + [(side, side)] * (side >= 8)
        for rows, columns in counts:
            yield _compare(work, (rows, columns, length, channels), banded=banded)
    shapes = [(64, 64, 200, 7), (300, 300, 30, 1), ONE_AGAINST_UNEQUAL, (32, 32, 1200, 1)]
    for shape, banded in itertools.product(shapes[:1] if quick else shapes, (False, True)):
        yield _compare(work, shape, banded=banded, unequal=True)


def _path_rows(quick: bool) -> Iterator[Row]:
    """On one thread, because no peer spreads paths over several."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        grid = [(200, 1)] if quick else itertools.product(LENGTHS[:3], CHANNELS)
        for (length, channels), banded in itertools.product(grid, (False, True)):
            count = int(np.clip(PEER_WORK / _pair_work(length, channels), 4, 256))
            shape = (count, count, length, channels)
            yield _compare("batched paths, one thread", shape, banded=banded, paths=True)
    finally:
        torch.set_num_threads(threads)


FIRST_CALLS = """
import time, numpy as np, prosar_dtw
start = time.perf_counter()
for dtype in ("float32", "float64"):
    x = np.arange(64, dtype=dtype).reshape(16, 4, 1)
    prosar_dtw.match(x, x)
print(time.perf_counter() - start)
"""


def _compile_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        for case in ("empty cache", "cached"):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            seconds = subprocess.check_output([sys.executable, "-c", FIRST_CALLS], env=environment)
            yield Row("DTW kernels, first calls", case, Timing(float(seconds)), note="every kernel")


def run(quick: bool) -> Iterator[Row]:
    with warnings.catch_warnings(), threadpool_limits(torch.get_num_threads()):
        warnings.filterwarnings("ignore", "unsafe cast")  # aeon, while it compiles
        for dtype in (np.float32, np.float64):
            prosar_dtw.match(*np.zeros((2, 16, 4, 1), dtype))
        for channels in (1, 7):
            yield _compare("DTW to prototypes", (64, 32, 201, channels), peers=["dtaidistance"])
        yield from _distance_rows(quick)
        yield from _path_rows(quick)
    if not quick:
        yield from _compile_rows()


def main() -> None:
    warnings.filterwarnings("ignore", "unsafe cast")
    prosar_dtw.match(*np.zeros((2, 16, 4, 1)))
    work = "one against many of unequal length"
    unequal = (_compare(work, ONE_AGAINST_UNEQUAL, banded=b, unequal=True) for b in (False, True))
    for group in (unequal, _path_rows(quick=False)):
        rows = list(group)
        print(*rows, sep="\n")
        print(f"geometric mean: {statistics.geometric_mean(row.ratio for row in rows):.1f}x\n")


if __name__ == "__main__":
    main()
