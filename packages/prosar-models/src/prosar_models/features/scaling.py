"""Weighting the features of a series' vector, as learned from a sample without labels."""

import torch
from torch import Tensor, nn

# Each floor bounds a weight, which a small sample could otherwise make arbitrarily large.
_SPREAD_FLOOR = 0.2  # of the mean spread in the feature's group
_DISAGREEMENT_FLOOR = 0.1  # of the difference between any two series
_INSTABILITY_FLOOR = 0.7  # of the median feature's change under cropping
_AXES = 64  # principal components; 512 series estimate few more


class FeatureScaling(nn.Module):
    """Standardises features, and then favours those in which neighbouring series differ little.

    A series' nearest neighbours are mostly of its own class, so those features separate classes.
    Single features are weighted first, as by the Laplacian score (He et al., 2005). Then the
    principal components are, as in locality preserving projections (He and Niyogi, 2003).

    Attributes
    ----------
    mean, scale : each feature's centre and weight
    axes, stretch : orthogonal directions, and the share by which each is lengthened
    size : the root mean square length of a result
    """

    mean: Tensor
    scale: Tensor
    axes: Tensor
    stretch: Tensor
    size: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.register_buffer("axes", torch.zeros(features, _AXES))
        self.register_buffer("stretch", torch.zeros(_AXES))
        self.register_buffer("size", torch.ones(()))

    def forward(self, parts: list[Tensor]) -> Tensor:
        z = (torch.cat(parts, dim=1) - self.mean) * self.scale
        return z + (z @ self.axes * self.stretch) @ self.axes.T

    @torch.no_grad()
    def fit(
        self,
        parts: list[Tensor],
        neighbours: int,
        changes: Tensor | None = None,
        *,
        last_size: float | None = None,
    ) -> None:
        """Learn from groups of like features, each (series, features) on the CPU.

        Features count for less the larger their `changes` (crops, features) under cropping are.
        `last_size` is the last group's length beside all the others', whatever its count.
        """
        spreads = [part.std(dim=0, correction=0) for part in parts]
        # A feature that hardly varies in the sample must not explode on other series.
        spread = torch.cat([own + _SPREAD_FLOOR * own.mean() for own in spreads])
        scale = torch.where(spread > 1e-5, 1 / spread, 1)
        if last_size is not None:
            own = parts[-1].shape[1]
            scale[-own:] *= last_size * (len(scale) / own - 1) ** 0.5
        features = torch.cat(parts, dim=1)
        centred = features - features.mean(dim=0)
        self.stretch.zero_()
        if count := min(neighbours, len(features) - 1):
            scale *= _agreement(centred * scale, count)
            if changes is not None:
                scale *= _stability(centred, changes, parts[0].shape[1])
            axes, stretch = _stretches(centred * scale, count)
            self.axes[:, : len(stretch)], self.stretch[: len(stretch)] = axes, stretch
        self.mean.copy_(features.mean(dim=0))
        self.scale.copy_(scale)
        self.size.copy_(self([features.to(self.mean)]).square().sum(dim=1).mean().sqrt())


def _stability(centred: Tensor, changes: Tensor, own: int) -> Tensor:
    """Weigh each feature by how small its `changes` are beside its spread.

    The first `own` features, the encoder's, are weighted as a group of their own.
    """
    noise = (changes.square().mean(dim=0) + 1e-8) / (centred.square().mean(dim=0) + 1e-8)
    groups = noise.tensor_split([own])
    return torch.cat([_normalised(1 / (g / g.median() + _INSTABILITY_FLOOR)) for g in groups])


def _normalised(weight: Tensor) -> Tensor:
    return weight / weight.square().mean().sqrt()


def _nearest(products: Tensor, count: int) -> Tensor:
    """Return each series' nearest others (series, count), given their inner `products`."""
    apart = (products.diag() - 2 * products).fill_diagonal_(torch.inf)
    return apart.topk(count, largest=False).indices


def _agreement(z: Tensor, count: int) -> Tensor:
    """Weigh each feature by how much less neighbours differ in it than any two series do."""
    ranks = _nearest(z @ z.T, count).T
    difference = torch.stack([(z[rank] - z).square_().mean(dim=0) for rank in ranks]).mean(dim=0)
    by_chance = 2 * z.square().mean(dim=0)
    return _normalised(1 / ((difference + 1e-6) / (by_chance + 1e-6) + _DISAGREEMENT_FLOOR))


def principal_axes(z: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return up to `count` principal axes (features, n) of centred `z`, and its scores on them."""
    energy, scores = torch.linalg.eigh(z.double() @ z.double().T)
    main = (energy > 1e-3 + 1e-6 * energy[-1]).nonzero()[-count:, 0]
    scores, spread = scores[:, main], energy[main].sqrt()
    scores = scores * torch.where(scores[0] < 0, -1, 1)  # rounding must not flip an axis
    return z.T @ (scores / spread).float(), scores * spread


def _stretches(z: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Find principal axes (features, n), and the share by which each grows or shrinks."""
    axes, coordinates = principal_axes(z, min(_AXES, len(z) // 2))
    differences = (coordinates[_nearest(z @ z.T, count)] - coordinates[:, None]).flatten(0, 1)
    disagreement, turn = torch.linalg.eigh(differences.T @ differences)
    relative = (disagreement + 1e-6) / (disagreement.mean() + 1e-6)
    return axes @ turn.float(), ((2 / (1 + relative)).sqrt() - 1).float()
