"""The loss that trains the stream encoder's window network."""

import torch
from torch import Tensor
from torch.nn import functional as F

from prosar_dtw import series_lengths
from prosar_models.encoders import Encoder
from prosar_models.forecasting.network import WindowNetwork, normalise, pinball
from prosar_models.losses.base import Loss
from prosar_models.losses.batch import Batch

_WINDOWS_A_SERIES = 4
_ORIGINS = (0.45, 0.9)
_LARGEST_CHANGE = 20


class QuantileLoss(Loss):
    """The pinball loss of quantiles predicted from normalised windows, one channel at a time."""

    name = "quantiles"

    def attach(self, encoder: Encoder, channels: int) -> None:
        self.lookahead = _network(encoder).horizon

    def forward(self, batch: Batch) -> Tensor:
        network, window = _network(batch.encoder), batch.x.shape[1]
        series, time, channels = batch.values.shape
        drawn = torch.randint(channels, (series, _WINDOWS_A_SERIES, 1), device=batch.values.device)
        lines = batch.values.mT.gather(1, drawn.expand(-1, -1, time)).flatten(0, 1)
        # Each line is cut at its own step, so that short series and short pasts are learned too.
        place = torch.empty(len(lines), 1, device=lines.device).uniform_(*_ORIGINS)
        cut = (place * series_lengths(lines[..., None])[:, None]).long() + 1
        steps = cut + torch.arange(window + self.lookahead, device=lines.device)
        padded = F.pad(lines, (window, self.lookahead + 1), value=torch.nan)
        past, future = padded.gather(1, steps).split([window, self.lookahead], dim=1)
        scaled, last, spread = normalise(past)
        truth = ((future - last) / spread).clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        return pinball(network(network.hidden(scaled)), truth, spread > 0)


def _network(encoder: Encoder) -> WindowNetwork:
    if not isinstance(network := getattr(encoder, "window_network", None), WindowNetwork):
        raise ValueError("this loss needs the default encoder, on a stream")
    return network
