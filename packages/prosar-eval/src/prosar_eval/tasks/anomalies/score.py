"""How measures become a score and an alarm.

1. Each channel has measures of five kinds (`measures.py`), each at a few window widths.
2. A measure is calibrated on the same series and channel of the normal rows (`calibration.py`):
   its excess is 0 at their median and 1 at their 99th percentile.
3. A kind's evidence is the root mean square of its excesses. The score is the Euclidean norm of
   the weighted evidence, over kinds and channels.
4. A step raises an alarm if its score exceeds the threshold (`threshold.py`), unless that is only
   because wide windows reach a clear event nearby.
5. For ranking, a score then gains what the scores around it exceed the normal median by, so that
   weak evidence adds up along a stretch.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy

from prosar_eval.tasks.anomalies import measures
from prosar_eval.tasks.anomalies.filters import moving_max, moving_mean
from prosar_eval.tasks.anomalies.joint import JointGaussian
from prosar_eval.tasks.anomalies.measures import Measure
from prosar_eval.tasks.arrays import Array

# Shapes count most: only they know that a large move, such as a valve's, is a usual one.
# Levels count least: those of real machines shift a little without any fault.
_WEIGHTS = {"shape": 1.0, "outlier": 0.5, "quiet": 0.5, "level": 0.35, "joint": 0.3}
_LOGARITHMIC_ABOVE = 6.0  # so that a huge excess in one measure does not drown the others
_CLEAR_EVENT = 1.25  # local evidence that a normal channel hardly ever reaches
_LOCAL_SHARE = 0.9  # of the threshold: local scores are lower than scores, on normal rows too
_LULL = 16  # steps between two parts of one event
_WIDEST_WINDOW = 256
_STRETCH = 129  # with three times as many steps, short events rank below long ordinary stretches
_STRETCH_WEIGHT = 2.0  # more ranks long events better, and spikes worse

Calibration = Callable[[Measure], Array]
"""From a measure to its normal (median, range): (2, series, channels). NaN if none."""


class Rows(NamedTuple):
    """Scaled values (series, time, channels) less their trend, and less their expected level."""

    detrended: Array
    residuals: Array
    folds: Array


class Evidence(NamedTuple):
    """Both are (series, time, channels).

    Attributes
    ----------
    squares : each channel's part of the squared score
    local : the same from each measure's `local` values, which a neighbouring event cannot raise
    """

    squares: Array
    local: Array


def evidence(
    rows: Rows,
    banks: Iterable[tuple[int, int, Array]],
    joint: JointGaussian,
    calibration: Calibration,
    normal_rows: int,
) -> Evidence:
    """Steps 1 to 3, given the distances of `rows` to the `banks` of a `Matcher`."""
    kinds: dict[str, Iterable[Measure]] = {
        "shape": measures.shape(banks, rows.folds),
        "outlier": measures.outlier(rows.detrended, normal_rows),
        "quiet": measures.quiet(rows.detrended),
        "level": measures.level(rows.residuals),
    }
    if joint.mean.size:
        kinds["joint"] = measures.joint(joint.residuals(rows.residuals, rows.folds))

    shape = rows.detrended.shape
    squares = np.zeros((2, *shape), np.float32)
    for kind, found in kinds.items():
        total, count = np.zeros_like(squares), 0
        for measure in found:
            median, span = calibration(measure)[:, :, None]
            for part, values in zip(total, (measure.values, measure.local), strict=True):
                if values is None:
                    continue
                excess = np.fmax((values - median) / span, 0)  # 0 where missing
                compressed = _LOGARITHMIC_ABOVE * np.arcsinh(excess / _LOGARITHMIC_ABOVE)
                part += (compressed**2).repeat(measure.stride, axis=1)[:, : shape[1]]
            count += 1
        if kind == "joint":  # a broken relation shows in all its channels, and counts once
            total *= total[0] == total[0].max(axis=2, keepdims=True)
        squares += _WEIGHTS[kind] ** 2 / count * total
    squares[:, np.isnan(rows.detrended)] = 0
    return Evidence(*squares)


def with_stretch(scores: Array, normal_median: float) -> Array:
    """Step 5, for (series, time)."""
    around, _ = moving_mean(scores[..., None], _STRETCH)
    return np.asarray(scores + _STRETCH_WEIGHT * np.maximum(around[..., 0] - normal_median, 0))


def alarms(scores: Array, local: Array, threshold: float) -> Array:
    """Step 4: bool (series, time)."""
    unusual = local.sum(axis=2) > (_LOCAL_SHARE * threshold) ** 2
    unusual = scipy.ndimage.grey_closing(unusual, (1, _LULL + 1), mode="nearest")
    near_event = moving_max(local.max(axis=2), 2 * _WIDEST_WINDOW + 1) > _CLEAR_EVENT**2
    return np.asarray((scores > threshold) & (unusual | ~near_event))
