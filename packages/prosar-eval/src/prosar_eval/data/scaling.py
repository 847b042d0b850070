"""Standardisation that a few wild readings cannot ruin."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.data.absurd import Limits, absurd_readings, plausible_limits, without_absurd
from prosar_eval.data.blocks import Floats, blocks, channel_blocks

# Leaving out the extremes of a sample this large finds about the 0.1% and 99.9% quantiles.
_SAMPLED_READINGS = 8192
_TRIMMED_VALUES = 8
# In widths of the usual range. Heartbeats and price peaks lie within it.
_FENCE_WIDTHS = 10
# What summing in float64 leaves of a constant channel's spread, relative to its mean.
_ROUNDING = 1e-13


def usual_range(values: Floats) -> Limits:
    """The range of each channel of (series, time, channels), without its few extreme values.

    Distinct values are counted, not readings: a glitch may repeat, and sparse counts are mostly 0.
    A channel whose usual values do not vary has an infinite range.
    """
    series, steps, channels = values.shape
    rows = np.arange(min(series * steps, _SAMPLED_READINGS))
    if series * steps > len(rows):
        rows = np.sort(np.random.default_rng(0).choice(series * steps, len(rows), replace=False))
    sample = without_absurd(np.asarray(values[np.divmod(rows, steps)]))
    lowest, highest = np.full(channels, -np.inf), np.full(channels, np.inf)
    for channel, readings in enumerate(sample.T):
        distinct = np.unique(readings[np.isfinite(readings)])
        if len(distinct) > 1:
            trimmed = min(_TRIMMED_VALUES, len(distinct) // 4)
            lowest[channel], highest[channel] = distinct[trimmed], distinct[-1 - trimmed]
    return lowest, highest


def fences(usual: Limits) -> Limits:
    """The bounds beyond which a reading is an outlier, as Tukey's are but far wider."""
    with np.errstate(over="ignore"):
        margin = _FENCE_WIDTHS * (usual[1] - usual[0])
        return usual[0] - margin, usual[1] + margin


@dataclass(frozen=True)
class Scaling:
    """The mean and standard deviation of each entry of the last axis, in float64.

    Attributes
    ----------
    mean, spread : (channels,)
        A constant channel has a spread of 1.
    limits : pair of (channels,), or None
        The `plausible_limits` of the readings that were measured. Vectors have none.
    """

    mean: Floats
    spread: Floats
    limits: Limits | None = None

    @classmethod
    def fit(cls, values: Floats) -> Self:
        """Measure readings (series, time, channels) or vectors (rows, D), leaving out NaN.

        Readings that are absurd or beyond the `fences` are left out too.
        """
        limits = plausible_limits(values) if values.ndim == 3 else None
        lower, upper = fences(usual_range(values)) if limits else (-np.inf, np.inf)

        def parts() -> Iterator[Floats]:
            for part in channel_blocks(values):
                if limits:
                    wild = (lower > part.T) | (upper < part.T) | absurd_readings(part.T, limits)
                    part = np.where(wild.T, np.nan, part)
                yield part

        count, total, squares = np.zeros((3, values.shape[-1]))
        for part in parts():
            count += (~np.isnan(part)).sum(axis=1)
            total += np.nansum(part, axis=1, dtype=float)
        mean = total / count.clip(min=1)
        with np.errstate(over="ignore"):
            for part in parts():
                squares += np.nansum(np.square(part - mean[:, None]), axis=1)
        if not np.isfinite(squares).all():
            raise ValueError(f"channel {np.isfinite(squares).argmin()} is too large to scale")
        spread = np.sqrt(squares / count.clip(min=1))
        precision = max(8 * float(np.finfo(np.result_type(values, np.float32)).eps), _ROUNDING)
        return cls(mean, np.where(spread > precision * np.abs(mean), spread, 1.0), limits)

    def apply(self, values: Floats) -> Floats:
        """Standardise `values`, as float32. Absurd readings become NaN."""
        if self.limits and values.ndim > 1:
            values = without_absurd(values, self.limits)
        scaled = np.empty(values.shape, dtype=np.float32)
        for block in blocks(values):
            scaled[block] = (values[block] - self.mean) / self.spread
        return scaled

    def undo(self, scaled: Floats) -> Floats:
        """Return standardised values to the data's units."""
        return scaled * self.spread + self.mean
