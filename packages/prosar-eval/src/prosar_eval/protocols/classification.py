"""The classification protocol, for the probe, the product's head and the DTW baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn

from prosar_eval.data import Source
from prosar_eval.data.scaling import Scaling
from prosar_eval.protocols.recordings import GroupedSource
from prosar_eval.protocols.results import DEFAULT_METHODS, PROBES, Result, Split, check_request
from prosar_eval.protocols.svm import FOLDS, fit_svm, stratified_folds
from prosar_eval.tasks.arrays import Array, chunks, rank_in_class, stratified
from prosar_eval.tasks.classification.head import Embedded, KernelHead, unlabelled_sample
from prosar_eval.tasks.encoders import Encoder, like_fitted

_DTW_BUDGET = 1e12
"""The most cells times channels that `1nn-dtw` computes."""
_DTW_MIN_STEPS = 32
"""Series are not averaged to fewer steps, which would blur their shapes."""


class Trial:
    """Which training series to learn from, and which series to score, in each round."""

    def __init__(self, source: Source, split: Split, labels_per_class: int | None) -> None:
        self.known = known = source.train.labelled()
        scored = source.test if split == "test" else known
        if known.labels is None or (scored is not None and scored.labels is None):
            raise ValueError(f"{source.name} has no class labels: name its label column")
        if scored is None or scored.labels is None:
            raise ValueError(
                f"{source.name} has no test split: give a folder with <Name>_TRAIN and "
                "<Name>_TEST files, or score the validation split"
            )
        if len(blank := np.flatnonzero(scored.labels == "")):
            raise ValueError(f"test series {blank[0]} of {source.name} has no label: give it one")
        if labels_per_class is not None and labels_per_class < 1:
            raise ValueError(f"labels_per_class must be at least 1, got {labels_per_class}")
        self.classes, self.codes = np.unique(known.labels, return_inverse=True)
        if len(self.classes) < 2:
            raise ValueError(f"{source.name} has fewer than two classes: label more series")
        self.scored = like_fitted(scored, known.columns)
        self.truth: Array = scored.labels
        self.groups = np.array(known.ids) if isinstance(source, GroupedSource) else None
        self.rounds = [
            (self._labelled(train, labels_per_class), held) for train, held in self._folds(split)
        ]

    def _folds(self, split: Split) -> list[tuple[Array, Array]]:
        if split == "test":
            return [(np.arange(len(self.codes)), np.arange(len(self.truth)))]
        largest = int(np.bincount(self.codes).max())
        if largest < 2:
            raise ValueError("cross-validation needs two series of a class: label more series")
        if self.groups is not None and len(set(self.groups)) < 2:
            raise ValueError("cross-validation needs two groups for training: give more recordings")
        return stratified_folds(self.codes, min(FOLDS, largest), self.groups)

    def _labelled(self, train: Array, per_class: int | None) -> Array:
        """The same draw for every method and seed, so that they can be compared."""
        if per_class is None:
            return train
        shuffled = np.random.default_rng(0).permutation(train)
        return np.sort(shuffled[rank_in_class(self.codes[shuffled]) < per_class])

    def scores(self, classify: Callable[[Array, Array], Array]) -> dict[str, float]:
        """Each metric over all rounds. `classify(train, held)` gives the held series' codes."""
        truth = np.concatenate([self.truth[held] for _, held in self.rounds])
        predicted = self.classes[np.concatenate([classify(*indices) for indices in self.rounds])]
        scores = {"accuracy": float(np.mean(predicted == truth))}
        if self.groups is not None:  # recordings rarely spend equal time in each class
            f1 = sklearn.metrics.f1_score(truth, predicted, average="macro", zero_division=0)
            scores["macro-f1"] = float(f1)
        return scores


