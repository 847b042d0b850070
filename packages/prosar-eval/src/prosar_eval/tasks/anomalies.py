"""Anomaly scores: how far each step's embedding is from the nearest normal one."""

from collections import defaultdict
from typing import Any, Self

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.arrays import Array, Scaling, any_value, chunks, squared_distances, subsample
from prosar_eval.tasks.encoders import (
    CONTEXT,
    FixedCalendar,
    StepEmbeddings,
    Task,
    encoder_channels,
    fitted_encoder,
    like_fitted,
)
from prosar_eval.tasks.windowing import cut_windows, window_starts

_BANK_STEPS = 8192
_MATCHED_AXES = 64
_MIN_STEPS = 20
_SMOOTHING = 9
_WHITENING_FLOOR = 0.01
_COLD_STARTS = 32


class AnomalyDetector(Task):
    """Score each time step by the distance from its causal embedding to a bank of normal ones.

    Parameters
    ----------
    model : an encoder. Of an unfitted one, `fit` pretrains a copy.
    """

    def fit(self, normal: Any) -> Self:
        """Remember up to 8192 steps of `normal`, which may itself hold a few anomalies."""
        dataset = read(normal)
        self.model_ = fitted_encoder(self.model, dataset)
        self.normal_ = dataset = encoder_channels(self.model_, dataset)
        series, time = _observed(dataset)
        if (longest := np.bincount(series, minlength=1).max()) < 2 or len(time) < _MIN_STEPS:
            raise ValueError(
                f"the normal data has {len(time)} observed steps, {longest} in its longest "
                f"series: give at least {_MIN_STEPS}, and 2 in one series"
            )
        # A date that the normal data lacks is no anomaly; an odd hour or weekday can be.
        self.encoder_ = FixedCalendar(self.model_, dataset, keep_week=True)
        kept = subsample(len(time), _BANK_STEPS)
        self.series_, self.time_ = series[kept], time[kept]
        self.zone_ = min(CONTEXT, int(longest) // 4)
        embeddings = StepEmbeddings(self.encoder_, dataset)
        bank = embeddings.at(self.series_, self.time_)
        self.scaling_ = Scaling.of(bank)
        scaled = self.scaling_.apply(bank)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scaled.T)))
        # Partial whitening: rare directions count, without noise in unused ones taking over.
        self.whitening_ = (axes / np.sqrt(variances.clip(0) + _WHITENING_FLOOR)).astype(np.float32)
        self.bank_ = scaled @ self.whitening_[:, -_MATCHED_AXES:]
        self.cold_ = self._cold_start(embeddings)
        return self

    def score(self, data: Any) -> Array:
        """(series, time): higher is stranger, and NaN where nothing was observed.

        A series that starts as a normal series does, value for value, is the same recording:
        its steps are not matched with themselves or their neighbours.
        """
        check_is_fitted(self)
        dataset = like_fitted(data, self.normal_.columns)
        embeddings = StepEmbeddings(self.encoder_, dataset)
        series, time = _observed(dataset)
        twins = _twins(dataset, self.normal_)
        scores = np.full(dataset.values.shape[:2], np.nan)
        for part in chunks(len(time), len(self.bank_) // 4):
            line, step = series[part], time[part]
            scores[line, step] = self._nearest(embeddings.at(line, step), twins[line], step)
        first = min(len(self.cold_), dataset.values.shape[1])
        scores[:, :first] /= self.cold_[:first]
        return _smooth(scores)

    def _nearest(self, vectors: Array, series: Array, time: Array) -> Array:
        """Distances to the bank, leaving out the steps around `time` of normal series `series`."""
        white = self.scaling_.apply(vectors) @ self.whitening_
        distances = squared_distances(white[:, -_MATCHED_AXES:], self.bank_)
        # Normal steps barely differ along the minor axes, so there the distance is from their mean.
        minor = np.square(white[:, :-_MATCHED_AXES]).sum(axis=1)
        stride = self.normal_.values.shape[1] + int(time.max()) + 2 * self.zone_ + 1
        places, own = self.series_ * stride + self.time_, series * stride + time
        starts, stops = np.searchsorted(places, [own - self.zone_, own + self.zone_ + 1])
        for row in np.flatnonzero(stops > starts):
            distances[row, starts[row] : stops[row]] = np.inf
        nearest: Array = np.sqrt(distances.min(axis=1) + minor)
        return np.where(np.isinf(nearest), np.nan, nearest)

    def _cold_start(self, embeddings: StepEmbeddings) -> Array:
        """How much stranger a series' first steps look only because they have no past.

        It is measured by cutting normal data at other places. Many series need no such
        correction, since the bank then holds their own first steps.
        """
        normal, length = self.normal_, self.zone_
        if len(normal) >= _COLD_STARTS or not length:
            return np.ones(0)
        series, start = window_starts(normal, length, 1)
        kept = subsample(len(start), _COLD_STARTS)
        series, start = series[kept], start[kept]
        cuts = cut_windows(normal, series, start, length)
        window, step = _observed(cuts)
        origin = series[window], start[window] + step
        cold, warm = np.zeros((2, len(cuts), length))
        cold[window, step] = self._nearest(
            StepEmbeddings(self.encoder_, cuts).at(window, step), *origin
        )
        warm[window, step] = self._nearest(embeddings.at(*origin), *origin)
        cold, warm = np.nan_to_num(cold), np.nan_to_num(warm)
        usual = max(np.quantile(warm, 0.9), 1e-3 * cold.max())
        ratio: Array = np.maximum(np.quantile(cold, 0.9, axis=0) / (usual or 1), 1)
        return ratio


def _observed(dataset: Dataset) -> tuple[Array, Array]:
    series, time = np.nonzero(any_value(dataset.values, 2))
    return series, time


def _twins(dataset: Dataset, normal: Dataset) -> Array:
    """For each series, the normal series that equals it as far as both run, or -1."""
    rows = max(1, min(_MIN_STEPS, dataset.lengths.min(), normal.lengths.min()))

    def opening(values: Array) -> bytes:
        return np.nan_to_num(values[:rows]).astype(np.float32).tobytes()

    candidates = defaultdict(list)
    for index, values in enumerate(normal.values):
        candidates[opening(values)].append(index)
    twins = np.full(len(dataset), -1)
    for series, values in enumerate(dataset.values):
        for index in candidates[opening(values)]:
            shared = min(dataset.lengths[series], normal.lengths[index])
            if np.allclose(values[:shared], normal.values[index, :shared], 1e-6, 0, equal_nan=True):
                twins[series] = index
                break
    return twins


def _smooth(scores: Array) -> Array:
    known = np.isfinite(scores)
    sums, counts = (
        uniform_filter1d(part, _SMOOTHING, mode="constant")
        for part in (np.nan_to_num(scores), known.astype(np.float64))
    )
    smooth: Array = sums.clip(0) / np.where(known, counts, np.nan)
    return smooth
