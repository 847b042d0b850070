"""Random batches of training instances."""

import numpy as np
import torch
from torch import Tensor

from prosar_models.inputs import Array, Scaling
from prosar_models.plan import Plan

_RESIDENT_VALUES = 1 << 28


def seeded(device: torch.device, *keys: int) -> torch.Generator:
    """Make a generator from `keys` alone, so that resuming needs no stored random state."""
    seed = int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0])
    return torch.Generator(device).manual_seed(seed)


class Sampler:
    """Draws scaled windows, each followed by the steps that the predictive loss needs.

    Data of up to a gigabyte lives on the device. More is read from its array or memory map.
    """

    def __init__(
        self, array: Array, lengths: Array, scaling: Scaling, plan: Plan, device: torch.device
    ) -> None:
        self.array, self.scaling, self.plan, self.device = array, scaling, plan, device
        self.resident = scaling.apply(array, device) if array.size <= _RESIDENT_VALUES else None
        starts = np.maximum(lengths - plan.window + 1, 1) * (lengths > 0)
        self.windows = int(starts.sum())
        self.starts = torch.from_numpy(starts).to(device)
        self.ends = self.starts.cumsum(dim=0)
        self.usable = torch.from_numpy(np.flatnonzero(lengths)).to(device)

    def draw(self, size: int, generator: torch.Generator, part: slice = slice(None)) -> Tensor:
        """Return `part` of a batch (size, window + horizon, channels), padded with NaN."""
        lots = torch.randint(1 << 62, (size,), generator=generator, device=self.device)
        if self.plan.kind == "stream":
            window = lots % self.windows
            series = torch.searchsorted(self.ends, window, right=True)
            start = self.ends[series] - 1 - window
        else:
            # Without replacement, so that no series is its own negative.
            order = torch.randperm(len(self.usable), generator=generator, device=self.device)
            series = self.usable[order[torch.arange(size, device=self.device) % len(order)]]
            start = lots % self.starts[series]
        time = self.array.shape[1]
        steps = start[part, None] + torch.arange(
            self.plan.window + self.plan.horizon, device=self.device
        )
        rows, columns = series[part, None], steps.clamp(max=time - 1)
        if self.resident is None:
            batch = self.scaling.apply(
                self.array[rows.cpu().numpy(), columns.cpu().numpy()], self.device
            )
        else:
            flat = self.resident.flatten(0, 1).index_select(0, (rows * time + columns).flatten())
            batch = flat.unflatten(0, steps.shape)
        return batch.masked_fill_((steps >= time)[..., None], torch.nan)
