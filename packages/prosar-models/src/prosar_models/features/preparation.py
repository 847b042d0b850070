"""What is done to a collection's series before it is described as a whole."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_models.features.sizes import SizeCompression
from prosar_models.features.spikes import SpikeLimit


class Preparation(nn.Module):
    """Bridges gaps, takes out lone bad readings and compresses sizes. Most series stay the same."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.spikes, self.sizes = SpikeLimit(channels), SizeCompression(channels)

    def forward(self, x: Tensor) -> Tensor:
        prepared: Tensor = self.sizes(self.spikes(bridged(x)))
        return prepared


def bridged(x: Tensor) -> Tensor:
    """Draw a straight line over each gap in `x` (series, time, channels); the ends stay missing.

    Filled with the mean, each gap would be a spike, which the fine scales take for texture.
    """
    known = ~x.isnan()
    if not torch.compiler.is_exporting() and known.all():
        return x
    steps = torch.arange(x.shape[1], device=x.device)[:, None].expand_as(x)
    rank = known.long().cumsum(dim=1)
    step_of_rank = F.pad(torch.zeros_like(rank), (0, 0, 0, 2)).scatter(1, rank * known, steps)
    before, after = step_of_rank.gather(1, rank), step_of_rank.gather(1, rank + 1)
    left, right = x.gather(1, before), x.gather(1, after)
    line = left + (right - left) * (steps - before) / (after - before).clamp(min=1)
    return torch.where(~known & (rank > 0) & (rank < rank[:, -1:]), line, x)
