"""The scikit-learn classifier on top of an encoder."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.data.labels import canonical_labels, refuse_regression
from prosar_eval.data.messages import listed
from prosar_eval.data.scaling import Scaling
from prosar_eval.tasks.archive import check_encoder, read_archive, write_archive
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.classification.explanation import explain
from prosar_eval.tasks.classification.head import (
    DEFAULT_CLASS_WEIGHT,
    ClassWeight,
    Embedded,
    KernelHead,
    unlabelled_sample,
)
from prosar_eval.tasks.encoders import (
    Encoder,
    Task,
    adapt,
    encoder_channels,
    encoder_input,
    fitted_encoder,
    like_fitted,
)

MAX_CLASSES = 1000
FORMAT = 3


class Classifier(ClassifierMixin, Task):  # type: ignore[misc]
    """Label whole series, from as little as one example a class.

    Parameters
    ----------
    model : an encoder. A fitted one stays frozen, also through `sklearn.base.clone`. Of an
        unfitted one, `fit` pretrains a copy on the series that it is given.
    class_weight : "rare", "balanced", None or a dict from labels to positive numbers
        A factor on each class's probability. "balanced" gives all classes the same prior, and None
        keeps their shares among the labels. "rare" raises only the classes that have fewer labels
        than an even share, as "balanced" would.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns
    model_ : the encoder in use
    """

    def __init__(
        self,
        model: Encoder,
        *,
        class_weight: Literal["rare", "balanced"]
        | Mapping[Any, float]
        | None = DEFAULT_CLASS_WEIGHT,
    ) -> None:
        super().__init__(model)
        self.class_weight = class_weight

    def fit(self, x: Any, y: Any = None, *, unlabelled: Any = None) -> Self:
        """Learn from `x`, anything that `read` accepts. `y` defaults to its own labels.

        With few labels, series that have none show where the classes lie: those of `x` whose
        label is "", None or NaN, and all of `unlabelled`, whose labels are ignored.
        """
        data = read(x)
        codes, classes = encode_labels(data, y)
        class_weight = self._checked_class_weight(classes)
        has_label = codes >= 0
        # Its labels tell an unfitted model that the data is a collection.
        data = replace(data, labels=np.where(has_label, codes.astype(str), ""))
        self.model_ = model = fitted_encoder(self.model, data)
        data = encoder_channels(model, data)
        self.classes_, self.columns_ = classes, data.columns
        known = Embedded.from_data(model, data.labelled())

        pools = [] if unlabelled is None else [read(unlabelled)]
        others = known[:0]
        for pool in (*pools, data.take(~has_label)):
            if len(used := unlabelled_sample(len(known), len(pool))):
                others += Embedded.from_data(model, like_fitted(pool.take(used), self.columns_))
        self.head_ = KernelHead.fit(
            model, known, codes[has_label], len(classes), others, class_weight=class_weight
        )
        return self

    def _checked_class_weight(self, classes: Array) -> ClassWeight:
        given = self.class_weight
        if not isinstance(given, Mapping):
            if given not in ("rare", "balanced", None):
                raise ValueError(f"class_weight is 'rare', 'balanced', None or a dict: {given!r}")
            return given
        # A file's labels are text, so the key 1 must find the class "1".
        by_name = dict(zip(canonical_labels(list(given)), given.values(), strict=True))
        names = canonical_labels(classes).tolist()
        if unknown := sorted(set(by_name) - set(names)):
            raise ValueError(f"class_weight names {listed(unknown)}, not among {listed(names)}")
        weights = np.array([by_name.get(name, 1) for name in names], dtype=float)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError(f"class weights must be positive numbers: {given!r}")
        return weights

    def assess(self, x: Any) -> tuple[Array, Array]:
        """`predict_proba`, and (series,) whether each series is unlike all that were learned from.

        The probabilities of such an unfamiliar series are nearly even. If most series are far
        shorter or longer than those learned from, that is an error.
        """
        check_is_fitted(self)
        unknown = Embedded.from_data(self.model_, like_fitted(x, self.columns_))
        self.head_.check_lengths(unknown.lengths)
        return self.head_.assess(self.model_, unknown)

    def predict_proba(self, x: Any) -> Array:
        """(series, classes), calibrated on leave-one-out scores and then weighted by class."""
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
        """The accuracy on the series of `x` that have a label. `y` is as for `fit`."""
        data = read(x)
        labels, has_label = _labels(data, y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[has_label]
        # Compared as text, so that the class 1 and a file's "1" are the same.
        truth, predicted = map(canonical_labels, (labels, self.predict(data)))
        return float(np.average((truth == predicted)[has_label], weights=weights))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. The model is not in it, but some training series are."""
        check_is_fitted(self)
        head, boxed = self.head_, self.classes_.dtype == object
        weight: Any = self.class_weight
        if isinstance(weight, Mapping):
            weight = dict(
                zip(canonical_labels(list(weight)), map(float, weight.values()), strict=True)
            )
        header = {"format": FORMAT, "columns": self.columns_, "class_weight": weight}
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
                bias=head.bias,
            )
        except TypeError as error:
            raise ValueError("these labels cannot be saved: use text or numbers") from error

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` must be the encoder that it was fitted with."""
        loaded = cls(model)
        with read_archive(path, "classifier", FORMAT) as (header, stored):
            widths, boxed, columns = stored["widths"], header["classes"], header["columns"]
            if header["format"] < 2:  # the kernels counted equally
                stored["shares"] = np.full(len(widths), 1 / len(widths))
            if header["format"] < 3:  # there were no class weights
                header["class_weight"], stored["bias"] = None, np.zeros(stored["weights"].shape[1])
            loaded.class_weight = header["class_weight"]
            loaded.head_ = KernelHead(
                landmarks=Embedded(stored["series"], stored["vectors"]),
                scaling=Scaling(stored["mean"], stored["spread"]),
                widths=widths,
                shares=stored["shares"],
                weights=stored["weights"],
                bias=stored["bias"],
            )
            loaded.classes_ = stored["classes"] if boxed is None else np.array(boxed, dtype=object)
        fits = len(widths) == 1 + (adapt(model).distance is not None)
        check_encoder(path, model, stored["series"], stored["vectors"], fits=fits)
        loaded.model_, loaded.columns_ = model, None if columns is None else tuple(columns)
        return loaded


def _labels(data: Dataset, y: Any) -> tuple[Array, Array]:
    """Each series' label, from `y` or else from the data, and whether it has one."""
    if y is None and data.labels is None:
        raise ValueError("the data has no labels: name its label column, or pass y")
    given = data.labels if y is None else data.paired(y)
    labels, series = np.asarray(given), len(data)
    if labels.shape != (series,):
        by_row = series == 1 and labels.shape == data.values.shape[1:2]
        hint = '; if each row is a series, pass read(x, layout="series")' * by_row
        raise ValueError(f"expected a label for each of {series} series, got {labels.shape}{hint}")
    # NumPy would turn a NaN among texts into the text "nan".
    return labels, canonical_labels(np.asarray(given, dtype=object)) != ""


def encode_labels(data: Dataset, y: Any = None) -> tuple[Array, Array]:
    """Each series' class number, or -1 if its label is empty, and the classes."""
    labels, has_label = _labels(data, y)
    refuse_regression(labels[has_label], declared=y is None and data.regression)
    codes = np.full(len(labels), -1)
    codes[has_label], classes = pd.factorize(labels[has_label], sort=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"the labels name {len(classes)} class(es) and there must be 2 to {MAX_CLASSES}: "
            "check the label column"
        )
    return codes, np.asarray(classes, dtype=labels.dtype)
