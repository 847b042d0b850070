"""Clusters of series, or of the windows of a recording."""

from collections.abc import Iterator
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import scipy
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.archive import WITNESSES, check_encoder, read_archive, write_archive
from prosar_eval.tasks.arrays import Array, squared_distances, subsample
from prosar_eval.tasks.encoders import Encoder, Task, adapt, fitted_encoder, like_fitted
from prosar_eval.tasks.windowing import Instances

FORMAT = 1
MAX_CLUSTERS = 1000
# FINCH's cost is quadratic, so the axes and the number of clusters come from a sample this large.
_SAMPLE = 2000
# k-means runs on this many principal axes, which bounds its memory for any encoder.
_AXES = 100
# More clusters than this are too many to look through, and are only made on request.
_MOST_FOUND = 64
# Without centres from FINCH, k-means keeps the best of this many random starts.
_STARTS = 10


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
        data = read(x)
        self.check(data)
        windows = Instances.from_dataset(data, self.window, self.stride)
        pretrain_on = windows.cut() if self.window is not None and len(windows) > 1 else data
        self.model_ = fitted_encoder(self.model, pretrain_on)
        adapter = adapt(self.model_)
        is_stream = len(data) == 1 or adapter.kind == "stream"
        self.window_ = self.window or (adapter.window if is_stream else None)
        data = adapter.select(data)
        instances = Instances.from_dataset(data, self.window_, self.stride)
        self._check_count(instances)
        self.columns_, self.series_, self.start_ = data.columns, instances.series, instances.start

        sample = subsample(len(instances), _SAMPLE)
        vectors = np.concatenate(list(self._vectors(instances[sample])))
        self._witnesses = instances[sample[:WITNESSES]].cut().values, vectors[:WITNESSES]
        self._fit_axes(vectors)
        sampled_all = len(sample) == len(instances)
        points = self._directions(vectors) if sampled_all else self._points(instances)

        self.centres_ = _centres(points, points[sample], self.clusters)
        self.labels_, distances = self._nearest(points)
        by_cluster = np.lexsort([distances, self.labels_])
        nearest_of_each = np.unique(self.labels_[by_cluster], return_index=True)[1]
        self.exemplars_ = by_cluster[nearest_of_each]
        self.silhouette_ = _silhouette(points[sample], self.labels_[sample])
        return self

    def check(self, data: Dataset) -> None:
        """Raise for options that do not suit `data`, as far as that shows before pretraining."""
        count = self.clusters
        if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_CLUSTERS):
            raise ValueError(f"clusters must be a whole number from 1 to {MAX_CLUSTERS}: {count!r}")
        if self.window is not None:
            self._check_count(Instances.from_dataset(data, self.window, self.stride))

    def predict(self, x: Any) -> Array:
        """The nearest cluster of each series of `x`, or of each of its windows."""
        check_is_fitted(self)
        instances = Instances.from_dataset(like_fitted(x, self.columns_), self.window_, self.stride)
        return self._nearest(self._points(instances))[0]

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
        write_archive(
            path,
            header,
            witnesses=self._witnesses[0],
            vectors=self._witnesses[1],
            mean=self.mean_,
            axes=self.axes_,
            centres=self.centres_,
            labels=self.labels_,
            exemplars=self.exemplars_,
            series=self.series_,
            start=self.start_,
            silhouette=self.silhouette_,
        )

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` must be the encoder that it was fitted with."""
        with read_archive(path, "clusterer", FORMAT) as (header, stored):
            sizes = header["parameters"]
            self = cls(model, sizes["clusters"], window=sizes["window"], stride=sizes["stride"])
            self.model_, self.window_ = model, header["steps"] or None
            self.columns_ = header["columns"] and tuple(header["columns"])
            self.mean_, self.axes_, self.centres_ = (
                stored["mean"],
                stored["axes"],
                stored["centres"],
            )
            self.labels_, self.exemplars_ = stored["labels"], stored["exemplars"]
            self.series_, self.start_ = stored["series"], stored["start"]
            self.silhouette_ = float(stored["silhouette"])
            self._witnesses = series, vectors = stored["witnesses"], stored["vectors"]
        check_encoder(path, model, adapt(model).without_dates().inputs(Dataset(series)), vectors)
        return self

    def _check_count(self, instances: Instances) -> None:
        if len(instances) < max(2, self.clusters or 0):
            window = instances.window
            unit = "series" if window is None else f"windows of {window:,} steps"
            raise ValueError(
                f"{len(instances)} {unit} are too few for {self.clusters or 'finding'} clusters: "
                "ask for fewer, or give more series or a shorter window"
            )

    def _vectors(self, instances: Instances) -> Iterator[Array]:
        return map(adapt(self.model_).without_dates().vectors, instances.batches())

    def _fit_axes(self, vectors: Array) -> None:
        """PCA of the standardised vectors, with the standardisation folded into the axes."""
        from sklearn.utils.extmath import randomized_svd

        scaling = adapt(self.model_).scaling(vectors)
        axes = randomized_svd(scaling.apply(vectors), _AXES, n_iter=2, random_state=0)[2]
        self.mean_, self.axes_ = scaling.mean, (axes / scaling.spread).T

    def _directions(self, vectors: Array) -> Array:
        return _unit((vectors - self.mean_) @ self.axes_)

    def _points(self, instances: Instances) -> Array:
        return np.concatenate([self._directions(vectors) for vectors in self._vectors(instances)])

    def _nearest(self, points: Array) -> tuple[Array, Array]:
        distances = squared_distances(points, self.centres_)
        return distances.argmin(axis=1), distances.min(axis=1)


def _centres(points: Array, sample: Array, count: int | None) -> Array:
    """The centres of k-means, the largest cluster's first. Without `count`, FINCH starts it."""
    from sklearn.cluster import KMeans  # slow to import

    distinct = len(np.unique(points.round(4), axis=0))
    start = _best_partition(sample) if count is None and distinct > 2 else None
    if start is None:
        means = KMeans(min(count or 2, distinct), n_init=_STARTS, random_state=0)
    else:
        means = KMeans(len(start), init=start, n_init=1, random_state=0)
    sizes = np.bincount(means.fit_predict(points))
    centres: Array = means.cluster_centers_[np.argsort(-sizes, kind="stable")]
    return centres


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
        similarity = centres @ centres.T
        np.fill_diagonal(similarity, -np.inf)
        linked = np.arange(count)
        if count <= _MOST_FOUND and count < len(points):
            linked = similarity.max(axis=1).argmax(keepdims=True)
        links = (np.ones(len(linked)), (linked, similarity[linked].argmax(axis=1)))
        graph = scipy.sparse.coo_array(links, shape=similarity.shape)
        labels = scipy.sparse.csgraph.connected_components(graph)[1][labels]
        yield labels


def _best_partition(points: Array) -> Array | None:
    """The centres of the partition with the best silhouette, if FINCH finds any."""
    found = [labels for labels in _finch_partitions(points) if 0 < labels.max() < _MOST_FOUND]

    def penalised_silhouette(labels: Array) -> float:
        # Clusters of a few members each are well separated by chance.
        clusters_a_point = (labels.max() + 1) / len(labels)
        return float(_silhouette(points, labels) * (1 - clusters_a_point) ** 2)

    best = max(found, key=penalised_silhouette, default=None)
    return None if best is None else _means(points, best)


def _silhouette(points: Array, labels: Array) -> float:
    """The mean silhouette by cosine. It follows from the centres, so its cost is linear."""
    labels = np.unique(labels, return_inverse=True)[1]
    if not labels.max():
        return 0.0
    mean_distances = 1 - points @ _means(points, labels).T  # to each cluster's members
    size, own = np.bincount(labels)[labels], (np.arange(len(points)), labels)
    within = mean_distances[own] * size / np.maximum(size - 1, 1)  # without the point itself
    mean_distances[own] = np.inf
    between = mean_distances.min(axis=1)
    scores = (between - within) / np.maximum(between, within).clip(min=1e-12)
    return float(np.mean(np.where(size > 1, scores, 0)))
