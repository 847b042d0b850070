"""Quantiles around a forecast: a scale for each error, times the quantiles of held-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.members import Members, Proposals
from prosar_eval.tasks.forecasting.stacking import lead_bands, trial_leads

_ROUNDS, _EXCEEDING = 25, 0.12
_ORDINARY_SURPRISE = 3.0
_PRIOR_ERRORS, _OUTLYING = 2.0, 4.0
_SMALL_SAMPLE = 2.5
_MOST_DISAGREEMENT = 1.0


def checked_levels(
    coverage: float, quantiles: Sequence[float] | None
) -> tuple[Array, tuple[float, ...]]:
    """The levels of the interval's two ends, and the `quantiles` in rising order."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage}")
    levels = np.unique(np.array(() if quantiles is None else quantiles, dtype=float))
    if not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"quantiles must be between 0 and 1, such as 0.1; got {quantiles}")
    return np.round(0.5 + np.array([-0.5, 0.5]) * coverage, 12), tuple(levels.tolist())


@dataclass(frozen=True)
class Uncertainty:
    """What hints at the size of the errors from some origins.

    Attributes
    ----------
    hints : (2, hints, origins, channels, horizon), below and above the forecast: the network's
        width, the usual change at that time of day and lately, and the members' disagreement
    surprise, recent : (origins, channels, 1), see `Profiles`
    blind : likewise, the variance that builds up over missing rows before the origin
    """

    hints: Array
    surprise: Array
    recent: Array
    blind: Array

    @classmethod
    def of(cls, members: Members, proposals: Proposals, forecast: Array) -> Self:
        profiles, panel, shape = members.profiles, members.panel, forecast.shape
        places, leads = members.places(proposals.origins), np.arange(shape[2])
        unit, surprise, recent = (
            part.take(places).reshape(*shape[:2], 1)
            for part in (profiles.unit, profiles.surprise, profiles.recent)
        )
        hints = np.empty((2, 4, *shape), dtype=np.float32)
        hints[:, 0] = hints[:, 1] = profiles.spread(places, shape[2]).reshape(shape)
        if proposals.widths is not None:
            reached = proposals.widths.shape[3]
            hints[:, 0] *= (proposals.widths.mean(axis=3) / hints[0, 0, ..., :reached].mean(2))[
                ..., None
            ]
            hints[:, 0, ..., :reached] = proposals.widths
        hints[:, 2] = unit * np.sqrt(1 + leads // profiles.period)
        hints[:, 3] = 0.01 * unit + np.abs(forecast - proposals.effects - proposals.linear)
        rows = panel.rows(proposals.origins)
        gap = (rows - panel.latest(~np.isnan(panel.values))[:, rows]).T[..., None]
        return cls(hints, surprise, recent, np.minimum(unit**2 * gap / profiles.period, 1))

    def widen(self, scale: Array) -> Array:
        """Allow for what held-out rows seldom show: a shock, or a gap, just before the origin."""
        shocked = np.minimum(scale * (self.surprise / _ORDINARY_SURPRISE), scale + self.recent)
        widened: Array = np.sqrt(np.maximum(scale, shocked) ** 2 + self.blind)
        return widened


@dataclass(frozen=True)
class Calibration:
    """`weights` (hints, channels, horizon) make a scale of the hints, and `multiples`
    (levels, channels) of that scale reach the quantiles at the rising `levels`."""

    weights: Array
    levels: Array
    multiples: Array

    @classmethod
    def fit(cls, uncertainty: Uncertainty, errors: Array, levels: Array, rows: int) -> Self:
        """`errors` (origins, channels, horizon) are truth less forecast over `rows` held-out rows,
        NaN if unknown."""
        weights = _fit_scale(uncertainty.hints, errors)
        below, above = cls(weights, levels, levels)._scales(uncertainty)
        ratios = errors / np.where(errors < 0, below, above)
        independent = max(1.0, rows / np.sqrt(errors.shape[2]))
        # With few errors in a tail, the logistic distribution of the same mean size stands in.
        tail = independent * np.minimum(levels, 1 - levels)
        share = tail / (tail + _PRIOR_ERRORS)
        smooth = np.log(levels / (1 - levels)) / np.log(4)
        multiples = np.tile(smooth[:, None], errors.shape[1])
        for channel, own in enumerate(ratios.swapaxes(0, 1)):
            if len(own := own[~np.isnan(own)]):
                signed, either = (np.quantile(x, levels) for x in (own, np.append(own, -own)))
                size = np.abs(own).clip(max=_OUTLYING).mean()
                # A lean to one side is believed only of many errors.
                seen = either + share**8 * (signed - either)
                multiples[:, channel] = share * seen + (1 - share) * smooth * size
        side = np.sign(levels - 0.5)[:, None]
        multiples = side * (side * multiples).clip(0) * (1 + _SMALL_SAMPLE / independent)
        return cls(weights, levels, np.maximum.accumulate(multiples))

    def __call__(self, uncertainty: Uncertainty, forecast: Array) -> Array:
        """The quantiles, (levels, origins, channels, horizon). The median is the forecast."""
        scales = self._scales(uncertainty)[(self.levels > 0.5).astype(int)]
        quantiles: Array = forecast + scales * self.multiples[:, None, :, None]
        return quantiles

    def _scales(self, uncertainty: Uncertainty) -> Array:
        return uncertainty.widen(np.einsum("shocl,hcl->socl", uncertainty.hints, self.weights))


def _fit_scale(hints: Array, errors: Array) -> Array:
    """Positive weights under which the hints add up to a size that one error in ten exceeds.

    A few multiplicative steps on a smoothed count leave every hint some weight. Leads without
    errors keep the weights of the last that had some.
    """
    leads, bands = trial_leads(errors.shape[2]) - 1, lead_bands(errors.shape[2]).astype(np.float32)
    errors, shares = errors[..., leads], bands[leads]
    hints = np.where(errors < 0, hints[0][..., leads], hints[1][..., leads]) * ~np.isnan(errors)
    sizes = np.abs(np.nan_to_num(errors))
    weights = np.full((len(hints), errors.shape[1], bands.shape[1]), 0.25, dtype=np.float32)
    for _ in range(_ROUNDS):
        inverse = 1 / (np.einsum("hocl,hcl->ocl", hints, weights @ shares.T) + 1e-12)
        beyond = (sizes * inverse).clip(max=100) ** 4
        wanted, given = (
            np.einsum("hocl,ocl->hcl", hints, inverse * part) @ shares
            for part in (beyond / (1 + beyond), np.float32(_EXCEEDING))
        )
        weights *= np.sqrt((wanted + 1e-6) / (given + 1e-6)).clip(0.5, 2)
        # Where members have always agreed, a small difference must not pass for a large hint.
        weights[-1] = weights[-1].clip(max=_MOST_DISAGREEMENT)
    for band in range(1, bands.shape[1]):
        weights[..., band] = np.where(
            given[..., band] > 0, weights[..., band], weights[..., band - 1]
        )
    spread: Array = weights @ bands.T
    return spread
