"""The panel that scales, effects and regressions learn from: one without unexplained spikes."""

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.network import QuantileNetwork
from prosar_eval.tasks.forecasting.panel import Panel

# Both are in standard deviations of a known input.
_UNUSUAL_INPUT = 2  # such as a holiday or a promotion, which may explain a target's spike
_WILD_INPUT = 100  # no promotion is this deep, and least squares would fit that one row


def without_spikes(raw: Panel, network: QuantileNetwork | None) -> Panel:
    """Blank what the network takes for spikes, unless a known input is unusual on the same row."""
    if network is None:
        return raw
    values, others, steady = (
        network.without_spikes(part, raw.starts, raw.periods)
        for part in (raw.values, raw.others, raw.known)
    )
    if not len(raw.known):
        return raw.with_columns(values=values, others=others)
    # The inputs' future is a plan, and is taken as given.
    wild = np.isnan(steady) & _beyond(raw, raw.known, steady, _WILD_INPUT) & raw.before(raw.lengths)
    known = np.where(wild, np.nan, raw.known)
    explained = _beyond(raw, known, known, _UNUSUAL_INPUT).any(axis=0)
    values = np.where(explained, raw.values, values)
    return raw.with_columns(values=values, others=others, known=known)


def _beyond(panel: Panel, lines: Array, usual: Array, deviations: float) -> Array:
    """Where `lines` lie so many of the `usual` values' standard deviations from their mean."""
    mean = panel.series_means(usual, panel.lengths)[:, panel.series]
    variance = panel.series_means((usual - mean) ** 2, panel.lengths)[:, panel.series]
    return np.asarray((lines - mean) ** 2 > deviations**2 * variance)