def evaluate_classification(
    source: Source,
    encoder: Encoder,
    *,
    methods: Sequence[str] = DEFAULT_METHODS,
    seed: int | None = None,
    split: Split = "test",
    labels_per_class: int | None = None,
) -> list[Result]:
    """The accuracy of each method, and for labelled recordings its macro-F1.

    Parameters
    ----------
    encoder : frozen, and fitted on `source.train` only
    methods : "probe" is an RBF-SVM on `encoder.transform` and "prosar" is the product's
        classifier. "untrained-probe" and "untrained" are the same two under the controls' names.
    seed : recorded in the results; nothing here depends on it
    split : "validation" cross-validates on the training split and never reads the test split
    labels_per_class : learn from only this many labels of each class. The product's classifier
        also sees the other training series, without their labels.
    """
    check_request(split, methods)
    trial = Trial(source, split, labels_per_class)
    known = Embedded.from_data(encoder, trial.known)
    scored = Embedded.from_data(encoder, trial.scored) if split == "test" else known
    blank = np.flatnonzero(np.asarray(source.train.labels) == "")
    blank = blank[unlabelled_sample(0, len(blank))]
    never_labelled = (
        Embedded.from_data(encoder, source.train.take(blank)) if len(blank) else known[:0]
    )

    def probe(train: Array, held: Array) -> Array:
        return fit_svm(known.vectors[train], trial.codes[train]).predict(scored.vectors[held])

    def classifier(train: Array, held: Array) -> Array:
        used = train if split == "test" else np.concatenate([train, held])
        withheld = np.setdiff1d(np.arange(len(known)), used)  # by `labels_per_class`
        unlabelled = known[withheld[unlabelled_sample(len(train), len(withheld))]] + never_labelled
        fitted = KernelHead.fit(
            encoder, known[train], trial.codes[train], len(trial.classes), unlabelled
        )
        predicted: Array = fitted.assess(encoder, scored[held])[0].argmax(axis=1)
        return predicted

    return [
        Result(source.name, None, method, seed, None, metric, value)
        for method in methods
        for metric, value in trial.scores(probe if method in PROBES else classifier).items()
    ]


@dataclass(frozen=True)
class DTWShortcut:
    """`1nn-dtw` averages each `block` steps, and searches this `share` of the training series."""

    block: int
    share: float

    @classmethod
    def within_budget(cls, trial: Trial) -> Self:
        pairs = sum(len(train) * len(held) for train, held in trial.rounds)
        steps = np.sqrt(trial.known.lengths.mean() * trial.scored.lengths.mean())
        excess = pairs * steps**2 * trial.known.values.shape[2] / _DTW_BUDGET
        # Averaging `block` steps divides the cells by its square. Sampling saves the rest.
        block = int(max(1, min(np.ceil(np.sqrt(excess)), steps // _DTW_MIN_STEPS)))
        return cls(block, min(1.0, block**2 / excess))

    def caveats(self, name: str) -> list[str]:
        """A sentence on what was left out, if anything was."""
        savings = []
        if self.block > 1:
            savings.append(f"averaged each {self.block} steps")
        if self.share < 1:
            savings.append(f"searched {100 * self.share:.2g}% of the training series")
        if not savings:
            return []
        return [f"{name}: to save time, 1nn-dtw was coarsened: it {' and '.join(savings)}"]


def nearest_neighbour_baseline(
    source: Source,
    distance: Callable[[Any, Any], Any],
    *,
    split: Split = "test",
    labels_per_class: int | None = None,
) -> list[Result]:
    """The accuracy of `1nn-dtw`: the label of the nearest standardised training series.

    `distance(x, y)` returns all pairs, as `prosar_dtw.pairwise_distance` does. Where that would
    take more than 1e12 cells times channels, series are first averaged over blocks of steps, down
    to 32 steps at the least, and if that is not enough a stratified sample of the training series
    stands in for them all. `PreparedDataset.baseline_caveats` says when that happens.
    """
    check_request(split)
    trial = Trial(source, split, labels_per_class)
    scaling = Scaling.fit(trial.known.values)
    shortcut = DTWShortcut.within_budget(trial)
    block, share = shortcut.block, shortcut.share
    known = _coarsen(scaling.apply(trial.known.values), block)
    queries = _coarsen(scaling.apply(trial.scored.values), block) if split == "test" else known

    def classify(train: Array, held: Array) -> Array:
        limit = max(len(trial.classes), int(share * len(train)))
        train = train[stratified(trial.codes[train], limit)]
        neighbours = known[train]
        nearest = [
            np.asarray(distance(queries[held[part]], neighbours)).argmin(axis=1)
            for part in chunks(len(held), len(train))
        ]
        labels: Array = trial.codes[train[np.concatenate(nearest)]]
        return labels

    return [
        Result(source.name, None, "1nn-dtw", None, None, metric, value)
        for metric, value in trial.scores(classify).items()
    ]


def _coarsen(values: Array, block: int) -> Array:
    """The mean of each `block` steps, leaving out NaN."""
    if block == 1:
        return values
    starts = np.arange(0, values.shape[1], block)
    counts = np.add.reduceat(np.isfinite(values), starts, axis=1, dtype=np.float32)
    sums = np.add.reduceat(np.nan_to_num(values), starts, axis=1)
    means: Array = sums / np.where(counts, counts, np.nan)
    return means
