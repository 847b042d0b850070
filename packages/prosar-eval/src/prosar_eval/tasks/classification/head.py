"""The classifier's kernels: similarities of series to landmarks, through a frozen encoder."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import (
    Array,
    Scaling,
    chunks,
    squared_distances,
    stratified,
    subsample,
)
from prosar_eval.tasks.classification.kernel_ridge import fit_ridge, left_out_loss, surprise
from prosar_eval.tasks.classification.self_training import self_trained_weights
from prosar_eval.tasks.encoders import Encoder, embed_series, encoder_input, vector_scaling

MAX_LANDMARKS = 1024
_WIDTHS = (4.0, 0.5)  # in medians, for vectors and for the encoder's own distance
# The weight of the second kernel beside the first.
_RATIOS, _USUAL_RATIO = (0.003, 0.03, 0.1, 0.3, 1.0), 0.1
_MUTED = 0.25
# Squared distances to the nearest landmark, in units of those between landmarks, at which a
# series begins to be unfamiliar and at which its probabilities are all but even.
_DOUBTFUL, _UNFAMILIAR = 1.3, 2.5
_LENGTH_FACTOR = 1.5


@dataclass(frozen=True)
class Embedded:
    """Series as the encoder takes them, (series, time, inputs), and their vectors, (series, D)."""

    series: Array
    vectors: Array

    @classmethod
    def of(cls, encoder: Encoder, data: Any) -> Self:
        series = encoder_input(encoder, data)
        return cls(series, embed_series(encoder, series))

    @cached_property
    def lengths(self) -> Array:
        return Dataset(self.series).lengths

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.series[rows], self.vectors[rows])

    def __add__(self, other: Self) -> Self:
        steps = max(self.series.shape[1], other.series.shape[1])
        series = [
            np.pad(x, [(0, 0), (0, steps - x.shape[1]), (0, 0)], constant_values=np.nan)
            for x in (self.series, other.series)
        ]
        return type(self)(np.concatenate(series), np.concatenate([self.vectors, other.vectors]))


@dataclass(frozen=True)
class KernelHead:
    """Kernel ridge on a mix of one Gaussian kernel for each kind of distance.

    Attributes
    ----------
    scaling : of the vectors
    widths : (kinds,), the squared distance at which each kernel has fallen to 1/e
    shares : (kinds,), which sum to one
    weights : (landmarks, classes)
    """

    MOST_DOUBT = 0.99  # below 1, so that the likeliest class stays so

    landmarks: Embedded
    scaling: Scaling
    widths: Array
    shares: Array
    weights: Array

    @classmethod
    def fit(
        cls, encoder: Encoder, known: Embedded, codes: Array, classes: int, unlabelled: Embedded
    ) -> Self:
        """Series that are `unlabelled` take any places that `known` leaves among the landmarks."""
        chosen = stratified(codes, MAX_LANDMARKS)
        helpers = helpful(len(known), len(unlabelled))
        rows = known + unlabelled[helpers] if len(helpers) else known
        places = np.r_[chosen, len(known) : len(rows)]
        landmarks = rows if len(places) == len(rows) else rows[places]
        scaling = vector_scaling(encoder, rows.vectors)
        if (learned := getattr(encoder, "neighbour_features_", None)) is not None:
            scaling = _heeding_labels(scaling, learned, known.vectors[chosen], codes[chosen])
        distances = _distances(encoder, rows, landmarks, scaling)
        widths = np.array([_median(kind[places]) for kind in distances]) * _WIDTHS[: len(distances)]
        labelled = [kind[chosen, : len(chosen)] for kind in distances]
        shares = _best_shares(labelled, widths, codes[chosen])
        kernel = _kernel(distances, widths, shares)
        fit = fit_ridge(kernel[: len(known), : len(chosen)], chosen, codes, classes)
        weights = (
            self_trained_weights(kernel, codes, fit)
            if len(helpers)
            else fit.sharpness * fit.weights
        )
        return cls(landmarks, scaling, widths, shares, weights)

    def scores(self, encoder: Encoder, unknown: Embedded) -> tuple[Array, Array]:
        """The log-odds (series, classes), and the squared distance to the nearest landmark."""
        scores, nearest = [], []
        for part in chunks(len(unknown), len(self.landmarks) // 4):
            distances = _distances(encoder, unknown[part], self.landmarks, self.scaling)
            scores.append(_kernel(distances, self.widths, self.shares) @ self.weights)
            nearest.append(distances[0].min(axis=1))
        return np.concatenate(scores), np.concatenate(nearest)

    def nearest(self, unknown: Embedded) -> Array:
        """The squared distances between vectors, (series, landmarks)."""
        return _distances(None, unknown, self.landmarks, self.scaling)[0]

    def assess(self, encoder: Encoder, unknown: Embedded) -> tuple[Array, Array]:
        """The probabilities (series, classes), and (series,) whether each is unfamiliar."""
        scores, nearest = self.scores(encoder, unknown)
        doubt = np.interp(nearest, self.doubt_range, [0, 1])
        doubt[self._odd(unknown.lengths)] = 1
        even = self.MOST_DOUBT * doubt[:, None]
        return (1 - even) * softmax(scores, axis=1) + even / scores.shape[1], doubt > 0.5

    @cached_property
    def doubt_range(self) -> Array:
        """The squared distances from the nearest landmark between which doubt grows from 0 to 1."""
        apart = self.nearest(self.landmarks)
        nearest = np.where(apart > 1e-6 * self.widths[0], apart, self.widths[0]).min(axis=1)
        limits: Array = np.quantile(nearest, 0.95) * np.array([_DOUBTFUL, _UNFAMILIAR])
        return limits

    @cached_property
    def length_range(self) -> tuple[float, float]:
        """The lengths that can be judged. Where the known ones vary, they may vary further."""
        shortest, longest = self.landmarks.lengths.min(), self.landmarks.lengths.max()
        factor = _LENGTH_FACTOR * np.sqrt(longest / max(shortest, 1))
        return shortest / factor, longest * factor

    def check_lengths(self, lengths: Array) -> None:
        """Refuse series of which most cannot be judged."""
        if (odd := self._odd(lengths)).mean() > 0.5:
            usual, given = int(np.median(self.landmarks.lengths)), int(np.median(lengths[odd]))
            advice = f"cut a recording with --window {usual} or `windows`, or " * (given > usual)
            raise ValueError(
                f"the classifier learned from series of length {usual:,} and these have "
                f"{given:,} steps: {advice}resample them to that length"
            )

    def _odd(self, lengths: Array) -> Array:
        odd: Array = (lengths < self.length_range[0]) | (lengths > self.length_range[1])
        return odd


def helpful(labelled: int, unlabelled: int) -> Array:
    """The numbers of the unlabelled series that a head would use."""
    return subsample(unlabelled, max(0, MAX_LANDMARKS - labelled))


def _distances(encoder: Any, x: Embedded, landmarks: Embedded, scaling: Scaling) -> list[Array]:
    """Squared distances, (series, landmarks): between vectors, and the encoder's own if any."""
    a, b = (scaling.apply(part.vectors).astype(np.float64) for part in (x, landmarks))
    kinds = [squared_distances(a, b)]
    if hasattr(encoder, "distance"):
        kinds.append(np.square(encoder.distance(x.series, landmarks.series), dtype=np.float64))
    return kinds


