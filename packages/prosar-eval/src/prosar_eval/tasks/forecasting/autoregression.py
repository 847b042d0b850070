"""Linear maps from a window to the steps after it, fitted on every window without cutting any."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from prosar_eval.tasks.arrays import Array, chunks


def stacked(runs: Iterable[Array]) -> Iterator[Array]:
    """Join the (lines, time) arrays of one length, so that many short series take few steps."""
    by_length = defaultdict(list)
    for run in runs:
        by_length[run.shape[1]].append(run)
    for length, group in by_length.items():
        for part in chunks(len(group), len(group[0]) * length):
            yield np.vstack(group[part])


def window_products(runs: Iterable[Array], lookback: int, horizon: int) -> Array:
    """The sum of ``outer(w[:lookback], w)`` over all windows `w` of `lookback + horizon` steps.

    `runs` are (lines, time) arrays. The first row is a correlation, and each later row is the one
    above it, moved one step, with a product gained at the end of a run and one lost at its start.
    """
    width = lookback + horizon
    products = np.zeros((lookback, width))
    heads, tails = [], []
    for run in stacked(runs):
        count = run.shape[1] - width + 1
        if count > 0:
            lines, size = run.astype(np.float64), scipy.fft.next_fast_len(run.shape[1], real=True)
            spectrum = scipy.fft.rfft(lines, size) * scipy.fft.rfft(lines[:, :count], size).conj()
            products[0] += scipy.fft.irfft(spectrum.sum(axis=0), size)[:width]
            heads.append(lines[:, : width - 1].copy())
            tails.append(lines[:, count:].copy())
    if heads:
        head, tail = np.vstack(heads), np.vstack(tails)
        change = np.vstack([tail, -head])[:, : lookback - 1].T @ np.vstack([tail, head])
        products[1:, 0] = products[0, 1:lookback]
        for row in range(1, lookback):
            np.add(products[row - 1, :-1], change[row - 1], out=products[row, 1:])
    return products


def fit_maps(products: Array, windows: int, penalty: float, leads: Array) -> Array:
    """Two ridge maps from a window to the steps `leads` after it: (2, lookback, len(leads)).

    The first is free, so its forecasts revert to zero. The second's weights sum to one, so its
    forecasts move with the window's level. The penalty grows with the square of the lag, which
    shortens the look-back gradually where old values do not help.
    """
    lookback = len(products)
    gram = products[:, :lookback].copy()
    change = np.mean(np.diag(gram) + gram[-1, -1] - 2 * gram[-1]) / (2 * max(windows, 1))
    lags = np.arange(lookback, 0, -1) / 100
    rounding = 1e-11 * (np.trace(gram) + 1)
    gram[np.diag_indices(lookback)] += (penalty * max(change, 0) + 1e-9) * lags**2 + rounding
    sides = np.column_stack([products[:, lookback - 1 + leads], np.ones(lookback)])
    factor = scipy.linalg.cho_factor(gram, check_finite=False)
    solved = scipy.linalg.cho_solve(factor, sides, check_finite=False)
    free, level = solved[:, :-1], solved[:, -1]
    anchored = free + np.outer(level / level.sum(), 1 - free.sum(axis=0))
    return np.stack([free, anchored]).astype(np.float32)
