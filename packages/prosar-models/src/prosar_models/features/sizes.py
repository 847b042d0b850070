"""Series of one collection whose sizes differ by orders of magnitude."""

import math

import torch
from torch import Tensor, nn

_KEPT_RATIO = 8.0
_ENDS = (0.05, 0.95)
_LEAST_USUAL = 0.25
_RAMPS, _KNOTS_A_RAMP = 64, 3
_FLAT = 1e-6  # float32 resolves little below it


class SizeCompression(nn.Module):
    """Raises each series' spread around its own level to a power, which keeps their order.

    Up to a ratio of 8 between large and small series, nothing changes. The wider the ratio, the
    likelier that it comes of units or of the sources' sizes, and the less of it is kept. Spreads
    also grow where the series' levels lie so far apart that they would hide every shape.
    """

    power: Tensor
    factor: Tensor
    knots: Tensor
    features = _RAMPS

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.register_buffer("power", torch.ones(()))
        self.register_buffer("factor", torch.ones(()))
        self.register_buffer("knots", torch.zeros(_RAMPS))

    def spreads(self, x: Tensor) -> Tensor:
        """Map standardised (series, time, inputs) to (series, 1, 1)."""
        return observed_mean(self._moves(x).square(), (1, 2)).sqrt()

    def fit(self, spreads: Tensor) -> None:
        """Learn from the `spreads` of some training series."""
        if not len(varying := spreads[spreads > _FLAT]):
            return
        small, large, usual = varying.quantile(varying.new_tensor([*_ENDS, 0.5])).tolist()
        power = math.log(_KEPT_RATIO, max(_KEPT_RATIO, large / small)) ** 2
        self.power.fill_(power)
        self.factor.fill_(max(usual, _LEAST_USUAL) / usual**power)
        if power < 1:
            logs = torch.linspace(math.log(small), math.log(large), _RAMPS)
            self.knots.copy_(power * logs + math.log(self.factor))

    def forward(self, x: Tensor) -> Tensor:
        gain = self.factor * self.spreads(x).clamp(min=_FLAT) ** (self.power - 1)
        values, covariates = x[..., : self.channels], x[..., self.channels :]
        return torch.cat([values + (gain - 1) * self._moves(x), covariates], dim=2)

    def ramps(self, x: Tensor) -> Tensor:
        """Say how large compressed series are, (series, features), as their shapes now hardly do.

        Where nothing is compressed, these are all 0.
        """
        above = self.spreads(x)[:, 0].clamp(min=_FLAT).log() - self.knots
        width = self.knots[_KNOTS_A_RAMP] - self.knots[0]
        return above.clamp(-width, width) / (width + _FLAT)

    def _moves(self, x: Tensor) -> Tensor:
        values = x[..., : self.channels]
        return values - observed_mean(values, (1,))


def observed_mean(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """As `nanmean`, which ONNX lacks."""
    return x.nan_to_num().sum(axes, keepdim=True) / (x == x).sum(axes, keepdim=True).clamp(min=1)
