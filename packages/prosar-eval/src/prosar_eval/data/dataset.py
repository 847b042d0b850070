"""The one container that every reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike, NDArray

from prosar_eval.data.blocks import Floats, Integers, observed_lengths
from prosar_eval.data.labels import canonical_labels
from prosar_eval.data.messages import listed, quoted

_MOST_CATEGORIES = 100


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
    spare : mapping of str to (series, time)
        A table's columns that are no channels or ids, as floats or as text with "" in gaps.
        `select` makes channels of them.
    regression : bool
        Whether the file declares its `labels` to be quantities.
    context : tuple of str
        Those of `spare` that tell the calendar, such as an hour or a holiday. They are known
        ahead, so a forecast may use them. Nothing is searched or judged on them.
    id_columns : DataFrame or None
        The table's id columns in their own types, indexed by `ids`. See `id_frame`.
    time_name : str or None
        The name of the table's time column, if it has just one.
    """

    values: Floats
    columns: tuple[str, ...] | None = None
    labels: NDArray[np.str_] | None = None
    step_labels: NDArray[Any] | None = None
    ids: tuple[str, ...] | None = None
    times: tuple[pd.Index, ...] | None = None
    frequency: str | None = None
    notes: tuple[str, ...] = ()
    spare: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    regression: bool = False
    context: tuple[str, ...] = ()
    id_columns: pd.DataFrame | None = None
    time_name: str | None = None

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
        return observed_lengths(self.values)

    @property
    def has_dates(self) -> bool:
        """Whether the times are dates rather than numbers."""
        return self.times is not None and isinstance(self.times[0], pd.DatetimeIndex)

    def id_frame(self) -> pd.DataFrame:
        """A row a series, with its id columns under their own names and in their own types.

        Data without id columns gives one column, ``series``: the `ids`, or else positions.
        """
        known = self.id_columns
        if known is not None and self.ids and pd.Index(self.ids).isin(known.index).all():
            return known.loc[list(self.ids)].reset_index(drop=True)
        return pd.DataFrame({"series": self.ids or range(len(self))})

    def labelled(self) -> Dataset:
        """The series whose label is not empty; the others serve pretraining only."""
        if self.labels is None or (self.labels != "").all():
            return self
        return self.take(self.labels != "")

    def paired(self, y: Any) -> Any:
        """Labels in the order of the series: by id if `y` is a dict or has an index, else as is."""
        y = y.squeeze(axis=1) if isinstance(y, pd.DataFrame) else y
        y = pd.Series(y) if isinstance(y, dict) else y
        if not isinstance(y, pd.Series) or self.ids is None:
            return y
        levels = (canonical_labels(y.index.get_level_values(i)) for i in range(y.index.nlevels))
        by_id = y.set_axis(["/".join(key) for key in zip(*levels, strict=True)])
        if not (absent := [name for name in self.ids if name not in by_id.index]):
            return by_id.loc[list(self.ids)]
        if y.index.name is None and y.index.equals(pd.RangeIndex(len(y))):
            return y
        raise ValueError(
            f"the labels' index lacks the series {listed(absent)}; index them by id, "
            "or pass an array in the order of the data's `ids`"
        )

    def select(self, names: Sequence[str]) -> Dataset:
        """The named columns as the channels, in the order given, whatever role they were read in.

        A column of text becomes a channel of 0 and 1 for each of its values, named as in
        ``weather=rain``; such a name can be asked for too. Letter case counts only where it must.
        """
        if self.columns is None:
            raise MissingColumnError(f"no column {listed(names)}; the data names none", names)
        if tuple(names) == self.columns:
            return self
        every = dict(zip(self.columns, np.moveaxis(self.values, 2, 0), strict=True))
        every.update(self.spare)
        for name in set(names) - set(every):
            column, _, value = name.rpartition("=")
            if column in every:
                every[name] = _indicator(every[column], value)
        chosen: dict[str, Floats] = {}
        for name, position in zip(names, find_columns(names, keys := list(every)), strict=True):
            cells = every[keys[position]]
            chosen |= _indicators(name, cells) if cells.dtype == object else {name: cells}
        spare = {name: every[name] for name in (*self.spare, *self.columns) if name not in chosen}
        notes = [note for note in self.notes if not _sets_aside(note, set(names) & set(self.spare))]
        values = np.stack(list(chosen.values()), axis=2)
        if self.times is not None:  # indicators must not fill the padding
            values[np.arange(values.shape[1]) >= self.lengths[:, None]] = np.nan
        context = tuple(name for name in self.context if name in spare)
        return replace(
            self,
            values=values,
            columns=tuple(chosen),
            spare=spare,
            context=context,
            notes=tuple(notes),
        )

    def with_target(self) -> Dataset:
        """The data as a forecast needs it, in which numbers under `target` are never labels."""
        named = [name for name, cells in self.spare.items() if cells.dtype != object]
        named = [name for name in named if name.casefold() == "target"]
        return self.select([*named, *self.columns]) if named and self.columns else self

    def rows(self, start: int | None, stop: int | None) -> Dataset:
        """The time steps `start:stop` of every series, without a copy."""
        steps = slice(*slice(start, stop).indices(self.values.shape[1]))
        return replace(
            self,
            values=self.values[:, steps],
            step_labels=None if self.step_labels is None else self.step_labels[:, steps],
            times=None if self.times is None else tuple(index[steps] for index in self.times),
            spare={name: cells[:, steps] for name, cells in self.spare.items()},
        )

    def take(self, indices: ArrayLike) -> Dataset:
        """The series at `indices`, given as positions or as a mask."""
        chosen = np.atleast_1d(np.arange(len(self))[np.asarray(indices)])
        return replace(
            self,
            values=self.values[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            step_labels=None if self.step_labels is None else self.step_labels[chosen],
            ids=None if self.ids is None else tuple(self.ids[i] for i in chosen),
            times=None if self.times is None else tuple(self.times[i] for i in chosen),
            spare={name: cells[chosen] for name, cells in self.spare.items()},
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


def unshared(a: Dataset, b: Dataset) -> list[str]:
    """The channels of either for which the other has no column, in any role."""
    ours, theirs = set(a.columns or ()), set(b.columns or ())
    return sorted((ours - theirs - set(b.spare)) | (theirs - ours - set(a.spare)))


def _indicators(name: str, text: NDArray[Any]) -> dict[str, Floats]:
    values = sorted(set(pd.unique(text.ravel())) - {""})
    if len(values) > _MOST_CATEGORIES:
        raise ValueError(
            f"column {quoted(name)} holds {len(values):,} different texts; "
            f"one that serves as an input may hold {_MOST_CATEGORIES}"
        )
    return {f"{name}={value}": _indicator(text, value) for value in values}


def _indicator(cells: NDArray[Any], value: str) -> Floats:
    """A blank among texts means "none of them", as in a column of holidays."""
    if cells.dtype != object:  # a later file in which these texts happen to be numbers or absent
        cells = canonical_labels(cells.ravel()).reshape(cells.shape)
    return np.asarray(cells == value, dtype=float)


def _sets_aside(note: str, names: set[str]) -> bool:
    return any(
        note.startswith((f"left out {quoted(n)}:", f"column {quoted(n)} labels")) for n in names
    )
