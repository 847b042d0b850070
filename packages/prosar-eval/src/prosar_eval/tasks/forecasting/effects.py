"""The linear effects of the known inputs, which are taken off before the rest is forecast."""

import numpy as np

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.forecasting.panel import Panel

_PRIOR_ROWS = 30  # the slopes of all series count for as much as this many rows of one


def fit_effects(panel: Panel, stop: Array) -> Array:
    """Each target's slopes on the known inputs: (series + 1, targets, inputs), all series' last.

    They are fitted to changes, as shared trends and seasons would pass for effects. Each series'
    own are shrunk towards those of all.
    """
    slopes = np.zeros((len(stop) + 1, panel.channels, len(panel.known)))
    if not len(panel.known):
        return slopes
    period = max(p for p in (1, *panel.periods) if p == 1 or 8 * p <= stop.max())
    lines = np.vstack([panel.values, panel.known]).astype(np.float64)
    lines = np.where(panel.before(stop), lines - panel.lag(lines, period), np.nan)
    identity = np.eye(len(panel.known))
    for target, changes in enumerate(lines[: panel.channels]):
        pair = np.vstack([changes, lines[panel.channels :]])
        # Least squares suits independent errors, so their persistence is taken out as well.
        earlier = panel.lag(pair, 1)
        memory = np.nansum(changes * earlier[0]) / (np.nansum(changes**2) + 1e-12)
        pair -= memory.clip(0, 0.9) * earlier
        pair[:, np.isnan(pair[0])] = 0
        products = np.stack([run @ run.T for run in panel.runs(pair, 0, stop)])
        grams, crosses, total = products[:, 1:, 1:], products[:, 1:, :1], products.sum(axis=0)
        noise = total[0, 0] / max(1, np.count_nonzero(pair[0])) + 1e-6
        shared = np.linalg.solve(total[1:, 1:] + noise * identity, total[1:, :1])
        prior = np.diag(np.diag(total)[1:] * _PRIOR_ROWS / stop.sum()) + noise * identity
        own = np.linalg.solve(grams + prior, crosses + prior @ shared)
        slopes[:, target] = np.vstack([own[..., 0], shared.T])
    return slopes


def effects(panel: Panel, slopes: Array) -> Array:
    """The known inputs' part in each target, (targets, rows), from (series, targets, inputs)."""
    total = np.zeros_like(panel.values)
    for index, line in enumerate(panel.known):
        total += slopes[panel.series, :, index].T * line
    return total
