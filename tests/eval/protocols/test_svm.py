import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from prosar_eval.protocols import svm


def blobs(count, seed, flip=0.05):
    return make_classification(count, n_informative=6, n_classes=3, flip_y=flip, random_state=seed)


@pytest.mark.parametrize(("seed", "flip"), [(0, 0.0), (1, 0.1), (2, 0.4), (3, 0.0)])
def test_the_search_equals_grid_search(seed, flip):
    x, y = blobs(220, seed, flip)
    peer = GridSearchCV(SVC(gamma="scale"), {"C": svm.PENALTIES}, cv=5).fit(x[:120], y[:120])
    ours = svm.fit_svm(x[:120], y[:120])
    assert ours.penalty == peer.best_params_["C"]
    np.testing.assert_array_equal(ours.predict(x[120:]), peer.predict(x[120:]))


def test_float32_features_far_from_zero_lose_no_precision():
    x, y = blobs(300, 0)
    x = (x + 1e4).astype(np.float32)
    ours = svm.fit_svm(x[:120], y[:120])
    peer = GridSearchCV(SVC(), {"C": svm.PENALTIES}, cv=5).fit(x[:120].astype(float), y[:120])
    np.testing.assert_array_equal(ours.predict(x[120:]), peer.predict(x[120:]))


@pytest.mark.parametrize(("count", "classes"), [(49, 2), (60, 13)])
def test_few_series_take_a_hard_margin_without_a_search(count, classes):
    x, y = blobs(count, 0)[0], np.arange(count) % classes
    probe = svm.fit_svm(x, y)
    assert probe.penalty == np.inf
    np.testing.assert_array_equal(probe.predict(x), y)


@pytest.mark.parametrize("count", [20, 60])
def test_equal_series_with_different_labels_do_not_hang(count):
    x = np.repeat([[0.0], [1.0], [5.0], [5.0]], count // 4, axis=0)
    y = np.repeat([0, 1, 0, 1], count // 4)
    assert svm.fit_svm(x, y).predict(x).shape == (count,)


def test_many_series_are_searched_on_a_sample_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(svm, "_MAX_SEARCH_SERIES", 90)
    x, y = blobs(300, 0)
    for kernel_limit in (100, 1000):
        monkeypatch.setattr(svm, "_MAX_KERNEL_SERIES", kernel_limit)
        probe = svm.fit_svm(x[:200], y[:200])
        peer = SVC(C=probe.penalty).fit(x[:200], y[:200])
        np.testing.assert_array_equal(probe.predict(x[200:]), peer.predict(x[200:]))
