"""How far each direction of a series' vector counts, learned from a sample without labels."""

import torch
from torch import Tensor, nn

_SPREAD_FLOOR = 0.2
_DISAGREEMENT_FLOOR = 0.1
_AXES = 64


class FeatureScaling(nn.Module):
    """Standardises features, and then favours what neighbouring series agree on.

    A series' nearest neighbours are mostly of its own kind, so that is what tells kinds apart.
    Single features are weighted first, and then the main axes along which they vary together.
    """

    mean: Tensor
    scale: Tensor
    axes: Tensor
    stretch: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.register_buffer("axes", torch.zeros(features, _AXES))
        self.register_buffer("stretch", torch.zeros(_AXES))

    def forward(self, parts: list[Tensor]) -> Tensor:
        z = (torch.cat(parts, dim=1) - self.mean) * self.scale
        return z + (z @ self.axes * self.stretch) @ self.axes.T

    @torch.no_grad()
    def fit(self, parts: list[Tensor], neighbours: int) -> None:
        """Learn from groups of like features, each (series, features) on the CPU."""
        spreads = [part.std(dim=0, correction=0) for part in parts]
        # A feature that hardly varies in the sample must not explode on other series.
        spread = torch.cat([own + _SPREAD_FLOOR * own.mean() for own in spreads])
        scale = torch.where(spread > 1e-5, 1 / spread, 1)
        features = torch.cat(parts, dim=1)
        centred = features - features.mean(dim=0)
        self.stretch.zero_()
        if count := min(neighbours, len(features) - 1):
            scale *= _agreement(centred * scale, count)
            axes, stretch = _stretches(centred * scale, count)
            self.axes[:, : len(stretch)], self.stretch[: len(stretch)] = axes, stretch
        self.mean.copy_(features.mean(dim=0))
        self.scale.copy_(scale)


def _to_neighbours(z: Tensor, count: int) -> Tensor:
    """Return the differences (series * count, features) between series and their nearest."""
    apart = torch.cdist(z, z).fill_diagonal_(torch.inf)
    return (z[apart.topk(count, largest=False).indices] - z[:, None]).flatten(0, 1)


def _agreement(z: Tensor, count: int) -> Tensor:
    """Weigh each feature by how much less neighbours differ in it than any two series do."""
    difference, by_chance = _to_neighbours(z, count).square().mean(dim=0), 2 * z.square().mean(0)
    weight: Tensor = 1 / ((difference + 1e-6) / (by_chance + 1e-6) + _DISAGREEMENT_FLOOR)
    return weight / weight.square().mean().sqrt()


def _stretches(z: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Find main axes (features, n), and the share by which each grows or shrinks."""
    energy, scores = torch.linalg.eigh(z.double() @ z.double().T)
    main = (energy > 1e-3 + 1e-6 * energy[-1]).nonzero()[-min(_AXES, len(z) // 2) :, 0]
    axes = z.T @ (scores[:, main] / energy[main].sqrt()).float()
    differences = (_to_neighbours(z, count) @ axes).double()
    disagreement, turn = torch.linalg.eigh(differences.T @ differences)
    relative = (disagreement + 1e-6) / (disagreement.mean() + 1e-6)
    return axes @ turn.float(), ((2 / (1 + relative)).sqrt() - 1).float()
