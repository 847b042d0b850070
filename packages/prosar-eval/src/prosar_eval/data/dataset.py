"""The one container that every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike, NDArray

from prosar_eval.data.messages import listed

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
# How much of an array, which may be a memory map, is copied at a time.
BLOCK_VALUES = 2**18


class MissingColumnError(ValueError):
    """Columns that were asked for by name, `names`, are not in the data."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


def calendar(times: pd.DatetimeIndex) -> Floats:
    """Minute, hour, weekday, day, day of year, month and ISO week, unscaled: (time, 7)."""
    week = times.isocalendar()["week"].to_numpy(dtype=float)
    fields = [
        times.minute,
        times.hour,
        times.day_of_week,
        times.day,
        times.day_of_year,
        times.month,
    ]
    return np.column_stack([*fields, week])


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Series on a regular grid, with what the file said about them.

    Attributes
    ----------
    values : (series, time, channels)
        NaN is a missing value, and pads short series at the end. May be a read-only memory map.
    columns : tuple of str or None
        Channel names, if the source has any.
    labels : (series,) of str, or None
        One class a series; the empty string where a series has none.
    step_labels : (series, time) or None
        A label that varies in time: floats with NaN in gaps, or strings with "" in gaps.
    ids : tuple of str or None
    times : tuple of pandas.Index, or None
        One regular index a series, of dates or numbers.
    frequency : str or None
        The step of `times`: a pandas frequency for dates, a number otherwise.
    notes : tuple of str
        Every decision made in reading.
    """

    values: Floats
    columns: tuple[str, ...] | None = None
    labels: NDArray[np.str_] | None = None
    step_labels: NDArray[Any] | None = None
    ids: tuple[str, ...] | None = None
    times: tuple[pd.Index, ...] | None = None
    frequency: str | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        series, steps, channels = self.values.shape
        return f"Dataset({series} series, {steps} steps, {channels} channels)"

    @cached_property
    def lengths(self) -> Integers:
        """Steps in each series, (series,): to its last time stamp, or else to its last value."""
        if self.times is not None:
            return np.array([len(index) for index in self.times], dtype=np.int64)
        return _observed_lengths(self.values)

    @property
    def has_dates(self) -> bool:
        """Whether the times are dates rather than numbers."""
        return self.times is not None and isinstance(self.times[0], pd.DatetimeIndex)

    def labelled(self) -> "Dataset":
        """The series whose label is not empty; the others serve pretraining only."""
        if self.labels is None or (self.labels != "").all():
            return self
        return self.take(self.labels != "")

    def select(self, names: Sequence[str]) -> "Dataset":
        """The named channels in the order given. Letter case counts only where it must."""
        if self.columns is None:
            raise MissingColumnError(f"no column {listed(names)}; the data names none", names)
        positions = find_columns(names, self.columns)
        unchanged = positions == list(range(len(self.columns)))
        values = self.values if unchanged else self.values[:, :, positions]
        return replace(self, values=values, columns=tuple(names))

    def rows(self, start: int | None, stop: int | None) -> "Dataset":
        """The time steps `start:stop` of every series, without a copy."""
        steps = slice(*slice(start, stop).indices(self.values.shape[1]))
        return replace(
            self,
            values=self.values[:, steps],
            step_labels=None if self.step_labels is None else self.step_labels[:, steps],
            times=None if self.times is None else tuple(index[steps] for index in self.times),
        )

    def take(self, indices: ArrayLike) -> "Dataset":
        """The series at `indices`, given as positions or as a mask."""
        chosen = np.atleast_1d(np.arange(len(self))[np.asarray(indices)])
        return replace(
            self,
            values=self.values[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            step_labels=None if self.step_labels is None else self.step_labels[chosen],
            ids=None if self.ids is None else tuple(self.ids[i] for i in chosen),
            times=None if self.times is None else tuple(self.times[i] for i in chosen),
        )

    def calendar(self) -> Floats:
        """The seven fields of `calendar` for every step, NaN-padded: (series, time, 7)."""
        if self.times is None or not self.has_dates:
            raise ValueError("the data has no dates; calendar inputs need a column of dates")
        fields = calendar(pd.DatetimeIndex(self.times[0].append(list(self.times[1:]))))
        padded = np.full((*self.values.shape[:2], fields.shape[1]), np.nan)
        padded[np.arange(padded.shape[1]) < self.lengths[:, None]] = fields
        return padded

    def future_times(self, series: int, horizon: int) -> pd.Index:
        """The `horizon` time stamps after a series' end; step numbers if it has no times."""
        if self.times is None:
            return pd.RangeIndex(self.lengths[series], self.lengths[series] + horizon)
        if self.frequency is None:
            raise ValueError("one time stamp gives no step to continue; the data needs more rows")
        index = self.times[series]
        if isinstance(index, pd.DatetimeIndex):
            step = index.freq or self.frequency
            return pd.date_range(index[-1], periods=horizon + 1, freq=step)[1:]
        return number_index(index[-1], float(self.frequency), horizon + 1)[1:]


def number_index(start: float, step: float, length: int) -> pd.Index:
    """Evenly spaced numbers: integers where they can be, else free of rounding dust."""
    if float(start).is_integer() and step.is_integer() and abs(start) + step * length < 2**53:
        return pd.RangeIndex(int(start), int(start) + int(step) * length, int(step))
    return pd.Index(np.round(start + step * np.arange(length), 9 - int(np.log10(step))))


def find_columns(names: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Positions of `names` in `columns`, by exact name or else by a unique match in any case."""
    exact = {column: position for position, column in enumerate(columns)}
    folded: dict[str, int | None] = {}
    for position, column in enumerate(columns):
        folded[column.casefold()] = None if column.casefold() in folded else position
    found = [exact.get(name, folded.get(name.casefold())) for name in names]
    if missing := [name for name, position in zip(names, found, strict=True) if position is None]:
        raise MissingColumnError(
            f"no column {listed(missing)}; the data has {listed(columns)}", missing
        )
    return [position for position in found if position is not None]


def _observed_lengths(values: Floats) -> Integers:
    """Searches from the end in small pieces, so that a memory map is not read whole."""
    series, stop, channels = values.shape
    lengths = np.zeros(series, dtype=np.int64)
    open_ended = np.arange(series)
    while stop and len(open_ended):
        start = max(stop - max(BLOCK_VALUES // max(len(open_ended) * channels, 1), 1), 0)
        observed = ~np.isnan(values[open_ended, start:stop]).all(axis=2)
        lengths[open_ended] = (observed * np.arange(start + 1, stop + 1)).max(axis=1)
        open_ended, stop = open_ended[lengths[open_ended] == 0], start
    return lengths
