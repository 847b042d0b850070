"""One ridge model a horizon, with the penalty that has the lowest validation RMSE + MAE."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks

MAX_SAMPLES = 100_000


@dataclass(frozen=True)
class Samples:
    """Rows to regress. Targets are made on demand and never held all at once.

    Attributes
    ----------
    features : (rows, D)
    room : (rows,), the longest horizon that each row has targets for
    targets : takes row indices and a horizon, returns (indices, channels, horizon)
    """

    features: Array
    room: Array
    targets: Callable[[Array, int], Array]

    def batches(self, rows: Array, horizon: int, centre: Array) -> Iterator[tuple[Array, Array]]:
        """Centred features with a column of ones, and targets as (rows, channels * horizon)."""
        if len(rows):
            # Tall batches keep the products efficient where the targets are very wide.
            width = min(self.targets(rows[:1], horizon).size, 2048)
            for part in chunks(len(rows), max(width, self.features.shape[1])):
                targets = self.targets(rows[part], horizon)
                x = _design(self.features[rows[part]], centre)
                yield x, targets.reshape(len(targets), -1)


@dataclass(frozen=True)
class Ridge:
    """A fitted model. `weights` is (D + 1, channels * horizon), the intercept last."""

    centre: Array
    weights: Array
    horizon: int
    penalty: float

    def predict(self, features: Array) -> Array:
        """(rows, D) to (rows, channels, horizon)."""
        flat: Array = _design(features, self.centre) @ self.weights
        return flat.reshape(len(features), -1, self.horizon)


@dataclass(frozen=True)
class _Moments:
    gram: Array
    cross: Array
    energy: float


def _design(features: Array, centre: Array) -> Array:
    x = np.ones((len(features), len(centre) + 1), dtype=np.float32)
    np.subtract(features, centre, out=x[:, :-1], casting="same_kind")
    return x


def _moments(samples: Samples, horizons: Sequence[int], centre: Array) -> Iterator[_Moments]:
    """Sums of products for descending horizons. Each adds only the rows that the last lacked."""
    size, channels = len(centre) + 1, samples.targets(np.arange(1), 1).shape[1]
    gram = np.zeros((size, size))
    cross = np.zeros((size, channels, horizons[0]))
    energy = np.zeros((channels, horizons[0]))
    longer = np.inf
    for horizon in horizons:
        cross, energy = np.ascontiguousarray(cross[..., :horizon]), energy[:, :horizon]
        rows = np.flatnonzero((samples.room >= horizon) & (samples.room < longer))
        for x, y in samples.batches(rows, horizon, centre):
            precise = x.astype(np.float64)
            gram += precise.T @ precise
            cross += (x.T @ y).reshape(cross.shape)
            energy += np.einsum("ij,ij->j", y, y).reshape(energy.shape)
        yield _Moments(gram, cross.reshape(size, -1), float(energy.sum()))
        longer = horizon


class _Path:
    """The solutions for every penalty, from one eigendecomposition.

    The weights for penalty k are ``basis @ (gains[k][:, None] * loadings)``.
    """

    def __init__(self, train: _Moments, penalties: Sequence[float]) -> None:
        count = train.gram[-1, -1]
        mean = train.gram[-1, :-1] / count
        spectrum, vectors = np.linalg.eigh(train.gram[:-1, :-1] - count * np.outer(mean, mean))
        self.basis = np.eye(len(train.gram))
        self.basis[:-1, :-1], self.basis[-1, :-1] = vectors, -mean @ vectors
        self.loadings = self.basis.T @ train.cross
        shrunk = np.add.outer(penalties, spectrum.clip(0))
        self.gains = 1 / np.column_stack([shrunk, np.full(len(penalties), count)])

    def weights(self, index: int) -> Array:
        weights: Array = (self.basis * self.gains[index]) @ self.loadings
        return weights.astype(np.float32)

    def inner(self, matrix: Array) -> Array:
        """For each penalty, the sum of its weights times `matrix`."""
        sums: Array = self.gains @ np.einsum("ij,ij->i", self.basis.T @ matrix, self.loadings)
        return sums

    def squared_errors(self, held: _Moments) -> Array:
        quadratic = (self.basis.T @ held.gram @ self.basis) * (self.loadings @ self.loadings.T)
        fitted = np.einsum("ki,ki->k", self.gains @ quadratic, self.gains)
        errors: Array = fitted - 2 * self.inner(held.cross) + held.energy
        return errors.clip(0)


def _best_penalty(
    path: _Path, held: _Moments, validation: Samples, horizon: int, centre: Array
) -> int:
    """The exact minimiser of RMSE + MAE, without predicting for most penalties.

    Every RMSE follows from the moments. MAE is convex in the weights, so its tangent at one
    penalty bounds it from below at all others, and the search ends when the lowest bound is exact.
    """
    rows = np.flatnonzero(validation.room >= horizon)
    cells = len(rows) * held.cross.shape[1]
    rmse = np.sqrt(path.squared_errors(held) / cells)
    mae_bound = np.zeros(len(rmse))
    measured = set()
    while (best := int(np.argmin(rmse + mae_bound))) not in measured:
        weights, total, slope = path.weights(best), 0.0, np.zeros(held.cross.shape)
        for x, y in validation.batches(rows, horizon, centre):
            error = x @ weights
            error -= y
            sign = np.copysign(np.float32(1), error)
            total += float(np.einsum("ij,ij->i", error, sign).sum(dtype=np.float64))
            slope += x.T @ sign
        along = path.inner(slope)
        mae_bound = np.maximum(mae_bound, (total + along - along[best]) / cells)
        measured.add(best)
    return best


def fit_ridges(
    train: Samples, validation: Samples, horizons: Sequence[int], penalties: Sequence[float]
) -> dict[int, Ridge]:
    """Fit on `train` alone; `validation` only picks each horizon's penalty."""
    descending = sorted(set(horizons), reverse=True)
    if any(not (part.room >= descending[0]).any() for part in (train, validation)):
        raise ValueError(
            f"too few observed rows for a horizon of {descending[0]}: "
            "use a shorter horizon or more data"
        )
    centre = train.features.mean(axis=0, dtype=np.float64).astype(np.float32)
    moments = (_moments(part, descending, centre) for part in (train, validation))
    models = {}
    for horizon, fitted, held in zip(descending, *moments, strict=True):
        path = _Path(fitted, penalties)
        best = _best_penalty(path, held, validation, horizon, centre)
        models[horizon] = Ridge(centre, path.weights(best), horizon, penalties[best])
    return models
