import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from prosar_eval import (
    BENCHMARKS,
    Source,
    evaluate_forecasting,
    forecasting_baselines,
    forecasting_problem,
    load,
    published,
    read,
)
from prosar_eval.protocols import forecasting
from prosar_eval.tasks import encoders


def problem_of(data, benchmark=None, **options):
    return forecasting_problem(Source("mine", read(data), None, benchmark), **options)


def mse(results, method):
    return np.mean([r.value for r in results if (r.method, r.metric) == (method, "mse")])


@pytest.mark.parametrize(
    ("univariate", "last_value", "linear"), [(True, 0.083, 0.058), (False, 1.296, 0.383)]
)
def test_baselines_match_independent_figures_on_etth1(real_data, univariate, last_value, linear):
    problem = forecasting_problem(load("etth1"), univariate=univariate)
    assert problem.train.shape == (1, 8640, 8 if univariate else 14)
    results = forecasting_baselines(problem)
    assert mse(results, "last-value") == pytest.approx(last_value, abs=0.002)
    # The independent figure was fitted on the training rows alone, and ours on validation rows too.
    assert mse(results, "linear") == pytest.approx(linear, abs=0.003)


def test_the_probe_equals_the_protocol_written_out(plant, encoder, monkeypatch):
    monkeypatch.setattr(encoders, "_TILE_STEPS", 500)
    table = plant(1500)
    problem = problem_of(table, horizons=[5, 24])
    model = encoder(covariates=problem.covariates).fit(problem.train)
    results = evaluate_forecasting(problem, model, methods=["probe"], seed=3)

    z = model.encode(np.dstack([table.to_numpy()[None], read(table).calendar()]), causal=True)[0]
    y = ((table - table[:900].mean()) / table[:900].std(ddof=0)).to_numpy()
    for result in results:
        steps = result.horizon
        train, held, test = (
            (
                z[a : b - steps],
                np.array([y[t + 1 : t + 1 + steps].ravel() for t in range(a, b - steps)]),
            )
            for a, b in [(200, 900), (900, 1200), (1200, 1500)]
        )
        models = [Ridge(alpha).fit(*train) for alpha in forecasting.PENALTIES]
        errors = [model.predict(held[0]) - held[1] for model in models]
        best = models[np.argmin([np.sqrt(np.mean(e**2)) + np.abs(e).mean() for e in errors])]
        error = np.abs(best.predict(test[0]) - test[1])
        naive = np.tile(np.abs(y[24:1200] - y[:1176]).mean(axis=0), steps)
        expected = {"mse": error**2, "mae": error, "mase": error / naive}[result.metric]
        assert result.value == pytest.approx(expected.mean(), 1e-3)
    assert len(results) == 6
    assert {(r.dataset, r.setting, r.seed) for r in results} == {("mine", "multivariate", 3)}


def test_validation_never_depends_on_test_rows(plant, encoder):
    table, figures = plant(), []
    for scale in (1, -50):
        table.iloc[480:] *= scale
        problem = problem_of(table)
        model = encoder(covariates=7).fit(problem.train)
        figures.append(
            evaluate_forecasting(problem, model, split="validation")
            + forecasting_baselines(problem, split="validation")
        )
    assert figures[0] == figures[1]


def test_the_head_reaches_the_noise_on_a_file_with_gaps(plant, encoder):
    table = plant(1500).mask(np.random.default_rng(0).random((1500, 2)) < 0.1)
    problem = problem_of(table)
    results = evaluate_forecasting(problem, encoder().fit(problem.train[..., :2]))
    results += forecasting_baselines(problem)
    # `linear` is refitted on the validation rows and all but reaches the noise itself.
    assert mse(results, "prosar") < 1.02 * mse(results, "linear") < mse(results, "seasonal-naive")


@pytest.mark.parametrize(
    ("rows", "horizons"), [(100, (1, 6)), (600, (24, 48)), (2000, (24, 48, 168))]
)
def test_a_plain_file_splits_60_20_20_with_horizons_that_fit(plant, rows, horizons):
    problem = problem_of(plant(rows).to_numpy())
    assert (problem.horizons, problem.covariates) == (horizons, 0)
    np.testing.assert_array_equal(
        problem.validation[0], plant(rows)[rows * 6 // 10 : rows * 8 // 10]
    )


def test_unequal_series_split_by_their_own_lengths(plant, encoder):
    problem = problem_of([plant(400).to_numpy(), plant(200).to_numpy()], horizons=[6])
    assert np.isfinite(problem.train[..., 0]).sum(axis=1).tolist() == [240, 120]
    results = evaluate_forecasting(problem, encoder().fit(problem.train))
    assert mse(results, "prosar") < 0.2 * mse(forecasting_baselines(problem), "last-value")


def test_clients_become_series_and_memory_does_not_follow_them(plant, encoder, monkeypatch):
    monkeypatch.setattr(encoders, "_TILES_KEPT", 2)
    monkeypatch.setattr(forecasting, "MAX_SAMPLES", 1000)
    table = plant(2500)
    clients = {f"MT_{i}": (i + 1) * table["heat"] for i in range(40)}
    benchmark = replace(BENCHMARKS["Electricity"], horizons=(24, 168))
    problem = problem_of(table[[]].assign(**clients), benchmark)
    assert (problem.train.shape, problem.setting) == ((40, 1500, 8), "multivariate")
    np.testing.assert_allclose(problem.train[..., 0].std(axis=1), 1, atol=1e-4)
    model = encoder(features=320, lags=1, covariates=7).fit(problem.train)
    tracemalloc.start()
    results = evaluate_forecasting(problem, model, methods=["probe"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2500 * 320 * 4
    assert mse(results, "probe") < mse(forecasting_baselines(problem), "last-value")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (600, {"univariate": True}, "name the target"),
        (600, {"target": "wind"}, "wind"),
        (600, {"horizons": [120]}, "between 1 and 119"),
        (10, {}, "has 10 rows"),
    ],
)
def test_impossible_problems_are_explained(plant, rows, options, message):
    with pytest.raises(ValueError, match=message):
        problem_of(plant(rows), **options)


def test_an_encoder_that_breaks_its_contract_is_named(plant, encoder):
    problem = problem_of(plant())
    model = encoder().fit(problem.train[..., :2])
    with pytest.raises(ValueError, match="unknown method 'svm'"):
        evaluate_forecasting(problem, model, methods=["svm"])
    model.encode = lambda x, causal: x[:, -1]
    with pytest.raises(ValueError, match=r"must be \(1, 600, D\)"):
        evaluate_forecasting(problem, model)
    model.encode = lambda x, causal: x * np.nan
    with pytest.raises(ValueError, match="returned NaN"):
        evaluate_forecasting(problem, model)


def test_published_figures():
    assert published("etth1", "multivariate", "mse")["ProSAR"] == 0.625
    assert published("Electricity", "univariate", "mae")["CoST"] == 0.353
    assert published("Libras", None, "accuracy")["TS2Vec"] == 0.867
    assert published("demo", None, "accuracy") == {}
