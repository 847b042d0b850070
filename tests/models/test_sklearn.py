"""scikit-learn's conventions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from prosar_models import ProSAR

TINY = {"encoder.width": 2, "patterns.features": 0, "prototypes.latent": 2, "prototypes.time": 2}


class OnTables(ProSAR):
    """The checks give only 2-D input, so each row is passed on as a short constant series."""

    def fit(self, X, y=None):
        return super().fit(self._series(X), y)

    def transform(self, X):
        return super().transform(self._series(X))

    def _series(self, table):
        table = np.asarray(table)
        return np.stack([table] * 12, axis=1) if table.ndim == 2 else table

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


WORDING = "the input is refused, but the check wants the message that a 2-D estimator gives"
EXPECTED_FAILURES = {
    "check_complex_data": WORDING,
    "check_estimator_sparse_array": WORDING,
    "check_estimator_sparse_matrix": WORDING,
    "check_estimator_sparse_tag": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_predict1d": WORDING,
    "check_n_features_in_after_fitting": WORDING,
    "check_dtype_object": "an array of objects is refused, as it may be a table of unequal series",
}


@parametrize_with_checks(
    [OnTables(1, device="cpu", settings=TINY)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
    xfail_strict=True,
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_the_tags_describe_the_input():
    inputs = get_tags(ProSAR()).input_tags
    assert (inputs.two_d_array, inputs.three_d_array, inputs.allow_nan) == (False, True, True)


def test_set_output_gives_a_row_for_each_series(series, model):
    framed = model.untrained().set_output(transform="pandas")
    expected = model.untrained().transform(X=series)
    assert list(framed.transform(series)) == [f"prosar{i}" for i in range(expected.shape[1])]
    np.testing.assert_array_equal(framed.transform(series), expected)
    one = framed.transform(pd.DataFrame(series[0]))
    assert list(one) == list(model.get_feature_names_out())
    np.testing.assert_allclose(one, expected[:1], atol=2e-3)


def test_the_feature_names_count_those_of_fine_tuning(series, model):
    tuned = model.fine_tune(series, [0, 1] * 8, steps=1)
    assert len(tuned.get_feature_names_out()) == tuned.transform(series).shape[1]


def test_a_random_state_is_a_seed(series, tmp_path):
    def fitted(seed):
        return ProSAR(1, np.random.RandomState(seed), "cpu", settings=TINY).fit(X=series)

    expected = fitted(0).transform(series)
    assert not np.allclose(fitted(1).transform(series), expected)
    fitted(0).save(tmp_path)
    np.testing.assert_array_equal(clone(ProSAR.load(tmp_path)).fit_transform(series), expected)


def test_a_grid_reaches_single_settings(series):
    model = ProSAR(1, device="cpu", settings=dict(TINY))
    pipeline = Pipeline([("model", model), ("ridge", RidgeClassifier())])
    search = GridSearchCV(pipeline, {"model__settings__encoder.width": [4]}, cv=2)
    best = search.fit(series, [0, 1] * 8).best_estimator_["model"]
    assert best.settings == TINY | {"encoder.width": 4}
    assert best.config_.encoder.width == 4
    assert model.settings == TINY
    with pytest.raises(ValueError, match=r"did you mean loss\.intra"):
        model.set_params(**{"settings__loss.intr": 1}).fit(series)
