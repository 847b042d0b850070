"""Tensor operations along the time axis of a NaN-padded batch."""

import torch
from torch import Tensor
from torch.nn import functional as F


def series_lengths(x: Tensor) -> Tensor:
    """Count each series' steps up to its last observed one, (series,); at least 1."""
    observed = ~x.isnan().all(dim=2)
    return (observed * torch.arange(1, x.shape[1] + 1, device=x.device)).amax(dim=1).clamp(min=1)


def take_steps(x: Tensor, index: Tensor) -> Tensor:
    """Pick steps `index` (series, n) of `x` (series, time, channels)."""
    series, time, channels = x.shape
    rows = index + torch.arange(0, series * time, time, device=x.device)[:, None]
    return x.reshape(-1, channels).index_select(0, rows.flatten()).view(series, -1, channels)


def resample(x: Tensor, steps: int, lengths: Tensor) -> Tensor:
    """Bring each series to `steps` steps by averaging what is observed, or by repeating."""
    level = x.nanmean(dim=1, keepdim=True)  # removed so that the running sums stay small
    running = torch.cat([(x - level).nan_to_num(), (~x.isnan()).to(x.dtype)], dim=2).cumsum(dim=1)
    running = F.pad(running, (0, 0, 1, 0))
    edges = torch.arange(steps + 1, device=x.device) * lengths[:, None] // steps
    start = edges[:, :-1]
    stop = edges[:, 1:].maximum(start + 1)
    total, count = (take_steps(running, stop) - take_steps(running, start)).chunk(2, dim=2)
    return total / count + level
