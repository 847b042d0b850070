"""What the tasks ask of an encoder, and how data reaches it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, calendar, read
from prosar_eval.data.scaling import Scaling
from prosar_eval.tasks.arrays import Array, any_value

CONTEXT = 200
"""The rows before a step that its causal embedding sees by default, as in TS2Vec's protocol."""

# With 320 features a tile takes 5 MB, and all that are kept 330 MB.
_TILE_STEPS = 4096
_TILES_KEPT = 64
# Where dates must not count, every step gets this one: each calendar input is near its mean.
_FIXED_DATE = "2020-07-01 12:00"


class Encoder(Protocol):
    """Anything that embeds (series, time, channels) arrays, given in the data's own units.

    The tasks also use any of these that it has.

    Attributes
    ----------
    feature_names_in_ : the channels' names, by which later data is matched
    covariates : if not 0, the seven calendar inputs are appended to the channels
    kind_, window_ : "stream" or "collection", and the steps in one training instance
    reach_ : the receptive field of a causal embedding, in steps
    standardised_ : if true, the vectors' scales are kept
    neighbour_features_ : a slice of the vectors that the classifier may give less weight
    distance : ``distance(x, y)`` is a second kernel for the classifier
    learn_prototypes, match_prototypes : short prototypes for the anomaly detector
    """

    def transform(self, x: Any, /) -> Any:
        """One vector a series: (series, D)."""

    def encode(self, x: Any, /, *, causal: bool) -> Any:
        """One vector a step: (series, time, D). If `causal`, step t sees no later row."""


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """An `Encoder` with a default for each optional attribute, and with its outputs checked.

    Make one with `adapt`. The fields are the attributes of `Encoder`.
    """

    encoder: Any
    channels: tuple[str, ...] | None
    covariates: int
    kind: str | None
    window: int | None
    reach: int
    standardised: bool
    neighbour_features: slice | None
    distance: Callable[[Array, Array], Any] | None
    ignores_dates: bool = False

    def without_dates(self) -> Self:
        """The same encoder at a fixed date, so that only their values set series apart."""
        return replace(self, ignores_dates=True)

    def select(self, data: Any) -> Dataset:
        """Read `data` and keep the channels that the encoder was fitted on, in its order."""
        return like_fitted(data, self.channels)

    def inputs(self, data: Any) -> Array:
        """The array that the encoder takes for `data`: its channels, then any calendar inputs."""
        dataset = self.select(data)
        if not self.covariates:
            return dataset.values
        if self.ignores_dates:
            return _with_covariates(dataset, calendar(pd.DatetimeIndex([_FIXED_DATE])))
        if not dataset.has_dates:
            raise ValueError(
                "the model was trained with dates and this data has none: "
                "add a column of dates, or pretrain on data without one"
            )
        return with_calendar(dataset)

    def vectors(self, data: Any) -> Array:
        """One vector for each series of `data`: (series, D)."""
        return embed_series(self.encoder, self.inputs(data))

    def scaling(self, vectors: Array) -> Scaling:
        """Standardises `vectors` (series, D), or only centres them if the encoder has done so."""
        scaling = Scaling.fit(vectors)
        if self.standardised:
            return Scaling(scaling.mean, np.ones_like(scaling.spread))
        return scaling


def adapt(encoder: object) -> Adapter:
    """The one place that asks an encoder for its optional attributes."""
    names = getattr(encoder, "feature_names_in_", None)
    return Adapter(
        encoder=encoder,
        channels=None if names is None else tuple(map(str, names)),
        covariates=getattr(encoder, "covariates", 0),
        kind=getattr(encoder, "kind_", None),
        window=getattr(encoder, "window_", None),
        reach=getattr(encoder, "reach_", CONTEXT + 1),
        standardised=getattr(encoder, "standardised_", False),
        neighbour_features=getattr(encoder, "neighbour_features_", None),
        distance=getattr(encoder, "distance", None),
    )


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
    return adapt(encoder).select(data)


def like_fitted(data: Any, columns: tuple[str, ...] | None) -> Dataset:
    """Read `data` with its channels in the order of `columns`, if both have names."""
    dataset = read(data)
    if columns is None or dataset.columns in (None, columns):
        return dataset
    return read(dataset, columns=columns)


def fitted_encoder(model: Encoder, dataset: Dataset) -> Encoder:
    """`model` itself, or a copy pretrained on `dataset` if it is an unfitted estimator."""
    if not _is_unfitted(model):
        return model
    fresh = clone(model)
    adapter = adapt(fresh)
    fresh.fit(Dataset(adapter.inputs(dataset)) if adapter.covariates else dataset)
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
    return _with_covariates(dataset, dataset.calendar())


def _with_covariates(dataset: Dataset, covariates: Array) -> Array:
    values = dataset.values
    covariates = np.broadcast_to(covariates, (*values.shape[:2], covariates.shape[-1]))
    joined = np.concatenate([values, covariates], axis=2, dtype=values.dtype)
    joined[np.arange(joined.shape[1]) >= dataset.lengths[:, None]] = np.nan
    return joined


def encoder_input(encoder: object, data: Any) -> Array:
    """The array that `encoder` expects for `data`, which is anything that `read` accepts.

    Channels are matched by name, and the calendar is appended if the encoder has covariates.
    """
    return adapt(encoder).inputs(data)


def embed_series(encoder: Encoder, x: Array) -> Array:
    """`encoder.transform(x)`, checked: (series, D)."""
    return _checked(encoder.transform(x), x.shape[:1], "transform")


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


class StepEmbeddings:
    """The causal embeddings of a dataset, made a tile at a time. Only recent tiles are kept."""

    def __init__(self, encoder: Encoder, dataset: Dataset) -> None:
        self._adapter = adapt(encoder)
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
        context = min(start, self._adapter.reach - 1)
        part = self._dataset.rows(start - context, start + _TILE_STEPS).take(members)
        x = self._adapter.inputs(part)
        # An encoder may refuse a series with no value at all; such steps get a zero vector.
        present = any_value(x, (1, 2))
        x = x if present.all() else np.where(present[:, None, None], x, 0)
        steps = _checked(self._adapter.encoder.encode(x, causal=True), x.shape[:2], "encode")
        return np.where(present[:, None, None], steps[:, context:], 0).astype(np.float32)
