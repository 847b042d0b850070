"""Two models of one's own, for the paper's protocols. docs/extending.md has the commands.

Each function takes the number of input channels and returns an unfitted model, as in
`prosar eval Libras --model examples/own_encoder.py:gru`.
"""

import torch
from torch import nn

from prosar import ProSAR
from prosar_models import NTXentLoss

# Without this, a collection's vectors also hold fixed features, which would hide a weak encoder.
ENCODER_ALONE = {"patterns.features": 0}


class Recurrent(nn.Module):
    """From (series, time, channels) to (series, time, features)."""

    def __init__(self, channels, features=64):
        super().__init__()
        self.gru = nn.GRU(channels, features, batch_first=True)

    def forward(self, x):
        return self.gru(x)[0]


def jitter_and_scale(x, generator):
    gain = torch.randn(len(x), 1, 1, generator=generator, device=x.device)
    noise = torch.randn(x.shape, generator=generator, device=x.device)
    return x * (0.3 * gain).exp() + 0.1 * noise


def gru(channels):
    """A GRU, trained with ProSAR's view and losses."""
    return ProSAR(encoder=Recurrent(channels), settings=ENCODER_ALONE)


def simclr(channels):
    """The same GRU, trained as in SimCLR: two augmented views of each series, and NT-Xent."""
    return ProSAR(
        encoder=Recurrent(channels),
        augment=jitter_and_scale,
        losses=[NTXentLoss(temperature=0.2)],
        settings={**ENCODER_ALONE, "train.views": 2},
    )
