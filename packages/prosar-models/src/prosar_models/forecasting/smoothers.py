"""The candidate forecasts: Holt's smoothing of a seasonally adjusted series, in many settings."""

from typing import NamedTuple

import numpy as np

from prosar_models.forecasting.jit import Array, kernel
from prosar_models.forecasting.seasons import FORMS, SEASONS, STEADY, Components, Form

DRIFT = 1e-3  # a slope rate so low that the slope is the mean change of the whole history
_HUBER_LIMIT = 1.0  # a robust smoother follows an error by this many usual errors at most
_USUAL_ERROR_RATE = 0.05


class Smoother(NamedTuple):
    """The name of a season, and the rates and damping of Holt's damped trend method."""

    season: str
    level_rate: float
    slope_rate: float = 0.0
    damping: float = 1.0
    robust: bool = False


SMOOTHERS = (
    Smoother("none", 1.0),
    Smoother("none", 0.5),
    Smoother("none", 0.2),
    Smoother("none", 0.06),
    Smoother("none", 0.01),
    Smoother("none", 0.4, robust=True),
    Smoother("none", 0.1, robust=True),
    Smoother("none", 1.0, 0.7, 0.8),
    Smoother("none", 0.8, 0.25, 0.9),
    Smoother("none", 0.35, 0.12),
    Smoother("none", 0.1, 0.04),
    Smoother("none", 1.0, DRIFT),
    Smoother("none", 0.4, DRIFT),
    Smoother("additive, steady", 1.0),
    Smoother("additive, steady", 0.3),
    Smoother("additive, steady", 0.03),
    Smoother("additive, steady", 0.15, robust=True),
    Smoother("additive, steady", 0.6, 0.1, 0.97),
    Smoother("additive, steady", 0.05, 0.01),
    Smoother("additive", 0.7, DRIFT),
    Smoother("additive", 0.1),
    Smoother("additive, quick", 0.03),
    Smoother("additive, quick", 0.9),
    Smoother("ratio, steady", 0.9, DRIFT),
    Smoother("ratio, steady", 0.25),
    Smoother("ratio, steady", 0.35, 0.1, 0.95),
    Smoother("ratio", 0.5, DRIFT),
    Smoother("ratio", 0.12, 0.02),
    Smoother("ratio, quick", 0.2, DRIFT),
    Smoother("ratio, quick", 0.8),
    Smoother("repeated", 0.0),
    Smoother("repeated", 1.0),
    Smoother("repeated", 0.15, 0.02),
    Smoother("trending", 0.0),
    Smoother("trending", 0.05),
    Smoother("long repeated", 0.0),
    Smoother("long repeated", 0.1),
    Smoother("long additive", 0.6),
    Smoother("long additive", 0.02),
    Smoother("long ratio", 0.1, robust=True),
    Smoother("long ratio", 0.9),
    Smoother("long smooth", 0.08),
    Smoother("long smooth", 0.5),
    Smoother("day of month", 0.1, robust=True),
    Smoother("date", 0.1, robust=True),
    Smoother("date", 0.4),
    Smoother("peers", 0.15),
    Smoother("peers", 0.6, DRIFT),
)
CANDIDATES = len(SMOOTHERS)
SEASON_OF = np.array([list(SEASONS).index(smoother.season) for smoother in SMOOTHERS])
DAMPING = np.array([smoother.damping for smoother in SMOOTHERS])
MULTIPLIES = np.isin(FORMS[SEASON_OF], [Form.RATIO, Form.PEERS]).astype(np.float64)
ON_SHORT_SEASON = (FORMS[SEASON_OF] == Form.EVENT).astype(np.float64)
_LEVEL_RATE = np.array([smoother.level_rate for smoother in SMOOTHERS])
_SLOPE_RATE = np.array([smoother.slope_rate for smoother in SMOOTHERS])
_ROBUST = np.array([smoother.robust for smoother in SMOOTHERS], dtype=np.float64)


class States(NamedTuple):
    """(rows, candidates): the seasonal effect on each row, and the level and slope after it."""

    effect: Array
    level: Array
    slope: Array


@kernel
def with_season(trend: float, effect: float, multiplies: float) -> float:
    return trend + effect * (trend if multiplies else 1.0)


@kernel
def damped_steps(steps: int) -> Array:
    """How many slopes each candidate adds in 0 to `steps` steps: (steps + 1, candidates)."""
    totals = np.zeros((steps + 1, CANDIDATES))
    for step in range(steps):
        for k in range(CANDIDATES):
            totals[step + 1, k] = DAMPING[k] * (1 + totals[step, k])
    return totals


@kernel
def _gains(count: float, level_gain: Array, slope_gain: Array) -> None:
    """The shares of an error that the level and the slope take, at the `count`th value.

    The first are those of a mean, or of a least-squares line, through all values so far.
    """
    mean_gain, line_slope_gain = 1 / count, 6 / (count * (count + 1))
    line_level_gain = line_slope_gain * (2 * count - 1) / 3
    for k in range(CANDIDATES):
        level_rate, slope_rate = _LEVEL_RATE[k], _SLOPE_RATE[k]
        least = line_level_gain if slope_rate else mean_gain
        level_gain[k] = max(level_rate, least) if level_rate else 0.0
        gain = max(level_rate * max(slope_rate, mean_gain), line_slope_gain)
        slope_gain[k] = gain if slope_rate * (count - 1) else 0.0


@kernel
def smooth(values: Array, seasons: Components) -> States:
    """Run every smoother over `values`. A missing value moves a level by its slope alone."""
    rows, lines = len(values), seasons.lines
    effect = np.empty((rows, CANDIDATES))
    for t in range(rows):
        for k in range(CANDIDATES):
            effect[t, k] = lines[SEASON_OF[k], t] + ON_SHORT_SEASON[k] * lines[STEADY, t]
    levels, slopes = np.empty((rows, CANDIDATES)), np.empty((rows, CANDIDATES))
    level, slope = np.full(CANDIDATES, values[0]), np.zeros(CANDIDATES)
    level_gain, slope_gain = np.empty(CANDIDATES), np.empty(CANDIDATES)
    misses, usual_error = np.empty(CANDIDATES), np.zeros(CANDIDATES)
    ready, baseline = seasons.ready[SEASON_OF], seasons.baseline[SEASON_OF]
    count = 0
    for t in range(rows):
        value = values[t]
        for k in range(CANDIDATES):
            slope[k] *= DAMPING[k]
            level[k] += slope[k]
        if not np.isnan(value):
            count += 1
            _gains(count, level_gain, slope_gain)
            rate = max(_USUAL_ERROR_RATE, 1 / count)
            for k in range(CANDIDATES):
                miss = value - with_season(level[k], effect[t, k], MULTIPLIES[k])
                misses[k] = miss / (1 + MULTIPLIES[k] * effect[t, k])
            for k in range(CANDIDATES):
                usual_error[k] += rate * (abs(misses[k]) - usual_error[k])
                limit = _HUBER_LIMIT * usual_error[k] if _ROBUST[k] else np.inf
                misses[k] = min(max(misses[k], -limit), limit)
            for k in range(CANDIDATES):
                level[k] += level_gain[k] * misses[k]
                slope[k] += slope_gain[k] * misses[k]
        # Once a season explains the first cycle, its smoothers start again from that cycle's mean.
        for k in range(CANDIDATES):
            level[k] = baseline[k] if ready[k] == t else level[k]
            slope[k] = 0.0 if ready[k] == t else slope[k]
        for k in range(CANDIDATES):
            levels[t, k], slopes[t, k] = level[k], slope[k]
    return States(effect, levels, slopes)
