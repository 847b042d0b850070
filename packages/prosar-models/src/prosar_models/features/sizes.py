"""Series of one collection whose sizes differ by orders of magnitude."""

import math

import torch
from torch import Tensor, nn

_KEPT_RATIO, _UNRELATED_RATIO = 8.0, 50.0
_LEAST_USUAL = 0.25
_RAMPS, _KNOTS_A_RAMP = 64, 3
_FLAT = 1e-6  # float32 resolves little below it


class SizeCompression(nn.Module):
    """Raises each series' spread around its own level to a power, which keeps their order.

    Up to a ratio of 8 between large and small series, nothing changes. The wider the ratio, the
    likelier that it comes of units or of the sources' sizes, and the less of it is kept. Spreads
    also grow where the series' levels lie so far apart that they would hide every shape.

    The channels of a series share one gain, unless their sizes are `unrelated`.
    """

    unrelated: Tensor
    power: Tensor
    factor: Tensor
    knots: Tensor
    features = _RAMPS

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("unrelated", torch.tensor(False))
        self.register_buffer("power", torch.ones(channels))
        self.register_buffer("factor", torch.ones(channels))
        self.register_buffer("knots", torch.zeros(_RAMPS))

    def spreads(self, x: Tensor) -> Tensor:
        """Map standardised (series, time, inputs) to (series, 1, channels)."""
        return observed_mean(self._moves(x).square()).sqrt()

    def fit(self, spreads: Tensor) -> None:
        """Learn from the `spreads` of some training series."""
        small, _, large = _quantiles(spreads / _together(spreads))
        self.unrelated.fill_(bool((large > _UNRELATED_RATIO * small).any()))
        small, usual, large = _quantiles(self._sizes(spreads.to(self.power)).cpu())
        wide = large > _KEPT_RATIO * small
        power = (math.log(_KEPT_RATIO) / (large / small).log()).square().where(wide, 1)
        factor = usual.clamp(min=_LEAST_USUAL) / usual**power
        self.power.copy_(power)
        self.factor.copy_(factor)
        if wide.any():
            first, last = (float((factor * end**power).log().mean()) for end in (small, large))
            self.knots.copy_(torch.linspace(first, last, _RAMPS))

    def forward(self, x: Tensor) -> Tensor:
        gain = self.factor * self._sizes(self.spreads(x)) ** (self.power - 1)
        values, covariates = x[..., : len(self.power)], x[..., len(self.power) :]
        return torch.cat([values + (gain - 1) * self._moves(x), covariates], dim=2)

    def ramps(self, x: Tensor) -> Tensor:
        """Say how large compressed series are, (series, features), as their shapes now hardly do.

        Where nothing is compressed, these are all 0.
        """
        above = self._sizes(self.spreads(x)).log().mean(dim=2) - self.knots
        width = self.knots[_KNOTS_A_RAMP] - self.knots[0]
        return above.clamp(-width, width) / (width + _FLAT)

    def _sizes(self, spreads: Tensor) -> Tensor:
        return torch.where(self.unrelated, spreads, _together(spreads)).clamp(min=_FLAT)

    def _moves(self, x: Tensor) -> Tensor:
        values = x[..., : len(self.power)]
        return values - observed_mean(values)


def _together(spreads: Tensor) -> Tensor:
    return spreads.square().mean(dim=2, keepdim=True).sqrt()


def _quantiles(spreads: Tensor) -> Tensor:
    """Each channel's small, usual and large spread, (3, channels). Flat series have no say."""
    varying = spreads[:, 0].where(spreads[:, 0] > _FLAT, torch.nan)
    return varying.nanquantile(torch.tensor([0.05, 0.5, 0.95]), 0).nan_to_num(1)


def observed_mean(x: Tensor) -> Tensor:
    """The mean over time as by `nanmean`, which ONNX lacks: (series, 1, channels)."""
    return x.nan_to_num().sum(1, keepdim=True) / (x == x).sum(1, keepdim=True).clamp(min=1)
