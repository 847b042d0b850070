"""What the other channels imply for each one, under a multivariate Gaussian."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.anomalies.filters import quantiles
from prosar_eval.tasks.anomalies.normal import FOLDS
from prosar_eval.tasks.arrays import Array, any_value

_MOST_CHANNELS = 512  # the cost grows with their square
_CLIP = 5.0  # in spreads: bounds what a fault among the normal rows adds to a covariance
_RIDGE = 0.1  # of a variance, when there are as many rows as channels
_LEAST_RIDGE = 1e-4  # so that duplicate channels leave the covariance invertible
_LEAST_VARIANCE = 0.1  # so that a constant channel does too


@dataclass(frozen=True)
class JointGaussian:
    """The channels' mean and inverse covariance without each fold in turn, and with them all."""

    mean: Array
    precision: Array
    spread: Array

    @classmethod
    def fit(cls, x: Array, folds: Array) -> Self:
        """With one channel or too many, the arrays are empty."""
        channels = x.shape[2] if 1 < x.shape[2] <= _MOST_CHANNELS else 0
        low, middle, high = quantiles(x.reshape(-1, x.shape[2])[:, :channels], [0.02, 0.5, 0.98])
        spread = np.fmax((high - low) / 4, 1)
        means, precisions = [], []
        for fold in range(FOLDS + 1):
            rows = x[(folds != fold) & any_value(x, 2), :channels]
            rows = np.nan_to_num((rows - middle) / spread).clip(-_CLIP, _CLIP).astype(np.float64)
            mean = rows.mean(axis=0)
            covariance = (rows - mean).T @ (rows - mean) / len(rows)
            variances = np.fmax(covariance.diagonal(), _LEAST_VARIANCE)
            ridge = (_LEAST_RIDGE + _RIDGE * channels / len(rows)) * variances
            means.append(middle + mean * spread)
            precisions.append(np.linalg.inv(covariance + np.diag(ridge)))
        return cls(np.array(means, np.float32), np.array(precisions, np.float32), spread)

    def residuals(self, x: Array, folds: Array) -> Array:
        """Each channel less its regression on the others, in standard errors of prediction.

        That error grows where the others are missing.
        """
        residuals = np.empty_like(x)
        for fold in np.unique(folds):
            rows, precision = folds == fold, self.precision[fold]
            values = (x[rows] - self.mean[fold]) / self.spread
            missing = np.isnan(values)
            values[missing] = 0
            own = values @ precision / np.sqrt(precision.diagonal())
            unknown = missing.astype(x.dtype) @ precision**2 / precision.diagonal()
            residuals[rows] = np.where(missing, np.nan, own / np.sqrt(1 + unknown))
        return residuals
