"""Passes over a (series, time, channels) array, which may be a memory map larger than memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

# Copies of this many values stay in the processor's cache.
_BLOCK_VALUES = 2**18


def blocks(values: NDArray[Any]) -> Iterator[tuple[slice, ...]]:
    """Indices that cover an array in pieces small enough to copy."""
    axis = 0 if values.ndim == 1 or math.prod(values.shape[1:]) <= _BLOCK_VALUES else 1
    size = max(_BLOCK_VALUES // max(math.prod(values.shape[axis + 1 :]), 1), 1)
    for outer in np.ndindex(values.shape[:axis]):
        for start in range(0, values.shape[axis], size):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + size))


def channel_blocks(values: Floats) -> Iterator[Floats]:
    """Pieces of (..., channels) as (channels, readings), which NumPy reduces much faster."""
    for block in blocks(values):
        yield np.ascontiguousarray(values[block].reshape(-1, values.shape[-1]).T)


def observed_lengths(values: Floats) -> Integers:
    """Each series' steps up to its last value. Only the padding at the end is read."""
    series, stop, channels = values.shape
    lengths = np.zeros(series, dtype=np.int64)
    open_ended = np.arange(series)
    while stop and len(open_ended):
        start = max(stop - max(_BLOCK_VALUES // max(len(open_ended) * channels, 1), 1), 0)
        observed = ~np.isnan(values[open_ended, start:stop]).all(axis=2)
        lengths[open_ended] = (observed * np.arange(start + 1, stop + 1)).max(axis=1)
        open_ended, stop = open_ended[lengths[open_ended] == 0], start
    return lengths
