"""From the scores of normal rows that were held back to the threshold for a false-alarm rate."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from prosar_eval.tasks.anomalies.filters import moving_least
from prosar_eval.tasks.anomalies.normal import usual_range
from prosar_eval.tasks.arrays import Array

FALSE_ALARMS = 0.01
_SHARES = np.geomspace(0.5, 1e-5, 100)
_TAIL = 0.2
_FAULT, _FAULT_REACH = 5.0, 257
_ROWS_A_LOOK = 30  # neighbouring scores are alike, so a stretch is worth one look
_MARGIN, _FEW_LOOKS = 1.0, 25


@dataclass(frozen=True)
class ScoreTail:
    """The scores that `_SHARES` of the normal rows exceed, and the number of those rows."""

    levels: Array
    excess: Array
    rows: Array

    @classmethod
    def of(cls, scores: Array, folds: Array) -> Self:
        median, span = usual_range(scores, folds)
        # A plain fault among the normal rows is left out, with the scores that it raises nearby.
        ceiling = median + _FAULT * np.maximum(span, 0.5)
        clear = ~(moving_least(-scores, _FAULT_REACH) < -ceiling)
        kept = scores[np.isfinite(scores) & (clear if clear.mean() > 0.3 else scores <= ceiling)]
        start = np.quantile(kept, 1 - _TAIL)
        excess = max(np.mean(kept[kept >= start] - start), 0.05)
        return cls(np.quantile(kept, 1 - _SHARES), np.array(excess), np.array(len(kept)))

    @staticmethod
    def check(false_alarms: float) -> None:
        if not (isinstance(false_alarms, Real) and 0 < false_alarms <= 0.5):
            raise ValueError(
                f"false alarms are a share above 0 and up to 0.5, such as 0.01: got {false_alarms}"
            )

    def threshold(self, false_alarms: float) -> float:
        """The normal rows' own quantile while they are enough, and an exponential tail beyond.

        A margin of about a standard error allows for how few they are.
        """
        self.check(false_alarms)
        looks = max(float(self.rows) / _ROWS_A_LOOK, 1)
        share = max(false_alarms, min(_TAIL, 2 / looks), _SHARES[-1])
        known = np.interp(-np.log(share), -np.log(_SHARES), self.levels)
        beyond = np.log(share / false_alarms)
        doubt = (
            _MARGIN * min(1, _FEW_LOOKS / looks) ** 0.5 * np.sqrt((1 + beyond**2) / (share * looks))
        )
        return float(known + self.excess * (beyond + doubt))
