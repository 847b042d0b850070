"""Seasonal components of one series, each estimated for every row from earlier cycles alone."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from prosar_models.forecasting.jit import Array, kernel

YEAR_SLOTS = 12 * 31
_SMALLEST_FACTOR = 0.05  # dividing by a factor near zero would only amplify noise
_LARGEST_FACTOR = 20.0
_EVENT_LEVEL_ROWS = 28  # events are measured against a level too slow to follow them


class Cycle(IntEnum):
    """What repeats: either of the two periods, or for daily rows the month or the year."""

    SHORT = 0
    LONG = 1
    MONTH = 2
    YEAR = 3


class Form(IntEnum):
    """What is averaged over the cycles."""

    NONE = 0
    DIFFERENCE = 1  # the value less its trailing mean over one period
    RATIO = 2  # the value over that mean, less 1
    SMOOTH = 3  # the difference, averaged over neighbouring rows too
    VALUE = 4  # the value less the first one, as in seasonal naive
    EVENT = 5  # what the level and the short season leave
    TRENDING = 6  # the value, plus its mean change from cycle to cycle
    PEERS = 7  # the ratio of all the series together


class Season(NamedTuple):
    """`rate` is the latest cycle's least weight; until it applies, all cycles count alike."""

    form: Form
    cycle: Cycle = Cycle.SHORT
    rate: float = 0.0


SEASONS = {
    "none": Season(Form.NONE),
    "additive, steady": Season(Form.DIFFERENCE, rate=0.05),
    "additive": Season(Form.DIFFERENCE, rate=0.2),
    "additive, quick": Season(Form.DIFFERENCE, rate=0.5),
    "ratio, steady": Season(Form.RATIO, rate=0.05),
    "ratio": Season(Form.RATIO, rate=0.2),
    "ratio, quick": Season(Form.RATIO, rate=0.5),
    "repeated": Season(Form.VALUE, rate=1.0),
    "trending": Season(Form.TRENDING, rate=0.4),
    "long repeated": Season(Form.VALUE, Cycle.LONG, 1.0),
    "long additive": Season(Form.DIFFERENCE, Cycle.LONG, 0.15),
    "long ratio": Season(Form.RATIO, Cycle.LONG, 0.3),
    "long smooth": Season(Form.SMOOTH, Cycle.LONG, 0.15),
    "day of month": Season(Form.EVENT, Cycle.MONTH, 0.1),
    "date": Season(Form.EVENT, Cycle.YEAR, 0.3),
    "peers": Season(Form.PEERS, Cycle.LONG),
}
FORMS = np.array([season.form for season in SEASONS.values()])
CYCLES = np.array([season.cycle for season in SEASONS.values()])
_RATES = np.array([season.rate for season in SEASONS.values()])
STEADY = list(SEASONS).index("additive, steady")


class Components(NamedTuple):
    """The seasons of one series, in the order of `SEASONS`.

    Attributes
    ----------
    lines : (seasons, rows), each season's effect on each row
    ready : (seasons,), the first row at which a whole cycle has been seen
    baseline : (seasons,), the level that the effects of that first cycle are relative to
    delay : (seasons,), how many rows after a row its estimate for the next cycle is complete
    """

    lines: Array
    ready: Array
    baseline: Array
    delay: Array


@kernel
def previous_rows(slots: Array, periods: tuple[int, int]) -> Array:
    """For each `Cycle` and row, the row one cycle earlier, or a negative number: (4, rows)."""
    previous = np.full((4, slots.shape[1]), -1)
    latest = np.full((2, YEAR_SLOTS), -1)
    for t in range(slots.shape[1]):
        for index in range(2):
            if periods[index] > 1:
                previous[index, t] = t - periods[index]
            if slots[index, t] >= 0:
                previous[2 + index, t] = latest[index, slots[index, t]]
                latest[index, slots[index, t]] = t
    return previous


@kernel
def trailing_mean(values: Array, period: int) -> Array:
    """The mean of the last `period` rows, in which a gap repeats the cycle or the row before."""
    filled, means = values.copy(), np.full(len(values), np.nan)
    total, count = 0.0, 0
    for t in range(len(values)):
        if np.isnan(filled[t]) and count:
            filled[t] = filled[t - period] if count == period else filled[t - 1]
        if not np.isnan(filled[t]):
            if count == period:
                total -= filled[t - period]
            else:
                count += 1
            total += filled[t]
            means[t] = total / count
    return means


