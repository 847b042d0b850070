"""Array types and the small numerical steps that several tasks share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
