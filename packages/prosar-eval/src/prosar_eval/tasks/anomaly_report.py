"""From anomaly scores to the top intervals, their times, and to threshold-free measures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from prosar_eval.data import Dataset
from prosar_eval.data.scaling import Scaling
from prosar_eval.tasks.arrays import Array, any_value, subsample

# Scores that hover around the median would otherwise split one event into many.
_MARGIN = 8
_EDGE = 0.6  # over a half, as an event raises the scores around it too
_FLANK = 200  # the furthest that one event raises the scores around it
_COMPARED_VALUES = 4_000_000  # bounds the memory of the search for a similar stretch


@dataclass(frozen=True)
class Interval:
    """Rows `start:stop` of a series, whose highest `score` is at row `peak`."""

    series: int
    start: int
    stop: int
    peak: int
    score: float


def step_times(data: Dataset, series: Array, steps: Array) -> Array | pd.Index:
    """The time of step `steps[i]` of series `series[i]`, or the step if there are no times."""
    if data.times is None:
        return steps
    offsets = np.cumsum(data.lengths) - data.lengths
    joined: pd.Index = data.times[0].append(list(data.times[1:]))
    return joined.take(offsets[series] + steps)


def alarm_runs(alarms: Array, *, lull: int = 2 * _MARGIN) -> list[tuple[int, int, int]]:
    """The (series, start, stop) of each run of `alarms`, across pauses of up to `lull` steps."""
    series, steps = np.nonzero(alarms)
    begins = (np.diff(series, prepend=-1) > 0) | (np.diff(steps, prepend=0) > lull + 1)
    ends = np.roll(begins, -1)
    runs = np.column_stack([series[begins], steps[begins], steps[ends] + 1])
    return list(map(tuple, runs.tolist()))


def top_intervals(scores: Array, *, top: int = 5, alarms: Array | None = None) -> list[Interval]:
    """The `top` highest peaks of (series, time) scores, highest first.

    An interval spans the run of `alarms` at its peak. Without one, or if most steps have one, it
    spans the steps that stay well over halfway from the median score to the peak. Its falling
    flanks cannot give another interval, so that one event is reported once.
    """
    if top < 1:
        raise ValueError(f"top must be at least 1, got {top}")
    remaining = np.atleast_2d(np.array(scores, dtype=np.float64))
    if not (known := np.isfinite(remaining)).any():
        return []
    usual, common = np.quantile(remaining[known], [0.5, 0.75])
    remaining[~known] = -np.inf
    events = alarms if alarms is not None and alarms[known].mean() < 0.5 else np.zeros_like(known)
    found: list[Interval] = []
    while len(found) < top:
        series, peak = map(int, np.unravel_index(remaining.argmax(), remaining.shape))
        line, height = remaining[series], float(remaining[series, peak])
        if height <= usual:
            break
        inside = events[series] if events[series, peak] else line > usual + _EDGE * (height - usual)
        lulls = _without_lulls(inside)
        start, stop = _run(inside | (lulls & (~known[series] | (alarms is not None))), peak)
        found.append(Interval(series, start, stop, peak, height))
        heights = line.copy()
        for flank in (line[: max(0, start - _MARGIN)][::-1], line[stop + _MARGIN :]):
            lowest = np.minimum.accumulate(flank[:_FLANK])
            falling = (lowest > usual) & (flank[:_FLANK] <= 2 * (lowest - usual) + common)
            flank[: np.append(falling, False).argmin()] = -np.inf
        line[events[series]] = heights[events[series]]  # another alarm is no flank
        line[max(0, start - _MARGIN) : stop + _MARGIN] = -np.inf
    return found


def likest_quiet(values: Array, alarms: Array, series: int, steps: slice) -> Array | None:
    """What normal looks like at `steps`: the stretch elsewhere, free of alarms, most like them.

    `values` is (series, time, channels). Steps with an alarm take no part in the comparison.
    """
    scaled = Scaling.fit(values).apply(values)
    own, raised = scaled[series, steps], alarms[series, steps]
    barred = alarms | ~any_value(values, 2)
    barred[series, steps] = True
    rows, starts = np.nonzero(~sliding_window_view(barred, len(own), axis=1).any(axis=2))
    if not len(kept := subsample(len(rows), _COMPARED_VALUES // own.size + 1)):
        return None
    places = rows[kept, None], starts[kept, None] + np.arange(len(own))
    errors = np.abs(scaled[places] - own)[:, ~raised | raised.all()]
    return np.asarray(values[places][np.nansum(errors, axis=(1, 2)).argmin()])


def _without_lulls(mask: Array) -> Array:
    """`mask` (time,), and its pauses of up to twice `_MARGIN` steps."""
    joined = np.zeros_like(mask)
    for _, start, stop in alarm_runs(mask[None]):
        joined[start:stop] = True
    return joined


def _run(above: Array, inside: int) -> tuple[int, int]:
    """The bounds of the run of True that holds position `inside`."""
    breaks = np.concatenate([[-1], np.flatnonzero(~above), [len(above)]])
    after = np.searchsorted(breaks, inside)
    return int(breaks[after - 1]) + 1, int(breaks[after])


def anomaly_metrics(scores: Array, labels: Any) -> dict[str, float]:
    """The "roc_auc" and "average_precision" over steps: no threshold and no point adjustment.

    `labels` has the shape of `scores`, with 0 for normal steps. NaN in either leaves a step out.
    """
    from sklearn.metrics import average_precision_score, roc_auc_score  # slow to import

    try:
        truth = np.atleast_2d(np.asarray(labels, dtype=np.float64))
    except ValueError as error:
        raise ValueError("anomaly labels must be numbers: 0 for normal, 1 for anomalous") from error
    scores = np.atleast_2d(scores)
    if truth.shape != scores.shape:
        raise ValueError(f"expected labels of the scores' shape {scores.shape}, got {truth.shape}")
    known = np.isfinite(scores) & np.isfinite(truth)
    anomalous = truth[known] != 0
    if anomalous.all() or not anomalous.any():
        raise ValueError("the labels must mark both normal (0) and anomalous (1) steps")
    return {
        "roc_auc": float(roc_auc_score(anomalous, scores[known])),
        "average_precision": float(average_precision_score(anomalous, scores[known])),
    }
