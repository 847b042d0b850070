"""The forecasting protocol of TS2Vec, for the probe, the product's head and the baselines."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from prosar_eval.protocols.problem import ForecastingProblem
from prosar_eval.protocols.results import DEFAULT_METHODS, PROBES, Result, Split, check_request
from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.encoders import CONTEXT, Encoder, StepEmbeddings
from prosar_eval.tasks.forecasting.baselines import last_value, linear, training_origins
from prosar_eval.tasks.forecasting.blend import Blend
from prosar_eval.tasks.forecasting.head import Head, Residuals
from prosar_eval.tasks.forecasting.panel import Origins, Panel, cut
from prosar_eval.tasks.forecasting.ridge import MAX_SAMPLES, Samples, fit_ridges
from prosar_eval.tasks.forecasting.scoring import Predictor, every_horizon, score

PENALTIES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0)


class _Trial:
    """One split of a problem, holding no later row, with the work that all encoders share."""

    def __init__(self, problem: ForecastingProblem, split: Split) -> None:
        self.name, self.setting, self.horizons = problem.name, problem.setting, problem.horizons
        self.train_end, self.validation_end = problem.ends[:2]
        self.start, self.stop = problem.ends[1:] if split == "test" else problem.ends[:2]
        self.data = problem.data.rows(0, int(self.stop.max()))
        self.panel = Panel.of(self.data, problem.scaling, max(self.horizons))

    @cached_property
    def residuals(self) -> Residuals:
        blend = Blend.fit(self.panel, self.start, max(self.horizons))
        return Residuals.of(blend, self.panel, self.validation_end)

    def head(self, embeddings: StepEmbeddings) -> Predictor:
        head = Head.fit(self.residuals, embeddings, self.train_end)
        return every_horizon(head.on(self.panel, embeddings), self.horizons)

    def probe(self, embeddings: StepEmbeddings) -> Predictor:
        train = self._samples(embeddings, training_origins(self.panel, self.train_end, CONTEXT))
        held = self._samples(embeddings, self.panel.origins(self.train_end, self.validation_end))
        models = fit_ridges(train, held, self.horizons, PENALTIES)

        def predict(origins: Origins) -> dict[int, Array]:
            features = embeddings.at(origins.series, origins.time)
            return {horizon: model.predict(features) for horizon, model in models.items()}

        return predict

    def _samples(self, embeddings: StepEmbeddings, origins: Origins) -> Samples:
        kept = origins[subsample(len(origins), MAX_SAMPLES)]

        def targets(rows: Array, horizon: int) -> Array:
            return cut(self.panel.filled, kept.series[rows], kept.time[rows] + 1, horizon)

        return Samples(embeddings.at(kept.series, kept.time), kept.room, targets)

    def results(self, predictors: Mapping[str, Predictor], seed: int | None) -> list[Result]:
        origins = self.panel.origins(self.start, self.stop, min(self.horizons))
        result = partial(Result, self.name, self.setting)
        return [
            result(method, seed, horizon, metric, value)
            for method, errors in score(predictors, self.panel, origins, self.horizons).items()
            for horizon, error in errors.items()
            for metric, value in (("mse", error.mse), ("mae", error.mae))
        ]


def _trial(problem: ForecastingProblem, split: Split) -> _Trial:
    if split not in problem.cache:
        problem.cache[split] = _Trial(problem, split)
    trial: _Trial = problem.cache[split]
    return trial


def evaluate_forecasting(
    problem: ForecastingProblem,
    encoder: Encoder,
    *,
    methods: Sequence[str] = DEFAULT_METHODS,
    seed: int | None = None,
    split: Split = "test",
) -> list[Result]:
    """MSE and MAE for each method and horizon, on the standardised scale.

    Parameters
    ----------
    encoder : frozen, and fitted on `problem.train` only
    methods : "probe" is ridge on the causal embedding and "prosar" is the product's forecaster.
        "untrained-probe" and "untrained" are the same two under the controls' names.
    seed : recorded in the results; nothing here depends on it
    split : with "validation", the validation rows are scored and no test row is used. They
        still pick the probe's penalty and the weight that the forecaster gives the embedding.
    """
    check_request(split, methods)
    trial = _trial(problem, split)
    embeddings = StepEmbeddings(encoder, trial.data)
    predictors = {
        method: trial.probe(embeddings) if method in PROBES else trial.head(embeddings)
        for method in methods
    }
    return trial.results(predictors, seed)


def forecasting_baselines(problem: ForecastingProblem, *, split: Split = "test") -> list[Result]:
    """The same figures for `linear` and `last-value`."""
    check_request(split)
    trial = _trial(problem, split)
    predictors = {
        "linear": linear(trial.panel, trial.train_end, trial.validation_end, trial.horizons),
        "last-value": last_value(trial.panel, trial.horizons),
    }
    return trial.results(predictors, None)
