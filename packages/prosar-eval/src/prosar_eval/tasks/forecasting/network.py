"""How the encoder's quantile network is reached, and the batches that it is given."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from prosar_eval.tasks.arrays import Array, chunks
from prosar_eval.tasks.forecasting.baselines import same_phase
from prosar_eval.tasks.forecasting.clock import YEAR
from prosar_eval.tasks.forecasting.inputs import Features
from prosar_eval.tasks.forecasting.panel import Panel, typical_length
from prosar_eval.tasks.forecasting.profiles import Profiles
from prosar_eval.tasks.forecasting.seasons import harmonic_terms

Arrays = Mapping[str, Array]

MAX_LEADS = 192
_WINDOW_RANGE = (16, 336)
_NAMED_TARGETS = 24
_RECENCY = 1.5
_WINDOW_HORIZONS = 3
_MIN_YEARS = 3


class QuantileNetwork(Protocol):
    """What an encoder's optional `quantile_network()` returns; see `prosar_models.forecasting`."""

    def adapt(
        self,
        draw: Callable[[int, np.random.Generator], Arrays],
        windows: int,
        *,
        start: Arrays | None = None,
        pretrained: bool = True,
    ) -> dict[str, Array]:
        """Train on batches from `draw`, and return the weights."""

    def predictor(self, weights: Arrays, example: Arrays) -> Callable[[Arrays], Array]:
        """A function from a batch to its 5%, 50% and 95% quantiles: (n, 3, leads)."""


def quantile_network(encoder: object) -> QuantileNetwork | None:
    make = getattr(encoder, "quantile_network", None)
    return make() if make else None


def network_layout(panel: Panel) -> tuple[int, Array]:
    """The steps in the network's window, and the frequencies of its calendar in cycles a day."""
    length, leads = typical_length(panel.lengths), min(panel.horizon, MAX_LEADS)
    seasons = sum(period for period in panel.periods if period < _WINDOW_RANGE[1])
    wanted = max(_WINDOW_HORIZONS * max(leads, panel.periods[0]), seasons)
    window = int(np.clip(min(wanted, length), *_WINDOW_RANGE))
    if panel.days is None:
        return window, np.empty(0)
    step = np.median(np.diff(panel.days[: panel.lengths[0] + panel.horizon]))
    # With fewer years, the time of year would tell the network which rows it is looking at.
    yearly = [1 / YEAR] if step * length > _MIN_YEARS * YEAR else []
    frequencies = np.array([1, 2, 1 / 7, 2 / 7, 3 / 7, *yearly])
    return window, frequencies[frequencies * step < 0.5]


class Batches:
    """The network's inputs at places (see `Profiles`) of a panel that has had `effects` removed."""

    def __init__(
        self, profiles: Profiles, effects: Array, features: Features, layout: tuple[int, Array]
    ) -> None:
        self._profiles, self._effects, self._features = profiles, effects, features
        self._panel = panel = profiles.panel
        self._window, self.leads = layout[0], min(panel.horizon, MAX_LEADS)
        days = np.zeros(len(panel.time)) if panel.days is None else panel.days
        self._calendar = harmonic_terms(days, layout[1])[:, 1:].astype(np.float32)
        self._started = np.where(
            panel.trailing_sum(~np.isnan(panel.values), len(days)) > 0, profiles.filled, np.nan
        )

    def at(self, places: Array) -> dict[str, Array]:
        panel, profiles, leads = self._panel, self._profiles, self.leads
        target, rows = np.divmod(places, len(panel.time))
        lags = np.arange(1 - self._window, 1)
        past, before = places[:, None] + lags, lags < -panel.time[rows, None]
        window, unit = self._started.take(past, mode="clip"), profiles.unit.take(places)[:, None]
        window[before] = np.nan
        changes = np.where(before, 0, profiles.changes.take(past, mode="clip"))
        context = [np.arcsinh(changes / unit), self._calendar[rows]]
        context.append(np.log(profiles.height.take(places)[:, None] / unit).clip(max=8) - 2)
        candidates = profiles.candidates(places, leads)
        context.append(np.arcsinh((candidates[:, 1:, 0] - candidates[:, :1, 0]) / unit))
        if 1 < panel.channels <= _NAMED_TARGETS:
            context.append(target[:, None] == np.arange(panel.channels))
        if panel.channels + len(panel.others) > 1:
            context.append(np.arcsinh(self._features.moves[rows]))
        ahead = np.empty((len(places), leads, 0), dtype=np.float32)
        if len(panel.known):
            later = np.arange(1, leads + 1)
            effects = self._effects.take(places[:, None] + later)
            recent = self._effects.take(np.where(before, places[:, None], past)[:, -leads:])
            context.append(np.arcsinh((np.hstack([recent, effects]) - recent[:, -1:]) / unit))
            context.append(self._features.plans(rows))
            known = self._features.known[rows[:, None] + later]
            first = (rows - panel.time[rows])[:, None]
            earlier = [np.maximum(same_phase(rows, p, leads), first) for p in panel.periods]
            ahead = np.concatenate(
                [
                    known,
                    *(known - self._features.known[source] for source in earlier),
                    self._calendar[rows[:, None] + later],
                    np.arcsinh((effects - recent.mean(axis=1, keepdims=True)) / unit)[..., None],
                ],
                axis=2,
            )
        return {
            "window": window,
            "context": np.concatenate(context, axis=1, dtype=np.float32),
            "candidates": candidates,
            "unit": unit,
            "spread": profiles.spread(places, leads),
            "ahead": ahead,
        }

    def train(
        self, network: QuantileNetwork, stop: Array, *, start: Arrays | None, pretrained: bool
    ) -> dict[str, Array] | None:
        """Adapt `network` to the rows before `stop`; None if they hold nothing to learn from."""
        panel, later = self._panel, np.arange(1, self.leads + 1)
        usable = ~np.isnan(self._started) & panel.before(stop - 1) & (panel.time > 1)
        places = np.flatnonzero(usable & ~np.isnan(np.roll(panel.values, -1, axis=1)))
        if not len(places):
            return None
        target, rows = np.divmod(places, len(panel.time))
        series, time = panel.series[rows], panel.time[rows]
        # Recent windows are drawn more often, and a long series not much more than a short one.
        chances = np.cumsum(((time + 1) / stop[series]) ** _RECENCY / np.sqrt(stop[series]))
        scales = np.nan_to_num(panel.naive_errors(stop), nan=1).astype(np.float32)

        def draw(size: int, rng: np.random.Generator) -> Arrays:
            chosen = np.searchsorted(chances, rng.random(size) * chances[-1])
            batch = self.at(places[chosen])
            truth = panel.values.take(places[chosen, None] + later)
            truth[later >= (stop[series[chosen]] - time[chosen])[:, None]] = np.nan
            scale = scales[target[chosen], series[chosen], None]
            return batch | {"truth": truth, "weight": 1 / np.sqrt(scale * batch["unit"])}

        return network.adapt(draw, len(places), start=start, pretrained=pretrained)

    def predictor(self, network: QuantileNetwork, weights: Arrays) -> Callable[[Array], Array]:
        """A function from places to quantiles, (places, 3, leads)."""
        predict = network.predictor(weights, self.at(np.zeros(1, dtype=int)))
        cells = 16 * (self._window + self.leads * (1 + len(self._panel.known)))
        return lambda places: np.concatenate(
            [predict(self.at(places[part])) for part in chunks(len(places), cells)]
        )
