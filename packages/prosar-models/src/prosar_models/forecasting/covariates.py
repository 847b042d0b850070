"""Further inputs that only a fine-tuned network reads: the known inputs and the time of the week.

What they mean differs from one dataset to the next, so generated series could not teach it.
"""

import numpy as np

from prosar_models.forecasting.history import History, Queries
from prosar_models.forecasting.jit import Array
from prosar_models.forecasting.network import Inputs, Weights

_CYCLES_A_DAY = np.array([1, 2, 1 / 7, 2 / 7])


def covariates(history: History, queries: Queries) -> Array:
    """(origins, leads, covariates). Each known input comes as it will be at the target, and as
    its changes since the origin and since the same phase of each season."""
    first = history.starts[queries.series, None]
    origin = first + queries.origin[:, None]
    target = origin + queries.leads
    known = history.known.T
    earlier = [np.broadcast_to(origin, target.shape)]
    for period in history.periods:
        same_phase = target - period * -(-queries.leads // period)
        earlier.append(np.maximum(same_phase, first))
    parts = [known[target], *(known[target] - known[rows] for rows in earlier)]
    if history.days is not None:
        angles = 2 * np.pi * (history.days[target, None] * _CYCLES_A_DAY % 1)
        parts += [np.cos(angles), np.sin(angles)]
    return np.asinh(np.concat(parts, axis=2, dtype=np.float32))


def with_covariates(inputs: Inputs, history: History, queries: Queries) -> Inputs:
    return inputs._replace(lead=np.concat([inputs.lead, covariates(history, queries)], axis=2))


def widened(weights: Weights, inputs: Inputs) -> Weights:
    """Give the network weights of zero for each input that it does not read yet."""
    layer = weights["lead.weight"]
    missing = inputs.lead.shape[2] - len(layer)
    return {**weights, "lead.weight": np.pad(layer, ((0, missing), (0, 0)))}
