"""Anomaly scores: how far each step's embedding is from the nearest normal ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.arrays import Array, Scaling, chunks, squared_distances, subsample
from prosar_eval.tasks.encoders import (
    CONTEXT,
    Encoder,
    StepEmbeddings,
    encoder_channels,
    fitted_encoder,
    like_fitted,
)

_BANK_STEPS = 8192
_MIN_STEPS = 20
_SMOOTHING = 9
_DIRECTIONS = 64
_WHITENING_FLOOR = 0.01


class AnomalyDetector(BaseEstimator):  # type: ignore[misc]
    """Score each time step by the distance from its causal embedding to a bank of normal ones.

    Parameters
    ----------
    model : an encoder. Of an unfitted one, `fit` pretrains a copy.
    """

    def __init__(self, model: Encoder) -> None:
        self.model = model

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.model)

    def fit(self, normal: Any) -> Self:
        """Remember up to 8192 steps of `normal`, which may itself hold a few anomalies."""
        dataset = read(normal)
        self.model_ = fitted_encoder(self.model, dataset)
        self.normal_ = dataset = encoder_channels(self.model_, dataset)
        series, time = _observed(dataset)
        if len(time) < _MIN_STEPS:
            raise ValueError(
                f"the normal data has {len(time)} observed steps: give at least {_MIN_STEPS}"
            )
        # First steps lack a past, so they look like nothing else and must all be in the bank.
        first = np.flatnonzero(time < CONTEXT)
        first = first[subsample(len(first), _BANK_STEPS // 8)]
        kept = np.union1d(first, subsample(len(time), _BANK_STEPS - len(first)))
        kept = kept if len(time) > _BANK_STEPS else np.arange(len(time))
        self.series_, self.time_ = series[kept], time[kept]
        bank = StepEmbeddings(self.model_, dataset).at(self.series_, self.time_)
        self.scaling_ = Scaling.of(bank)
        scaled = self.scaling_.apply(bank).astype(np.float64)
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(bank))
        # Partial whitening: rare directions count, without noise in unused ones taking over.
        self.whitening_ = axes / np.sqrt(variances.clip(0) + _WHITENING_FLOOR)
        self.bank_ = (scaled @ self.whitening_).astype(np.float32)
        return self

    def score(self, data: Any) -> Array:
        """(series, time): higher is stranger, and NaN where nothing was observed."""
        check_is_fitted(self)
        dataset = like_fitted(data, self.normal_.columns)
        embeddings = StepEmbeddings(self.model_, dataset)
        series, time = _observed(dataset)
        scores = np.full(dataset.values.shape[:2], np.nan)
        for part in chunks(len(time), len(self.bank_) // 4):
            scaled = self.scaling_.apply(embeddings.at(series[part], time[part]))
            distances = squared_distances(scaled @ self.whitening_.astype(np.float32), self.bank_)
            scores[series[part], time[part]] = np.sqrt(distances.min(axis=1))
        return scores


def _observed(dataset: Dataset) -> tuple[Array, Array]:
    series, time = np.nonzero(np.isfinite(dataset.values).any(axis=2))
    return series, time


@dataclass(frozen=True)
class Interval:
    """Rows `start:stop` of a series, whose highest `score` is at row `peak`."""

    series: int
    start: int
    stop: int
    peak: int
    score: float


def top_intervals(scores: Array, *, top: int = 5) -> list[Interval]:
    """The `top` highest peaks of (series, time) scores, highest first.

    An interval spans the steps around its peak that stay above halfway from the median score to
    the peak. Its flanks, out to where scores return to the median or at most 200 steps, cannot
    give another interval, so that one event is reported once.
    """
    if top < 1:
        raise ValueError(f"top must be at least 1, got {top}")
    remaining = np.atleast_2d(np.array(scores, dtype=np.float64))
    if not np.isfinite(remaining).any():
        return []
    usual = np.nanmedian(remaining)
    remaining[np.isnan(remaining)] = -np.inf
    found: list[Interval] = []
    while len(found) < top:
        series, peak = map(int, np.unravel_index(remaining.argmax(), remaining.shape))
        line, height = remaining[series], float(remaining[series, peak])
        if height <= usual:
            break
        start, stop = _run(line > (usual + height) / 2, peak)
        found.append(Interval(series, start, stop, peak, height))
        left, right = _run(line > usual, peak)
        line[max(left, start - CONTEXT) : min(right, stop + CONTEXT)] = -np.inf
    return found


def _run(above: Array, inside: int) -> tuple[int, int]:
    """The bounds of the run of True that holds position `inside`."""
    breaks = np.concatenate([[-1], np.flatnonzero(~above), [len(above)]])
    after = np.searchsorted(breaks, inside)
    return int(breaks[after - 1]) + 1, int(breaks[after])


def anomaly_metrics(scores: Array, labels: Any) -> dict[str, float]:
    """ "roc_auc" and "average_precision" over steps: no threshold and no point adjustment.

    `labels` has the shape of `scores`, with 0 for normal steps. NaN in either leaves a step out.
    """
    try:
        truth = np.atleast_2d(np.asarray(labels, dtype=np.float64))
    except ValueError as error:
        raise ValueError("anomaly labels must be numbers: 0 for normal, 1 for anomalous") from error
    scores = np.atleast_2d(scores)
    if truth.shape != scores.shape:
        raise ValueError(f"expected labels of the scores' shape {scores.shape}, got {truth.shape}")
    known = np.isfinite(scores) & np.isfinite(truth)
    anomalous = truth[known] != 0
    if anomalous.all() or not anomalous.any():
        raise ValueError("the labels must mark both normal (0) and anomalous (1) steps")
    return {
        "roc_auc": float(roc_auc_score(anomalous, scores[known])),
        "average_precision": float(average_precision_score(anomalous, scores[known])),
    }
