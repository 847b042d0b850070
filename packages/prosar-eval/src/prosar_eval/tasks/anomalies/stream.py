"""The recent rows of each series, which let arriving rows be scored as in one long recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset
from prosar_eval.tasks.arrays import Array

_KEPT = 1024  # more rows than any score looks back over
_ALIGNMENT = 256  # a multiple of every stride, so that windows lie as in the whole recording


@dataclass(frozen=True)
class Recent:
    """The last rows of one series.

    Attributes
    ----------
    values : (time, channels)
    times : (time,) numbers, or dates in UTC; empty if the rows have no times
    levels : (references, channels), the tracked levels at the first of the rows
    """

    values: Array
    times: Array
    levels: Array


@dataclass(frozen=True)
class Continuation:
    """Arriving rows behind the recent ones of their series.

    Attributes
    ----------
    joined : the recent rows, NaN for any that were skipped, and the new ones
    new : the arriving rows that had not come before
    pasts : each series' recent rows, or None if it starts here
    first_new : (series,), the step of `joined` at which `new` begins
    """

    joined: Dataset
    new: Dataset
    pasts: list[Recent | None]
    first_new: Array

    def start_levels(self, references: int) -> Array:
        """(references, series, channels): the tracked levels at the first step; NaN if unknown."""
        levels = np.full((references, len(self.joined), self.joined.values.shape[2]), np.nan)
        for series, past in enumerate(self.pasts):
            if past is not None:
                levels[: len(past.levels), series] = past.levels
        return levels

    def of_new_rows(self, results: Array, fill: float) -> Array:
        """The part of (series, time, ...) `results` for `joined` that belongs to `new`."""
        steps = self.new.values.shape[1]
        return _padded(
            [row[n:] for row, n in zip(results, self.first_new, strict=True)], steps, fill
        )

    def recent(self, levels: Sequence[Array]) -> dict[str, Recent]:
        """What to remember, given each reference's tracked `levels` for `joined`."""
        kept = {}
        for series, name in enumerate(_names(self.joined)):
            stop = self.first_new[series] + _rows(self.new, series)
            start = max(0, stop - _KEPT) // _ALIGNMENT * _ALIGNMENT
            # A level is settled only once rows have been dropped; until then it is found anew.
            tracked = np.array([each[series, start] for each in levels])
            past = self.pasts[series]
            kept[name] = Recent(
                values=self.joined.values[series, start:stop].copy(),
                times=_plain(self.joined, series)[start:stop],
                levels=tracked if start else past.levels if past else tracked[:0],
            )
        return kept


def continuation(recent: dict[str, Recent], data: Dataset, normal_ids: Array) -> Continuation:
    """Join `data` to the `recent` rows. Rows up to a series' last known time are left out."""
    names = _names(data)
    changed = names != list(recent) if recent else len(normal_ids) > len(names)
    if data.ids is None and changed:
        raise ValueError(
            "update needs the same series each time, or ids. With one row a series, name the "
            "id column with --id (read(..., id=) in Python). Use assess for other series"
        )
    pasts, joined, new = [], [], []
    for series, name in enumerate(names):
        rows, past = data.take([series]).rows(0, _rows(data, series)), recent.get(name)
        whole = rows
        if past is not None:
            if _kind(past.times) != _kind(_plain(rows, 0)):
                raise ValueError(
                    f"the earlier rows had {_kind(past.times)}, but these have "
                    f"{_kind(_plain(rows, 0))}: give update the same time column each time"
                )
            if len(past.times):
                rows = rows.rows(int(np.sum(_plain(rows, 0) <= past.times[-1])), None)
            appended = _appended(past, rows)
            whole, past = (rows, None) if appended is None else (appended, past)
        pasts.append(past)
        joined.append(whole)
        new.append(rows)
    first_new = np.array([_rows(a, 0) - _rows(b, 0) for a, b in zip(joined, new, strict=True)])
    return Continuation(_stacked(data, joined), _stacked(data, new), pasts, first_new)


def _appended(past: Recent, rows: Dataset) -> Dataset | None:
    """One series' `rows` behind its `past`; None if too many steps lie between them."""
    if rows.times is None:
        return Dataset(np.concatenate([past.values, rows.values[0]])[None])
    (later,) = rows.times
    earlier: pd.Index = pd.Index(past.times)
    if isinstance(later, pd.DatetimeIndex) and later.tz is not None:
        earlier = pd.DatetimeIndex(earlier, tz="UTC").tz_convert(later.tz)
    skipped = earlier[:0]
    if len(later) and rows.frequency is not None:
        before = Dataset(past.values[None], times=(earlier,), frequency=rows.frequency)
        if before.future_times(0, 1)[0] < later[0]:
            grid = before.future_times(0, _KEPT)
            if len(skipped := grid[grid < later[0]]) == _KEPT:
                return None
    gap = np.full((len(skipped), past.values.shape[1]), np.nan)
    values = np.concatenate([past.values, gap, rows.values[0]])
    return Dataset(values[None], times=(earlier.append([skipped, later]),))


def _stacked(like: Dataset, each: list[Dataset]) -> Dataset:
    steps = max(one.values.shape[1] for one in each)
    values = _padded([one.values[0] for one in each], steps, np.nan)
    times = tuple(one.times[0] for one in each if one.times) or None
    return replace(like, values=values, times=times, step_labels=None, spare={})


def _padded(rows: list[Array], steps: int, fill: float) -> Array:
    stacked = np.full((len(rows), steps, *rows[0].shape[1:]), fill, dtype=rows[0].dtype)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = row[:steps]
    return stacked


def _names(data: Dataset) -> list[str]:
    return list(data.ids or map(str, range(len(data))))


def _rows(data: Dataset, series: int) -> int:
    """Without times, missing values at the end are rows too."""
    return data.values.shape[1] if data.times is None else len(data.times[series])


def _plain(data: Dataset, series: int) -> Array:
    """A series' times as NumPy holds them, dates in UTC; empty if it has none."""
    if data.times is None:
        return np.empty(0)
    index = data.times[series]
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_convert(None)
    return np.asarray(index)


def _kind(times: Array) -> str:
    return "dates" if times.dtype.kind == "M" else "step numbers" if len(times) else "no times"
