"""Compute in float32, and know which distances it got wrong."""

import math

import numpy as np

from prosar_dtw.cpu import simd
from prosar_dtw.cpu.jit import kernel
from prosar_dtw.cpu.survey import Array

_TOLERANCE = 1e-4  # the share of a distance that rounding the input may reach at worst
_ROUNDING = 2.0**-24
_UNDERFLOW = 2.0**-40  # a distance below this may have lost its squares


@kernel
def _subtract(x: Array, centres: Array, out: Array) -> None:
    size = x.shape[1] * x.shape[2]
    for series in range(len(x)):
        for at in range(size):
            value = simd.element(x, series * size + at) - simd.element(centres, at)
            simd.store(out, series * size + at, np.float32(value))


def narrow(x: Array, y: Array) -> tuple[Array, Array]:
    """Float32 batches with the same distances: float64 loses a common offset before rounding."""
    if x.itemsize == 4:
        return x, y
    first = x[0, :1]
    centres = np.where(np.isnan(first), 0, first).repeat(max(x.shape[1], y.shape[1]), axis=0)
    out = np.empty(x.shape, np.float32), np.empty(y.shape, np.float32)
    _subtract(x, centres, out[0])
    _subtract(y, centres, out[1])
    return out


def doubtful(distances: Array, x: Array, y: Array, x_peaks: Array, y_peaks: Array) -> Array:
    """Flat indices of the `distances` between `narrow(x, y)` that may be off, given its peaks."""
    floor: float | Array = _UNDERFLOW
    if x.itemsize > 4:
        terms = (x.shape[1] + y.shape[1]) * x.shape[2]
        floor += np.add.outer(x_peaks, y_peaks) * (math.sqrt(terms) * _ROUNDING / _TOLERANCE)
    trusted = (distances > floor) & (distances < np.inf)
    return (~trusted).ravel().nonzero()[0]
