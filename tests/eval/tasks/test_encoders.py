import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from prosar_eval import Classifier, StepEmbeddings, read
from prosar_models import ProSAR


def test_tiles_overlap_by_what_the_encoder_sees():
    x = np.random.default_rng(0).normal(size=(1, 5000, 1)).cumsum(axis=1)
    model = ProSAR(1, device="cpu", settings={"data.window": 512, "train.batch_size": 2}).fit(x)
    steps = np.arange(4090, 4700)
    tiled = StepEmbeddings(model, read(x)).at(np.zeros_like(steps), steps)
    np.testing.assert_allclose(tiled, model.encode(x, causal=True)[0, steps], atol=1e-4)


def test_searching_the_settings_of_a_fitted_model_is_an_error():
    x, y = np.random.default_rng(0).normal(size=(12, 20, 1)), np.arange(12) % 2
    fitted, grid = ProSAR(1, device="cpu").fit(x), {"model__steps": [0, 2]}
    with pytest.raises(ValueError, match="model__steps would change nothing"):
        GridSearchCV(Classifier(fitted), grid, cv=2).fit(x, y)
    found = GridSearchCV(Classifier(clone(fitted)), grid, cv=2).fit(x, y)
    assert found.best_estimator_.model_.steps_done_ == found.best_params_["model__steps"]
