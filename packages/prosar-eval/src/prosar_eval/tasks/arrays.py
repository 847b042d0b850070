"""Array types and the small numerical steps that several tasks share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from prosar_eval.data.absurd import Limits, outside, plausible_limits, without_absurd

Array = NDArray[Any]

_CHUNK_CELLS = 1 << 21


def chunks(count: int, cells_each: int) -> Iterator[slice]:
    """Cut `count` rows into slices of a few megabytes, so that no temporary grows with the data."""
    size = max(1, _CHUNK_CELLS // max(1, cells_each))
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def any_value(values: Array, axis: int | tuple[int, ...]) -> Array:
    """Whether anything along `axis` is observed."""
    return np.asarray(np.isfinite(values).any(axis=axis))


def subsample(count: int, limit: int) -> Array:
    """At most `limit` sorted indices below `count`, the same on every call."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def stratified(codes: Array, limit: int) -> Array:
    """At most `limit` sorted indices that keep the classes' shares, and each class if it can."""
    order = np.random.default_rng(0).permutation(len(codes))
    position = rank_in_class(codes[order]) / np.bincount(codes)[codes[order]]
    return np.sort(order[np.argsort(position, kind="stable")[:limit]])


def rank_in_class(codes: Array) -> Array:
    """For each member, how many of its class come before it."""
    order = np.argsort(codes, kind="stable")
    rank = np.empty(len(codes), dtype=np.int64)
    rank[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return rank


def squared_distances(a: Array, b: Array) -> Array:
    """Squared Euclidean distances between rows, (len(a), len(b)), by one matrix product."""
    distances: Array = a @ b.T
    distances *= -2
    distances += np.einsum("ij,ij->i", a, a)[:, None]
    distances += np.einsum("ij,ij->i", b, b)
    np.maximum(distances, 0, out=distances)
    return distances


@dataclass(frozen=True)
class Scaling:
    """The mean and spread of each entry of the last axis. A constant entry has a spread of 1.

    In readings, (series, time, channels), an absurd one such as -9999 counts as missing.
    Vectors, (rows, D), are taken as they are and have no `limits`.
    """

    mean: Array
    spread: Array
    limits: Limits | None = None

    @classmethod
    def of(cls, values: Array) -> Self:
        """Measure `values` over all axes but the last, leaving out NaN."""
        rows = values.reshape(-1, values.shape[-1])
        limits = plausible_limits(values) if values.ndim == 3 else None

        def parts() -> Iterator[Array]:
            for part in (rows[chunk] for chunk in chunks(*rows.shape)):
                yield np.where(outside(part, limits), np.nan, part) if limits else part

        count = np.maximum(sum(np.isfinite(part).sum(axis=0) for part in parts()), 1)
        mean = sum(np.nansum(part, axis=0, dtype=np.float64) for part in parts()) / count
        spread = np.sqrt(sum(np.nansum((part - mean) ** 2, axis=0) for part in parts()) / count)
        rounding = 8 * np.finfo(np.result_type(values, np.float32)).eps * np.abs(mean)
        return cls(mean, np.where(spread > rounding, spread, 1.0), limits)

    def apply(self, values: Array) -> Array:
        """Standardise `values`, as float32. Absurd readings become NaN."""
        if self.limits and values.ndim > 1:
            values = without_absurd(values, self.limits)
        scaled = np.empty(values.shape, dtype=np.float32)
        for part in chunks(len(values), values[:1].size):
            scaled[part] = (values[part] - self.mean) / self.spread
        return scaled

    def undo(self, scaled: Array) -> Array:
        restored: Array = scaled * self.spread + self.mean
        return restored
