"""The members' forecasts from some origins, and their weighted mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.distributions import Summary
from prosar_eval.tasks.forecasting.panel import Origins

# A gap between members is out of the ordinary at twice the size of all but the largest few.
_USUAL_GAP_LEVEL = 0.98
_GAP_MARGIN = 2.0
_LEAST_GAP_LIMIT = 2.0  # in naive errors; smaller gaps are never out of the ordinary


@dataclass(frozen=True)
class Proposals:
    """Forecasts on the standardised scale. The networks come first, and then any regressions.

    Attributes
    ----------
    medians, means : one (origins, targets, leads) for each member; the last reaches the horizon,
        and continues any that ends sooner
    distributions : those of the networks, from which the quantiles come
    naive_error : seasonal naive's usual error, at the leads that the networks reach
    """

    origins: Origins
    medians: list[Array]
    means: list[Array]
    distributions: list[Summary]
    naive_error: Array

    def gap_limit(self, truth: Array) -> Array:
        """For each target, the most that the last member differs from the first on ordinary rows.

        It is in naive errors. Only cells with a held-out `truth` count, as only those set weights.
        """
        gaps = np.abs(self._gap(self.means[-1])) / self.naive_error
        gaps[np.isnan(gaps + truth[..., : gaps.shape[2]])] = 0
        usual = np.quantile(gaps, _USUAL_GAP_LEVEL, axis=(0, 2))
        return np.asarray(np.maximum(_GAP_MARGIN * usual, _LEAST_GAP_LIMIT), dtype=np.float32)

    def within(self, gap_limit: Array) -> Self:
        """Move each regression onto the network where the two differ by more than `gap_limit`.

        Weights from ordinary rows do not hold at a rare peak or after a level shift, which only
        the network knows of. The move is gradual, as with a redescending weight.
        """
        networks, regressions = len(self.distributions), []
        for regression in self.means[networks:]:
            gap, moved = self._gap(regression), regression.copy()
            ratio = np.minimum(np.abs(gap) / (gap_limit[:, None] * self.naive_error), 1e3)
            moved[..., : gap.shape[2]] -= gap - gap / (1 + np.square(np.square(ratio)))
            regressions.append(moved)
        # A regression forecasts the mean. Its median lies as far from that as the network's does.
        medians, skew = [mean.copy() for mean in regressions], self.medians[0] - self.means[0]
        for median in medians:
            median[..., : skew.shape[2]] += skew
        means = [*self.means[:networks], *regressions]
        return replace(self, medians=[*self.medians[:networks], *medians], means=means)

    def _gap(self, forecast: Array) -> Array:
        network = self.means[0]
        return np.asarray(forecast[..., : network.shape[2]] - network)


def weighted_mean(forecasts: list[Array], weights: Array) -> Array:
    """Average the `medians` or the `means` of `Proposals`: (origins, targets, horizon)."""
    last = forecasts[-1]
    total = last.copy()
    for values, weight in zip(forecasts[:-1], weights, strict=False):
        steps = values.shape[2]
        total[..., :steps] += (values - last[..., :steps]) * weight[:, :steps]
    return total
