"""Long series cut into windows that remember where they came from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from prosar_eval.data import Dataset, read
from prosar_eval.data.labels import canonical_labels
from prosar_eval.tasks.arrays import Array, chunks

# `windows` returns all of them at once: 4 GB in float64.
MAX_CELLS = 500_000_000
# A window that spans a change of activity is an example of neither.
_SHARE_WITH_LABEL = 0.8
# However short an instance is, its vector has about this many features.
_VECTOR_SIZE = 2000


@dataclass(frozen=True)
class Windows:
    """`dataset` has one series a window; window i is rows `start[i]` on of series `series[i]`."""

    dataset: Dataset
    series: Array
    start: Array


@dataclass(frozen=True)
class Instances:
    """The windows or whole series that an encoder is applied to. They are cut only on demand.

    Instance i is `window` steps of series `series[i]` of `source`, from step `start[i]`.
    Without a `window`, it is that whole series.
    """

    source: Dataset
    series: Array
    start: Array
    window: int | None

    @classmethod
    def from_dataset(cls, source: Dataset, window: int | None, stride: int | None = None) -> Self:
        """Every series, or every window; they lie side by side unless `stride` is given."""
        if window is None:
            return cls(source, np.arange(len(source)), np.zeros(len(source), dtype=int), None)
        series, start = window_starts(source, window, window if stride is None else stride)
        return cls(source, series, start, window)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, index: Array | slice | list[int]) -> Self:
        return replace(self, series=self.series[index], start=self.start[index])

    @property
    def length(self) -> int:
        """The steps of the longest instance."""
        steps = self.source.values.shape[1]
        return min(self.window or steps, steps)

    @property
    def stop(self) -> Array:
        """The step after each instance's last."""
        return np.asarray(np.minimum(self.start + self.length, self.source.lengths[self.series]))

    def cut(self) -> Dataset:
        return cut_windows(self.source, self.series, self.start, self.length)

    def batches(self) -> Iterator[Dataset]:
        """`cut`, a few megabytes at a time."""
        cells = self.length * self.source.values.shape[2]
        for part in chunks(len(self), max(cells, _VECTOR_SIZE)):
            yield self[part].cut()

    def labels(self) -> Array | None:
        """Each instance's label: its series', or that of most of its steps; "" if mixed."""
        source = self.source
        if source.labels is not None:
            return np.asarray(source.labels[self.series])
        if source.step_labels is None or self.window is None:
            return None
        steps = source.step_labels[_cells(self.series, self.start, self.length)]
        commonest = np.sort(steps, axis=1)[:, self.length // 2]  # a majority holds the median
        agreeing = (steps == commonest[:, None]).sum(axis=1)
        pure = agreeing >= _SHARE_WITH_LABEL * (self.stop - self.start)
        return np.where(pure, canonical_labels(commonest), "")


def window_starts(dataset: Dataset, length: int, stride: int) -> tuple[Array, Array]:
    """The series and first row of every window that holds a value."""
    if length < 1 or stride < 1:
        raise ValueError(f"a window's length and stride must be at least 1, got {length}, {stride}")
    series, starts = [], []
    for index, steps in enumerate(dataset.lengths):
        last = max(steps - length, 0)
        start = np.append(np.arange(0, last, stride), last)
        observed = np.isfinite(dataset.values[index, :steps]).any(axis=1)
        observed_before = np.append(0, observed.cumsum())
        has_value = observed_before[np.minimum(start + length, steps)] > observed_before[start]
        starts.append(start[has_value])
        series.append(np.full(has_value.sum(), index))
    return np.concatenate(series), np.concatenate(starts)


def cut_windows(dataset: Dataset, series: Array, start: Array, length: int) -> Dataset:
    """A series for each window: `length` rows of series `series[i]`, from row `start[i]`."""
    cells = _cells(series, start, min(length, dataset.values.shape[1]))
    times = dataset.times and tuple(
        dataset.times[index][first : first + length]
        for index, first in zip(series, start, strict=True)
    )
    return Dataset(
        values=dataset.values[cells],
        columns=dataset.columns,
        labels=None if dataset.labels is None else dataset.labels[series],
        step_labels=None if dataset.step_labels is None else dataset.step_labels[cells],
        ids=dataset.ids and tuple(dataset.ids[index] for index in series),
        times=times,
        frequency=dataset.frequency,
    )


def _cells(series: Array, start: Array, length: int) -> tuple[Array, Array]:
    """The index of windows into a (series, time) array."""
    return series[:, None], start[:, None] + np.arange(length)


def windows(data: Any, *, length: int, stride: int) -> Windows:
    """Cut each series into windows of `length` steps, `stride` steps apart.

    The last window of a series ends at its last row, so that no row is left over, and a series
    shorter than `length` is one window. Windows without any value are left out. Where
    steps have labels, a window gets the one that four fifths of its steps have, or else none.
    """
    found = Instances.from_dataset(read(data), length, stride)
    if len(found) * found.length * found.source.values.shape[2] > MAX_CELLS:
        raise ValueError(
            f"{len(found):,} windows would hold over {MAX_CELLS:,} values: use a larger stride"
        )
    return Windows(replace(found.cut(), labels=found.labels()), found.series, found.start)
