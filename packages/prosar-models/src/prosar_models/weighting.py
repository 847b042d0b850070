"""The scale of each feature of a series' vector, learned from a sample without labels."""

import torch
from torch import Tensor, nn

_SPREAD_FLOOR = 0.2
_DISAGREEMENT_FLOOR = 0.1


class Weighting(nn.Module):
    """Standardises features, and then favours those on which neighbouring series agree.

    A series' nearest neighbours are mostly of its own kind, so such features tell kinds apart.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def forward(self, parts: list[Tensor]) -> Tensor:
        return (torch.cat(parts, dim=1) - self.mean) * self.scale

    @torch.no_grad()
    def fit(self, parts: list[Tensor], neighbours: int) -> None:
        """Learn from groups of like features, each (series, features)."""
        spreads = [part.std(dim=0, correction=0) for part in parts]
        # A feature that hardly varies in the sample must not explode on other series.
        spread = torch.cat([own + _SPREAD_FLOOR * own.mean() for own in spreads])
        self.mean.copy_(torch.cat(parts, dim=1).mean(dim=0))
        self.scale.copy_(torch.where(spread > 1e-5, 1 / spread, 1))
        z = self(parts)
        if count := min(neighbours, len(z) - 1):
            apart = torch.cdist(z, z).fill_diagonal_(torch.inf)
            nearest = apart.topk(count, largest=False).indices
            difference = (z[nearest] - z[:, None]).square().mean(dim=(0, 1))
            by_chance = 2 * z.square().mean(dim=0)
            weight = 1 / ((difference + 1e-6) / (by_chance + 1e-6) + _DISAGREEMENT_FLOOR)
            self.scale *= weight / weight.square().mean().sqrt()