def _heeding_labels(scaling: Scaling, learned: slice, vectors: Array, codes: Array) -> Scaling:
    """Mute the features `learned` from neighbours, if the labels say that those differ in kind."""
    muted = Scaling(scaling.mean, scaling.spread.copy())
    muted.spread[learned] /= _MUTED

    def loss(candidate: Scaling) -> float:
        z = candidate.apply(vectors)
        apart = squared_distances(z, z).astype(np.float64)
        return left_out_loss(np.exp(apart / -(_WIDTHS[0] * _median(apart))), codes)

    return muted if loss(muted) + surprise(_MUTED**2, 1) < loss(scaling) else scaling


def _best_shares(distances: list[Array], widths: Array, codes: Array) -> Array:
    """Let the labels say how much the encoder's own distance counts beside the vectors."""
    if len(distances) == 1:
        return np.ones(1)

    def shares(ratio: float) -> Array:
        return np.array([1 / (1 + ratio), ratio / (1 + ratio)])

    def loss(ratio: float) -> float:
        kernel = _kernel(distances, widths, shares(ratio))
        return left_out_loss(kernel, codes) + surprise(ratio, _USUAL_RATIO)

    return shares(min(_RATIOS, key=loss))


def _median(distances: Array) -> float:
    apart = distances[np.triu_indices(len(distances), 1)]
    apart = apart[apart > 0]
    return float(np.median(apart)) if len(apart) else 1.0


def _kernel(distances: list[Array], widths: Array, shares: Array) -> Array:
    kernel = np.zeros(distances[0].shape)
    for kind, width, share in zip(distances, widths, shares, strict=True):
        kernel += share * np.exp(kind / -width)
    return kernel
