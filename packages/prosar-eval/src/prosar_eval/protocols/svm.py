"""The classification probe of TS2Vec: an RBF support vector machine with a searched C."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from prosar_eval.tasks.arrays import Array, chunks, squared_distances, stratified

PENALTIES = (*(10.0**power for power in range(-4, 5)), np.inf)
FOLDS = 5
_MIN_SERIES, _MIN_PER_CLASS = 50, 5
_MAX_SEARCH_SERIES = 10_000
_MAX_KERNEL_SERIES = 12_000

# Equal series with different labels leave a hard margin without a solution, so both are bounded.
_HARD_MARGIN = 1e8
_MAX_ITERATIONS = 200_000


def stratified_folds(codes: Array, count: int) -> list[tuple[Array, Array]]:
    """scikit-learn's unshuffled folds. A class too rare to be in each of them is allowed."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(StratifiedKFold(count).split(codes, codes))


def _gamma(features: Array) -> float:
    """What scikit-learn calls "scale"."""
    variance = float(features.var())
    return 1 / (features.shape[1] * variance) if variance else 1.0


def _rbf(distances: Array, gamma: float) -> Array:
    distances *= -gamma
    kernel: Array = np.exp(distances, out=distances)
    return kernel


def _rbf_block(distances: Array, rows: Array, columns: Array, gamma: float) -> Array:
    """A few rows at a time, so that each is cut out and transformed while it is in the cache."""
    kernel = np.empty((len(rows), len(columns)))
    for part in chunks(len(rows), 16 * len(distances)):
        _rbf(distances[rows[part]].take(columns, axis=1, out=kernel[part], mode="clip"), gamma)
    return kernel


def _fit(x: Array, codes: Array, penalty: float, **kernel: Any) -> Any:
    with warnings.catch_warnings(), sklearn.config_context(assume_finite=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        return SVC(C=min(penalty, _HARD_MARGIN), max_iter=_MAX_ITERATIONS, **kernel).fit(x, codes)


def _fold_accuracies(
    distances: Array, features: Array, codes: Array, fold: tuple[Array, Array], penalties: Array
) -> Array:
    train, held = fold
    gamma = _gamma(features[train])
    kernel, held_kernel = (_rbf_block(distances, rows, train, gamma) for rows in fold)
    accuracies = np.empty(len(penalties))
    for index, penalty in enumerate(penalties):
        machine = _fit(kernel, codes[train], penalty, kernel="precomputed")
        accuracies[index:] = np.mean(machine.predict(held_kernel) == codes[held])
        if np.abs(machine.dual_coef_).max() < penalty:
            break  # No coefficient reached the bound, so a looser bound changes nothing.
    return accuracies


def _search(distances: Array, features: Array, codes: Array) -> float:
    """The C that a full grid search picks, skipping only fits that cannot change the answer."""
    penalties = np.array(PENALTIES)
    folds = stratified_folds(codes, FOLDS)
    # An accuracy not yet measured counts as perfect, so each column's mean is an upper bound.
    accuracies = np.ones((FOLDS, len(penalties)))
    measured = np.zeros(accuracies.shape, dtype=bool)

    def measure(fold: int, wanted: Array) -> None:
        if (todo := wanted & ~measured[fold]).any():
            found = _fold_accuracies(distances, features, codes, folds[fold], penalties[todo])
            accuracies[fold, todo], measured[fold, todo] = found, True

    measure(0, np.ones(len(penalties), dtype=bool))
    # The leaders of the first fold go first, to set a bar that the slow, tiny values of C miss.
    leaders = accuracies[0] >= accuracies[0].max() - FOLDS * (1 - accuracies[0].max())
    for fold in range(1, FOLDS):
        measure(fold, leaders)
    bar = accuracies.mean(axis=0)[leaders].max()
    for fold in range(1, FOLDS):
        measure(fold, accuracies.mean(axis=0) >= bar)
    return float(penalties[np.argmax(accuracies.mean(axis=0))])


@dataclass(frozen=True)
class SupportVectorProbe:
    """A fitted probe. `penalty` is its C."""

    penalty: float
    machine: Any
    features: Array

    def predict(self, features: Array) -> Array:
        features = features.astype(np.float64)
        if self.machine.kernel != "precomputed":
            return np.asarray(self.machine.predict(features))
        gamma, support = _gamma(self.features), self.machine.support_
        vectors, predicted = self.features[support], []
        for part in chunks(len(features), len(self.features)):
            kernel = np.zeros((part.stop - part.start, len(self.features)))
            kernel[:, support] = _rbf(squared_distances(features[part], vectors), gamma)
            predicted.append(self.machine.predict(kernel))
        return np.concatenate(predicted)


def fit_svm(features: Array, codes: Array) -> SupportVectorProbe:
    """Fit the probe to (series, D) features and class numbers. Distances are computed once."""
    features = features.astype(np.float64)
    sample = stratified(codes, _MAX_SEARCH_SERIES)
    searched = features[sample]
    distances = squared_distances(searched, searched)
    few = len(codes) < _MIN_SERIES or len(codes) // len(np.unique(codes)) < _MIN_PER_CLASS
    penalty = np.inf if few else _search(distances, searched, codes[sample])
    if len(codes) > _MAX_KERNEL_SERIES:
        machine = _fit(features, codes, penalty, kernel="rbf", gamma="scale", cache_size=1000)
    else:
        if len(sample) < len(codes):
            distances = squared_distances(features, features)
        machine = _fit(_rbf(distances, _gamma(features)), codes, penalty, kernel="precomputed")
    return SupportVectorProbe(penalty, machine, features)
