"""The network's inputs. Each depends on no row after its origin, and is free of units."""

from typing import NamedTuple

import numpy as np

from prosar_models.forecasting.history import History, Queries
from prosar_models.forecasting.jit import Array, kernel
from prosar_models.forecasting.seasons import (
    CYCLES,
    FORMS,
    SEASONS,
    STEADY,
    Cycle,
    Form,
    keeps_spikes,
    known_row,
)
from prosar_models.forecasting.smoothers import (
    CANDIDATES,
    MULTIPLIES,
    ON_SHORT_SEASON,
    SEASON_OF,
    SMOOTHERS,
    Smoother,
    damped_steps,
    with_season,
)
from prosar_models.forecasting.spikes import without_spikes
from prosar_models.forecasting.tracking import (
    COUNT,
    HIGHEST,
    LONG_RUN,
    LOWEST,
    REFERENCE,
    STATISTICS,
    TRACKED_LEADS,
    Decomposed,
    decompose,
    summarise,
    track_errors,
)

_RECENT_ROWS = 16
_PAST_CYCLES = (4, 2, 2, 2)  # how many earlier values at the target's phase, for each `Cycle`
_CENTRE_CANDIDATES = 5
_LEVEL = SMOOTHERS.index(Smoother("none", 0.5))  # the latest values are relative to this one
_PHASE_CYCLES = 4  # fewer cycles show nothing of how the errors vary with the phase
_PEERS = list(SEASONS).index("peers")
_FARTHEST = 1000.0  # in units; a wild candidate then cannot outweigh a small share
_RESOLUTION = 1e-4  # of the range; the unit of a series that some candidate fits exactly
_PAST_LEVELS = (1, 2, 3, 5, 8, 13, 21)  # in seasons before the origin
_SHIFTS = (-1, 0, 1)  # of the last cycle, by which a season that has moved shows itself

CONTEXT = 2 * _RECENT_ROWS + len(_PAST_LEVELS) + len(_SHIFTS) + 13
LEAD_FEATURES = sum(_PAST_CYCLES) + len(_PAST_CYCLES) + 15


class Features(NamedTuple):
    """What the network sees at some origins. All but `centre` and `unit` are float32.

    Attributes
    ----------
    centre : (origins, leads), the median of the candidates that have done best; NaN without data
    unit : (origins,), the least error of any candidate at the middle lead
    at_zero : (origins,), whether the lowest value so far is zero
    candidates : (origins, leads, CANDIDATES), their forecasts less the centre, in units
    errors : (origins, CANDIDATES, STATISTICS), their recent, long-run and signed errors, in units
    context : (origins, CONTEXT), the latest values and errors, and facts about the series
    lead : (origins, leads, LEAD_FEATURES), earlier values at the target's phase, and the lead
    """

    centre: Array
    unit: Array
    at_zero: Array
    candidates: Array
    errors: Array
    context: Array
    lead: Array

    def part(self, rows: Array | slice) -> Features:
        return Features(*(field[rows] for field in self))


def describe(history: History, queries: Queries) -> Features:
    """Run the candidates over each series, and collect the network's inputs at every origin."""
    origins, leads = queries.leads.shape
    features = Features(
        centre=np.full((origins, leads), np.nan),
        unit=np.ones(origins),
        at_zero=np.zeros(origins, bool),
        candidates=np.zeros((origins, leads, CANDIDATES), np.float32),
        errors=np.zeros((origins, CANDIDATES, STATISTICS), np.float32),
        context=np.zeros((origins, CONTEXT), np.float32),
        lead=np.zeros((origins, leads, LEAD_FEATURES), np.float32),
    )
    _describe_all(
        history.values,
        history.starts,
        history.slots,
        history.peers,
        history.periods,
        history.peer_count,
        Queries(*(np.ascontiguousarray(field, np.int64) for field in queries)),
        features,
    )
    return features


