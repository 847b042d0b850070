"""A stored forecaster opens with its options, its backtest and its latest forecast."""

import io
import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from prosar_eval import Forecaster
from prosar_models import ProSAR

MODELS = {"plain": "runs/plant", "shops": "tasks/shops.safetensors"}


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    """The "shops" have ids, a time zone, known inputs of numbers and of text, and quantiles."""
    return request.param


@pytest.fixture(scope="module")
def forecaster(sample, name):
    # Format 1 was saved beside the model that it had pretrained.
    path = sample / MODELS[name]
    model = ProSAR.load(path, device="cpu") if path.exists() else None
    return Forecaster.load(sample / f"tasks/forecaster-{name}.npz", model)


@pytest.fixture(scope="module")
def then(sample, name):
    return json.loads((sample / f"answers/forecaster-{name}.json").read_text())


def assert_same_table(table, path):
    """Compare as written to CSV, where times show their zone. Later columns may be added."""
    then, now = pd.read_csv(path), pd.read_csv(io.StringIO(table.to_csv(index=False)))
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-5)


def test_the_options_are_kept(forecaster, then):
    options = {name: getattr(forecaster, name) for name in then["options"]}
    assert json.loads(json.dumps(options)) == then["options"]
    assert (list(forecaster.targets_), list(forecaster.known_)) == (then["targets"], then["known"])


def test_the_backtest_is_kept(forecaster, then, sample, name):
    assert forecaster.backtest_rows_ == then["backtest_rows"]
    for method, errors in then["backtest"].items():
        assert asdict(forecaster.backtest_[method]) == pytest.approx(errors, rel=1e-5)
    scores = forecaster.scores_
    tables = {
        "by-series": scores.by_series(),
        "by-target": scores.by_target().reset_index(),
        "worst": scores.worst().reset_index(),
    }
    for kind, table in tables.items():
        assert_same_table(table, sample / f"answers/forecaster-{name}-{kind}.csv")


def test_the_latest_forecast_is_kept(forecaster, then, sample, name):
    forecast = forecaster.predict()
    assert_same_table(forecast.to_frame(), sample / f"answers/forecaster-{name}-forecast.csv")
    assert_allclose(forecast.mean, then["mean"], rtol=1e-6)
    assert_allclose(forecast.naive, then["naive"], rtol=1e-6)


def test_format_2_forecasts_new_data_as_it_did(latest):
    forecast = Forecaster.load(latest / "tasks/forecaster-plain.npz").predict(latest / "today.csv")
    assert_allclose(forecast.values, np.load(latest / "answers/forecaster-today.npy"), rtol=1e-4)
