"""Non-negative weights for forecasts, by lead time and channel, from held-out rows.

Each band of leads is shrunk towards a prior, and each channel towards all channels together. The
shrinkage grows with the lead, because fewer independent errors fit in the rows.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from prosar_eval.tasks.arrays import Array

_TRIAL_LEADS = 40
_BAND_RATIO = 4
_CAUTION = 30.0


def trial_leads(horizon: int) -> Array:
    """The leads at which forecasts are compared, evenly spaced in log time."""
    return np.unique(np.geomspace(1, horizon, _TRIAL_LEADS).round().astype(int))


def error_products(errors: Array) -> Array:
    """Sum (experts, channels, origins, leads), NaN if unknown, to (channels, leads, experts²)."""
    products = []
    for channel in errors.swapaxes(0, 1):
        by_lead = channel.transpose(2, 0, 1).astype(np.float64, order="C")
        by_lead[np.isnan(by_lead)] = 0
        products.append(by_lead @ by_lead.swapaxes(1, 2))
    return np.stack(products)


def average(products: Array, leads: Array, horizon: int, rows: int) -> Array:
    """Weights that sum to one, from the experts' `error_products`: (experts, channels, horizon).

    `rows` counts the held-out rows. The prior is an even mix.
    """
    even = np.full(products.shape[-1], 1 / products.shape[-1])
    return _by_band(_simplex, products, even, leads, horizon, rows)


def add_up(products: Array, leads: Array, horizon: int, rows: int) -> Array:
    """Weights for corrections that add up to a target: (corrections, channels, horizon).

    `products` is the `error_products` of the target and then of each correction. The prior is
    to make none.
    """
    none = np.zeros(products.shape[-1] - 1)
    return _by_band(_regression, products, none, leads, horizon, rows)


def _by_band(
    solve: Callable[[Array, Array, float], Array],
    products: Array,
    prior: Array,
    leads: Array,
    horizon: int,
    rows: int,
) -> Array:
    bands = _lead_bands(horizon)
    typical = np.maximum(products[:, :, 0, 0].sum(axis=0), 1e-12)
    weights = np.empty((len(prior), len(products), bands.shape[1]))
    for band, shares in enumerate(bands[leads - 1].T):
        pooled = np.einsum("l,clef->cef", shares / typical, products)
        shrinkage = _CAUTION * np.average(leads, weights=shares) / rows
        common = solve(pooled.sum(axis=0), prior, shrinkage)
        for channel, own in enumerate(pooled):
            weights[:, channel, band] = solve(own, common, shrinkage) if len(pooled) > 1 else common
    spread: Array = weights @ bands.T
    return spread.astype(np.float32)


def _lead_bands(horizon: int) -> Array:
    """Each lead's shares in a few overlapping bands, even in log time: (horizon, bands)."""
    count = 1 + int(np.ceil(np.log(horizon) / np.log(_BAND_RATIO)))
    centres, leads = np.linspace(0, np.log(horizon), count), np.log(np.arange(1, horizon + 1))
    return np.column_stack([np.interp(leads, centres, band) for band in np.eye(count)])


def _simplex(products: Array, prior: Array, shrinkage: float) -> Array:
    """Minimise the relative squared error plus ``shrinkage * |weights - prior|**2``."""
    floor = np.diag(products).min()
    if floor <= 0:
        perfect: Array = np.diag(products) <= 0
        return perfect / np.count_nonzero(perfect)
    departure = np.eye(len(prior)) - prior[:, None]
    # The objective is homogeneous, so asking softly for a sum of one finds the exact direction.
    quadratic = products / floor + shrinkage * departure.T @ departure + 1
    weights = _non_negative(quadratic, np.ones(len(prior)))
    return weights / float(weights.sum())


def _regression(products: Array, prior: Array, shrinkage: float) -> Array:
    if products[0, 0] <= 0:
        return np.zeros_like(prior)
    relative = products / products[0, 0]
    quadratic = relative[1:, 1:] + shrinkage * np.eye(len(prior))
    return _non_negative(quadratic, relative[0, 1:] + shrinkage * prior)


def _non_negative(quadratic: Array, linear: Array) -> Array:
    """Minimise ``w @ quadratic @ w - 2 * linear @ w`` over w >= 0."""
    spectrum, vectors = np.linalg.eigh(quadratic)
    root = np.sqrt(spectrum.clip(1e-12 * spectrum[-1]))
    target = vectors.T @ linear / root
    weights: Array = nnls(root[:, None] * vectors.T, target, maxiter=100 * len(linear))[0]
    return weights
