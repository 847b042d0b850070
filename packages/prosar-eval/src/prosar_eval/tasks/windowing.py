"""Long series cut into windows that remember where they came from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.arrays import Array

MAX_CELLS = 500_000_000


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
    shorter than `length` is one window. Windows without any value are left out.
    """
    dataset = read(data)
    series, start = window_starts(dataset, length, stride)
    _, steps, channels = dataset.values.shape
    if len(start) * min(length, steps) * channels > MAX_CELLS:
        raise ValueError(
            f"{len(start):,} windows would hold over {MAX_CELLS:,} values: use a larger stride"
        )
    return Windows(cut_windows(dataset, series, start, length), series, start)
