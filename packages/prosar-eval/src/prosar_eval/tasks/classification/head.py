"""How a class probability is computed from a frozen encoder.

1. A series has a squared distance to each landmark (a training series): between their vectors, and
   by the encoder's own `distance` if it has one.
2. A Gaussian kernel turns each kind of distance into a similarity, and the kinds are averaged.
3. ``logits = kernel @ weights + bias``. The weights come from kernel ridge regression with
   temperature scaling. The bias is the log of the class weights (logit adjustment).
4. The probabilities are the softmax of the logits. They are mixed with the uniform distribution as
   far as the series is novel: far from its nearest landmark, or of an unusual length.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Literal, Self

import numpy as np
from scipy.special import softmax

from prosar_eval.data.blocks import observed_lengths
from prosar_eval.data.scaling import Scaling
from prosar_eval.tasks.arrays import (
    Array,
    chunks,
    squared_distances,
    stratified,
    subsample,
)
from prosar_eval.tasks.classification.kernel_ridge import fit_ridge, left_out_loss, prior_loss
from prosar_eval.tasks.classification.self_training import self_trained_weights
from prosar_eval.tasks.encoders import Encoder, adapt, embed_series, encoder_input

type ClassWeight = Literal["rare", "balanced"] | Array | None

DEFAULT_CLASS_WEIGHT: Final = "rare"
# Fitting is cubic in the landmarks. Beyond this many, it is linear in the series.
MAX_LANDMARKS = 1024
# In median squared distances: a wide, almost linear kernel on the vectors, and a narrow one,
# almost a nearest neighbour, on the encoder's own distance.
_WIDTHS = (4.0, 0.5)
# The weights of the second kernel beside the first that are tried, and the prior's centre.
_RATIOS = (0.003, 0.03, 0.1, 0.3, 1.0)
_USUAL_RATIO = 0.1
# The factor on the features learned from neighbours, where those mislead.
_MUTED = 0.25
# Novelty rises from 0 to 1 between these multiples of the squared distance within which 95% of
# the landmarks have another.
_NOVELTY_RANGE = (1.3, 2.5)
# The features depend on a series' length, so one this much longer or shorter cannot be compared.
_LENGTH_FACTOR = 1.5


@dataclass(frozen=True)
class Embedded:
    """Series as the encoder takes them, (series, time, inputs), and their vectors, (series, D)."""

    series: Array
    vectors: Array

    @classmethod
    def from_data(cls, encoder: Encoder, data: Any) -> Self:
        series = encoder_input(encoder, data)
        return cls(series, embed_series(encoder, series))

    @cached_property
    def lengths(self) -> Array:
        return observed_lengths(self.series)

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


@dataclass(frozen=True, kw_only=True)
class KernelHead:
    """Kernel ridge on a mix of one Gaussian kernel for each kind of distance.

    Attributes
    ----------
    scaling : of the vectors
    widths : (kinds,), the squared distance at which each kernel has fallen to 1/e
    shares : (kinds,), which sum to one
    weights : (landmarks, classes)
    bias : (classes,)
    """

    MAX_UNIFORM_SHARE = 0.99  # below 1, so that the likeliest class stays so

    landmarks: Embedded
    scaling: Scaling
    widths: Array
    shares: Array
    weights: Array
    bias: Array

    @classmethod
    def fit(
        cls,
        encoder: Encoder,
        known: Embedded,
        codes: Array,
        classes: int,
        unlabelled: Embedded,
        *,
        class_weight: ClassWeight = DEFAULT_CLASS_WEIGHT,
    ) -> Self:
        """Series that are `unlabelled` take any places that `known` leaves among the landmarks."""
        chosen = stratified(codes, MAX_LANDMARKS)
        added = unlabelled_sample(len(known), len(unlabelled))
        rows = known + unlabelled[added] if len(added) else known
        places = np.r_[chosen, len(known) : len(rows)]
        landmarks = rows if len(places) == len(rows) else rows[places]

        adapter = adapt(encoder)
        scaling = adapter.scaling(rows.vectors)
        if (learned := adapter.neighbour_features) is not None:
            scaling = _muted_if_better(scaling, learned, known.vectors[chosen], codes[chosen])
        distances = _distances(encoder, rows, landmarks, scaling)
        widths = np.array([_median(kind[places]) for kind in distances]) * _WIDTHS[: len(distances)]
        labelled = [kind[chosen, : len(chosen)] for kind in distances]
        shares = _best_shares(labelled, widths, codes[chosen])
        kernel = _kernel(distances, widths, shares)

        ridge = fit_ridge(kernel[: len(known), : len(chosen)], chosen, codes, classes)
        if len(added):
            weights = self_trained_weights(kernel, codes, ridge)
        else:
            weights = ridge.inverse_temperature * ridge.weights
        return cls(
            landmarks=landmarks,
            scaling=scaling,
            widths=widths,
            shares=shares,
            weights=weights,
            bias=np.log(_class_weights(class_weight, np.bincount(codes, minlength=classes))),
        )

    def scores(self, encoder: Encoder, unknown: Embedded) -> tuple[Array, Array]:
        """The logits (series, classes), and the squared distance to the nearest landmark."""
        scores, nearest = [], []
        for part in chunks(len(unknown), len(self.landmarks) // 4):
            distances = _distances(encoder, unknown[part], self.landmarks, self.scaling)
            scores.append(_kernel(distances, self.widths, self.shares) @ self.weights + self.bias)
            nearest.append(distances[0].min(axis=1))
        return np.concatenate(scores), np.concatenate(nearest)

    def nearest(self, unknown: Embedded) -> Array:
        """The squared distances between vectors, (series, landmarks)."""
        return _vector_distances(unknown, self.landmarks, self.scaling)

    def assess(self, encoder: Encoder, unknown: Embedded) -> tuple[Array, Array]:
        """The probabilities (series, classes), and (series,) whether each is unfamiliar."""
        logits, nearest = self.scores(encoder, unknown)
        novelty = np.interp(nearest, self.novelty_range, [0, 1])
        novelty[self._unusual_length(unknown.lengths)] = 1
        uniform_share = self.MAX_UNIFORM_SHARE * novelty[:, None]
        uniform = 1 / logits.shape[1]
        probabilities = (1 - uniform_share) * softmax(logits, axis=1) + uniform_share * uniform
        return probabilities, novelty > 0.5

    @cached_property
    def novelty_range(self) -> Array:
        """The squared distances from the nearest landmark at which novelty is 0 and 1."""
        apart = self.nearest(self.landmarks)
        others = apart > 1e-6 * self.widths[0]  # neither the landmark itself nor a copy of it
        nearest = np.where(others, apart, self.widths[0]).min(axis=1)
        limits: Array = np.quantile(nearest, 0.95) * np.array(_NOVELTY_RANGE)
        return limits

    @cached_property
    def length_range(self) -> tuple[float, float]:
        """The lengths that can be judged. Where the known ones vary, they may vary further."""
        shortest, longest = self.landmarks.lengths.min(), self.landmarks.lengths.max()
        factor = _LENGTH_FACTOR * np.sqrt(longest / max(shortest, 1))
        return shortest / factor, longest * factor

    def check_lengths(self, lengths: Array) -> None:
        """Refuse series of which most cannot be judged."""
        if (odd := self._unusual_length(lengths)).mean() > 0.5:
            usual, given = int(np.median(self.landmarks.lengths)), int(np.median(lengths[odd]))
            advice = f"cut a recording with --window {usual} or `windows`, or " * (given > usual)
            raise ValueError(
                f"the classifier learned from series of length {usual:,} and these have "
                f"{given:,} steps: {advice}resample them to that length"
            )

    def _unusual_length(self, lengths: Array) -> Array:
        odd: Array = (lengths < self.length_range[0]) | (lengths > self.length_range[1])
        return odd


def _class_weights(class_weight: ClassWeight, counts: Array) -> Array:
    """The factor on each class's probability, given how many labelled series it has."""
    if not isinstance(class_weight, str):
        return np.ones(len(counts)) if class_weight is None else class_weight
    even = counts[counts > 0].mean()
    balanced: Array = even / np.where(counts > 0, counts, even)
    return balanced if class_weight == "balanced" else balanced.clip(min=1)


