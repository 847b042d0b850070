"""The rules that turn a configuration and the data's shape into the sizes of one model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from prosar_augment import prototype_shape
from prosar_models.config.presets import check_settings
from prosar_models.config.schema import Config, Kind
from prosar_models.encoders import ENCODERS, Encoder
from prosar_models.features.convolutions import reading_positions
from prosar_models.features.spectra import frame_length
from prosar_models.io.inputs import as_array, checked_lengths

STREAM_WINDOW = 201
_FEW_SERIES = 8
_MIN_STREAM_STEPS = 64
_CALENDAR_STEP = np.timedelta64(23, "h")  # a day, even when the clocks go forward
_EVENT_STEPS = 160  # in shorter series, the prototypes of whole ones resolve an event well enough
_TOKENS = {"stream": 26, "collection": 40}
_STREAM_BATCH = 64
_BATCH_TOKENS = 1280
_BATCH_RANGE = (32, 128)
# With hundreds of channels the views cost more than the network, so the batch shrinks.
_BATCH_VALUES, _SMALLEST_BATCH = 1 << 21, 8
_USUAL_STEPS, _COLLECTION_STEPS, _SERIES_A_STEP = 300, (30, 500), 12
_FEWEST_STREAM_STEPS, _VALUES_A_STEP = 70, 25
_HEAD_WIDTHS, _SERIES_A_UNIT = (64, 256), 8
_MIXING_STEPS_A_SERIES = 2
_MOST_MATCHED_CHANNELS = 64
_WINDOWS = 8
_PREDICT_WEIGHT = 10.0
_PREDICTED_VALUES = 1024


@dataclass(frozen=True)
class ResolvedConfig:
    """The sizes of one model. It is stored, so a later change of the rules does not alter it."""

    kind: Kind
    channels: int
    covariates: int
    window: int
    encoder: Literal["compact", "ts2vec", "cost", "autotcl", "own"]
    stride: int
    batch_size: int
    auto_steps: int
    learning_rate: float
    anchors: int
    latent_prototypes: int
    time_prototypes: int
    prototype_length: int
    event_span: int
    predict_weight: float
    horizon: int
    convolution_positions: tuple[int, ...]
    matched_steps: int = 0
    spectral_frame: int = 0
    head_width: int = 0
    fine_tuned: bool = False
    of_windows: bool = False
    prepares_series: bool = False


def data_kind(x: Any, settings: Mapping[str, Any] | None = None, *, y: Any = None) -> Kind:
    """Say whether `x` is a "stream", learned from in windows, or a "collection" of whole series.

    The setting ``data.kind`` decides if it is given. Series of several classes, by `y` or by a
    dataset's labels, are a collection. Others are a stream if they have 64 steps and are dated or
    fewer than 8, or if their dates are a day or more apart.
    """
    if (kind := check_settings("default", settings).data.kind) != "auto":
        return kind
    array, labels = as_array(x), np.asarray(getattr(x, "labels", None) if y is None else y)
    if labels.shape == (len(array),) and len(set(map(str, labels)) - {""}) > 1:
        return "collection"
    lengths = checked_lengths(array)
    if not getattr(x, "has_dates", False):
        few = np.count_nonzero(lengths) < _FEW_SERIES
        return "stream" if few and lengths.max() >= _MIN_STREAM_STEPS else "collection"
    dates = x.times[lengths.argmax()]
    daily = len(dates) > 1 and dates[1] - dates[0] >= _CALENDAR_STEP
    return "stream" if daily or np.median(lengths) >= _MIN_STREAM_STEPS else "collection"


def resolve(
    config: Config,
    kind: Kind,
    *,
    series: int,
    time: int,
    channels: int,
    covariates: int = 0,
    own_encoder: object = None,
) -> ResolvedConfig:
    """Size a model for `series` series of up to `time` steps; `channels` omits the covariates."""
    stream = kind == "stream"
    encoder = config.encoder.kind if own_encoder is None else "own"
    if encoder in ("paper", "swapped"):
        encoder = "autotcl" if stream == (encoder == "paper") else "ts2vec"
    usual = (
        own_encoder if isinstance(own_encoder, Encoder) else ENCODERS.get(encoder, Encoder)
    ).defaults
    window = min(STREAM_WINDOW, max(2, time // 2)) if stream else usual.crop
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
    convolutions = config.patterns.features and not stream
    # A collection of long recordings, with a window set, is one of their windows.
    of_windows = bool(convolutions and config.data.window and time >= _WINDOWS * window)
    if of_windows:
        series, time = series * time // window, window
    matches = convolutions and config.patterns.matches and channels <= _MOST_MATCHED_CHANNELS
    head = convolutions and config.loss.neighbour and series >= _FEW_SERIES
    events = config.prototypes.events and not stream and not of_windows and time >= _EVENT_STEPS
    steps = _USUAL_STEPS
    if config.train.epochs:  # an epoch draws as many rows as the data has
        steps = math.ceil(config.train.epochs * series * time / (window * batch))
    elif encoder == "compact" and stream:
        steps = min(steps, max(_FEWEST_STREAM_STEPS, series * time * channels // _VALUES_A_STEP))
    elif encoder == "compact" and convolutions:
        # Random filters serve one channel well; how several combine has to be learned.
        mixing = min(_USUAL_STEPS, _MIXING_STEPS_A_SERIES * series) if channels > 1 else 0
        steps = int(np.clip(round(max(series / _SERIES_A_STEP, mixing), -1), *_COLLECTION_STEPS))
    return ResolvedConfig(
        kind=kind,
        channels=channels,
        covariates=covariates,
        window=window,
        encoder=encoder,
        stride=stride if encoder == "compact" else 1,
        batch_size=batch,
        auto_steps=min(steps, config.train.step_cap or steps),
        learning_rate=config.train.learning_rate or usual.learning_rate,
        anchors=config.loss.anchors or usual.anchors,
        latent_prototypes=min(config.prototypes.latent or usual.latent_prototypes, instances),
        time_prototypes=config.prototypes.time or count,
        prototype_length=min(config.prototypes.length or length, window),
        event_span=time if events else 0,
        predict_weight=predict,
        horizon=max(1, min(window // 2, _PREDICTED_VALUES // channels)) if predict else 0,
        convolution_positions=reading_positions(time) if convolutions else (),
        matched_steps=time if matches else 0,
        spectral_frame=frame_length(window, channels) if convolutions else 0,
        head_width=int(np.clip(series // _SERIES_A_UNIT, *_HEAD_WIDTHS)) if head else 0,
        of_windows=of_windows,
        prepares_series=bool(convolutions),
    )
