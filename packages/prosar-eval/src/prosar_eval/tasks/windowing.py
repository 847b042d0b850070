"""Long series cut into windows that remember where they came from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prosar_eval.data import Dataset, read
from prosar_eval.data.labels import canonical_labels
from prosar_eval.tasks.arrays import Array

MAX_CELLS = 500_000_000
_PURITY = 0.8


@dataclass(frozen=True)
class Windows:
    """`dataset` has one series a window; window i is rows `start[i]` on of series `series[i]`."""

    dataset: Dataset
    series: Array
    start: Array


def window_starts(dataset: Dataset, length: int, stride: int) -> tuple[Array, Array]:
    """The series and first row of every window that holds a value."""
    if length < 1 or stride < 1:
        raise ValueError(f"a window's length and stride must be at least 1, got {length}, {stride}")
    series, starts = [], []
    for index, steps in enumerate(dataset.lengths):
        last = max(steps - length, 0)
        start = np.append(np.arange(0, last, stride), last)
        seen = np.append(0, np.isfinite(dataset.values[index, :steps]).any(axis=1).cumsum())
        starts.append(start[seen[np.minimum(start + length, steps)] > seen[start]])
        series.append(np.full(len(starts[-1]), index))
    return np.concatenate(series), np.concatenate(starts)


def cut_windows(dataset: Dataset, series: Array, start: Array, length: int) -> Dataset:
    rows = start[:, None] + np.arange(min(length, dataset.values.shape[1]))
    times = dataset.times and tuple(
        dataset.times[index][first : first + length]
        for index, first in zip(series, start, strict=True)
    )
    steps = dataset.step_labels
    return Dataset(
        values=dataset.values[series[:, None], rows],
        columns=dataset.columns,
        labels=None if dataset.labels is None else dataset.labels[series],
        step_labels=None if steps is None else steps[series[:, None], rows],
        ids=dataset.ids and tuple(dataset.ids[index] for index in series),
        times=times,
        frequency=dataset.frequency,
    )


def windows(data: Any, *, length: int, stride: int) -> Windows:
    """Cut each series into windows of `length` steps, `stride` steps apart.

    The last window of a series ends at its last row, so that no row is left over, and a series
    shorter than `length` is one window. Windows without any value are left out. Where
    steps have labels, a window gets the one that four fifths of its steps have, or else none.
    """
    dataset = read(data)
    series, start = window_starts(dataset, length, stride)
    _, steps, channels = dataset.values.shape
    if len(start) * min(length, steps) * channels > MAX_CELLS:
        raise ValueError(
            f"{len(start):,} windows would hold over {MAX_CELLS:,} values: use a larger stride"
        )
    cut = cut_windows(dataset, series, start, length)
    if cut.labels is None and cut.step_labels is not None:
        cut = replace(cut, labels=window_labels(dataset, series, start, length))
    return Windows(cut, series, start)


def window_labels(dataset: Dataset, series: Array, start: Array, length: int) -> Array | None:
    """Each window's label: its series', or that of most of its steps; "" where they are mixed."""
    if dataset.labels is not None or dataset.step_labels is None:
        return None if dataset.labels is None else dataset.labels[series]
    rows = start[:, None] + np.arange(min(length, dataset.values.shape[1]))
    steps = dataset.step_labels[series[:, None], rows]
    inside = rows < dataset.lengths[series, None]
    commonest = np.sort(steps, axis=1)[:, rows.shape[1] // 2]  # a majority holds the middle
    pure = (steps == commonest[:, None]).sum(axis=1) >= _PURITY * inside.sum(axis=1)
    return np.where(pure, canonical_labels(commonest), "")
