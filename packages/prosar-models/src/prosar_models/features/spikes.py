"""Lone readings that leap out of their series as those of the training series do not."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_models.features.sizes import observed_mean

_SERIES_A_FAULT, _MARGIN = 500, 1.5


class SpikeLimit(nn.Module):
    """Replaces a reading that leaps far beyond both its neighbours by the nearer of them.

    The limit lies above the leaps of all training series but one, and one more in 500. Spikes
    that belong to the data therefore stay, as an ECG's do, or those of a rare class.
    """

    limit: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("limit", torch.zeros(channels))

    def largest(self, x: Tensor) -> Tensor:
        """Map (series, time, inputs) to the largest leaps, in usual moves: (series, channels)."""
        leaps, usual = self._leaps(x)
        return (leaps.abs() / usual).amax(dim=1)

    def fit(self, largest: Tensor) -> None:
        """Learn from the `largest` leaps of some training series."""
        rank = min(len(largest), 2 + len(largest) // _SERIES_A_FAULT)
        self.limit.copy_(_MARGIN * largest.topk(rank, dim=0).values[-1].clamp(min=1))

    def forward(self, x: Tensor) -> Tensor:
        leaps, usual = self._leaps(x)
        bad = leaps * (leaps.abs() > self.limit * usual)
        return x - F.pad(bad, (0, x.shape[2] - len(self.limit)))

    def _leaps(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """How far each reading lies beyond both neighbours, and each series' usual move."""
        moves = F.pad(x[..., : len(self.limit)], (0, 0, 1, 1), value=torch.nan).diff(dim=1)
        usual = observed_mean(moves.abs().sqrt()).square() + 1e-12
        moves = moves.nan_to_num()
        into, back = moves[:, :-1], -moves[:, 1:]
        return into.minimum(back).clamp(min=0) + into.maximum(back).clamp(max=0), usual
