"""Further inputs that only a fine-tuned network reads: the known inputs and the time of the week.

What they mean differs from one dataset to the next, so generated series could not teach it.
"""

import numpy as np

from prosar_models.forecasting.features import Features
from prosar_models.forecasting.history import History, Queries
from prosar_models.forecasting.jit import Array
from prosar_models.forecasting.network import Inputs, Weights, asinh

_CYCLES_A_DAY = np.array([1, 2, 1 / 7, 2 / 7])
_AROUND = (-3, -1, 1, 3)  # rows from the target, at which a known input may act on it too


def _known_inputs(history: History, queries: Queries, features: Features) -> list[Array]:
    """Each input at the target, and relative to the origin, its neighbours and earlier seasons."""
    assert history.known is not None
    known, (mean, spread) = history.known.lines.T, history.known.scale_of(queries)
    first = history.starts[queries.series, None]
    origin = first + queries.origin[:, None]
    target, end = origin + queries.leads, origin + history.known.horizon
    at_target = known[target]
    changes = [at_target - known[origin]]
    for period in history.periods:
        same_phase = target - period * -(-queries.leads // period)
        changes.append(at_target - known[np.maximum(same_phase, first)])
    around = [
        known[(target + rows).clip(first, np.maximum(end, target))] - at_target for rows in _AROUND
    ]

    # The means over the horizon, and over as many rows before it.
    totals, start = history.known.totals, np.maximum(2 * origin - end, first - 1)
    ahead = (totals[end + 1] - totals[origin + 1]) / (end - origin)[..., None]
    behind = (totals[origin + 1] - totals[start + 1]) / (origin - start)[..., None]
    # The network's outputs are in the origin's unit, so it must know how large that is.
    size = (spread / features.unit[:, None]).clip(1e-3, 1e3)[..., None]
    level = np.nan_to_num((features.centre - mean) / spread).clip(-1e3, 1e3)[..., None]
    in_units = [size * change / 4 for change in (*changes, ahead - behind)]
    parts = [at_target, *changes, *around, ahead, behind, at_target - ahead, *in_units]
    return [*parts, np.log(size), level]


def with_covariates(
    inputs: Inputs, history: History, queries: Queries, features: Features
) -> Inputs:
    """`inputs` with the covariates after each lead's own."""
    parts = [] if history.known is None else _known_inputs(history, queries, features)
    if history.days is not None:
        target = history.starts[queries.series, None] + queries.origin[:, None] + queries.leads
        angles = 2 * np.pi * (history.days[target, None] * _CYCLES_A_DAY % 1)
        parts += [np.cos(angles), np.sin(angles)]
    shape = queries.leads.shape
    parts = [np.broadcast_to(asinh(part), (*shape, part.shape[2])) for part in parts]
    return inputs._replace(lead=np.concat([inputs.lead, *parts], axis=2, dtype=np.float32))


def widened(weights: Weights, inputs: Inputs) -> Weights:
    """Give the network weights of zero for each input that it does not read yet."""
    layer = weights["lead.weight"]
    missing = inputs.lead.shape[2] - len(layer)
    return {**weights, "lead.weight": np.pad(layer, ((0, missing), (0, 0)))}
