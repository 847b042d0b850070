"""Random batches of training instances."""

import numpy as np
import torch
from torch import Tensor

from prosar_models.config import ResolvedConfig
from prosar_models.io.inputs import Array, checked_lengths
from prosar_models.io.scaling import Scaling

_RESIDENT_VALUES = 1 << 28  # a gigabyte of float32
# `whole` gives enough series to tell how often their events overlap, in bounded memory.
_FEWEST_WHOLE_SERIES = 8
_MOST_WHOLE_SERIES = 64
_WHOLE_VALUES = 1 << 20


class Sampler:
    """Draws scaled instances: windows of a stream, or series of a collection.

    Data of up to a gigabyte lives on the device. More is read from its array or memory map.
    Batch indices are sampled on the CPU, so every device gets the same batches.
    """

    def __init__(
        self, array: Array, scaling: Scaling, resolved: ResolvedConfig, device: torch.device
    ) -> None:
        scaling = scaling.for_training(array)
        self.array, self.scaling, self.resolved, self.device = array, scaling, resolved, device
        self.resident = scaling.apply(array, device) if array.size <= _RESIDENT_VALUES else None
        self.lengths = checked_lengths(array)
        self.usable = np.flatnonzero(self.lengths)
        counts = np.maximum(self.lengths - resolved.window + 1, 1) * (self.lengths > 0)
        self.window_counts = torch.from_numpy(counts)
        self.cumulative_counts = self.window_counts.cumsum(dim=0)

    def draw(self, size: int, generator: torch.Generator) -> Tensor:
        """Return a random batch (size, window, channels), padded with NaN."""
        return self.cut(*self.choose(size, generator), self.resolved.window)

    def choose(self, size: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Return the series and the first step of `size` random instances."""
        draws = torch.randint(1 << 62, (size,), generator=generator)
        if self.resolved.kind == "stream":
            window = draws % self.cumulative_counts[-1]
            series = torch.searchsorted(self.cumulative_counts, window, right=True)
            start = self.cumulative_counts[series] - 1 - window
        else:
            # Without replacement, so that no series is its own negative.
            order = torch.randperm(len(self.usable), generator=generator)
            series = torch.from_numpy(self.usable)[order[torch.arange(size) % len(order)]]
            start = draws % self.window_counts[series]
        return series, start

    def whole(self, generator: torch.Generator) -> Tensor:
        """Return a few dozen random series, uncropped; fewer if they are very large."""
        affordable = _WHOLE_VALUES // self.array[0].size
        count = min(_MOST_WHOLE_SERIES, max(_FEWEST_WHOLE_SERIES, affordable))
        order = torch.randperm(len(self.usable), generator=generator)[:count]
        series = torch.from_numpy(self.usable)[order]
        return self.cut(series, torch.zeros_like(series), int(self.lengths.max()))

    def cut(self, series: Tensor, start: Tensor, length: int) -> Tensor:
        """Return `length` steps of each of `series` from its `start`; both are on the CPU."""
        time = self.array.shape[1]
        steps = start[:, None] + torch.arange(length)
        rows, columns = series[:, None], steps.clamp(0, time - 1)
        if self.resident is None:
            batch = self.scaling.apply(self.array[rows.numpy(), columns.numpy()], self.device)
        else:
            index = (rows * time + columns).flatten().to(self.device, non_blocking=True)
            batch = self.resident.flatten(0, 1).index_select(0, index).unflatten(0, steps.shape)
        outside = (steps != columns)[..., None].to(self.device, non_blocking=True)
        return batch.masked_fill_(outside, torch.nan)
