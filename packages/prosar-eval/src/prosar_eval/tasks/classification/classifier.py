"""The scikit-learn classifier on top of an encoder."""

from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import read
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.classification import storage
from prosar_eval.tasks.classification.head import Embedded, KernelHead, helpful
from prosar_eval.tasks.encoders import Encoder, Task, encoder_channels, fitted_encoder, like_fitted

MAX_CLASSES = 1000


class Classifier(ClassifierMixin, Task):  # type: ignore[misc]
    """Label whole series, from as little as one example a class.

    Parameters
    ----------
    model : an encoder. A fitted one stays frozen, also through `sklearn.base.clone`. Of an
        unfitted one, `fit` pretrains a copy on the series that it is given.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns
    model_ : the encoder in use
    """

    def fit(self, x: Any, y: Any = None, *, unlabelled: Any = None) -> Self:
        """Learn from `x`, anything that `read` accepts. `y` defaults to its own labels.

        With few labels, series that have none show where the classes lie: those of `x` whose
        label is empty, and all of `unlabelled`, whose labels are ignored.
        """
        data = read(x)
        taught = data.labelled() if y is None else data
        codes, classes = _encode_labels(taught.labels if y is None else y, len(taught))
        self.model_ = model = fitted_encoder(self.model, data)
        taught = encoder_channels(model, taught)
        self.classes_, self.columns_ = classes, taught.columns
        known = Embedded.of(model, taught)

        pools = [] if unlabelled is None else [read(unlabelled)]
        if data.labels is not None and len(taught) < len(data):
            pools.append(data.take(data.labels == ""))
        others = known[:0]
        for pool in pools:
            if len(used := helpful(len(known), len(pool))):
                others += Embedded.of(model, like_fitted(pool.take(used), self.columns_))
        self.head_ = KernelHead.fit(model, known, codes, len(classes), others)
        return self

    def predict_proba(self, x: Any) -> Array:
        """(series, classes), calibrated on leave-one-out scores."""
        check_is_fitted(self)
        unknown = Embedded.of(self.model_, like_fitted(x, self.columns_))
        return self.head_.probabilities(self.model_, unknown)

    def predict(self, x: Any) -> Array:
        """(series,) labels, of the type that `fit` was given."""
        best = self.predict_proba(x).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. The model is not in it, but some training series are."""
        check_is_fitted(self)
        storage.save(Path(path), self.head_, self.classes_, self.columns_)

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` must be the encoder that it was fitted with."""
        classifier = cls(model)
        classifier.head_, classifier.classes_, classifier.columns_ = storage.load(Path(path), model)
        classifier.model_ = model
        return classifier


def _encode_labels(y: Any, series: int) -> tuple[Array, Array]:
    if y is None:
        raise ValueError("the data has no labels: name its label column, or pass y")
    labels = np.asarray(y)
    if labels.shape != (series,):
        raise ValueError(f"expected one label for each of {series} series, got {labels.shape}")
    codes, classes = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise ValueError(f"series {np.argmin(codes)} has no label: label it or leave it out")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"the labels name {len(classes)} class(es) and there must be 2 to {MAX_CLASSES}: "
            "check the label column"
        )
    return codes, np.asarray(classes, dtype=labels.dtype)