@kernel
def recur(observed: Array, previous: Array, rate: float) -> Array:
    """For each row, the exponentially weighted mean of `observed` in earlier cycles, or 0."""
    expected, counts = np.zeros(len(observed)), np.zeros(len(observed))
    for t in range(len(observed)):
        last = previous[t]
        if last >= 0:
            expected[t], counts[t] = expected[last], counts[last]
            if not np.isnan(observed[last]):
                counts[t] += 1
                expected[t] += max(rate, 1 / counts[t]) * (observed[last] - expected[last])
    return expected


@kernel
def _centred_mean(values: Array, radius: int) -> Array:
    """The mean of the observed values within `radius` rows."""
    means = np.empty(len(values))
    total = count = 0.0
    for t in range(-radius, len(values)):
        if t + radius < len(values) and not np.isnan(values[t + radius]):
            total, count = total + values[t + radius], count + 1
        if t > radius and not np.isnan(values[t - radius - 1]):
            total, count = total - values[t - radius - 1], count - 1
        if t >= 0:
            means[t] = total / count if count else np.nan
    return means


@kernel
def keeps_spikes(cycle: int, periods: tuple[int, int]) -> bool:
    """Whether a cycle is of the calendar, or may be a year. Its peaks look like spikes."""
    return cycle >= Cycle.MONTH or (cycle == Cycle.LONG and periods[0] == periods[1])


@kernel
def components(
    raw: Array, values: Array, peers: Array, previous: Array, periods: tuple[int, int]
) -> Components:
    """Estimate every season. `values` is `raw` without its spikes, and starts with a value."""
    count, rows = len(FORMS), len(values)
    lines, baseline = np.zeros((count, rows)), np.full(count, values[0])
    ready, delay = np.zeros(count, np.int64), np.zeros(count, np.int64)
    levels = [trailing_mean(values, period) for period in periods]
    for index in range(count):
        form, cycle = FORMS[index], CYCLES[index]
        if form == Form.PEERS:
            for t in range(rows):
                lines[index, t] = max(peers[t], _SMALLEST_FACTOR) - 1
            continue
        if form == Form.NONE or previous[cycle].max() < 0:
            continue
        source = raw if keeps_spikes(cycle, periods) else values
        observed = np.empty(rows)
        if form == Form.EVENT:
            level = trailing_mean(values - lines[STEADY], _EVENT_LEVEL_ROWS)
            for t in range(rows):
                settled = t >= periods[0]
                observed[t] = source[t] - lines[STEADY, t] - level[t] if settled else np.nan
        else:
            ready[index] = periods[cycle] - 1
            detrended = form != Form.VALUE and form != Form.TRENDING
            for t in range(rows):
                level_now = levels[cycle][max(t, ready[index])] if detrended else values[0]
                observed[t] = source[t] - level_now
                if form == Form.RATIO:
                    ratio = source[t] / level_now if level_now > 0 else np.nan
                    bounded = min(max(ratio, _SMALLEST_FACTOR), _LARGEST_FACTOR)
                    observed[t] = np.nan if np.isnan(ratio) else bounded - 1
            if detrended:
                baseline[index] = levels[cycle][ready[index]]
            if form == Form.SMOOTH:
                delay[index] = periods[cycle] // 20 + (periods[cycle] > 4)
                observed = _centred_mean(observed, delay[index])
        if form == Form.TRENDING:
            expected = recur(observed, previous[cycle], 1.0)
            changes = np.where(previous[cycle] >= 0, observed - expected, np.nan)
            expected += recur(changes, previous[cycle], _RATES[index])
        else:
            expected = recur(observed, previous[cycle], _RATES[index])
        for t in range(rows):
            lines[index, t] = expected[t]
    return Components(lines, ready, baseline, delay)


@kernel
def known_row(previous: Array, row: int, origin: int) -> int:
    """The latest row at the phase of `row` whose seasonal estimate needs nothing after `origin`."""
    while previous[row] > origin:
        row = previous[row]
    return row
