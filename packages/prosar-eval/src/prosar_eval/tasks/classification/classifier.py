"""The scikit-learn classifier on top of an encoder."""

from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.data.labels import refuse_regression
from prosar_eval.tasks.archive import check_encoder, read_archive, write_archive
from prosar_eval.tasks.arrays import Array, Scaling
from prosar_eval.tasks.classification.explanation import explain
from prosar_eval.tasks.classification.head import Embedded, KernelHead, helpful
from prosar_eval.tasks.encoders import (
    Encoder,
    Task,
    encoder_channels,
    encoder_input,
    fitted_encoder,
    like_fitted,
)

MAX_CLASSES = 1000
FORMAT = 2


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
        codes, classes = encode_labels(taught, y)
        # Its labels tell an unfitted model that the data is a collection.
        shown = replace(data, labels=codes.astype(str)) if len(taught) == len(data) else data
        self.model_ = model = fitted_encoder(self.model, shown)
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

    def assess(self, x: Any) -> tuple[Array, Array]:
        """`predict_proba`, and (series,) whether each series is unlike all that were learned from.

        The probabilities of such an unfamiliar series are nearly even. If most series are far
        shorter or longer than those learned from, that is an error.
        """
        check_is_fitted(self)
        unknown = Embedded.of(self.model_, like_fitted(x, self.columns_))
        self.head_.check_lengths(unknown.lengths)
        return self.head_.assess(self.model_, unknown)

    def predict_proba(self, x: Any) -> Array:
        """(series, classes), calibrated on leave-one-out scores."""
        return self.assess(x)[0]

    def predict(self, x: Any) -> Array:
        """(series,) labels, of the type that `fit` was given."""
        best = self.predict_proba(x).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def explain(self, x: Any) -> Array:
        """(series, time): what each step did for the predicted label, in log-odds.

        It costs as much as labelling each series 33 times.
        """
        check_is_fitted(self)
        series = encoder_input(self.model_, like_fitted(x, self.columns_))
        self.head_.check_lengths(Dataset(series).lengths)
        return explain(self.head_, self.model_, series)

    def score(self, x: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy on `x`. `y` is as for `fit`."""
        data = read(x)
        data, y = (data.labelled(), data.labelled().labels) if y is None else (data, data.paired(y))
        return float(super().score(data, y, sample_weight))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. The model is not in it, but some training series are."""
        check_is_fitted(self)
        head, boxed = self.head_, self.classes_.dtype == object
        header = {"format": FORMAT, "columns": self.columns_}
        try:
            write_archive(
                path,
                header | {"classes": self.classes_.tolist() if boxed else None},
                classes=np.empty(0) if boxed else self.classes_,
                series=head.landmarks.series,
                vectors=head.landmarks.vectors,
                mean=head.scaling.mean,
                spread=head.scaling.spread,
                widths=head.widths,
                shares=head.shares,
                weights=head.weights,
            )
        except TypeError as error:
            raise ValueError("these labels cannot be saved: use text or numbers") from error

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` must be the encoder that it was fitted with."""
        loaded = cls(model)
        with read_archive(path, "classifier", FORMAT) as (header, stored):
            widths, boxed, columns = stored["widths"], header["classes"], header["columns"]
            even = np.full(len(widths), 1 / len(widths))
            loaded.head_ = KernelHead(
                Embedded(stored["series"], stored["vectors"]),
                Scaling(stored["mean"], stored["spread"]),
                widths,
                even if header["format"] == 1 else stored["shares"],
                stored["weights"],
            )
            loaded.classes_ = stored["classes"] if boxed is None else np.array(boxed, dtype=object)
        fits = len(widths) == 1 + hasattr(model, "distance")
        check_encoder(path, model, stored["series"], stored["vectors"], fits=fits)
        loaded.model_, loaded.columns_ = model, None if columns is None else tuple(columns)
        return loaded


def encode_labels(data: Dataset, y: Any = None) -> tuple[Array, Array]:
    """Each series' class number, and the classes, by `y` or else by the data's own labels."""
    if y is None and data.labels is None:
        raise ValueError("the data has no labels: name its label column, or pass y")
    labels, series = np.asarray(data.labels if y is None else data.paired(y)), len(data)
    if labels.shape != (series,):
        raise ValueError(f"expected one label for each of {series} series, got {labels.shape}")
    refuse_regression(labels, declared=y is None and data.regression)
    codes, classes = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise ValueError(f"series {np.argmin(codes)} has no label: label it or leave it out")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"the labels name {len(classes)} class(es) and there must be 2 to {MAX_CLASSES}: "
            "check the label column"
        )
    return codes, np.asarray(classes, dtype=labels.dtype)
