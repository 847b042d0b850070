"""Training by the pinball loss: once on generated panels, and briefly on a user's own series."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from prosar_dtw import without_autocast
from prosar_models.devices import resolve_device
from prosar_models.forecasting.covariates import widened, with_covariates
from prosar_models.forecasting.draws import SERIES
from prosar_models.forecasting.features import Features, describe
from prosar_models.forecasting.generator import generate
from prosar_models.forecasting.history import History, Queries
from prosar_models.forecasting.jit import Array
from prosar_models.forecasting.network import LEVELS, Inputs, Weights, initial_weights, quantiles
from prosar_models.optimiser import AdamW

type Progress = tuple[int, float, dict[str, Array]]
"""A step, the mean loss since the last report, and the weights."""

STEPS = 24_000
_RATE = 3e-3
_LARGEST_WEIGHT = 10.0  # of a lead at which the candidates disagree
_WEIGHT_DECAY = 0.03
_REPORT_EVERY = 1000
_PANELS = 12  # in a batch
_ORIGINS = 8  # of each series
_LEADS = 5  # from each origin
_TRIED_LEADS = 16  # among which those are chosen
_MEDIAN_WEIGHT = 3.0  # the point forecast matters more than any one other quantile
_LINEAR_UNITS = 4.0  # errors count in full up to about here, and logarithmically beyond
_WARM_UP_SHARE = 0.03

_TUNING_ORIGINS = 12_000  # at least; they are described once, and the batches drawn from them
_TUNING_EPOCHS = 3  # at most, or the network learns those origins by heart
_TUNING_STEPS = (80, 600)  # one for each row of the longest series, within these limits
_TUNING_BATCH = 192
_TUNING_RATE = 4e-3
_TUNING_WEIGHT_DECAY = 1.0  # strong, as a user's rows are few beside the generated ones
_TUNING_RECENCY = 0.4  # a power on the origin's place: half of them lie in a series' last quarter


class Examples(NamedTuple):
    """The network's inputs, and for each origin and lead the truth, a floor and a weight.

    `truth` and `floor` are in the inputs' units. `floor` is zero if that is the minimum, or -inf.
    """

    inputs: Inputs
    truth: Any
    floor: Any
    weight: Any

    def apply(self, function: Callable[[Any], Any]) -> Examples:
        inputs = Inputs(*map(function, self.inputs))
        return Examples(inputs, function(self.truth), function(self.floor), function(self.weight))


def examples(history: History, queries: Queries, features: Features, stop: Array) -> Examples:
    """Pair `features` with the truth. Rows from a series' `stop` on count as missing."""
    rows = queries.origin[:, None] + queries.leads
    truth = history.values[queries.target[:, None], history.starts[queries.series, None] + rows]
    truth[rows >= stop[queries.series, None]] = np.nan
    floor = np.where(features.at_zero[:, None], 0.0, -np.inf)
    with np.errstate(over="ignore"):
        truth, floor = (
            ((part - features.centre) / features.unit[:, None]).clip(-1e6, 1e6).astype(np.float32)
            for part in (truth, floor)
        )
    return Examples(Inputs.from_features(features), truth, floor, np.ones_like(truth))


def _telling_leads(queries: Queries, features: Features) -> tuple[Queries, Features]:
    """Keep the first few leads of each origin, and the one at which the candidates disagree most.

    Rare events are thus learned sooner; and as the choice ignores the truth, it biases no quantile.
    """
    disagreement = np.einsum("olc,olc->ol", features.candidates, features.candidates)
    leads = np.tile(np.arange(_LEADS), (len(disagreement), 1))
    leads[:, -1] = disagreement.argmax(axis=1)
    kept = np.arange(len(leads))[:, None], leads
    features = features._replace(
        centre=features.centre[kept], candidates=features.candidates[kept], lead=features.lead[kept]
    )
    return queries._replace(leads=queries.leads[kept]), features


def _event_weights(inputs: Inputs) -> Array:
    """Rare events count for more: the leads at which the candidates disagree more than usual."""
    disagreement = np.einsum("olc,olc->ol", inputs.candidates, inputs.candidates) + 1
    ratio = disagreement / np.median(disagreement, axis=1, keepdims=True)
    return np.asarray(np.sqrt(ratio).clip(1, _LARGEST_WEIGHT))


def generated_batch(seed: int, step: int) -> Examples:
    """The batch of one step, which depends on nothing but `seed` and `step`."""
    rng, parts = np.random.default_rng([seed, step]), []
    for _ in range(_PANELS):
        history, horizon = generate(rng)
        rows = np.diff(history.starts)
        # Most origins come late, and a few have very little history.
        shares = np.sort(rng.random((SERIES, _ORIGINS)) ** 0.35, axis=1)
        first = np.isnan(history.values.reshape(SERIES, -1)).argmin(axis=1, keepdims=True)
        first = np.minimum(first, rows[0] - horizon - 1)
        origin = (first + shares * (rows[0] - horizon - first)).astype(np.int64).ravel()
        leads = 1 + (horizon * rng.random((len(origin), _TRIED_LEADS)) ** 1.3).astype(np.int64)
        series = np.arange(SERIES).repeat(_ORIGINS)
        queries = history.from_last_values(Queries(0 * series, series, origin, leads))
        queries, features = _telling_leads(queries, describe(history, queries))
        parts.append(examples(history, queries, features, rows))
    inputs, *rest = zip(*parts, strict=True)
    batch = Examples(Inputs(*map(np.concat, zip(*inputs, strict=True))), *map(np.concat, rest))
    return batch._replace(weight=_event_weights(batch.inputs))


