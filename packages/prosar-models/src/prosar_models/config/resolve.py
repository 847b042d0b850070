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

# Telling a stream from a collection
_FEW_SERIES = 8  # fewer cannot fill a batch with negatives, so their windows must
_MIN_STREAM_STEPS = 64
_CALENDAR_STEP = np.timedelta64(23, "h")  # a day, even when the clocks go forward

# Instances and batches
STREAM_WINDOW = 201  # the context of the forecasting protocol: a step, and 200 before it
_TOKENS = {"stream": 26, "collection": 40}  # of the compact encoder; a step's cost follows them
_SMALLEST_USUAL_BATCH = 32  # on streams, 64 forecast no better and took 1.7 times as long
_LARGEST_BATCH = 128
_BATCH_TOKENS = 1280  # short series come in larger batches, at the same cost
_BATCH_VALUES = 1 << 21  # with hundreds of channels the views cost more than the network
_SMALLEST_BATCH = 8
_WINDOWS_PER_RECORDING = 8  # a collection of series this much longer is one of their windows

# Training steps
_USUAL_STEPS = 300
_VALUES_PER_STREAM_STEP = 25  # a short stream would be overfitted by the usual steps
_FEWEST_STREAM_STEPS = 70
_SERIES_PER_STEP = 12  # about three epochs at the smallest usual batch
_MULTIVARIATE_STEPS_PER_SERIES = 2  # random filters serve one channel; combining them is learned
_FEWEST_COLLECTION_STEPS = 30
_MOST_COLLECTION_STEPS = 500

# Optional parts
_EVENT_STEPS = 160  # in shorter series, the prototypes of whole ones resolve an event well enough
_MOST_MATCHED_CHANNELS = 64  # each channel needs a few of the matches at every length
_SERIES_PER_HEAD_UNIT = 8  # a wider neighbour head would overfit its pool
_NARROWEST_HEAD = 64
_WIDEST_HEAD = 256
_PREDICT_WEIGHT = 10.0  # brings a Huber error of about 0.3 to the size of the contrastive losses
_PREDICTED_VALUES = 1024  # steps times channels; it bounds the prediction layer


@dataclass(frozen=True)
class ResolvedConfig:
    """The sizes of one model. It is stored, so a later change of the rules does not alter it.

    A size of 0 turns its part off. The names of the fields are keys of the checkpoint format.

    Attributes
    ----------
    window, stride : the steps in an instance, and between the encoder's tokens
    auto_steps : the training steps, unless the user gives them
    event_span, matched_steps : the series' length, for the event finder and the prototype matches
    horizon : the steps that the prediction loss looks ahead
    convolution_positions : where each scale of the random convolutions is read
    spectral_frame : the steps in a frame of the spectrum
    head_width : of the neighbour head
    of_windows : whether a collection's vectors are fitted to windows of its series
    prepares_series : whether gaps, spikes and sizes are treated before a series is described
    """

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
    if encoder == "paper":
        encoder = "autotcl" if stream else "ts2vec"
    elif encoder == "swapped":
        encoder = "ts2vec" if stream else "autotcl"
    compact = encoder == "compact"
    network = own_encoder if isinstance(own_encoder, Encoder) else ENCODERS.get(encoder, Encoder)
    defaults = network.defaults

    window = min(STREAM_WINDOW, max(2, time // 2)) if stream else defaults.crop
    window = min(config.data.window or window, time)
    stride = config.encoder.stride or max(1, math.ceil((window - 1) / (_TOKENS[kind] - 1)))
    instances = series * (time - window + 1)
    batch = config.train.batch_size or _batch_size(kind, window, stride, channels)
    batch = min(batch, instances)
    count, length = prototype_shape(instances, window, channels)

    predict = config.loss.predict
    if predict is None:
        predict = _PREDICT_WEIGHT if stream and compact else 0.0
    convolutions = bool(config.patterns.features) and not stream
    long_recordings = bool(config.data.window) and time >= _WINDOWS_PER_RECORDING * window
    of_windows = convolutions and long_recordings
    if of_windows:
        series, time = series * time // window, window
    matches = convolutions and config.patterns.matches and channels <= _MOST_MATCHED_CHANNELS
    head = convolutions and config.loss.neighbour and series >= _FEW_SERIES
    head_width = int(np.clip(series // _SERIES_PER_HEAD_UNIT, _NARROWEST_HEAD, _WIDEST_HEAD))
    events = config.prototypes.events and not stream and not of_windows and time >= _EVENT_STEPS

    steps = _USUAL_STEPS
    if config.train.epochs:  # an epoch draws as many rows as the data has
        steps = math.ceil(config.train.epochs * series * time / (window * batch))
    elif compact and stream:
        supported = series * time * channels // _VALUES_PER_STREAM_STEP
        steps = int(np.clip(supported, _FEWEST_STREAM_STEPS, _USUAL_STEPS))
    elif compact and convolutions:
        steps = _collection_steps(series, channels)

    return ResolvedConfig(
        kind=kind,
        channels=channels,
        covariates=covariates,
        window=window,
        encoder=encoder,
        stride=stride if compact else 1,
        batch_size=batch,
        auto_steps=min(steps, config.train.step_cap or steps),
        learning_rate=config.train.learning_rate or defaults.learning_rate,
        anchors=config.loss.anchors or defaults.anchors,
        latent_prototypes=min(config.prototypes.latent or defaults.latent_prototypes, instances),
        time_prototypes=config.prototypes.time or count,
        prototype_length=min(config.prototypes.length or length, window),
        event_span=time if events else 0,
        predict_weight=predict,
        horizon=max(1, min(window // 2, _PREDICTED_VALUES // channels)) if predict else 0,
        convolution_positions=reading_positions(time) if convolutions else (),
        matched_steps=time if matches else 0,
        spectral_frame=frame_length(window, channels) if convolutions else 0,
        head_width=head_width if head else 0,
        of_windows=of_windows,
        prepares_series=convolutions,
    )


def _batch_size(kind: Kind, window: int, stride: int, channels: int) -> int:
    size = _SMALLEST_USUAL_BATCH
    if kind == "collection":
        size = int(np.clip(_BATCH_TOKENS * stride // window, size, _LARGEST_BATCH))
    return min(size, max(_SMALLEST_BATCH, _BATCH_VALUES // (window * channels)))


def _collection_steps(series: int, channels: int) -> int:
    steps = series / _SERIES_PER_STEP
    if channels > 1:
        steps = max(steps, min(_USUAL_STEPS, _MULTIVARIATE_STEPS_PER_SERIES * series))
    return int(np.clip(round(steps, -1), _FEWEST_COLLECTION_STEPS, _MOST_COLLECTION_STEPS))