@kernel
def _describe_all(
    values: Array,
    starts: Array,
    slots: Array,
    peers: Array,
    periods: tuple[int, int],
    peer_count: int,
    queries: Queries,
    out: Features,
) -> None:
    reach = queries.leads.max()
    slopes_added = damped_steps(max(reach, periods[0], 6))
    stop = 0
    while stop < len(queries.origin):
        start, target, index = stop, queries.target[stop], queries.series[stop]
        while stop < len(queries.origin) and (
            queries.target[stop] == target and queries.series[stop] == index
        ):
            stop += 1
        last = starts[index] + queries.origin[stop - 1]
        kept = without_spikes(values[target, starts[index] : last + 1], periods)
        skipped = np.isnan(kept).argmin()
        if np.isnan(kept[skipped]):
            continue
        first = starts[index] + skipped
        rows = slice(first, min(last + reach + 1, starts[index + 1]))
        kept = np.concatenate((kept[skipped:], np.full(rows.stop - last - 1, np.nan)))
        raw, seen = values[target, rows], last + 1 - first
        series = decompose(raw, kept, slots[:, rows], peers[target, rows], periods, seen)
        errors, counts = np.zeros((STATISTICS, CANDIDATES)), np.zeros(TRACKED_LEADS)
        summary = np.array([0.0, 0.0, 0.0, 0.0, np.inf, -np.inf])
        t = 0
        for query in range(start, stop):
            origin = starts[index] + queries.origin[query] - first
            if origin >= 0:
                track_errors(series, t, origin + 1, slopes_added, errors, counts)
                summarise(series.values, t, origin + 1, summary)
                t = origin + 1
                _describe_origin(series, origin, errors, counts, summary, peer_count, out, query)
                _describe_leads(series, origin, errors, summary, slopes_added, queries, out, query)


@kernel
def _describe_origin(
    series: Decomposed,
    origin: int,
    errors: Array,
    counts: Array,
    summary: Array,
    peer_count: int,
    out: Features,
    query: int,
) -> None:
    count, latest, zeros, last, lowest, highest = summary
    short, long = series.periods
    lead = 1 if counts[1] >= 3 else 0
    unit = errors[LONG_RUN + lead].min() + _RESOLUTION * (highest - lowest)
    # One or two values show no error yet, and their size stands in for it.
    unit += abs(last) * (0.1**count + 1e-13) + 1e-100
    out.unit[query], out.at_zero[query] = unit, lowest == 0
    for k in range(CANDIDATES):
        for statistic in range(STATISTICS):
            out.errors[query, k, statistic] = min(max(errors[statistic, k] / unit, -1e4), 1e4)

    context = out.context[query]
    level = series.states.level[origin, _LEVEL]
    for lag in range(min(_RECENT_ROWS, origin + 1)):
        context[lag] = _in_units(series.values[origin - lag] - level, unit)
        context[_RECENT_ROWS + lag] = _in_units(series.residual[origin - lag], unit)
    place, levels = 2 * _RECENT_ROWS, series.states.level[:, REFERENCE]
    for cycles in _PAST_LEVELS:
        context[place] = _in_units(levels[max(origin - cycles * short, 0)] - levels[origin], unit)
        place += 1
    for shift in _SHIFTS:
        context[place] = _in_units(_repeat_error(series.values, origin, short + shift), unit)
        place += 1
    facts = (
        np.log(count),
        np.log(short),
        np.log(long / short),
        np.log1p(count / short),
        np.log1p(count / long),
        np.log(peer_count) if peer_count < 8 else 2.0,
        np.log1p(origin - latest),
        _in_units(series.raw[origin] - last, unit),
        3 * zeros,
        2.0 * (last == 0),
        2.0 * (lowest < 0),
        _in_units(last - lowest, unit) / 4,
        _in_units(highest - last, unit) / 4,
    )
    for index, fact in enumerate(facts):
        context[place + index] = fact


