"""Non-negative weights for forecasts, by lead time and channel, from held-out rows.

Each band of leads is shrunk towards a prior, and each channel towards all channels together. The
shrinkage grows with the lead, because fewer independent errors fit in the rows.
"""

import numpy as np
import scipy

from prosar_eval.tasks.arrays import Array

_TRIAL_LEADS = 40  # enough, since the weights vary smoothly with the lead
_BAND_RATIO = 4  # between the leads at the centres of neighbouring bands
_PRIOR_ERRORS = 30.0  # the prior counts for as much as this many independent errors
_ERROR_POWER = 8  # in the prior, a member with a tenth more error gets about half the weight


def trial_leads(horizon: int) -> Array:
    """The leads at which forecasts are compared, evenly spaced in log time."""
    return np.unique(np.geomspace(1, horizon, _TRIAL_LEADS).round().astype(int))


def error_products(errors: Array) -> Array:
    """Sum (models, channels, origins, leads), NaN if unknown, to (channels, leads, models²)."""
    products = []
    for channel in errors.swapaxes(0, 1):
        by_lead = channel.transpose(2, 0, 1).astype(np.float64, order="C")
        by_lead[np.isnan(by_lead)] = 0
        products.append(by_lead @ by_lead.swapaxes(1, 2))
    return np.stack(products)


def average(
    products: Array, leads: Array, horizon: int, rows: int, prior: Array | None = None
) -> Array:
    """Weights that sum to one, from the models' `error_products`: (models, channels, horizon).

    `rows` counts the held-out rows. The prior is by default an even mix.
    """
    prior = np.full(products.shape[-1], 1 / products.shape[-1]) if prior is None else prior
    bands = lead_bands(horizon)
    typical = np.maximum(products[:, :, 0, 0].sum(axis=0), 1e-12)
    weights = np.empty((len(prior), len(products), bands.shape[1]))
    for band, shares in enumerate(bands[leads - 1].T):
        pooled = np.einsum("l,clef->cef", shares / typical, products)
        shrinkage = _PRIOR_ERRORS * np.average(leads, weights=shares) / rows
        common = _simplex(pooled.sum(axis=0), prior, shrinkage)
        for channel, own in enumerate(pooled):
            weights[:, channel, band] = (
                _simplex(own, common, shrinkage) if len(pooled) > 1 else common
            )
    spread: Array = weights @ bands.T
    return spread.astype(np.float32)


def stack(errors: Array, leads: Array, horizon: int, rows: int, *, median: bool) -> Array:
    """Like `average`, for models of very unequal worth.

    `errors` is (models, channels, origins, leads), NaN if unknown. The prior falls with a power of
    each model's error. For a `median`, errors count about by their size.
    """
    known = ~np.isnan(errors[0])
    errors = np.where(known, errors, 0)
    power = 1 if median else 2
    sizes = (np.abs(errors) ** power).sum(axis=(1, 2, 3), dtype=np.float64) ** (1 / power) + 1e-12
    prior = (sizes.min() / sizes) ** _ERROR_POWER
    prior /= prior.sum()
    if not median:
        return average(error_products(errors), leads, horizon, rows, prior)
    mixed = np.abs(np.tensordot(prior.astype(np.float32), errors, 1))
    usual = mixed.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1)
    products = error_products(errors / np.sqrt(mixed + usual + 1e-12))
    return average(products, leads, horizon, rows, prior)


def lead_bands(horizon: int) -> Array:
    """Each lead's shares in a few overlapping bands, even in log time: (horizon, bands)."""
    count = 1 + int(np.ceil(np.log(horizon) / np.log(_BAND_RATIO)))
    centres, leads = np.linspace(0, np.log(horizon), count), np.log(np.arange(1, horizon + 1))
    return np.column_stack([np.interp(leads, centres, band) for band in np.eye(count)])


def _simplex(products: Array, prior: Array, shrinkage: float) -> Array:
    """Minimise the relative squared error plus ``shrinkage * |weights - prior|**2``."""
    floor = np.diag(products).min()
    if floor <= 0:
        perfect: Array = (np.diag(products) <= 0) * (prior + 1e-9)
        return perfect / float(perfect.sum())
    departure = np.eye(len(prior)) - prior[:, None]
    # The objective is homogeneous, so asking softly for a sum of one finds the exact direction.
    quadratic = products / floor + shrinkage * departure.T @ departure + 1
    weights = _non_negative(quadratic, np.ones(len(prior)))
    return weights / float(weights.sum())


def _non_negative(quadratic: Array, linear: Array) -> Array:
    """Minimise ``w @ quadratic @ w - 2 * linear @ w`` over w >= 0."""
    spectrum, vectors = np.linalg.eigh(quadratic)
    root = np.sqrt(spectrum.clip(1e-12 * spectrum[-1]))
    target = vectors.T @ linear / root
    weights: Array = scipy.optimize.nnls(
        root[:, None] * vectors.T, target, maxiter=100 * len(linear)
    )[0]
    return weights
