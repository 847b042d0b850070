"""The series or windows most like a query."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prosar_eval.data.scaling import Scaling
from prosar_eval.tasks.arrays import Array, any_value
from prosar_eval.tasks.encoders import Adapter, Encoder, adapt, like_fitted
from prosar_eval.tasks.windowing import Instances

# Windows that overlap by seven eighths have similar vectors, so no match falls between two.
_STRIDES_A_WINDOW = 8
# A `distance` is slow, so it re-ranks only this many candidates for each hit that is asked for.
_SHORTLIST_FACTOR = 5
# The best alignment can reorder the candidates, so at least this many are aligned.
_MIN_ALIGNED = 64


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
    adapter = adapt(model).without_dates()
    dataset = adapter.select(data)
    queries = like_fitted(query, dataset.columns)
    _, steps, channels = dataset.values.shape
    if (got := queries.values.shape[2]) != channels:
        raise ValueError(
            f"the query has {got} channels and the data has {channels}: make them equal"
        )
    whole_series = stride is None and adapter.kind != "stream" and len(dataset) > 1
    lengths = np.full(len(queries), steps) if whole_series else queries.lengths
    if lengths.max() > steps:
        raise ValueError(
            f"the query has {lengths.max()} steps, more than the data: give a shorter one"
        )
    vectors = adapter.vectors(queries)
    scaling = Scaling.fit(dataset.values) if distance else None
    hits = []
    for length in map(int, np.unique(lengths)):
        step = max(1, length // _STRIDES_A_WINDOW) if stride is None else stride
        index = _Index(adapter, Instances.from_dataset(dataset, length, step), step)
        for number in map(int, np.flatnonzero(lengths == length)):
            count = top * _SHORTLIST_FACTOR if distance else top
            found, distances = index.nearest(vectors[number], count)
            if distance and scaling:
                wanted = scaling.apply(queries.values[number, None])
                distances = np.asarray(distance(wanted, scaling.apply(found.cut().values)))[0]
            hits += _ranked(number, found, distances, top)
    return sorted(hits, key=lambda hit: (hit.query, hit.rank))


def _ranked(query: int, found: Instances, distances: Array, top: int) -> list[Hit]:
    order = np.argsort(distances, kind="stable")[:top]
    places = zip(found.series[order], found.start[order], found.stop[order], strict=True)
    return [
        Hit(query, rank, int(series), int(start), int(stop), float(distances[order[rank - 1]]))
        for rank, (series, start, stop) in enumerate(places, start=1)
    ]


class _Index:
    """The standardised vectors of a dataset's windows of one length, `stride` steps apart."""

    def __init__(self, adapter: Adapter, windows: Instances, stride: int) -> None:
        self._adapter, self._windows, self._stride = adapter, windows, stride
        vectors = self._embed(windows)
        self._scaling = adapter.scaling(vectors)
        self._vectors = self._scaling.apply(vectors)

    def nearest(self, vector: Array, count: int) -> tuple[Instances, Array]:
        """Up to `count` windows that do not overlap, and their distances from `vector`."""
        windows, target = self._windows, self._scaling.apply(vector[None])
        distances = _rms(self._vectors - target)
        best = _non_overlapping(windows, distances, max(count, _MIN_ALIGNED))
        aligned, aligned_distances = self._aligned(windows[best], distances[best], target)
        candidates = replace(
            windows,
            series=np.append(windows.series, aligned.series),
            start=np.append(windows.start, aligned.start),
        )
        distances = np.append(distances, aligned_distances)
        best = _non_overlapping(candidates, distances, count)
        return candidates[best], distances[best]

    def _aligned(
        self, windows: Instances, distances: Array, target: Array
    ) -> tuple[Instances, Array]:
        """Move windows to the best rows that the stride skipped, by a search with halving steps."""
        source, start, distances = windows.source, windows.start.copy(), distances.copy()
        last_start = source.lengths[windows.series] - windows.length
        step = min(self._stride, windows.length)
        while step > 1:
            step = (step + 1) // 2
            for trial in (start - step, start + step):
                rows = np.flatnonzero((trial >= 0) & (trial <= last_start))
                rows = rows[any_value(source.values[windows.series[rows], trial[rows]], axis=1)]
                if len(rows):
                    vectors = self._embed(replace(windows, start=trial)[rows])
                    tried = _rms(self._scaling.apply(vectors) - target)
                    closer = tried < distances[rows]
                    start[rows[closer]] = trial[rows[closer]]
                    distances[rows[closer]] = tried[closer]
        return replace(windows, start=start), distances

    def _embed(self, windows: Instances) -> Array:
        return np.concatenate([self._adapter.vectors(batch) for batch in windows.batches()])


def _non_overlapping(windows: Instances, distances: Array, count: int) -> list[int]:
    """Non-maximum suppression: the nearest windows, less those that overlap a nearer one."""
    chosen: list[int] = []
    starts: dict[int, list[int]] = defaultdict(list)
    for index in np.argsort(distances, kind="stable"):
        start, taken = windows.start[index], starts[windows.series[index]]
        if all(abs(start - other) >= windows.length for other in taken):
            taken.append(start)
            chosen.append(index)
            if len(chosen) == count:
                break
    return chosen


def _rms(differences: Array) -> Array:
    rms: Array = np.sqrt(np.square(differences).mean(axis=1))
    return rms