def pinball_loss(weights: Weights, batch: Examples, levels: Tensor) -> Tensor:
    """The mean pinball loss after asinh, which keeps every quantile and bounds a wild value's pull.

    Quantiles below a floor count as on it, as in censored quantile regression (Powell, 1986).
    """
    weight = batch.weight * ~batch.truth.isnan()
    floor = batch.floor.nan_to_num()[..., None]
    predicted = torch.maximum(quantiles(weights, batch.inputs, torch), floor)
    truth = batch.truth.nan_to_num()[..., None]
    miss = torch.asinh(truth / _LINEAR_UNITS) - torch.asinh(predicted / _LINEAR_UNITS)
    losses = miss * (levels - 1.0 * (miss < 0)) * torch.where(levels == 0.5, _MEDIAN_WEIGHT, 1.0)
    mean: Tensor = (losses.mean(dim=2) * weight).sum() / weight.sum().clamp(min=1)
    return _LINEAR_UNITS * mean


def train(
    start: Weights,
    batches: Iterable[Examples],
    *,
    steps: int,
    rate: float,
    weight_decay: float,
    device: str,
) -> Iterator[Progress]:
    """Take a step of AdamW on each batch; the rate rises briefly and then falls to zero."""
    place = resolve_device(device)
    weights = {
        name: torch.nn.Parameter(torch.tensor(value, device=place), name != "distances")
        for name, value in start.items()
    }
    optimiser = AdamW(weights.items(), learning_rate=rate, weight_decay=weight_decay)
    levels, losses = torch.tensor(LEVELS, device=place), []
    for step, batch in enumerate(batches, start=1):
        share = min(step / (_WARM_UP_SHARE * steps), 1 - (step - 1) / steps)
        optimiser.learning_rate = rate * share
        tensors = batch.apply(lambda part: torch.as_tensor(part).to(place))
        loss = pinball_loss(weights, tensors, levels)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimiser.step()
        losses.append(loss.detach())
        if step == steps or step % _REPORT_EVERY == 0:
            arrays = {name: value.detach().cpu().numpy().copy() for name, value in weights.items()}
            yield step, float(torch.stack(losses).mean()), arrays
            losses = []


@dataclass(frozen=True)
class _GeneratedBatches(torch.utils.data.Dataset[Examples]):
    steps: int
    seed: int

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Examples:
        return generated_batch(self.seed, step)


def pretrain(steps: int, seed: int, device: str, workers: int) -> Iterator[Progress]:
    """Train from the start on generated panels, which `workers` other processes may make."""
    batches = torch.utils.data.DataLoader(
        _GeneratedBatches(steps, seed), batch_size=None, num_workers=workers
    )
    start = initial_weights(seed)
    return train(start, batches, steps=steps, rate=_RATE, weight_decay=_WEIGHT_DECAY, device=device)


@without_autocast()
def fine_tune(
    weights: Weights, history: History, stop: Array, horizon: int, seed: int, device: str
) -> Weights:
    """Train a copy of `weights` on origins drawn from each series' rows before `stop`."""
    rng = np.random.default_rng(seed)
    steps = int(np.clip(stop.max(), *_TUNING_STEPS))
    count = max(_TUNING_ORIGINS, steps * _TUNING_BATCH // _TUNING_EPOCHS)
    # Every series counts alike, as in MASE, and its later rows more than its first.
    series = rng.integers(len(stop), size=count)
    target = rng.integers(len(history.values), size=count)
    origin = ((stop[series] - 1) * rng.random(count) ** _TUNING_RECENCY).astype(np.int64)
    leads = rng.integers(1, horizon + 1, (count, _LEADS))
    queries = Queries(target, series, origin, leads).part(np.lexsort((origin, series, target)))
    queries = history.from_last_values(queries)
    features = describe(history, queries)

    # The network's inputs take many times the features' memory, so each batch makes its own.
    def batch(rows: Array) -> Examples:
        some, described = queries.part(rows), features.part(rows)
        found = examples(history, some, described, stop)
        return found._replace(inputs=with_covariates(found.inputs, history, some, described))

    picks = rng.integers(count, size=(steps, _TUNING_BATCH))
    weights = widened(weights, batch(picks[0]).inputs)
    with torch.inference_mode(False), torch.enable_grad():
        *_, (_, _, tuned) = train(
            weights,
            map(batch, picks),
            steps=steps,
            rate=_TUNING_RATE,
            weight_decay=_TUNING_WEIGHT_DECAY,
            device=device,
        )
    return tuned
