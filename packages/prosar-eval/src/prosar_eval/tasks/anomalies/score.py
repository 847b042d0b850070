"""How measures become a score and an alarm.

1. Each channel has measures of five kinds (`measures.py`), each at a few window widths.
2. A measure is calibrated on the same series and channel of the normal rows (`calibration.py`):
   its excess is 0 at their median and 1 at their 99th percentile.
3. A kind's evidence is the root mean square of its excesses. The score is the Euclidean norm of
   the weighted evidence, over kinds and channels.
4. A step raises an alarm if its score exceeds the threshold (`threshold.py`), unless that is only
   because wide windows reach a clear event nearby.
5. For ranking, each score then gains from the high scores around it, so that weak evidence adds
   up along a stretch.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy

from prosar_eval.tasks.anomalies import measures
from prosar_eval.tasks.anomalies.filters import moving_max, moving_mean, repeated
from prosar_eval.tasks.anomalies.joint import JointGaussian
from prosar_eval.tasks.anomalies.measures import Measure, Rows
from prosar_eval.tasks.anomalies.threshold import ScoreTail
from prosar_eval.tasks.arrays import Array

# Shapes count most: only they know that a large move, such as a valve's, is a usual one.
# Levels count less: those of real machines shift a little without any fault.
_WEIGHTS = {"shape": 1.0, "outlier": 0.5, "quiet": 0.5, "level": 0.45, "joint": 0.3}
_LOGARITHMIC_ABOVE = 6.0  # so that a huge excess in one measure does not drown the others
_CLEAR_EVENT = 1.25  # local evidence that a normal channel hardly ever reaches
_LOCAL_SHARE = 0.9  # of the threshold: local scores are lower than scores, on normal rows too
_LULL = 16  # steps between two parts of one event
_SPILL = 96  # steps by which an event raises the scores beside it, or towards a second event
_NEIGHBOURS = 129  # with twice as many steps, short events rank below long ordinary stretches
_NEIGHBOUR_WEIGHT = 2.0  # more ranks long events better, and spikes worse
_HIGH_SHARE = 0.2  # of the normal rows add to their neighbours, so normal scores hardly rise

Calibration = Callable[[Measure], Array]
"""From a measure to its normal (median, range): (2, series, channels). NaN if none."""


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

    steps = np.s_[:, : rows.detrended.shape[1]]
    squares, local = np.zeros_like(rows.detrended), np.zeros_like(rows.detrended)
    for kind, found in kinds.items():
        own, own_local, count = np.zeros_like(squares), np.zeros_like(squares), 0
        for measure in found:
            usual = calibration(measure)
            own += (excess := _squared_excess(measure.values, usual, measure)[steps])
            if measure.local is measure.values:
                own_local += excess
            elif measure.local is not None:
                own_local += _squared_excess(measure.local, usual, measure)[steps]
            count += 1
        weight = np.float32((_LOGARITHMIC_ABOVE * _WEIGHTS[kind]) ** 2 / count)
        if kind == "joint":  # a broken relation shows in all its channels, and counts once
            weight = weight * (own == own.max(axis=2, keepdims=True))
        squares += weight * own
        local += weight * own_local
    missing = np.isnan(rows.detrended)
    squares[missing] = local[missing] = 0
    return Evidence(squares, local)


def _squared_excess(values: Array, usual: Array, measure: Measure) -> Array:
    """At every step, the squared arcsinh of the excess over the `usual` (median, range).

    The excess is counted in units of `_LOGARITHMIC_ABOVE` ranges, and is 0 where missing.
    """
    median, span = usual[:, :, None]
    excess = values - median
    excess *= 1 / (_LOGARITHMIC_ABOVE * span)
    np.fmax(excess, 0, out=excess)
    np.minimum(excess, measure.ceiling / _LOGARITHMIC_ABOVE, out=excess)
    # This formula is several times as fast as np.arcsinh.
    root = np.square(excess)
    root += 1
    excess += np.sqrt(root, out=root)
    return repeated(np.square(np.log(excess, out=excess), out=excess), measure.stride)


def with_neighbours(scores: Array, tail: ScoreTail) -> Array:
    """Step 5, for (series, time). `tail` describes the normal rows' scores."""
    excess = np.maximum(scores - tail.level(_HIGH_SHARE), 0)
    around, _ = moving_mean(excess[..., None], _NEIGHBOURS)
    return np.asarray(scores + _NEIGHBOUR_WEIGHT * around[..., 0].clip(0))


def alarms(scores: Array, local: Array, threshold: float) -> Array:
    """Step 4: bool (series, time)."""
    unusual = local.sum(axis=2) > (_LOCAL_SHARE * threshold) ** 2
    unusual = scipy.ndimage.grey_closing(unusual, (1, _LULL + 1), mode="nearest")
    near_event = moving_max(local.max(axis=2), 2 * _SPILL + 1) > _CLEAR_EVENT**2
    return np.asarray((scores > threshold) & (unusual | ~near_event))
