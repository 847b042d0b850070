"""From the cross-validated scores of the normal rows to the threshold for a false-alarm rate."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from prosar_eval.tasks.anomalies.calibration import usual_range
from prosar_eval.tasks.anomalies.filters import median, moving_max, moving_median
from prosar_eval.tasks.arrays import Array

FALSE_ALARMS = 0.01
_SHARES = np.geomspace(0.5, 1e-5, 100)
_TAIL = 0.2  # the share of scores to which the exponential tail is fitted
_PLAIN_FAULT = 2.5  # local evidence of one channel; real healthy rows come near it
_LASTING_FAULT = 2.5  # usual ranges above the median, for the moving median of the scores
_FAULT_WIDTH = 65  # of that median, and the steps around a fault whose scores it raises
_LEAST_EXCESS = 0.05  # so that the threshold lies above the scores of noiseless data
_FEW_SAMPLES = 25  # with more, the exponential tail is cautious enough by itself
_ROWS_A_SAMPLE = 30  # scores are autocorrelated, so this many count as one independent sample


@dataclass(frozen=True)
class ScoreTail:
    """The upper tail of the normal rows' scores.

    Attributes
    ----------
    levels : the scores that `_SHARES` of the rows exceed
    excess : the mean excess over the start of the tail, which is the scale of an exponential one
    rows : the number of rows on which a series was calibrated
    """

    levels: Array
    excess: Array
    rows: Array

    @classmethod
    def fit(cls, scores: Array, local: Array, folds: Array) -> Self:
        """Describe `scores` (series, time), but for any plain or lasting faults among them."""
        middle, span = usual_range(scores[..., None], folds)
        lasting = moving_median(scores[..., None], _FAULT_WIDTH)[..., 0] - middle
        faults = (local.max(axis=2) > _PLAIN_FAULT**2) | (lasting > _LASTING_FAULT * span)
        observed = np.isfinite(scores)
        apart = observed & ~moving_max(faults, _FAULT_WIDTH)
        kept = scores[apart if apart.sum() > observed.sum() / 4 else observed]  # or all is a fault
        start = np.quantile(kept, 1 - _TAIL)
        excess = max(np.mean(kept[kept >= start] - start), _LEAST_EXCESS)
        return cls(np.quantile(kept, 1 - _SHARES), np.array(excess), median(observed.sum(axis=1)))

    def level(self, share: float) -> float:
        """The score that this share of the normal rows exceed."""
        return float(np.interp(-np.log(share), -np.log(_SHARES), self.levels))

    @staticmethod
    def check(false_alarms: float) -> None:
        if not (isinstance(false_alarms, Real) and 0 < false_alarms <= 0.5):
            raise ValueError(
                f"false alarms are a share above 0 and up to 0.5, such as 0.01: got {false_alarms}"
            )

    def threshold(self, false_alarms: float) -> float:
        """The normal rows' own quantile while two samples exceed it, and the exponential beyond.

        One standard error is added while they are few.
        """
        self.check(false_alarms)
        samples = max(float(self.rows) / _ROWS_A_SAMPLE, 1)
        share = max(false_alarms, min(_TAIL, 2 / samples), _SHARES[-1])
        beyond = np.log(share / false_alarms)
        error = np.sqrt((1 + beyond**2) / (share * samples) * min(1, _FEW_SAMPLES / samples))
        return float(self.level(share) + self.excess * (beyond + error))
