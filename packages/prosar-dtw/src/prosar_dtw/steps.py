"""Tensor operations along the time axis of a NaN-padded batch."""

import torch
from torch import Tensor
from torch.nn import functional as F

_FIRST_STEPS = 64


def observed_steps(x: Tensor) -> Tensor:
    """Mark the steps (series, time) at which some channel has a value."""
    # A sum over a short last axis is slow in torch; a product with ones is not.
    return (x == x).to(x.dtype) @ x.new_ones(x.shape[2]) > 0


def lengths_of(observed: Tensor) -> Tensor:
    """Count the steps of `observed` (series, time) up to the last marked one; at least 1."""
    steps = torch.arange(1, observed.shape[1] + 1, device=observed.device, dtype=torch.int32)
    return (observed * steps).amax(dim=1).clamp(min=1).long()


def series_lengths(x: Tensor) -> Tensor:
    """Count each series' steps up to its last observed one, (series,); at least 1."""
    return lengths_of(observed_steps(x))


def take_steps(x: Tensor, index: Tensor) -> Tensor:
    """Pick steps `index` (series, n) of `x` (series, time, channels)."""
    series, time, channels = x.shape
    rows = index + torch.arange(0, series * time, time, device=x.device)[:, None]
    return x.reshape(-1, channels).index_select(0, rows.flatten()).view(series, -1, channels)


def resample(x: Tensor, steps: int, lengths: Tensor) -> Tensor:
    """Bring each series to `steps` steps by averaging what is observed, or by repeating."""
    # The early level is removed, so that the running sums stay small.
    level = x[:, :_FIRST_STEPS].nanmean(dim=1, keepdim=True).nan_to_num()
    values_and_counts = (x - level).nan_to_num_(), (x == x).to(x.dtype)
    edges = torch.arange(steps + 1, device=x.device) * lengths[:, None] // steps
    start = edges[:, :-1]
    stop = edges[:, 1:].maximum(start + 1)
    running = (F.pad(part.cumsum(dim=1), (0, 0, 1, 0)) for part in values_and_counts)
    total, count = (take_steps(sums, stop) - take_steps(sums, start) for sums in running)
    return total / count + level
