"""The quantile network. It runs on NumPy arrays to forecast, and on torch tensors to train.

One small scorer, shared by all candidates, reads each candidate's errors. A perceptron reads the
origin, and another each lead. The median is a weighted mean of the candidates plus an offset, and
the other quantiles lie at positive distances from it. With its output layers at zero, as they are
before training, it weighs the candidates by their inverse errors and has normal quantiles.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from prosar_models.forecasting.features import CONTEXT, LEAD_FEATURES, Features
from prosar_models.forecasting.smoothers import CANDIDATES
from prosar_models.forecasting.tracking import BIAS, LONG_RUN, STATISTICS

type Weights = Mapping[str, Any]

LEVELS = (0.005, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.975, 0.995)
_MEDIAN = LEVELS.index(0.5)
_SCORER_WIDTH = 24
_SCORES = 4  # for each candidate; each lead mixes them in its own way
_ORIGIN_WIDTH = 192
_WIDTH = 128
_FIRST_ERROR_POWER = 6.0  # the untrained network's weights fall with this power of the error
_LEAST_ERROR = 0.1  # in units; keeps the logarithm of an exact candidate's error finite
_LEAST_LOGIT = -30.0  # smaller shares would be subnormal numbers, which are slow

_LAYERS = {
    "scorer": (STATISTICS, _SCORER_WIDTH),
    "scores": (_SCORER_WIDTH, _SCORES),
    "origin": (CANDIDATES * STATISTICS + CONTEXT, _ORIGIN_WIDTH),
    "origin_hidden": (_ORIGIN_WIDTH, _ORIGIN_WIDTH),
    "origin_out": (_ORIGIN_WIDTH, 2 * _WIDTH),
    "lead": (CANDIDATES + LEAD_FEATURES, _WIDTH),
    "hidden": (_WIDTH, _WIDTH),
    "last_hidden": (_WIDTH, _WIDTH),
    "logits": (_WIDTH, CANDIDATES),
    "score_weights": (_WIDTH, _SCORES),
    "shape": (_WIDTH, len(LEVELS) + 1),
}
_OUTPUT_LAYERS = ("scores", "logits", "score_weights", "shape")


def _distances_from_gaps() -> Any:
    """The matrix that adds up the gaps between neighbouring quantiles, outwards from the median.

    Gaps of 1 give a normal distribution whose mean absolute deviation is 1.
    """
    normal = np.array([NormalDist(0, np.sqrt(np.pi / 2)).inv_cdf(level) for level in LEVELS])
    gap, level = np.indices((len(LEVELS) - 1, len(LEVELS)))
    signs = ((gap >= _MEDIAN) & (level > gap)) * 1.0 - ((gap < _MEDIAN) & (level <= gap))
    return (signs * np.diff(normal)[:, None]).astype(np.float32)


def initial_weights(seed: int = 0) -> dict[str, Any]:
    """The untrained network."""
    rng, weights = np.random.default_rng(seed), {}
    for name, (inputs, outputs) in _LAYERS.items():
        spread = 0.0 if name in _OUTPUT_LAYERS else inputs**-0.5
        weights[f"{name}.weight"] = rng.normal(0, spread, (inputs, outputs))
        weights[f"{name}.bias"] = np.zeros(outputs)
    weights["identity"] = rng.normal(0, 0.3, (CANDIDATES, _SCORER_WIDTH))
    weights["distances"] = _distances_from_gaps()
    return {name: value.astype(np.float32) for name, value in weights.items()}


def asinh(x: Any) -> Any:
    """NumPy's own is several times slower on processors without AVX-512."""
    return np.copysign(np.log(np.abs(x) + np.sqrt(x * x + 1)), x)


class Inputs(NamedTuple):
    """`Features` on scales that suit a network.

    Attributes
    ----------
    candidates : (origins, leads, CANDIDATES), unchanged
    log_error : (origins, CANDIDATES), of the long-run errors
    errors : (origins, CANDIDATES, STATISTICS), relative to the mean candidate's
    origin, lead : (origins, inputs) and (origins, leads, inputs), for the two perceptrons
    """

    candidates: Any
    log_error: Any
    errors: Any
    origin: Any
    lead: Any

    @classmethod
    def from_features(cls, features: Features) -> Inputs:
        log_sizes = np.log(features.errors[..., :BIAS] + _LEAST_ERROR)
        errors = np.concat([log_sizes, asinh(features.errors[..., BIAS:]) / 2], axis=2)
        typical = np.einsum("ocs->os", errors)[:, None] / CANDIDATES
        relative = 3 * asinh(errors - typical)
        described = (0.5 * relative + 0.2 * typical).reshape(len(errors), -1)
        return cls(
            candidates=features.candidates,
            log_error=np.einsum("ocs->oc", log_sizes[..., LONG_RUN:]) / (BIAS - LONG_RUN),
            errors=relative,
            origin=np.concat([described, asinh(features.context)], axis=1),
            lead=asinh(np.concat([features.candidates, features.lead], axis=2)),
        )


def quantiles(weights: Weights, inputs: Inputs, xp: Any = np) -> Any:
    """(origins, leads, LEVELS), relative to the features' centre and in their unit.

    `xp` is the library of the arrays: numpy or torch.
    """

    def linear(name: str, x: Any) -> Any:
        flat = x.reshape(-1, x.shape[-1]) @ weights[f"{name}.weight"]
        flat += weights[f"{name}.bias"]
        return flat.reshape(*x.shape[:-1], -1)

    def relu(x: Any) -> Any:
        return np.maximum(x, 0, out=x) if xp is np else xp.relu(x)

    scores = linear("scores", relu(linear("scorer", inputs.errors) + weights["identity"]))
    state = relu(linear("origin", inputs.origin))
    state = state + relu(linear("origin_hidden", state))
    state = linear("origin_out", state)[:, None]
    shift, gate = state[..., :_WIDTH], state[..., _WIDTH:]

    hidden = relu(linear("lead", inputs.lead) * (1 + 0.5 * xp.tanh(gate)) + shift)
    hidden = hidden + relu(linear("hidden", hidden))
    hidden = relu(linear("last_hidden", hidden))

    logits = linear("logits", hidden) + (1 + linear("score_weights", hidden)) @ scores.mT
    logits = logits - _FIRST_ERROR_POWER * inputs.log_error[:, None]
    logits = logits - xp.amax(logits, axis=2, keepdims=True)
    shares = xp.exp(logits.clip(min=_LEAST_LOGIT))
    median = (shares * inputs.candidates).sum(axis=2) / shares.sum(axis=2)

    shape = linear("shape", hidden)
    offset, log_scale, log_gaps = shape[..., :1], shape[..., 1:2], shape[..., 2:]
    scale = xp.exp(log_scale.clip(-12, 8))
    distances = xp.exp(log_gaps.clip(-8, 6)) @ weights["distances"]
    return median[..., None] + scale * (offset + distances)
