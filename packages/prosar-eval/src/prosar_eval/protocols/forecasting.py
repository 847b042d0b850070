"""The forecasting protocol of TS2Vec, for the probe, the product's head and the baselines."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from prosar_eval.protocols.problem import ForecastingProblem
from prosar_eval.protocols.results import DEFAULT_METHODS, PROBES, Result, Split, check_request
from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.encoders import CONTEXT, Encoder, StepEmbeddings
from prosar_eval.tasks.forecasting.backtest import Validation
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive, WindowRidge
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.layout import Layout, Scales
from prosar_eval.tasks.forecasting.members import Members
from prosar_eval.tasks.forecasting.network import quantile_network
from prosar_eval.tasks.forecasting.panel import Origins
from prosar_eval.tasks.forecasting.ridge import MAX_SAMPLES, Samples, fit_ridges
from prosar_eval.tasks.forecasting.scoring import Predictor, mean_errors, score

PENALTIES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0)
_MAX_FORECASTS, _MIN_ORIGINS = 300_000, 2000


def _origin_limit(channels: int) -> int:
    return max(_MIN_ORIGINS, _MAX_FORECASTS // channels)


def sampling_caveats(problem: ForecastingProblem) -> list[str]:
    """Say so if there are so many origins that a sample of them is scored."""
    origins = np.diff(problem.ends, axis=0).sum(axis=1).max()
    limit = _origin_limit(problem.data.values.shape[2])
    sampled = (
        f"{problem.name}: to save time, all methods are scored from the same {limit:,} origins"
    )
    return [f"{sampled}, drawn at random from about {origins:,}"] if origins > limit else []


class _Trial:
    """One split of a problem, holding no later row, with the work that all encoders share."""

    def __init__(self, problem: ForecastingProblem, split: Split) -> None:
        self.name, self.setting, self.horizons = problem.name, problem.setting, problem.horizons
        stop = problem.ends[2 if split == "test" else 1]
        self.data = problem.data.rows(0, int(stop.max()))
        clock, channels = (
            Clock.of(self.data.rows(0, problem.ends[0].max())),
            self.data.values.shape[2],
        )
        self.layout = Layout.of(self.data, stop, clock, max(self.horizons), (channels, channels))
        self.train_end, self.validation_end = map(self.layout.place, problem.ends[:2])
        self.start = self.validation_end if split == "test" else self.train_end
        self.stop = self.layout.panel.lengths
        scales = Scales.of(self.layout.panel, self.train_end)
        self.panel = scales.apply(self.layout.panel, ())
        self.factor = scales.spread / problem.scaling.spread[:, None]

    @cached_property
    def members(self) -> list[Members]:
        """Fitted on the training rows, and for a test also on all rows before it."""
        ends = [self.train_end] + [self.start] * (self.start is not self.train_end)
        return [Members(self.panel, end) for end in ends]

    def head(self, encoder: Encoder) -> Predictor:
        network, (early, *later) = quantile_network(encoder), self.members
        early.adapt(network, start=None)
        validation = Validation(early, self.validation_end)
        for members in later:
            members.adapt(network, start=early.fitted.network)
        weights, validated = validation.mean_weights(), validation.validated
        return partial(self.members[-1].forecast, weights=weights, validated=validated)

    def probe(self, encoder: Encoder) -> Predictor:
        embeddings, panel = StepEmbeddings(encoder, self.data), self.panel
        steps = np.zeros(len(panel.time), dtype=int)
        for first, rows in zip(panel.first, self.layout.rows, strict=True):
            steps[first + rows[rows >= 0]] = np.flatnonzero(rows >= 0)

        def embed(origins: Origins) -> Array:
            return embeddings.at(origins.series, steps[panel.rows(origins)])

        def samples(start: Array, stop: Array) -> Samples:
            origins = panel.origins(start, stop)
            kept = origins[subsample(len(origins), MAX_SAMPLES)]
            return Samples(
                embed(kept), kept.room, lambda r, h: panel.cut(panel.filled, kept[r], 1, h)
            )

        train = samples(np.minimum(CONTEXT, self.train_end // 4), self.train_end)
        held = samples(self.train_end, self.validation_end)
        models = fit_ridges(train, held, self.horizons, PENALTIES)

        def predict(origins: Origins) -> dict[int, Array]:
            features = embed(origins)
            return {horizon: model.predict(features) for horizon, model in models.items()}

        return predict

    def results(self, predictors: Mapping[str, Predictor], seed: int | None) -> list[Result]:
        origins = self.panel.origins(self.start, self.stop, min(self.horizons))
        origins = origins[subsample(len(origins), _origin_limit(self.panel.channels))]
        sums = score(predictors, self.panel, origins, self.horizons)
        naive = self.panel.naive_errors(self.start)
        return [
            Result(self.name, self.setting, method, seed, horizon, metric, value)
            for (method, horizon), own in sums.items()
            for metric, value in vars(mean_errors(own, naive, self.factor)).items()
            if np.isfinite(value)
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
    """MSE and MAE on the standardised scale, and MASE, for each method and horizon.

    Parameters
    ----------
    encoder : frozen, and fitted on `problem.train` only
    methods : "probe" is ridge on the causal embedding and "prosar" is `Forecaster`'s mean.
        "untrained-probe" and "untrained" are the same two under the controls' names.
    seed : recorded in the results; nothing here depends on it
    split : with "validation", the validation rows are scored and no test row is used. They
        still pick the probe's penalty and the forecaster's stacking weights.
    """
    check_request(split, methods)
    trial = _trial(problem, split)
    predictors = {
        method: trial.probe(encoder) if method in PROBES else trial.head(encoder)
        for method in methods
    }
    return trial.results(predictors, seed)


def forecasting_baselines(problem: ForecastingProblem, *, split: Split = "test") -> list[Result]:
    """The same figures for `seasonal-naive`, `linear` and `last-value`.

    `linear` is fitted on all rows before the scored ones, as the product's forecaster is.
    """
    check_request(split)
    trial = _trial(problem, split)
    panel, steps = trial.panel, max(trial.horizons)
    predictors: dict[str, Predictor] = {
        "seasonal-naive": partial(SeasonalNaive(panel, panel.periods[0]), steps=steps),
        "linear": partial(WindowRidge.fit(panel, trial.start), panel, steps=steps),
        "last-value": partial(SeasonalNaive(panel, 1), steps=steps),
    }
    return trial.results(predictors, None)
