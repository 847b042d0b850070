"""One pass over a series: its candidates, their running errors, and a running summary."""

from typing import NamedTuple

import numpy as np

from prosar_models.forecasting.jit import Array, kernel
from prosar_models.forecasting.seasons import (
    Components,
    Cycle,
    components,
    previous_rows,
    recur,
)
from prosar_models.forecasting.smoothers import (
    CANDIDATES,
    MULTIPLIES,
    SMOOTHERS,
    Smoother,
    States,
    smooth,
    with_season,
)

TRACKED_LEADS = 3  # errors are tracked at one step, at a middle lead and at about a season
# Where each statistic of those errors starts among a candidate's.
_RECENT, LONG_RUN, BIAS = 0, TRACKED_LEADS, 2 * TRACKED_LEADS
STATISTICS = 3 * TRACKED_LEADS
COUNT, _LATEST_ROW, _ZERO_SHARE, _LAST, LOWEST, HIGHEST = range(6)  # of a running summary
_RECENT_RATE = 0.25
REFERENCE = SMOOTHERS.index(Smoother("additive, steady", 0.3))
# One noisy phase does not move this smoother, so it adds nothing to the errors at the next.
_ROBUST = SMOOTHERS.index(Smoother("additive, steady", 0.15, robust=True))
_PHASE_RATE = 0.1
_ZERO_SHARE_RATE = 0.03


class Decomposed(NamedTuple):
    """One series from its first value on, with its seasons and smoothers."""

    raw: Array
    values: Array
    periods: tuple[int, int]
    previous: Array
    seasons: Components
    states: States
    residual: Array  # the one-step error of the reference candidate
    phase_error: Array  # the mean size of the errors at each row's phase, in earlier cycles


@kernel
def decompose(
    raw: Array, values: Array, slots: Array, peers: Array, periods: tuple[int, int], seen: int
) -> Decomposed:
    previous = previous_rows(slots, periods)
    seasons = components(raw, values, peers, previous, periods)
    states = smooth(values[:seen], seasons)
    residual, sizes = np.full(len(values), np.nan), np.full(len(values), np.nan)
    for t in range(1, seen):
        residual[t] = values[t] - states.level[t - 1, REFERENCE] - states.effect[t, REFERENCE]
        sizes[t] = abs(values[t] - states.level[t - 1, _ROBUST] - states.effect[t, _ROBUST])
    phase_error = recur(sizes, previous[Cycle.SHORT.value], _PHASE_RATE)
    return Decomposed(raw, values, periods, previous, seasons, states, residual, phase_error)


@kernel
def track_errors(
    series: Decomposed, start: int, stop: int, slopes_added: Array, errors: Array, counts: Array
) -> None:
    """Fold the candidates' errors on some rows into their exponentially weighted means."""
    values, period = series.values, series.periods[0]
    effect, level, slope = series.states
    misses = np.empty(CANDIDATES)
    for index, lead in enumerate((1, max(2, period // 4), period if period > 1 else 5)):
        recent, bias = errors[_RECENT + index], errors[BIAS + index]
        long_run, added = errors[LONG_RUN + index], slopes_added[lead]
        for t in range(max(start, lead), stop):
            value, then = values[t], t - lead
            if np.isnan(value):
                continue
            counts[index] += 1
            # Errors from before a whole season was seen say little, so later ones count for more.
            least_rate = min(1.0, 1.5 / counts[index])
            recent_rate = max(_RECENT_RATE / np.sqrt(lead), least_rate)
            long_rate = max(1 / (30 + 4 * period), least_rate)
            for k in range(CANDIDATES):
                trend = level[then, k] + slope[then, k] * added[k]
                misses[k] = value - with_season(trend, effect[t, k], MULTIPLIES[k])
            for k in range(CANDIDATES):
                recent[k] += recent_rate * (abs(misses[k]) - recent[k])
                long_run[k] += long_rate * (abs(misses[k]) - long_run[k])
                bias[k] += recent_rate * (misses[k] - bias[k])


@kernel
def summarise(values: Array, start: int, stop: int, summary: Array) -> None:
    """Fold some rows into the running `summary`."""
    for t in range(start, stop):
        value = values[t]
        if not np.isnan(value):
            summary[COUNT] += 1
            summary[_LATEST_ROW] = t
            rate = max(_ZERO_SHARE_RATE, 1 / summary[COUNT])
            summary[_ZERO_SHARE] += rate * ((value == 0) - summary[_ZERO_SHARE])
            summary[_LAST] = value
            summary[LOWEST] = min(summary[LOWEST], value)
            summary[HIGHEST] = max(summary[HIGHEST], value)
