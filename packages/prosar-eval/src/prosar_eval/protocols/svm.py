"""The classification probe of TS2Vec: an RBF support vector machine with a searched C."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import scipy
import sklearn
from scipy.sparse import csc_array
from sklearn.exceptions import ConvergenceWarning

from prosar_eval.tasks.arrays import Array, chunks, squared_distances, stratified

# These five are TS2Vec's, so that scores compare with published ones.
PENALTIES = (*(10.0**power for power in range(-4, 5)), np.inf)
FOLDS = 5
_MIN_SERIES = 50  # with fewer, C is not searched
_MIN_PER_CLASS = 5  # likewise, on average
_MAX_SEARCH_SERIES = 10_000

_MAX_KERNEL_SERIES = 16_000  # a 2 GB kernel

# Equal series with different labels leave a hard margin without a solution, so both are bounded.
_HARD_MARGIN = 1e8
_MAX_ITERATIONS = 200_000


def stratified_folds(
    codes: Array, count: int, groups: Array | None = None
) -> list[tuple[Array, Array]]:
    """scikit-learn's unshuffled folds, which part none of the `groups`.

    A class too rare to be in each of them is allowed.
    """
    folding = sklearn.model_selection
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        if groups is None:
            return list(folding.StratifiedKFold(count).split(codes, codes))
        count = min(count, len(set(groups)), int(np.unique_counts(codes).counts.max()))
        folds = folding.StratifiedGroupKFold(count).split(codes, codes, groups)
        return [(train, held) for train, held in folds if len(train) and len(held)]


def _gamma(features: Array) -> float:
    """What scikit-learn calls "scale"."""
    variance = float(features.var(dtype=np.float64))
    return 1 / (features.shape[1] * variance) if variance else 1.0


def _rbf(distances: Array, gamma: float) -> Array:
    distances *= -gamma
    kernel: Array = np.exp(distances, out=distances)
    return kernel


def _rbf_block(distances: Array, rows: Array, columns: Array, gamma: float) -> Array:
    """A few rows at a time, so that each is cut out and transformed while it is in the cache."""
    kernel = np.empty((len(rows), len(columns)))
    for part in chunks(len(rows), 16 * len(distances)):
        kernel[part] = _rbf(distances[rows[part]].take(columns, axis=1), gamma)
    return kernel


def _rbf_square(x: Array, gamma: float) -> Array:
    """The float64 kernel that libsvm takes, from one triangle of products in the type of `x`."""
    kernel = np.empty((len(x), len(x)))
    for part in chunks(len(x), len(x) // 8):
        block = _rbf(squared_distances(x[part], x[: part.stop]), gamma)
        kernel[part, : part.stop], kernel[: part.stop, part] = block, block.T
    return kernel


def _fit(x: Array, codes: Array, penalty: float, **kernel: Any) -> Any:
    with warnings.catch_warnings(), sklearn.config_context(assume_finite=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        machine = sklearn.svm.SVC(C=min(penalty, _HARD_MARGIN), max_iter=_MAX_ITERATIONS, **kernel)
        return machine.fit(x, codes)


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
    # Branch and bound: the first fold's best values of C are measured first, so that the tiny
    # values, which are slow to fit, can usually be ruled out.
    leaders = accuracies[0] >= accuracies[0].max() - FOLDS * (1 - accuracies[0].max())
    for fold in range(1, FOLDS):
        measure(fold, leaders)
    best_mean = accuracies.mean(axis=0)[leaders].max()
    for fold in range(1, FOLDS):
        measure(fold, accuracies.mean(axis=0) >= best_mean)
    return float(penalties[np.argmax(accuracies.mean(axis=0))])


@dataclass(frozen=True)
class SupportVectorProbe:
    """A fitted probe: one machine for each pair of classes, which vote. `penalty` is its C.

    Attributes
    ----------
    centre : (D,)
    vectors : (support vectors, D), less the centre
    weights : (support vectors, pairs), positive for the second class of the pair
    intercepts : (pairs,)
    pairs : (pairs, 2), class numbers
    """

    penalty: float
    gamma: float
    centre: Array
    vectors: Array
    weights: csc_array
    intercepts: Array
    pairs: Array

    def predict(self, features: Array) -> Array:
        predicted = []
        for part in chunks(len(features), len(self.vectors) // 4):
            distances = squared_distances(features[part] - self.centre, self.vectors)
            margins = _rbf(distances, self.gamma) @ self.weights + self.intercepts
            votes = np.where(margins >= 0, self.pairs[:, 1], self.pairs[:, 0])
            predicted.append(scipy.stats.mode(votes, axis=1).mode)  # a tie goes first, as in libsvm
        return np.concatenate(predicted)


def _fit_pairs(
    features: Array, codes: Array, rows: Array, penalty: float, gamma: float
) -> Iterator[tuple[Array, Array, float]]:
    """Fit `rows`, and yield the support rows, weights and intercept of each pair of classes."""
    x, y = features[rows], codes[rows]
    if len(rows) > _MAX_KERNEL_SERIES:
        machine = _fit(x, y, penalty, kernel="rbf", gamma=gamma, cache_size=2000)
    else:
        machine = _fit(_rbf_square(x, gamma), y, penalty, kernel="precomputed")
    members = np.split(np.arange(len(machine.support_)), np.cumsum(machine.n_support_)[:-1])
    sign = 1 if len(members) == 2 else -1  # scikit-learn turns the sign for two classes
    dual, support = sign * machine.dual_coef_, rows[machine.support_]
    # libsvm's layout: against class j > i, class i has its weights in row j - 1, and j in row i.
    for number, (i, j) in enumerate(combinations(range(len(members)), 2)):
        weights = np.concatenate([dual[j - 1, members[i]], dual[i, members[j]]])
        yield (
            support[np.concatenate([members[i], members[j]])],
            weights,
            sign * machine.intercept_[number],
        )


def fit_svm(features: Array, codes: Array) -> SupportVectorProbe:
    """Fit the probe to (series, D) features and class numbers."""
    # libsvm keeps its kernel in float32, so centred features need no more precision than that.
    centre = features.mean(axis=0, dtype=np.float64).astype(np.result_type(features, np.float32))
    centred = features - centre
    classes, gamma, penalty = np.unique(codes), _gamma(features), np.inf
    if len(codes) >= _MIN_SERIES and len(codes) // len(classes) >= _MIN_PER_CLASS:
        sample = stratified(codes, _MAX_SEARCH_SERIES)
        searched = centred[sample]
        penalty = _search(squared_distances(searched, searched), features[sample], codes[sample])

    pairs = np.array(list(combinations(classes, 2)))
    # libsvm computes a kernel many times slower than BLAS. Where the whole one would not fit in
    # memory, each pair's may.
    groups = [classes] if len(codes) <= _MAX_KERNEL_SERIES else list(pairs)
    rows = (np.flatnonzero(np.isin(codes, group)) for group in groups)
    fitted = (pair for some in rows for pair in _fit_pairs(centred, codes, some, penalty, gamma))
    support, weights, intercepts = zip(*fitted, strict=True)
    used, position = np.unique(np.concatenate(support), return_inverse=True)
    matrix = csc_array((np.concatenate(weights), position, np.cumsum([0, *map(len, support)])))
    return SupportVectorProbe(
        penalty, gamma, centre, centred[used], matrix, np.array(intercepts), pairs
    )
