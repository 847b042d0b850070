"""Quantiles of the steps after a window, whatever the window's level and scale."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEVELS = (0.05, 0.5, 0.95)
WIDTH = 192
_BLOCKS = 2
_DECODER_WIDTH = 32
_GATE_BANDS = 4


def normalise(window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Take the last value off (n, steps) windows and divide them by their spread.

    Returns the network's input (n, steps + 1), which ends with the share of observed steps, and
    the last values and spreads, each (n, 1).
    """
    seen = ~window.isnan()
    count = seen.sum(dim=1, keepdim=True).clamp(min=1)
    latest = (seen * torch.arange(window.shape[1], device=window.device)).amax(1, keepdim=True)
    last = window.gather(1, latest).nan_to_num()
    change = (window - last).nan_to_num()
    mean = change.sum(dim=1, keepdim=True) / count
    spread = (change.square().sum(dim=1, keepdim=True) / count - mean.square()).clamp(min=0).sqrt()
    scaled = change / spread.clamp(min=1e-12)
    return torch.cat([scaled, count / window.shape[1]], dim=1), last, spread


def pinball(quantiles: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """Score (n, levels, leads) on `truth` (n, leads), NaN if unknown, with `weight` (n, 1)."""
    levels = torch.linspace(LEVELS[0], LEVELS[-1], len(LEVELS), device=truth.device)[:, None]
    known = ~truth.isnan()
    error = truth.nan_to_num()[:, None] - quantiles
    slope = (levels - (error < 0).to(error.dtype)) * (weight * known)[:, None]
    return (error * slope).sum() / known.sum().clamp(min=1)


class WindowNetwork(nn.Module):
    """A residual MLP over one channel's normalised window: what pretraining learns."""

    def __init__(self, window: int, horizon: int) -> None:
        super().__init__()
        self.horizon = horizon
        self.embed = nn.Linear(window + 1, WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
            for _ in range(_BLOCKS)
        )
        self.median = _zeros(WIDTH, horizon)
        self.widths = _zeros(WIDTH, 2 * horizon)

    def hidden(self, scaled: Tensor, context: Tensor | float = 0.0) -> Tensor:
        """Map `normalise`'s windows to (n, WIDTH)."""
        h: Tensor = self.embed(scaled) + context
        for block in self.blocks:
            h = h + block(F.layer_norm(h, (WIDTH,)))
        return h

    def forward(self, hidden: Tensor) -> Tensor:
        """Return the quantiles (n, levels, horizon), on the normalised scale."""
        widths = F.softplus(self.widths(hidden)).unflatten(1, (2, -1))
        return _quantiles(self.median(hidden), widths)

    @torch.no_grad()
    def inherit(self, other: WindowNetwork) -> None:
        """Take the weights of a network of another size. New lags start with no influence, and
        new leads as the last one known."""
        self.blocks.load_state_dict(other.blocks.state_dict())
        more = self.embed.in_features - other.embed.in_features
        self.embed.weight.copy_(F.pad(other.embed.weight, (more, 0)))
        self.embed.bias.copy_(other.embed.bias)
        known = other.horizon
        leads = torch.arange(self.horizon).clamp(max=known - 1)
        for name, rows in (("median", leads), ("widths", torch.cat([leads, leads + known]))):
            layer, source = getattr(self, name), getattr(other, name)
            layer.weight.copy_(source.weight[rows])
            layer.bias.copy_(source.bias[rows])


class HorizonNetwork(nn.Module):
    """A `WindowNetwork` that is told what a forecasting task knows.

    Its median mixes the window network's own with simple seasonal forecasts and corrects the mix.
    `batch` is an example, as described in `forward`, and gives the sizes.
    """

    def __init__(self, batch: Mapping[str, Tensor]) -> None:
        super().__init__()
        _, candidates, leads = batch["candidates"].shape
        context, ahead = batch["context"].shape[1], batch["ahead"].shape[2]
        self.window = WindowNetwork(batch["window"].shape[1], leads)
        self.context = _zeros(context + 1, WIDTH)
        self.gates = _zeros(WIDTH, (candidates + 3) * _GATE_BANDS)
        self.correction = _zeros(WIDTH, leads)
        places = torch.arange(1.0, leads + 1).sqrt() - 1
        places = places / places[-1].clamp(min=1e-6) * (_GATE_BANDS - 1)
        bands = (1 - (places - torch.arange(_GATE_BANDS)[:, None]).abs()).clamp(min=0)
        self.bands = nn.Buffer(bands, persistent=False)
        self.decoder = _Decoder(ahead, leads) if ahead else None

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the quantiles (n, levels, leads), in the window's units.

        Parameters
        ----------
        batch : mapping
            "window" (n, steps), NaN before a series starts; "context" (n, features), free of
            scale; "candidates" (n, forecasts, leads); "unit" (n, 1) and "spread" (n, leads), the
            usual size of errors now and at each lead's time of day; "ahead" (n, leads, features),
            what is known of each lead, with no features if nothing is.
        """
        scaled, last, spread = normalise(batch["window"])
        unit = batch["unit"]
        context = torch.cat([batch["context"], (spread / unit).log1p()], dim=1)
        hidden = self.window.hidden(scaled, self.context(context))
        gates = self.gates(hidden).float().unflatten(1, (_GATE_BANDS, -1))
        shares, timely = gates[..., :-2].softmax(dim=2), F.softplus(gates[..., -2:]).mT
        own, correction = self.window.median(hidden), self.correction(hidden)
        widths = F.softplus(self.window.widths(hidden).float()).unflatten(1, (2, -1))
        with torch.autocast(hidden.device.type, enabled=False):
            mixed = (shares[..., 1:] @ (batch["candidates"] - last[:, None]) * self.bands).sum(1)
            change = mixed + (shares[..., 0] @ self.bands) * spread * own + unit * correction
            timely = timely @ self.bands
        widths = widths * unit[:, None] + timely * batch["spread"][:, None]
        if self.decoder is not None:
            told = self.decoder(hidden, batch["ahead"], change / unit)
            change, widths = change + unit * told[:, 0], widths * 2 * told[:, 1:].sigmoid()
        return _quantiles(last + change, widths)


class _Decoder(nn.Module):
    """One small MLP for all leads, so that a known input acts alike at each of them."""

    def __init__(self, features: int, leads: int) -> None:
        super().__init__()
        self.state = nn.Linear(WIDTH, _DECODER_WIDTH)
        self.inputs = nn.Linear(features + 1, _DECODER_WIDTH)
        self.leads = nn.Parameter(torch.zeros(leads, _DECODER_WIDTH))
        self.layers = nn.Sequential(
            nn.GELU(),
            nn.Linear(_DECODER_WIDTH, _DECODER_WIDTH),
            nn.GELU(),
            _zeros(_DECODER_WIDTH, len(LEVELS)),
        )

    def forward(self, hidden: Tensor, ahead: Tensor, change: Tensor) -> Tensor:
        inputs = self.inputs(torch.cat([ahead, change.asinh()[..., None]], dim=2))
        told: Tensor = self.layers(inputs + self.state(hidden)[:, None] + self.leads)
        return told.mT


def _quantiles(median: Tensor, widths: Tensor) -> Tensor:
    return torch.stack([median - widths[:, 0], median, median + widths[:, 1]], dim=1)


def _zeros(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
