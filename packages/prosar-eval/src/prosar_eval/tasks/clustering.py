"""Clusters of series, or of the windows of a recording."""

from collections.abc import Iterator
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.archive import WITNESSES, check_encoder, read_archive, write_archive
from prosar_eval.tasks.arrays import Array, chunks, squared_distances, subsample
from prosar_eval.tasks.encoders import (
    Encoder,
    FixedCalendar,
    Task,
    embed_series,
    encoder_channels,
    fitted_encoder,
    like_fitted,
    vector_scaling,
)
from prosar_eval.tasks.windowing import cut_windows, window_starts

FORMAT = 1
MAX_CLUSTERS = 1000
_SAMPLE = 2000  # the series that set the axes and the number of clusters
_AXES = 100
_MOST_FOUND = 64
_STARTS = 10
_ANY_DATE = "2020-07-01 12:00"
_FITTED = ("mean", "axes", "centres", "labels", "exemplars", "series", "start", "silhouette")


class Clusterer(ClusterMixin, Task):  # type: ignore[misc]
    """Group series without labels, by k-means on the directions of their vectors.

    Parameters
    ----------
    model : an encoder. Of an unfitted one, `fit` pretrains a copy.
    clusters : int, optional
        By default, the best separated of the partitions that FINCH passes through.
    window, stride : int, optional
        Cluster windows of this many steps, side by side unless `stride` says otherwise. Without
        them, a single series or a stream model's data is cut into the model's own windows.

    Attributes
    ----------
    labels_ : (instances,), from 0 for the largest cluster. An instance is a series or a window.
    exemplars_ : (clusters,), the instance nearest to each centre: those to label first
    series_, start_ : (instances,), where each lies in the data
    window_ : the steps in a window, or None for whole series
    silhouette_ : from -1 to 1; near 0, the clusters are slices of one cloud
    model_ : the encoder in use
    """

    mean_: Array
    axes_: Array
    centres_: Array

    def __init__(
        self,
        model: Encoder,
        clusters: int | None = None,
        *,
        window: int | None = None,
        stride: int | None = None,
    ) -> None:
        self.model = model
        self.clusters = clusters
        self.window = window
        self.stride = stride

    def fit(self, x: Any, y: Any = None) -> Self:
        """Cluster `x`, anything that `read` accepts. `y` is ignored."""
        from sklearn.cluster import KMeans  # slow to import
        from sklearn.utils.extmath import randomized_svd

        count = self.clusters
        if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_CLUSTERS):
            raise ValueError(f"clusters must be a whole number from 1 to {MAX_CLUSTERS}: {count!r}")
        data, self.window_ = read(x), self.window
        shown = data
        if self.window is not None and len(self._locate(data)[0]) > 1:
            shown = cut_windows(data, *self._locate(data), self.window)
        self.model_ = model = fitted_encoder(self.model, shown)
        if not self.window and (len(data) == 1 or getattr(model, "kind_", None) == "stream"):
            self.window_ = getattr(model, "window_", None)
        data = encoder_channels(model, data)
        self.columns_ = data.columns
        self.series_, self.start_ = series, start = self._locate(data)
        if len(series) < max(2, count or 0):
            unit = "series" if self.window_ is None else f"windows of {self.window_:,} steps"
            raise ValueError(
                f"{len(series)} {unit} are too few for {count or 'finding'} clusters: "
                "ask for fewer, or give more series or a shorter window"
            )

        rows = subsample(len(series), _SAMPLE)
        sample = np.concatenate(list(self._vectors(data, series[rows], start[rows])))
        first = rows[:WITNESSES]
        self._witnesses = self._cut(data, series[first], start[first]), sample[:WITNESSES]
        scaling = vector_scaling(model, sample)
        axes = randomized_svd(scaling.apply(sample), _AXES, n_iter=2, random_state=0)[2]
        self.mean_, self.axes_ = scaling.mean, (axes / scaling.spread).T
        whole = len(rows) == len(series)
        points = self._directions(sample) if whole else self._points(data, series, start)

        distinct = len(np.unique(points.round(4), axis=0))
        found = _best_partition(points[rows]) if count is None and distinct > 2 else None
        means = KMeans(min(count or 2, distinct), n_init=_STARTS, random_state=0)
        if found is not None:
            means.set_params(n_clusters=len(found), init=found, n_init=1)
        sizes = np.bincount(means.fit_predict(points))
        self.centres_ = means.cluster_centers_[np.argsort(-sizes, kind="stable")]
        self.labels_, gaps = self._nearest(points)
        order = np.lexsort([gaps, self.labels_])
        self.exemplars_ = order[np.unique(self.labels_[order], return_index=True)[1]]
        self.silhouette_ = _silhouette(points[rows], self.labels_[rows])
        return self

    def predict(self, x: Any) -> Array:
        """The nearest cluster of each series of `x`, or of each of its windows."""
        check_is_fitted(self)
        data = like_fitted(x, self.columns_)
        return self._nearest(self._points(data, *self._locate(data)))[0]

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. The model is not in it, but four of the series are."""
        check_is_fitted(self)
        sizes = {"clusters": self.clusters, "window": self.window, "stride": self.stride}
        header = {
            "format": FORMAT,
            "columns": self.columns_,
            "steps": int(self.window_ or 0),
            "parameters": {name: size and int(size) for name, size in sizes.items()},
        }
        arrays = {name: getattr(self, f"{name}_") for name in _FITTED}
        witnesses, vectors = self._witnesses
        write_archive(path, header, witnesses=witnesses, vectors=vectors, **arrays)

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` must be the encoder that it was fitted with."""
        with read_archive(path, "clusterer", FORMAT) as (header, stored):
            loaded = cls(model, **header["parameters"])
            for name in _FITTED:
                setattr(loaded, f"{name}_", stored[name][()])
            loaded.model_, loaded.window_ = model, header["steps"] or None
            loaded.columns_ = header["columns"] and tuple(header["columns"])
            loaded._witnesses = stored["witnesses"], stored["vectors"]
        check_encoder(path, _timeless(model, stored["witnesses"]), *loaded._witnesses)
        return loaded

    def _locate(self, data: Dataset) -> tuple[Array, Array]:
        if self.window_ is None:
            return np.arange(len(data)), np.zeros(len(data), dtype=int)
        return window_starts(
            data, self.window_, self.window_ if self.stride is None else self.stride
        )

    def _cut(self, data: Dataset, series: Array, start: Array) -> Array:
        return cut_windows(data, series, start, self.window_ or data.values.shape[1]).values

    def _vectors(self, data: Dataset, series: Array, start: Array) -> Iterator[Array]:
        cells = (self.window_ or data.values.shape[1]) * data.values.shape[2]
        for part in chunks(len(series), max(cells, _SAMPLE)):
            values = self._cut(data, series[part], start[part])
            yield embed_series(_timeless(self.model_, values), values)

    def _directions(self, vectors: Array) -> Array:
        return _unit((vectors - self.mean_) @ self.axes_)

    def _points(self, data: Dataset, series: Array, start: Array) -> Array:
        return np.concatenate([self._directions(v) for v in self._vectors(data, series, start)])

    def _nearest(self, points: Array) -> tuple[Array, Array]:
        gaps = squared_distances(points, self.centres_)
        return gaps.argmin(axis=1), gaps.min(axis=1)


