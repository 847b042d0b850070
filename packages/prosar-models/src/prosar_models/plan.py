"""The rules that turn a configuration and the data's shape into the sizes of one model."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from prosar_augment import prototype_shape
from prosar_models.config import Config, Kind

STREAM_WINDOW = 201
PATTERN_TAPS = 9
_FEW_SERIES = 8
_MIN_STREAM_STEPS = 64
# Longer series are trained on random crops, which bounds the cost of a step.
_STRIDED_CROP, _DENSE_CROP = 1280, 400
_TOKENS = {"stream": 26, "collection": 40}
_STREAM_BATCH = 64
_BATCH_TOKENS = 1280
_BATCH_RANGE = (32, 128)
# With hundreds of channels the views cost more than the network, so the batch shrinks.
_BATCH_VALUES, _SMALLEST_BATCH = 1 << 21, 8
_EPOCHS, _MOST_STEPS = 50, 200
_PREDICT_WEIGHT = 10.0
_PREDICTED_VALUES = 1024
_PATTERN_POSITIONS, _POSITIONS_A_TAP = 512, 4


class _Usual(NamedTuple):
    latent_prototypes: int
    anchors: int
    learning_rate: float


_USUAL = {
    "compact": _Usual(32, 12, 3e-3),
    "ts2vec": _Usual(128, 16, 5e-4),
    "cost": _Usual(32, 3, 5e-5),  # reading one anchor takes 13 million multiplications
}


@dataclass(frozen=True)
class Plan:
    """The sizes of one model. It is stored, so a later change of the rules does not alter it."""

    kind: Kind
    channels: int
    covariates: int
    window: int
    encoder: Literal["compact", "ts2vec", "cost"]
    stride: int
    batch_size: int
    auto_steps: int
    learning_rate: float
    anchors: int
    latent_prototypes: int
    time_prototypes: int
    prototype_length: int
    predict_weight: float
    horizon: int
    pattern_positions: tuple[int, ...]


def make_plan(config: Config, *, series: int, time: int, channels: int, covariates: int) -> Plan:
    """Size a model for `series` series of up to `time` steps; `channels` omits the covariates."""
    kind = config.data.kind
    if kind == "auto":
        kind = "stream" if series < _FEW_SERIES and time >= _MIN_STREAM_STEPS else "collection"
    stream = kind == "stream"
    encoder = config.encoder.kind
    if encoder in ("paper", "swapped"):
        encoder = "cost" if stream == (encoder == "paper") else "ts2vec"
    crop = _STRIDED_CROP if encoder == "compact" else _DENSE_CROP
    window = min(STREAM_WINDOW, max(2, time // 2)) if stream else crop
    window = min(config.data.window or window, time)

    tokens = _TOKENS[kind]
    stride = config.encoder.stride or max(1, math.ceil((window - 1) / (tokens - 1)))

    low, high = _BATCH_RANGE
    batch = _STREAM_BATCH if stream else min(high, max(low, _BATCH_TOKENS * stride // window))
    batch = min(batch, max(_SMALLEST_BATCH, _BATCH_VALUES // (window * channels)))
    instances = series * (time - window + 1) if stream or time > window else series
    batch = min(config.train.batch_size or batch, instances)
    count, length = prototype_shape(instances, window, channels)

    predict = config.loss.predict
    if predict is None:
        predict = _PREDICT_WEIGHT if stream and encoder == "compact" else 0.0
    if predict and encoder != "compact":
        raise ValueError(f"loss.predict needs a causal encoder, and {encoder} sees the future")
    usual = _USUAL[encoder]
    return Plan(
        kind=kind,
        channels=channels,
        covariates=covariates,
        window=window,
        encoder=encoder,
        stride=stride if encoder == "compact" else 1,
        batch_size=batch,
        auto_steps=min(_MOST_STEPS, math.ceil(_EPOCHS * instances / batch)),
        learning_rate=config.train.learning_rate or usual.learning_rate,
        anchors=config.loss.anchors or usual.anchors,
        latent_prototypes=min(config.prototypes.latent or usual.latent_prototypes, instances),
        time_prototypes=config.prototypes.time or count,
        prototype_length=min(config.prototypes.length or length, window),
        predict_weight=predict,
        horizon=max(1, min(window // 2, _PREDICTED_VALUES // channels)) if predict else 0,
        pattern_positions=_pattern_positions(time)
        if config.patterns.features and not stream
        else (),
    )


def _pattern_positions(time: int) -> tuple[int, ...]:
    """Count the places where each scale is read. The coarsest filters about span a series."""
    scales = 1 + max(0, int(math.log2((time - 1) / (PATTERN_TAPS - 1)) + 0.25))
    spacings = (max(1, 2**scale // _POSITIONS_A_TAP) for scale in range(scales))
    return tuple(min(_PATTERN_POSITIONS, math.ceil(time / spacing)) for spacing in spacings)
