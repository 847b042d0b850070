"""The series or windows most like a query."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array, Scaling, chunks
from prosar_eval.tasks.encoders import (
    Encoder,
    FixedCalendar,
    embed_series,
    encoder_channels,
    like_fitted,
    vector_scaling,
)
from prosar_eval.tasks.windowing import cut_windows, window_starts

_STRIDES_A_WINDOW = 8
_SHORTLIST_FACTOR = 5
_MIN_REFINED = 64


@dataclass(frozen=True)
class Hit:
    """Rows `start:stop` of a series, as the `rank`-th nearest (from 1) to the `query`-th query."""

    query: int
    rank: int
    series: int
    start: int
    stop: int
    distance: float


def search(
    model: Encoder,
    data: Any,
    query: Any,
    *,
    top: int = 10,
    distance: Callable[[Any, Any], Any] | None = None,
    stride: int | None = None,
) -> list[Hit]:
    """The `top` parts of `data` nearest to each series of `query`. One query's hits never overlap.

    Only the values count: dates do not, even if the model was trained with them.

    Parameters
    ----------
    data, query : anything that `read` accepts. Whole series are compared if the model was fitted
        on a collection (its `kind_`; without one, if `data` has several series). Otherwise `data`
        is searched in windows as long as the query.
    distance : such as `prosar_dtw.pairwise_distance`. It re-ranks five times `top` candidates on
        their standardised values, and then gives `Hit.distance`. Without it, that is the root mean
        square difference between standardised embeddings.
    stride : steps between windows, by default an eighth of the query. Giving it asks for windows.
        Each hit is then moved to the best step nearby.
    """
    if top < 1:
        raise ValueError(f"top must be at least 1, got {top}")
    dataset = encoder_channels(model, data)
    queries = like_fitted(query, dataset.columns)
    if (got := queries.values.shape[2]) != (wanted := dataset.values.shape[2]):
        raise ValueError(f"the query has {got} channels and the data has {wanted}: make them equal")
    kind = getattr(model, "kind_", "collection" if len(dataset) > 1 else "stream")
    whole = stride is None and kind == "collection" and len(dataset) > 1
    lengths = np.full(len(queries), dataset.values.shape[1]) if whole else queries.lengths
    if (steps := lengths.max()) > dataset.values.shape[1]:
        raise ValueError(f"the query has {steps} steps, more than the data: give a shorter one")
    model = FixedCalendar(model, dataset)
    vectors = embed_series(model, queries.values)
    scaling = Scaling.of(dataset.values) if distance else None
    hits = []
    for length in map(int, np.unique(lengths)):
        step = max(1, length // _STRIDES_A_WINDOW) if stride is None else stride
        index = _Index(model, dataset, length, step)
        for number in map(int, np.flatnonzero(lengths == length)):
            count = top * _SHORTLIST_FACTOR if distance else top
            series, start, apart = index.nearest(vectors[number], count)
            if distance and scaling:
                found = scaling.apply(cut_windows(dataset, series, start, length).values)
                apart = np.asarray(distance(scaling.apply(queries.values[number, None]), found))[0]
            stop = np.minimum(start + length, dataset.lengths[series])
            hits += [
                Hit(number, rank, int(series[i]), int(start[i]), int(stop[i]), float(apart[i]))
                for rank, i in enumerate(np.argsort(apart, kind="stable")[:top], start=1)
            ]
    return sorted(hits, key=lambda hit: (hit.query, hit.rank))


class _Index:
    """The embeddings of a dataset's windows of one length."""

    def __init__(self, model: Encoder, dataset: Dataset, length: int, stride: int) -> None:
        self._model, self._dataset, self._length, self._stride = model, dataset, length, stride
        self._series, self._start = window_starts(dataset, length, stride)
        vectors = self._embed(self._series, self._start)
        self._scaling = vector_scaling(model, vectors)
        self._vectors = self._scaling.apply(vectors)

    def nearest(self, vector: Array, count: int) -> tuple[Array, Array, Array]:
        """The series, first rows and distances of up to `count` windows that do not overlap."""
        target = self._scaling.apply(vector[None])
        apart = _rms(self._vectors - target)
        best = self._separate(self._series, self._start, apart, max(count, _MIN_REFINED))
        moved, closer = self._refine(self._series[best], self._start[best], apart[best], target)
        series, start = np.append(self._series, self._series[best]), np.append(self._start, moved)
        apart = np.append(apart, closer)
        best = self._separate(series, start, apart, count)
        return series[best], start[best], apart[best]

    def _refine(
        self, series: Array, start: Array, apart: Array, target: Array
    ) -> tuple[Array, Array]:
        """Move windows, in place and by halving steps, to the best rows that the stride skipped."""
        step = min(self._stride, self._length)
        while step > 1:
            step = (step + 1) // 2
            for trial in (start - step, start + step):
                fits = (trial >= 0) & (trial + self._length <= self._dataset.lengths[series])
                rows = np.flatnonzero(fits)
                rows = rows[
                    np.isfinite(self._dataset.values[series[rows], trial[rows]]).any(axis=1)
                ]
                if len(rows):
                    found = _rms(
                        self._scaling.apply(self._embed(series[rows], trial[rows])) - target
                    )
                    better = found < apart[rows]
                    start[rows[better]], apart[rows[better]] = trial[rows[better]], found[better]
        return start, apart

    def _embed(self, series: Array, start: Array) -> Array:
        vectors = []
        for part in chunks(len(start), self._length * self._dataset.values.shape[2]):
            batch = cut_windows(self._dataset, series[part], start[part], self._length)
            vectors.append(embed_series(self._model, batch.values))
        return np.concatenate(vectors)

    def _separate(self, series: Array, start: Array, apart: Array, count: int) -> list[int]:
        chosen: list[int] = []
        taken: dict[int, list[int]] = defaultdict(list)
        for index in np.argsort(apart, kind="stable"):
            if all(abs(start[index] - other) >= self._length for other in taken[series[index]]):
                taken[series[index]].append(start[index])
                chosen.append(index)
                if len(chosen) == count:
                    break
        return chosen


def _rms(differences: Array) -> Array:
    rms: Array = np.sqrt(np.square(differences).mean(axis=1))
    return rms
