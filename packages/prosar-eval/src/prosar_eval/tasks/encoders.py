"""What the tasks ask of an encoder, and how data reaches it."""

import copy
from typing import Any, Protocol, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.arrays import Array, Scaling, any_value

CONTEXT = 200
"""The rows before a step that its causal embedding sees, unless the encoder has a ``reach_``."""

_TILE_STEPS = 4096
_TILES_KEPT = 64


class Encoder(Protocol):
    """Anything that embeds (series, time, channels) arrays, given in the data's own units.

    The tasks also use any of these that it has.

    Attributes
    ----------
    feature_names_in_ : channels are matched by name
    covariates : if not 0, the seven calendar inputs are appended to the channels
    window_, reach_ : the steps in one training instance, and those that a causal embedding sees
    standardised_ : if true, the vectors' scales are kept
    neighbour_features_ : a slice of the vectors that the classifier may turn down
    distance : ``distance(x, y)`` is a second kernel for the classifier
    quantile_network, fitted_on : a network for the forecaster, and which rows it has seen
    learn_prototypes, match_prototypes : short prototypes for the anomaly detector
    """

    def transform(self, x: Any, /) -> Any:
        """One vector a series: (series, D)."""

    def encode(self, x: Any, /, *, causal: bool) -> Any:
        """One vector a step: (series, time, D). If `causal`, step t sees no later row."""


class Task(BaseEstimator):  # type: ignore[misc]
    """An estimator on top of an encoder, whose clones keep that encoder's weights."""

    def __init__(self, model: Encoder) -> None:
        self.model = model

    def __sklearn_clone__(self) -> Self:
        # A shallow copy shares the weights, while `set_params` cannot reach the original.
        return type(self)(**self.get_params(deep=False) | {"model": copy.copy(self.model)})

    def set_params(self, **params: Any) -> Self:
        """Set parameters as scikit-learn does, but none of a model that will not be refitted."""
        nested = [key for key in params if key.startswith("model__")]
        if nested and not _is_unfitted(params.get("model", self.model)):
            raise ValueError(
                f"{nested[0]} would change nothing, as the model is already fitted: "
                "give the task an unfitted one, such as sklearn.base.clone(model)"
            )
        return cast(Self, super().set_params(**params))


def encoder_channels(encoder: object, data: Any) -> Dataset:
    """Read `data` and keep the channels that the encoder was fitted on, in its order."""
    names = getattr(encoder, "feature_names_in_", None)
    return like_fitted(data, None if names is None else tuple(map(str, names)))


def like_fitted(data: Any, columns: tuple[str, ...] | None) -> Dataset:
    """Read `data` with its channels in the order of `columns`, if both have names."""
    dataset = read(data)
    if columns is None or dataset.columns in (None, columns):
        return dataset
    return read(dataset, columns=columns)


def reach_of(encoder: Encoder) -> int:
    """The steps that a causal embedding sees, its own included."""
    return getattr(encoder, "reach_", CONTEXT + 1)


def fitted_encoder(model: Encoder, dataset: Dataset) -> Encoder:
    """`model` itself, or a copy pretrained on `dataset` if it is an unfitted estimator."""
    if not _is_unfitted(model):
        return model
    fresh = clone(model)
    fresh.fit(encoder_input(fresh, dataset) if getattr(fresh, "covariates", 0) else dataset)
    return cast(Encoder, fresh)


def _is_unfitted(model: object) -> bool:
    try:
        if issubclass(type(model), BaseEstimator):
            check_is_fitted(model)
    except NotFittedError:
        return True
    return False


def with_calendar(dataset: Dataset) -> Array:
    """The values followed by the seven calendar inputs, which are NaN past a series' end."""
    joined = np.concatenate(
        [dataset.values, dataset.calendar()], axis=2, dtype=dataset.values.dtype
    )
    joined[np.arange(joined.shape[1]) >= dataset.lengths[:, None]] = np.nan
    return joined


def encoder_input(encoder: object, data: Any) -> Array:
    """The array that `encoder` expects for `data`, which is anything that `read` accepts.

    Channels are matched by name, and the calendar is appended if the encoder has covariates.
    """
    dataset = encoder_channels(encoder, data)
    if not getattr(encoder, "covariates", 0):
        return dataset.values
    if not dataset.has_dates:
        raise ValueError(
            "the model was trained with dates and this data has none: "
            "add a column of dates, or pretrain on data without one"
        )
    return with_calendar(dataset)


