"""Lone values far outside a series' range, which must not move its level or its error scale."""

import numpy as np

from prosar_models.forecasting.jit import Array, kernel

_FAR = 3.0  # in widths of the range so far
_FIRST_VALUES = 20  # these set the first range, and are judged by one another
_FEWEST_VALUES = 8  # fewer show no range


@kernel
def without_spikes(values: Array, periods: tuple[int, int]) -> Array:
    """Blank each far value, unless the value before it or one a season earlier was far too.

    So a level that persists and a peak that recurs count from their second row on.
    """
    kept, far = values.copy(), np.zeros(len(values), np.bool_)
    observed = np.flatnonzero(~np.isnan(values))
    first = observed[:_FIRST_VALUES]
    if len(first) < _FEWEST_VALUES:
        return kept
    low, high = _inner_range(values, first)
    before = 0
    for count, t in enumerate(observed):
        margin = _FAR * (high - low)
        far[t] = not low - margin <= values[t] <= high + margin
        confirmed = count > 0 and far[before]
        for period in periods:
            confirmed |= t >= period and far[t - period]
        # Where nothing else varies, as in sparse demand, the far values are all there is to see.
        if far[t] and not confirmed and margin > 0:
            kept[t] = np.nan
        else:
            low, high = min(low, values[t]), max(high, values[t])
        before = int(t)
    return kept


@kernel
def _inner_range(values: Array, rows: Array) -> tuple[float, float]:
    """The second lowest and the second highest value in `rows`."""
    lowest = low = np.inf
    highest = high = -np.inf
    for row in rows:
        low, lowest = min(low, max(lowest, values[row])), min(lowest, values[row])
        high, highest = max(high, min(highest, values[row])), max(highest, values[row])
    return low, high


@kernel
def without_spikes_in_series(values: Array, starts: Array, periods: tuple[int, int]) -> Array:
    """`without_spikes` for (columns, rows) of series that are laid end to end."""
    kept = values.copy()
    for column in range(len(values)):
        for series in range(len(starts) - 1):
            own = without_spikes(values[column, starts[series] : starts[series + 1]], periods)
            for t, value in enumerate(own):
                kept[column, starts[series] + t] = value
    return kept
