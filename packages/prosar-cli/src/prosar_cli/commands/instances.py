"""The series or windows of a file that a model is applied to, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prosar_cli.output.frames import series_names, spans
from prosar_eval import Dataset, StepEmbeddings, cut_windows, encoder_input, window_starts

if TYPE_CHECKING:
    from prosar_models import ProSAR

_VALUES_AT_ONCE = 1 << 22
_STEPS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Instances:
    """Instance i is `length` steps of series `series[i]` from step `start[i]`."""

    dataset: Dataset
    series: NDArray[np.int64]
    start: NDArray[np.int64]
    length: int
    windowed: bool

    @classmethod
    def of(
        cls,
        model: ProSAR,
        dataset: Dataset,
        *,
        per: str | None = None,
        window: int | None,
        stride: int | None,
    ) -> Self:
        """Windows, side by side unless `stride` says otherwise, if asked for or trained on."""
        if per == "window" or window or stride or (per is None and model.kind_ == "stream"):
            length = window or model.window_
            series, start = window_starts(dataset, length, stride or length)
            return cls(dataset, series, start, length, windowed=True)
        series = np.arange(len(dataset))
        return cls(dataset, series, np.zeros_like(series), dataset.values.shape[1], windowed=False)

    def names(self) -> pd.DataFrame:
        """A row an instance, in the user's ids and times."""
        if self.windowed:
            return pd.DataFrame(
                spans(self.dataset, self.series, self.start, self.start + self.length)
            )
        return pd.DataFrame({"series": series_names(self.dataset, self.series)})

    def batches(self, model: ProSAR) -> Iterator[NDArray[Any]]:
        size = max(1, _VALUES_AT_ONCE // (self.length * self.dataset.values.shape[2]))
        for first in range(0, len(self.series), size):
            part = slice(first, first + size)
            batch = cut_windows(self.dataset, self.series[part], self.start[part], self.length)
            yield encoder_input(model, batch)


def step_vectors(
    model: ProSAR, dataset: Dataset, wanted: NDArray[np.bool_]
) -> Iterator[NDArray[np.float32]]:
    """The causal embeddings of the `wanted` (series, time), in blocks; NaN past a series' end."""
    embeddings = StepEmbeddings(model, dataset)
    series, steps = wanted.nonzero()
    for first in range(0, len(steps), _STEPS_AT_ONCE):
        part = slice(first, first + _STEPS_AT_ONCE)
        block = embeddings.at(series[part], steps[part])
        block[steps[part] >= dataset.lengths[series[part]]] = np.nan
        yield block
