"""The classifier's kernels: similarities of series to landmarks, through a frozen encoder."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from prosar_eval.tasks.arrays import Array, Scaling, chunks, squared_distances, stratified
from prosar_eval.tasks.classification.kernel_ridge import fit_weights
from prosar_eval.tasks.encoders import Encoder, embed_series, encoder_input

MAX_LANDMARKS = 1024


@dataclass(frozen=True)
class Embedded:
    """Series as the encoder takes them, (series, time, inputs), and their vectors, (series, D)."""

    series: Array
    vectors: Array

    @classmethod
    def of(cls, encoder: Encoder, data: Any) -> Self:
        series = encoder_input(encoder, data)
        return cls(series, embed_series(encoder, series))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.series[rows], self.vectors[rows])


@dataclass(frozen=True)
class KernelHead:
    """Kernel ridge on the mean of one Gaussian kernel for each kind of distance.

    Attributes
    ----------
    scaling : of the vectors
    widths : (kinds,), the typical squared distance between landmarks
    weights : (landmarks, classes)
    """

    landmarks: Embedded
    scaling: Scaling
    widths: Array
    weights: Array

    @classmethod
    def fit(cls, encoder: Encoder, known: Embedded, codes: Array, classes: int) -> Self:
        chosen = stratified(codes, MAX_LANDMARKS)
        landmarks, scaling = known[chosen], Scaling.of(known.vectors)
        distances = _distances(encoder, known, landmarks, scaling)
        widths = np.array([_width(kind[chosen]) for kind in distances])
        weights = fit_weights(_kernel(distances, widths), chosen, codes, classes)
        return cls(landmarks, scaling, widths, weights)

    def probabilities(self, encoder: Encoder, unknown: Embedded) -> Array:
        """(series, classes)."""
        scores = []
        for part in chunks(len(unknown), len(self.landmarks) // 4):
            distances = _distances(encoder, unknown[part], self.landmarks, self.scaling)
            scores.append(_kernel(distances, self.widths) @ self.weights)
        probabilities: Array = softmax(np.concatenate(scores), axis=1)
        return probabilities


def _distances(encoder: Encoder, x: Embedded, landmarks: Embedded, scaling: Scaling) -> list[Array]:
    """Squared distances, (series, landmarks): between vectors, and the encoder's own if any."""
    a, b = (scaling.apply(part.vectors).astype(np.float64) for part in (x, landmarks))
    kinds = [squared_distances(a, b)]
    if hasattr(encoder, "distance"):
        kinds.append(np.square(encoder.distance(x.series, landmarks.series), dtype=np.float64))
    return kinds


def _width(distances: Array) -> float:
    apart = distances[np.triu_indices(len(distances), 1)]
    apart = apart[apart > 0]
    return float(np.median(apart)) if len(apart) else 1.0


def _kernel(distances: list[Array], widths: Array) -> Array:
    kernel = np.zeros(distances[0].shape)
    for kind, width in zip(distances, widths, strict=True):
        kernel += np.exp(kind / -width)
    return kernel / len(widths)