def unlabelled_sample(labelled: int, unlabelled: int) -> Array:
    """The numbers of the unlabelled series that a head would use."""
    return subsample(unlabelled, max(0, MAX_LANDMARKS - labelled))


def _vector_distances(x: Embedded, landmarks: Embedded, scaling: Scaling) -> Array:
    a, b = (scaling.apply(part.vectors).astype(np.float64) for part in (x, landmarks))
    return squared_distances(a, b)


def _distances(encoder: Encoder, x: Embedded, landmarks: Embedded, scaling: Scaling) -> list[Array]:
    """Squared distances, (series, landmarks): between vectors, and the encoder's own if any."""
    kinds = [_vector_distances(x, landmarks, scaling)]
    if (distance := adapt(encoder).distance) is not None:
        kinds.append(np.square(distance(x.series, landmarks.series), dtype=np.float64))
    return kinds


def _muted_if_better(scaling: Scaling, learned: slice, vectors: Array, codes: Array) -> Scaling:
    """Mute the features `learned` from neighbours, if that lowers the leave-one-out loss."""
    muted = Scaling(scaling.mean, scaling.spread.copy())
    muted.spread[learned] /= _MUTED

    def loss(candidate: Scaling) -> float:
        z = candidate.apply(vectors)
        apart = squared_distances(z, z).astype(np.float64)
        return left_out_loss(np.exp(apart / -(_WIDTHS[0] * _median(apart))), codes)

    return muted if loss(muted) + prior_loss(_MUTED**2, 1) < loss(scaling) else scaling


def _best_shares(distances: list[Array], widths: Array, codes: Array) -> Array:
    """The mix of the kernels that has the least leave-one-out loss."""
    if len(distances) == 1:
        return np.ones(1)

    def shares(ratio: float) -> Array:
        return np.array([1 / (1 + ratio), ratio / (1 + ratio)])

    def loss(ratio: float) -> float:
        kernel = _kernel(distances, widths, shares(ratio))
        return left_out_loss(kernel, codes) + prior_loss(ratio, _USUAL_RATIO)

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