def _timeless(model: Encoder, values: Array) -> Encoder:
    """`model` with its calendar stopped, so that only the values set instances apart."""
    moment = Dataset(values[:1, :1], times=(pd.DatetimeIndex([_ANY_DATE]),))
    return FixedCalendar(model, moment)


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
    return unit


def _means(points: Array, labels: Array) -> Array:
    members = np.eye(labels.max() + 1)[labels]
    means: Array = members.T @ points / members.sum(axis=0)[:, None]
    return means


def _finch_partitions(points: Array) -> Iterator[Array]:
    """Yield FINCH's levels (Sarfraz et al., 2019): each joins every cluster to its nearest.

    Among few clusters that would skip most counts, so there only the nearest pair is joined.
    """
    labels = np.arange(len(points))
    while (count := labels.max() + 1) > 2:
        centres = _unit(_means(points, labels))
        similar = centres @ centres.T - 3 * np.eye(count)
        linked = np.arange(count)
        if count <= _MOST_FOUND and count < len(points):
            linked = similar.max(axis=1).argmax(keepdims=True)
        links = (np.ones(len(linked)), (linked, similar[linked].argmax(axis=1)))
        graph = scipy.sparse.coo_array(links, shape=similar.shape)
        labels = scipy.sparse.csgraph.connected_components(graph)[1][labels]
        yield labels


def _best_partition(points: Array) -> Array | None:
    """The centres of the partition with the best silhouette, if FINCH finds any."""
    found = [labels for labels in _finch_partitions(points) if 0 < labels.max() < _MOST_FOUND]

    def merit(labels: Array) -> float:
        # Clusters of a few members each are well separated by chance.
        return float(_silhouette(points, labels) * (1 - (labels.max() + 1) / len(labels)) ** 2)

    best = max(found, key=merit, default=None)
    return None if best is None else _means(points, best)


def _silhouette(points: Array, labels: Array) -> float:
    """The mean silhouette by cosine. It follows from the centres, so its cost is linear."""
    labels = np.unique(labels, return_inverse=True)[1]
    if not labels.max():
        return 0.0
    apart, size = 1 - points @ _means(points, labels).T, np.bincount(labels)[labels]
    own = np.arange(len(points)), labels
    inside = apart[own] * size / np.maximum(size - 1, 1)
    apart[own] = np.inf
    outside = apart.min(axis=1)
    return float(np.mean((size > 1) * (outside - inside) / np.maximum(outside, inside).clip(1e-12)))
