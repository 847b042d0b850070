"""The shipped network, in the form that `prosar_eval.Forecaster` uses."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from safetensors.numpy import load_file

from prosar_models.forecasting.covariates import with_covariates
from prosar_models.forecasting.features import describe
from prosar_models.forecasting.history import History, KnownInputs, Queries
from prosar_models.forecasting.jit import Array
from prosar_models.forecasting.network import LEVELS, Inputs, Weights, initial_weights, quantiles
from prosar_models.forecasting.spikes import without_spikes_in_series

WEIGHTS_FILE = Path(__file__).with_name("network.safetensors")
_DESCRIBED_AT_ONCE = 65_536  # forecasts, whose features take 20 MB
_LEADS_AN_ORIGIN = 6  # an origin's own features take the room of this many leads'
_FORECASTS_AT_ONCE = 2048  # the layers' outputs then stay in the processor's cache


@cache
def shipped_weights() -> Weights:
    return load_file(WEIGHTS_FILE)


@dataclass(frozen=True)
class QuantileNetwork:
    """Gives the quantiles at `levels` for any series, origin and lead.

    `seed` and `device` are those of fine-tuning. Forecasts are always made on the CPU.
    """

    weights: Weights = field(default_factory=shipped_weights, repr=False)
    seed: int = 0
    device: str = "auto"
    levels: ClassVar[tuple[float, ...]] = LEVELS

    def quantile_network(self) -> Self:
        """This network, so that it can stand where `Forecaster` takes a model."""
        return self

    def with_weights(self, weights: Weights) -> Self:
        return replace(self, weights=weights)

    def untrained(self) -> Self:
        """The control: the same candidates, weighed by their inverse errors."""
        return self.with_weights(initial_weights(self.seed))

    def without_spikes(self, values: Array, starts: Array, periods: tuple[int, ...]) -> Array:
        """(columns, rows) with NaN for each far value that neither persists nor recurs."""
        lines = np.ascontiguousarray(values, dtype=np.float64)
        return without_spikes_in_series(lines, starts, (int(periods[0]), int(periods[-1])))

    def history(
        self, values: Array, starts: Array, days: Array | None, periods: tuple[int, ...]
    ) -> History:
        return History.from_rows(values, starts, days, periods)

    def with_known(
        self, history: History, known: Array, mean: Array, spread: Array, horizon: int
    ) -> History:
        return replace(history, known=KnownInputs(known, mean, spread, horizon))

    def predict(self, history: History, series: Array, origins: Array, horizon: int) -> Array:
        """(origins, targets, horizon, levels), in the data's units. `origins` must be sorted."""
        targets = len(history.values)
        queries = Queries(
            target=np.arange(targets).repeat(len(series)),
            series=np.tile(series, targets),
            origin=np.tile(origins, targets),
            leads=np.tile(np.arange(1, horizon + 1), (targets * len(series), 1)),
        )
        queries = history.from_last_values(queries)
        found = np.empty((*queries.leads.shape, len(LEVELS)))
        for part in _parts(len(found), _DESCRIBED_AT_ONCE // (horizon + _LEADS_AN_ORIGIN)):
            found[part] = self._quantiles(history, queries.part(part))
        return found.reshape(targets, len(series), horizon, -1).swapaxes(0, 1)

    def _quantiles(self, history: History, queries: Queries) -> Array:
        features = describe(history, queries)
        found = np.empty((*queries.leads.shape, len(LEVELS)))
        for part in _parts(len(found), _FORECASTS_AT_ONCE // queries.leads.shape[1]):
            own = features.part(part)
            inputs = Inputs.from_features(own)
            if len(self.weights["lead.weight"]) > inputs.lead.shape[2]:
                inputs = with_covariates(inputs, history, queries.part(part), own)
            found[part] = quantiles(self.weights, inputs)
        found *= features.unit[:, None, None]
        found += features.centre[..., None]
        found[features.at_zero] = found[features.at_zero].clip(0)
        return found

    def adapted(self, history: History, stop: Array, horizon: int) -> Self:
        """A copy that is trained further on each series' rows before `stop`."""
        from prosar_models.forecasting.training import fine_tune  # imports torch, which is slow

        weights = fine_tune(self.weights, history, stop, horizon, self.seed, self.device)
        return self.with_weights(weights)


def _parts(count: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, start + size) for start in range(0, count, size))
