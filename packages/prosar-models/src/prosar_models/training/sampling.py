"""Random batches of training instances."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from prosar_models.config import ResolvedConfig
from prosar_models.io.inputs import Array, checked_lengths
from prosar_models.io.scaling import Scaling

_RESIDENT_VALUES = 1 << 28
_WHOLE_SERIES, _WHOLE_VALUES = (8, 64), 1 << 20
CPU = torch.device("cpu")


def seeded(device: torch.device, *keys: int) -> torch.Generator:
    """Make a generator from `keys` alone, so that resuming needs no stored random state."""
    seed = int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0])
    return torch.Generator(device).manual_seed(seed)


@contextmanager
def global_stream(device: torch.device, seed: int) -> Iterator[None]:
    """Seed torch's default generators on the CPU and on `device`, and restore them afterwards.

    Layers draw from these when they initialise weights, and in dropout.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield


class Sampler:
    """Draws scaled instances: windows of a stream, or series of a collection.

    Data of up to a gigabyte lives on the device. More is read from its array or memory map.
    The lots are drawn on the CPU, so every device gets the same batches.
    """

    def __init__(
        self, array: Array, scaling: Scaling, resolved: ResolvedConfig, device: torch.device
    ) -> None:
        self.array, self.scaling, self.resolved, self.device = array, scaling, resolved, device
        self.resident = scaling.apply(array, device) if array.size <= _RESIDENT_VALUES else None
        self.lengths = checked_lengths(array)
        self.usable = np.flatnonzero(self.lengths)
        starts = np.maximum(self.lengths - resolved.window + 1, 1) * (self.lengths > 0)
        self.starts = torch.from_numpy(starts)
        self.ends, self.windows = self.starts.cumsum(dim=0), int(starts.sum())

    def draw(
        self,
        size: int,
        generator: torch.Generator,
        *,
        lookahead: int = 0,
        part: slice = slice(None),
    ) -> Tensor:
        """Return `part` of a batch (size, window + lookahead, channels), padded with NaN."""
        lots = torch.randint(1 << 62, (size,), generator=generator)
        if self.resolved.kind == "stream":
            window = lots % self.windows
            series = torch.searchsorted(self.ends, window, right=True)
            start = self.ends[series] - 1 - window
        else:
            # Without replacement, so that no series is its own negative.
            order = torch.randperm(len(self.usable), generator=generator)
            series = torch.from_numpy(self.usable)[order[torch.arange(size) % len(order)]]
            start = lots % self.starts[series]
        return self.cut(series[part], start[part], self.resolved.window + lookahead)

    def whole(self, generator: torch.Generator) -> Tensor:
        """Return a few dozen random series, uncropped; fewer if they are very large."""
        fewest, most = _WHOLE_SERIES
        count = min(most, max(fewest, _WHOLE_VALUES // self.array[0].size))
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
