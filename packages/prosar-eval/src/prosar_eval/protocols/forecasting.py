"""The forecasting protocol of TS2Vec, for the probe, the product's head and the baselines."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from prosar_eval.protocols.problem import ForecastingProblem
from prosar_eval.protocols.results import DEFAULT_METHODS, PROBES, Result, Split, check_request
from prosar_eval.protocols.ridge import MAX_SAMPLES, Samples, fit_ridges
from prosar_eval.tasks.arrays import Array, subsample
from prosar_eval.tasks.encoders import CONTEXT, Encoder, StepEmbeddings
from prosar_eval.tasks.forecasting.baselines import SeasonalNaive, WindowRidge
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.layout import Layout
from prosar_eval.tasks.forecasting.members import Members, can_adapt
from prosar_eval.tasks.forecasting.network import QuantileNetwork, quantile_network
from prosar_eval.tasks.forecasting.panel import Origins
from prosar_eval.tasks.forecasting.proposals import weighted_mean
from prosar_eval.tasks.forecasting.scales import Scales
from prosar_eval.tasks.forecasting.scoring import Predictor, mean_errors, score

PENALTIES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0)
_MAX_FORECASTS = 300_000
_MIN_ORIGINS = 2000
_NETWORK_LEADS = 48  # to save time over thousands of origins, the regressions alone go further
_WEIGHING_FORECASTS = 3000  # origins times channels; neighbouring origins err alike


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
        channels = self.data.values.shape[2]
        clock = Clock.from_dataset(self.data, channels, problem.ends[0])
        self.layout = Layout.from_dataset(
            self.data, stop, clock, max(self.horizons), (channels, channels)
        )
        self.train_end, self.validation_end = map(self.layout.place, problem.ends[:2])
        self.start = self.validation_end if split == "test" else self.train_end
        self.stop = self.layout.panel.lengths
        self.scales = Scales.fit(self.layout.panel, self.train_end)
        self.panel = self.scales.apply(self.layout.panel)
        self.factor = self.scales.spread / problem.scaling.spread[:, None]
        self._members: list[Members] = []

    def head(self, network: QuantileNetwork | None) -> Predictor:
        """`Forecaster`'s mean, with its members weighed on the validation rows."""
        raw, no_levels = self.layout.panel, np.empty(0)
        if not self._members:
            self._members = [Members.fit(raw, self.train_end, network, scales=self.scales)]
            if self.start is not self.train_end:
                self._members.append(Members.fit(raw, self.start, network, like=self._members[0]))
        members = [fitted.with_network(network) for fitted in self._members]
        early, late = members[0], members[-1]
        if can_adapt(raw, self.train_end):
            early.adapt(self.train_end)
            if late is not early:
                late.adapt(self.start, start=early.parameters.adapted_weights)
        origins = self.panel.origins(self.train_end - 1, self.validation_end)
        origins = origins[subsample(len(origins), _WEIGHING_FORECASTS // self.panel.channels + 100)]
        truth = early.panel.future(origins, self.panel.horizon)
        rows = int((self.validation_end - self.train_end).sum())
        held = early.propose(origins, no_levels, _NETWORK_LEADS)
        limit = held.gap_limit(truth)
        weights = early.weigh(held.within(limit), truth, rows, median=False)

        def predict(origins: Origins) -> Array:
            proposals = late.propose(origins, no_levels, _NETWORK_LEADS)
            return weighted_mean(proposals.within(limit).means, weights)

        return predict

    def probe(self, encoder: Encoder) -> Predictor:
        embeddings, panel = StepEmbeddings(encoder, self.data), self.panel
        steps = self.layout.steps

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
        "untrained-probe" is the probe under its control's name, and "untrained" is the forecaster
        with its network as it was before training.
    seed : recorded in the results; nothing here depends on it
    split : with "validation", the validation rows are scored and no test row is used. They
        still pick the probe's penalty and the forecaster's stacking weights.
    """
    check_request(split, methods)
    trial = _trial(problem, split)
    network, predictors = quantile_network(encoder), {}
    for method in methods:
        if method in PROBES:
            predictors[method] = trial.probe(encoder)
        elif method == "untrained" and network is not None:
            predictors[method] = trial.head(network.untrained())
        else:
            predictors[method] = trial.head(network)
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
