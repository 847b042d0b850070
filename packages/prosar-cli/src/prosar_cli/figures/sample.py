"""A bounded sample of the instances that a model works on, and their best prototypes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from prosar_cli.figures.choices import Key, Moment, pick_series, pick_step, spell_time, times_of
from prosar_cli.figures.lines import Array, Clock
from prosar_cli.figures.style import short
from prosar_dtw import Segmentation
from prosar_eval import Dataset, encoder_channels, encoder_input, read
from prosar_eval.tasks.arrays import subsample
from prosar_eval.tasks.windowing import Instances
from prosar_models import ProSAR

# These keep DTW and t-SNE to a few seconds, and still give shares to about two points.
_MAX_INSTANCES = 400
_MAX_VALUES = 8_000_000
# Windows overlap, so that a short recording has enough of them and some start in phase.
_WINDOWS_OVER_A_STEP = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """Whole series, or windows of `model.window_` steps where the series are longer.

    Attributes
    ----------
    source : all of the data.
    data : the instances, with the model's channels.
    x : the same as the model takes them, with any covariates.
    series, start : (instances,) where in `source` each lies.
    total : how many instances there were to draw from.
    """

    model: ProSAR
    source: Dataset
    data: Dataset
    x: Array
    series: Array
    start: Array
    total: int

    @classmethod
    def from_data(
        cls, model: ProSAR, data: Any, *, series: Key | None = None, start: Moment | None = None
    ) -> Self:
        """Sample all of `data`, or one series of it, or the one instance at `start`."""
        source, window = read(data), model.window_
        if start is not None and series is None:
            series = 0
        rows = np.arange(len(source)) if series is None else np.array([pick_series(source, series)])
        if start is not None:
            step = pick_step(times_of(source, rows[0]), start)
            last = np.maximum(source.lengths[rows] - window, 0)
            return cls._cut(model, Instances(source, rows, np.minimum(last, step), window), total=1)

        every = Instances.from_dataset(source, window, max(1, window // _WINDOWS_OVER_A_STEP))
        every = every[np.isin(every.series, rows)]
        room = max(2, min(_MAX_INSTANCES, _MAX_VALUES // (window * source.values.shape[2])))
        return cls._cut(model, every[subsample(len(every), room)], total=len(every))

    @classmethod
    def _cut(cls, model: ProSAR, instances: Instances, total: int) -> Self:
        data = instances.cut()
        values, times = data.values, data.times
        channels = model.prototypes_.shape[2]
        if times is None and model.covariates and values.shape[2] == channels + model.covariates:
            x = values  # the covariates are the caller's own, and no calendar
            data = Dataset(values[..., :channels], data.columns and data.columns[:channels])
        else:
            data, x = encoder_channels(model, data), encoder_input(model, data)
        if data.values.shape[2] != channels:
            raise ValueError(
                f"the model takes {channels} channels and the data has {data.values.shape[2]}"
            )
        kept = np.flatnonzero(~np.isnan(data.values).all(axis=(1, 2)))
        if not len(kept):
            raise ValueError("all values there are missing; choose another series or start")
        total -= len(x) - len(kept)
        return cls(
            model=model,
            source=instances.source,
            data=data.take(kept),
            x=x[kept],
            series=instances.series[kept],
            start=instances.start[kept],
            total=total,
        )

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def found(self) -> Segmentation:
        return self.model.segment(self.x)

    @cached_property
    def windowed(self) -> bool:
        return bool(self.source.lengths.max() > self.model.window_)

    @property
    def unit(self) -> str:
        return "windows" if self.windowed else "series"

    @property
    def note(self) -> str:
        """What the figure rests on."""
        size = f"overlapping windows of {self.model.window_:,} steps" if self.windowed else "series"
        if len(self) < self.total:
            return f"From a random sample of {len(self):,} of the {self.total:,} {size}."
        return f"From all {len(self):,} {size}."

    @cached_property
    def shares(self) -> Array:
        """The share of the instances that each prototype matches best."""
        return np.bincount(self.found.prototype, minlength=len(self.model.prototypes_)) / len(self)

    @property
    def by_use(self) -> list[int]:
        return [int(prototype) for prototype in np.argsort(-self.shares, kind="stable")]

    def members(self, prototype: int) -> Array:
        """The instances that `prototype` matches best, nearest first."""
        members = np.flatnonzero(self.found.prototype == prototype)
        order: Array = np.argsort(self.found.distance[members], kind="stable")
        return members[order]

    def nearest(self, prototype: int, count: int) -> list[int]:
        """Up to `count` of the nearest members, no two of which overlap."""
        chosen: list[int] = []
        for i in self.members(prototype):
            near = np.abs(self.start[chosen] - self.start[i]) < self.model.window_
            if len(chosen) < count and not (near & (self.series[chosen] == self.series[i])).any():
                chosen.append(int(i))
        return chosen

    def typical(self) -> tuple[int, str]:
        """An instance that is neither the best nor the worst case, and a sentence on the choice."""
        members = self.members(self.by_use[0])
        note = (
            "A typical case: of the most used prototype's matches, the one at the median distance."
        )
        return int(members[len(members) // 2]), note if len(self) > 1 else ""

    def times(self, i: int) -> pd.Index:
        start = self.start[i]
        return times_of(self.source, self.series[i])[start : start + self.model.window_]

    def clock(self, i: int) -> Clock:
        return Clock.from_times(self.times(i), counted=self.source.times is None)

    def values(self, i: int) -> Array:
        """An instance without its padding, (time, channels)."""
        return np.asarray(self.data.values[i, : len(self.times(i))])

    def mask(self, i: int) -> Array:
        return np.asarray(self.found.mask[i, : len(self.times(i))])

    def name(self, i: int) -> str:
        """Such as "series 12 (walking)" or "pump A, from 2024-03-01 06:00"."""
        parts = [series_name(self.source, self.series[i])]
        if self.windowed:
            step = "step " if self.source.times is None else ""
            parts.append(
                f"{'' if parts[0] else 'the window '}from {step}{spell_time(self.times(i)[0])}"
            )
        return ", ".join(filter(None, parts)) or "the series"


def series_name(data: Dataset, series: int) -> str:
    """Its id or position, and its label; nothing for the only series of a file."""
    if len(data) == 1 and data.ids is None:
        return ""
    name = f"series {series}" if data.ids is None else short(data.ids[series])
    label = "" if data.labels is None else data.labels[series]
    if not label:
        return name
    return f"{name} (label {label})" if label.isdecimal() else f"{name} ({short(label)})"


def prototype_clock(model: ProSAR) -> Clock:
    """A prototype's steps, stretched over the steps of the instances that it describes."""
    length = model.prototypes_.shape[1]
    return Clock((np.arange(length) + 0.5) * model.window_ / length - 0.5, "step")


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"
