"""The losses that train the stream encoder's window network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import series_lengths
from prosar_models.encoders import Encoder
from prosar_models.forecasting.network import WIDTH, WindowNetwork, normalise, pinball
from prosar_models.losses.base import ContrastiveLoss, Loss
from prosar_models.losses.batch import Batch

_WINDOWS_A_SERIES = 4
_ORIGINS = (0.45, 0.9)
_LARGEST_CHANGE = 20
_PROJECTION = 64


class QuantileLoss(Loss):
    """The pinball loss of quantiles predicted from normalised windows, one channel at a time."""

    name = "quantiles"

    def attach(self, encoder: Encoder, channels: int) -> None:
        self.lookahead = _network(encoder).horizon

    def forward(self, batch: Batch) -> Tensor:
        network, window = _network(batch.encoder), batch.x.shape[1]
        lines = _lines(batch.values, _WINDOWS_A_SERIES)
        # Each line is cut at its own step, so that short series and short pasts are learned too.
        place = torch.empty(len(lines), 1, device=lines.device).uniform_(*_ORIGINS)
        cut = (place * series_lengths(lines[..., None])[:, None]).long() + 1
        steps = cut + torch.arange(window + self.lookahead, device=lines.device)
        padded = F.pad(lines, (window, self.lookahead + 1), value=torch.nan)
        past, future = padded.gather(1, steps).split([window, self.lookahead], dim=1)
        scaled, last, spread = normalise(past)
        truth = ((future - last) / spread).clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        return pinball(network(network.hidden(scaled)), truth, spread > 0)


class WindowLoss(ContrastiveLoss):
    """Makes the window network match a channel's window with that of its view."""

    name = "windows"

    def attach(self, encoder: Encoder, channels: int) -> None:
        self.project = nn.Linear(WIDTH, _PROJECTION)

    def forward(self, batch: Batch) -> Tensor:
        channels = batch.values.shape[2]
        pairs = torch.cat([batch.x, batch.view], dim=1)[..., :channels]
        windows = torch.cat(_lines(pairs, 1).chunk(2, dim=1))
        hidden = _network(batch.encoder).hidden(normalise(windows)[0])
        logits = self.logits(*self.project(hidden).chunk(2))
        return F.cross_entropy(logits, torch.arange(len(logits), device=logits.device))


def _lines(values: Tensor, count: int) -> Tensor:
    """Draw `count` channels of each of (series, time, channels): (series * count, time)."""
    series, time, channels = values.shape
    drawn = torch.randint(channels, (series, count, 1), device=values.device)
    return values.mT.gather(1, drawn.expand(-1, -1, time)).flatten(0, 1)


def _network(encoder: Encoder) -> WindowNetwork:
    if not isinstance(network := getattr(encoder, "window_network", None), WindowNetwork):
        raise ValueError("this loss needs the default encoder, on a stream")
    return network
