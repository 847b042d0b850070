"""Non-negative weights for experts, by lead time and channel, from their held-out errors."""

import numpy as np
from scipy.optimize import nnls

from prosar_eval.tasks.arrays import Array

_BAND_RATIO = 4
_CAUTION = 30.0


def lead_bands(horizon: int) -> Array:
    """Each lead's shares in a few overlapping bands, even in log time: (horizon, bands)."""
    count = 1 + int(np.ceil(np.log(horizon) / np.log(_BAND_RATIO)))
    centres, leads = np.linspace(0, np.log(horizon), count), np.log(np.arange(1, horizon + 1))
    return np.column_stack([np.interp(leads, centres, band) for band in np.eye(count)])


def stack(errors: Array, leads: Array, horizon: int, rows: int, prior: Array) -> Array:
    """Weights that sum to one over the experts: (experts, channels, horizon).

    Each band's weights are shrunk towards `prior`, and each channel's towards those of all
    channels. The shrinkage grows with the lead, as fewer independent errors fit in the rows.

    Parameters
    ----------
    errors : (channels, len(leads), experts, experts), sums of products of held-out errors
    rows : the held-out rows behind them
    """
    bands = lead_bands(horizon)
    best = np.einsum("clee->le", errors).min(axis=1)
    relative = errors / np.maximum(best, 1e-12)[:, None, None]
    weights = np.empty((len(prior), len(errors), bands.shape[1]))
    for band, shares in enumerate(bands[leads - 1].T):
        pooled = np.einsum("l,clef->cef", shares, relative)
        shrinkage = _CAUTION * np.average(leads, weights=shares) / rows
        common = _simplex(pooled.sum(axis=0), prior, shrinkage)
        for channel, own in enumerate(pooled):
            alone = len(pooled) == 1
            weights[:, channel, band] = common if alone else _simplex(own, common, shrinkage)
    spread: Array = weights @ bands.T
    return spread.astype(np.float32)


def _simplex(products: Array, prior: Array, shrinkage: float) -> Array:
    """Minimise the relative squared error plus ``shrinkage * |weights - prior|**2``."""
    floor = np.diag(products).min()
    if floor <= 0:
        perfect: Array = np.diag(products) <= 0
        return perfect / np.count_nonzero(perfect)
    departure = np.eye(len(prior)) - prior[:, None]
    spectrum, vectors = np.linalg.eigh(products / floor + shrinkage * departure.T @ departure)
    root = np.sqrt(spectrum.clip(1e-9))[:, None] * vectors.T
    # The objective is homogeneous, so asking softly for a sum of one finds the exact direction.
    system = np.vstack([root, np.ones(len(prior))])
    weights: Array = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(prior))[0]
    return weights / float(weights.sum())


def error_products(errors: Array) -> Array:
    """(experts, channels, origins, leads), NaN where unknown, to what `stack` takes."""
    by_lead = np.nan_to_num(errors).transpose(1, 3, 0, 2).astype(np.float64, order="C")
    products: Array = by_lead @ by_lead.swapaxes(2, 3)
    return products
