"""Prototypes from raw series alone: k-means under DTW."""

import torch
from torch import Tensor

from prosar_dtw import resample, segment, series_lengths, without_autocast

_MAX_PROTOTYPES = 32  # the paper's number
_SERIES_PER_PROTOTYPE = 6
_MAX_LENGTH = 48
_MIN_LENGTH = 16
_MAX_VALUES = 2048
SAMPLE_SIZE = 256  # eight series for each of the most prototypes


def prototype_shape(series: int, time: int, channels: int) -> tuple[int, int]:
    """Return how many prototypes suit data of this shape, and how long.

    A prototype with only one or two members is a copy of them and says nothing about which of
    their parts matter. Many channels shorten the prototypes, which bounds the cost of DTW.
    """
    count = min(_MAX_PROTOTYPES, max(1, series // _SERIES_PER_PROTOTYPE))
    return count, min(time, _MAX_LENGTH, max(_MIN_LENGTH, _MAX_VALUES // channels))


@without_autocast()
def find_prototypes(x: Tensor, count: int, length: int, *, rounds: int = 3) -> Tensor:
    """Cluster `x` (series, time, channels), in random order, into (count, length, channels).

    The first series are the seeds. Each round moves a prototype to the mean of its members,
    warped onto its time axis.
    """
    reduced = resample(x, length, series_lengths(x))
    seeds = reduced[torch.arange(count, device=x.device) % len(x)]
    prototypes = torch.where(seeds.isnan(), reduced.nanmean(dim=(0, 1)).nan_to_num(), seeds)
    for _ in range(rounds):
        found = segment(reduced, prototypes, steps=length, check=False)
        members = (found.prototype == torch.arange(count, device=x.device)[:, None]).to(x.dtype)
        total = torch.tensordot(members, found.warped.nan_to_num(), dims=1)
        weight = torch.tensordot(members, (~found.warped.isnan()).to(x.dtype), dims=1)
        prototypes = torch.where(weight > 0, total / weight, prototypes)
    return prototypes
