from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from prosar_eval import (
    Classifier,
    Dataset,
    Source,
    evaluate_classification,
    nearest_neighbour_baseline,
)
from prosar_eval.protocols import classification


@pytest.fixture
def source(waves):
    (x, y), (test_x, test_y) = waves(45, noise=1.5), waves(90, seed=1, noise=1.5)
    scale = np.array([1, 100])
    train = Dataset(x * scale, labels=y.astype(str))
    return Source("waves", train, Dataset(test_x * scale, labels=test_y.astype(str)), None)


def euclidean(x, y):
    return cdist(x.reshape(len(x), -1), y.reshape(len(y), -1))


def test_the_probe_is_an_svm_on_the_embedding(source, encoder):
    model = encoder().fit(source.train)
    head, probe = evaluate_classification(source, model, seed=2)
    peer = SVC(C=np.inf).fit(model.transform(source.train.values), source.train.labels)
    assert probe.value == peer.score(model.transform(source.test.values), source.test.labels)
    assert (probe.method, probe.seed, probe.metric, probe.horizon) == ("probe", 2, "accuracy", None)
    assert head.method == "prosar"
    assert head.value > 0.45


def test_validation_cross_validates_without_the_test_split(source, encoder):
    model = encoder().fit(source.train)
    (result,) = evaluate_classification(
        replace(source, test=None), model, methods=["untrained-probe"], split="validation"
    )
    z, y = model.transform(source.train.values), source.train.labels
    assert result.value == np.mean(cross_val_predict(SVC(C=np.inf), z, y) == y)


def test_the_nearest_neighbour_sees_standardised_channels(source):
    spread = source.train.values.std(axis=(0, 1))
    x, test_x = ((d.values / spread).reshape(len(d), -1) for d in (source.train, source.test))
    peer = KNeighborsClassifier(1).fit(x, source.train.labels)
    (result,) = nearest_neighbour_baseline(source, euclidean)
    assert (result.method, result.value) == ("1nn-dtw", peer.score(test_x, source.test.labels))


def test_few_labels_and_the_cost_budget_limit_what_is_compared(source, monkeypatch):
    shapes = []

    def distance(x, y):
        shapes.append(y.shape)
        return euclidean(x, y)

    nearest_neighbour_baseline(source, distance, labels_per_class=2)
    monkeypatch.setattr(classification, "_DTW_MIN_STEPS", 10)
    for share in (4, 48):
        monkeypatch.setattr(classification, "_DTW_BUDGET", 45 * 90 * 40 * 40 * 2 / share)
        nearest_neighbour_baseline(source, distance)
    assert shapes == [(6, 40, 2), (45, 20, 2), (15, 10, 2)]


def test_missing_labels_or_test_split_are_explained(source, encoder):
    model = encoder().fit(source.train)
    partly = replace(source.train, labels=np.where(np.arange(45) == 7, "", source.train.labels))
    for broken, message in [
        (replace(source, test=None), "no test split"),
        (replace(source, train=replace(source.train, labels=None)), "no class labels"),
        (replace(source, test=partly), "series 7 .* no label"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate_classification(broken, model)


def test_unlabelled_training_series_are_not_a_class(source, encoder):
    model, kept = encoder().fit(source.train), np.arange(45) >= 20
    partly = replace(source.train, labels=np.where(kept, source.train.labels, ""))
    mixed, fewer = (
        {r.method: r.value for r in evaluate_classification(replace(source, train=train), model)}
        for train in (partly, source.train.take(kept))
    )
    assert mixed["probe"] == fewer["probe"]
    assert mixed["prosar"] == Classifier(model).fit(partly).score(source.test, source.test.labels)


@pytest.mark.parametrize(("split", "sizes"), [("test", [(6, 39)]), ("validation", [(6, 30)] * 5)])
def test_few_labels_leave_the_other_training_series_as_unlabelled_but_never_the_scored(
    source, encoder, monkeypatch, split, sizes
):
    seen, fit = [], classification.KernelHead.fit

    def spy(model, known, codes, classes, unlabelled):
        seen.append((len(known), len(unlabelled)))
        return fit(model, known, codes, classes, unlabelled)

    monkeypatch.setattr(classification.KernelHead, "fit", spy)
    classification.evaluate_classification(
        source, encoder().fit(source.train), methods=["prosar"], split=split, labels_per_class=2
    )
    assert seen == sizes
