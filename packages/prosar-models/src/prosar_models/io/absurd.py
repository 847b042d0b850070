"""Readings such as -9999 or 1e30, which stand for a failed sensor and not for a measurement.

`prosar_eval` has the same limits, as neither package may import the other. A test holds them equal.
"""

import numpy as np
import torch
from torch import Tensor

from prosar_models.io.inputs import Array

_DOUBTED_STEPS = 3
_GAP = 100  # spans of the other values; the spikes in the public archives leave gaps of up to 5
_MOST_ODD, _FEWEST_USUAL = 8, 12  # distinct values
_HUGE = 1e19  # its square overflows float32
_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 99_999.9, 999_999, 9_999_999)
_CODES = np.array([*_NINES, 2**15 - 1, 2**15, 2**16 - 1, 2**31, 2**32], dtype=np.float32)


def plausible_limits(values: Array) -> tuple[Array, Array]:
    """The lowest and highest believable reading of each channel of ([series,] time, channels).

    A few distinct values are absurd, however often they occur, if a wide empty gap parts them from
    all the others. For the codes that loggers write, such as -9999, a narrow gap is enough.
    """
    x = values[None] if values.ndim == 2 else values
    if x.shape[0] * x.shape[1] > 2**13:  # the extremes of 512 stretches, and a sample
        parts = [part for part in np.array_split(x, 512, int(x.shape[1] > len(x))) if part.size]
        ends = [end.reduce(part, axis=(0, 1)) for part in parts for end in (np.fmin, np.fmax)]
        series, steps = np.random.default_rng(0).integers(x.shape[:2], size=(2048, 2)).T
        x = np.vstack([*ends, x[series, steps]])[None]
    levels = [np.unique(c[np.isfinite(c)]).astype(float) for c in np.moveaxis(x, 2, 0)]
    return np.array([-_upper(-u[::-1]) for u in levels]), np.array([_upper(u) for u in levels])


def _upper(levels: Array) -> float:
    """The upper limit for sorted distinct values."""
    if not (count := len(levels)):
        return np.inf
    half = levels[(count - 1) // 2 :]
    below, above = half[:-1], half[1:]
    rich = count > _FEWEST_USUAL
    with np.errstate(over="ignore"):
        reach = half + _GAP * (half - levels[count // 4]) if rich else _HUGE + 1e6 * np.abs(half)
        coded = np.isin(np.abs(above).astype(np.float32), _CODES) | (above > _HUGE)
    coded = np.logical_and.accumulate(coded[::-1])[::-1]
    few = np.arange(len(above), 0, -1) <= min(_MOST_ODD, count // 4)
    far = (above > reach[:-1]) & (few | coded)
    cuts = np.flatnonzero(far | (coded & (above < _HUGE) & (above - below > np.abs(above) / 2)))
    return float(min(reach[cuts[0]], half[cuts[0] :][:2].mean()) if len(cuts) else reach[-1])


def is_absurd(x: Tensor, outside: Tensor) -> Tensor:
    """Say which readings of `x` (series, time, channels) that are `outside` the limits to drop.

    Those that stay out there and keep changing are a real change of level or scale, and are kept.
    """
    steps = torch.arange(x.shape[1])
    believed = x != x[:, (steps - 1).clamp(min=0)]
    for lag in range(1, _DOUBTED_STEPS + 1):
        believed = believed & outside[:, (steps - lag).clamp(min=0)]
    return outside & ~believed
