"""From quantiles at fixed levels to those at any level, the mean and the standard deviation."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prosar_eval.tasks.arrays import Array

_INTEGRATION_POINTS = 1000
_PRIOR_ERRORS = 15  # the network's own widths count for as much as this many independent errors
_NOISE_IN_WIDTHS = 0.35  # in logarithms; as far as they vary on data whose true width is even
_GROWING_LEADS = 20  # beyond these, even a random walk's width grows under 3% a lead
_WIDENING_RANGE = (0.05, 20.0)


def normal_scores(levels: Sequence[float] | Array) -> Array:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def checked_levels(
    coverage: float, quantiles: Sequence[float] | None
) -> tuple[Array, tuple[float, ...]]:
    """The levels of the interval's two ends, and the further `quantiles` in order."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage}")
    levels = np.unique(np.array(() if quantiles is None else quantiles, dtype=float))
    if not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"quantiles must be between 0 and 1, such as 0.1; got {quantiles}")
    return np.round(0.5 + np.array([-0.5, 0.5]) * coverage, 12), tuple(levels.tolist())


@dataclass(frozen=True)
class Summary:
    """Forecast distributions. The first three are (origins, targets, leads).

    `distances` is (levels, origins, targets, leads), from the median to each wanted quantile.
    """

    median: Array
    mean: Array
    deviation: Array
    distances: Array

    @classmethod
    def normal(cls, median: Array, deviation: Array, levels: Array) -> Self:
        return cls(median, median, deviation, np.multiply.outer(normal_scores(levels), deviation))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The summaries of successive origins, as one."""
        return cls(
            median=np.concat([part.median for part in parts]),
            mean=np.concat([part.mean for part in parts]),
            deviation=np.concat([part.deviation for part in parts]),
            distances=np.concat([part.distances for part in parts], axis=1),
        )


def _interpolation(known: Sequence[float], wanted: Array) -> Array:
    """The matrix (known, wanted) that interpolates quantiles, linearly in the normal score."""
    knots, scores = normal_scores(known), normal_scores(wanted)
    left = (np.searchsorted(knots, scores) - 1).clip(0, len(knots) - 2)
    share = (scores - knots[left]) / (knots[left + 1] - knots[left])
    identity = np.eye(len(knots))
    return np.asarray(identity[:, left] * (1 - share) + identity[:, left + 1] * share, np.float32)


def summarise(quantiles: Array, levels: tuple[float, ...], wanted: Array) -> Summary:
    """Summarise `quantiles` (..., levels). The moments are integrals of the quantile function."""
    median = quantiles[..., levels.index(0.5)]
    distances = (quantiles - median[..., None]).reshape(-1, len(levels))
    grid = _interpolation(levels, (np.arange(_INTEGRATION_POINTS) + 0.5) / _INTEGRATION_POINTS)
    shift = distances @ grid.mean(axis=1)
    square = np.einsum("ij,ij->i", distances @ (grid @ grid.T / grid.shape[1]), distances)
    at_wanted = _interpolation(levels, wanted).T @ distances.T
    return Summary(
        median=median.copy(),
        mean=median + shift.reshape(median.shape),
        deviation=np.sqrt((square - shift**2).clip(0)).reshape(median.shape),
        distances=at_wanted.reshape(len(wanted), *median.shape),
    )


def smoothing(widths: Array) -> Array:
    """The factors that move `widths` (..., leads) onto their running median, unless far from it.

    Small changes from lead to lead are the network's noise. A large one is a peak or a noisy hour.
    """
    logs = np.log(widths.clip(1e-300))
    # The ends repeat, which keeps their growth. Far out there is little, and the end is mirrored.
    end = [-2, -3] if logs.shape[-1] > _GROWING_LEADS else [-1, -1]
    padded = np.concat([logs[..., [0, 0]], logs, logs[..., end]], axis=-1)
    change = logs - np.sort(sliding_window_view(padded, 5, axis=-1))[..., 2]
    return np.asarray(np.exp(-change / (1 + (change / _NOISE_IN_WIDTHS) ** 4)))


def widening(ratios: Array, coverage: float, independent: float) -> Array:
    """The factor on each target's interval that would have held `coverage` of the held-out values.

    This is split conformal calibration, shrunk towards 1 if the `independent` errors are few.
    `ratios` is (origins, targets, leads): each error over the interval's reach on its side, or NaN.
    """
    factors = np.ones(ratios.shape[1])
    for target in range(len(factors)):
        own = ratios[:, target]
        if len(known := own[np.isfinite(own)]):
            count = min(independent, len(known))
            needed = np.quantile(known, coverage).clip(*_WIDENING_RANGE)
            # Far more evidence is needed to doubt a width by a little than by a lot.
            doubt = count * (1 + 10 * np.log(needed) ** 2)
            factors[target] = needed ** (doubt / (doubt + _PRIOR_ERRORS))
    return factors