def embed_series(encoder: Encoder, x: Array) -> Array:
    """`encoder.transform(x)`, checked: (series, D)."""
    return _checked(encoder.transform(x), x.shape[:1], "transform")


def vector_scaling(encoder: object, vectors: Array) -> Scaling:
    """Standardises `vectors` (series, D), or only centres them if the encoder has weighted them."""
    scaling = Scaling.of(vectors)
    if getattr(encoder, "standardised_", False):
        return Scaling(scaling.mean, np.ones_like(scaling.spread))
    return scaling


def _checked(output: Any, leading: tuple[int, ...], method: str) -> Array:
    embedding = np.asarray(output)
    if embedding.shape[:-1] != leading:
        expected = ", ".join(map(str, leading))
        raise ValueError(
            f"the encoder's {method} returned shape {embedding.shape}; it must be ({expected}, D)"
        )
    if not np.isfinite(embedding).all():
        raise ValueError(
            f"the encoder's {method} returned NaN or infinity; it must handle missing values"
        )
    return embedding


class FixedCalendar:
    """An encoder whose calendar inputs stand still, so that the date cannot set steps apart.

    They stay as they are in the middle of `dataset`, and the data that is encoded needs no dates.
    """

    def __init__(self, encoder: Encoder, dataset: Dataset) -> None:
        self._encoder = encoder
        self._fixed = np.empty(0)
        self.standardised_ = getattr(encoder, "standardised_", False)
        if getattr(encoder, "covariates", 0):
            longest = dataset.take([dataset.lengths.argmax()])
            middle = int(longest.lengths[0]) // 2
            row = encoder_input(encoder, longest.rows(middle, middle + 1))[0, 0]
            self._fixed = row[dataset.values.shape[2] :]

    def transform(self, x: Array, /) -> Any:
        return self._encoder.transform(self._complete(x))

    def encode(self, x: Array, /, *, causal: bool) -> Any:
        return self._encoder.encode(self._complete(x), causal=causal)

    def _complete(self, x: Array) -> Array:
        if not len(self._fixed):
            return x
        started = any_value(x, 2)[..., None]
        unpadded = np.maximum.accumulate(started[:, ::-1], axis=1)[:, ::-1]
        return np.concatenate([x, np.where(unpadded, self._fixed, np.nan)], axis=2)


class StepEmbeddings:
    """The causal embeddings of a dataset, made a tile at a time. Only recent tiles are kept."""

    def __init__(self, encoder: Encoder, dataset: Dataset) -> None:
        self._encoder = encoder
        self._dataset = dataset
        self._series_a_tile = max(1, _TILE_STEPS // dataset.values.shape[1])
        self._tiles: dict[tuple[int, int], Array] = {}

    def at(self, series: Array, time: Array) -> Array:
        """The embeddings of the steps ``(series[i], time[i])``: (len(series), D), float32."""
        group, member = np.divmod(series, self._series_a_tile)
        block, step = np.divmod(time, _TILE_STEPS)
        key = group * (block.max() + 1) + block
        order = np.argsort(key, kind="stable")
        found = None
        for rows in np.split(order, np.flatnonzero(np.diff(key[order])) + 1):
            tile = self._tile(int(group[rows[0]]), int(block[rows[0]]))
            if found is None:
                found = np.empty((len(series), tile.shape[2]), dtype=np.float32)
            found[rows] = tile[member[rows], step[rows]]
        assert found is not None
        return found

    def _tile(self, group: int, block: int) -> Array:
        if (group, block) not in self._tiles:
            if len(self._tiles) == _TILES_KEPT:
                del self._tiles[next(iter(self._tiles))]
            self._tiles[group, block] = self._encode(group, block)
        return self._tiles[group, block]

    def _encode(self, group: int, block: int) -> Array:
        first, start = group * self._series_a_tile, block * _TILE_STEPS
        members = np.arange(first, min(first + self._series_a_tile, len(self._dataset)))
        context = min(start, reach_of(self._encoder) - 1)
        part = self._dataset.rows(start - context, start + _TILE_STEPS).take(members)
        x = encoder_input(self._encoder, part)
        # An encoder may refuse a series with no value at all; such steps get a zero vector.
        present = any_value(x, (1, 2))
        x = x if present.all() else np.where(present[:, None, None], x, 0)
        steps = _checked(self._encoder.encode(x, causal=True), x.shape[:2], "encode")
        return np.where(present[:, None, None], steps[:, context:], 0).astype(np.float32)