@kernel
def _describe_leads(
    series: Decomposed,
    origin: int,
    errors: Array,
    summary: Array,
    slopes_added: Array,
    queries: Queries,
    out: Features,
    query: int,
) -> None:
    unit, short = out.unit[query], series.periods[0]
    seasons, previous = series.seasons, series.previous
    level, slope = series.states.level[origin], series.states.slope[origin]
    best = _least(errors[LONG_RUN] + errors[LONG_RUN + 1] + errors[LONG_RUN + 2])
    effects, forecasts = np.zeros(len(FORMS)), np.empty(CANDIDATES)
    rows, middle = np.empty(len(previous), np.int64), np.empty(_CENTRE_CANDIDATES)
    with_spikes = [keeps_spikes(cycle, series.periods) for cycle in range(len(previous))]
    for column, lead in enumerate(queries.leads[query]):
        for cycle in range(len(previous)):
            rows[cycle] = known_row(previous[cycle], origin + lead, origin)
        for season in range(len(FORMS)):
            if origin < seasons.ready[season]:
                continue
            row = rows[CYCLES[season]]
            if FORMS[season] == Form.SMOOTH:
                row = known_row(previous[CYCLES[season]], row, origin - seasons.delay[season])
            effects[season] = seasons.lines[season, row]
        for k in range(CANDIDATES):
            trend = level[k] + slope[k] * slopes_added[lead, k]
            effect = effects[SEASON_OF[k]] + ON_SHORT_SEASON[k] * effects[STEADY]
            forecasts[k] = with_season(trend, effect, MULTIPLIES[k])
        centre = _median(forecasts, best, middle)
        out.centre[query, column] = centre
        for k in range(CANDIDATES):
            out.candidates[query, column, k] = _in_units(forecasts[k] - centre, unit)

        features, place = out.lead[query, column], 0
        for cycle, wanted in enumerate(_PAST_CYCLES):
            row, source = rows[cycle], series.raw if with_spikes[cycle] else series.values
            for _ in range(wanted):
                row = previous[cycle, row] if row >= 0 else row
                if row >= 0:
                    features[place] = _in_units(source[row] - centre, unit)
                place += 1
            # What the last two cycles agree on tells a recurring event from an outlier.
            latest, earlier = features[place - wanted], features[place - wanted + 1]
            features[place] = max(min(latest, earlier), 0) + min(max(latest, earlier), 0)
            place += 1
        last_cycle = previous[Cycle.SHORT.value, rows[0]]
        before = series.values[last_cycle - 1] if last_cycle > 0 else np.nan
        after = series.values[last_cycle + 1] if 0 <= last_cycle < origin else np.nan
        phase_error = series.phase_error[rows[0]] if origin >= _PHASE_CYCLES * short else 0.0
        facts = (
            np.log(lead),
            2 / lead,
            np.log1p(lead / short),
            np.cos(2 * np.pi * lead / short),
            np.log1p(lead / summary[COUNT]),
            1.0 * (previous[Cycle.LONG.value, rows[1]] >= 0),
            1.0 * (previous[Cycle.MONTH.value, rows[2]] >= 0),
            1.0 * (previous[Cycle.YEAR.value, rows[3]] >= 0),
            _in_units(phase_error, unit),
            _in_units(before - centre, unit),
            _in_units(after - centre, unit),
            _in_units(centre * (effects[_PEERS] - seasons.lines[_PEERS, origin]), unit),
            _in_units(centre, unit) / 2,
            _in_units(centre - summary[LOWEST], unit) / 2,
            _in_units(summary[HIGHEST] - centre, unit) / 2,
        )
        for index, fact in enumerate(facts):
            features[place + index] = fact


@kernel
def _repeat_error(values: Array, origin: int, lag: int) -> float:
    """The mean absolute difference between the last four values and those `lag` rows earlier."""
    total = 0.0
    for t in range(origin - 3, origin + 1):
        total += abs(values[t] - values[t - lag]) if t >= lag else np.nan
    return total / 4


@kernel
def _in_units(difference: float, unit: float) -> float:
    return 0.0 if np.isnan(difference) else min(max(difference / unit, -_FARTHEST), _FARTHEST)


@kernel
def _least(scores: Array) -> Array:
    """The places of the lowest scores, which are overwritten."""
    places = np.empty(_CENTRE_CANDIDATES, np.int64)
    for rank in range(_CENTRE_CANDIDATES):
        places[rank] = scores.argmin()
        scores[places[rank]] = np.inf
    return places


@kernel
def _median(values: Array, places: Array, ordered: Array) -> float:
    """The median of `values` at an odd number of `places`, by insertion into `ordered`."""
    for count, place in enumerate(places):
        while count and ordered[count - 1] > values[place]:
            ordered[count] = ordered[count - 1]
            count -= 1
        ordered[count] = values[place]
    middle: float = ordered[len(places) // 2]
    return middle
