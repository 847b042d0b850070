"""The paper's encoders written plainly in `torch.nn`: the reference for tests and timings."""

import torch
from torch import nn
from torch.nn import functional as F

from prosar_dtw import take_steps
from prosar_models import Encoder


class PlainBlock(nn.Module):
    def __init__(self, inputs, outputs, dilation, last):
        super().__init__()
        self.first = nn.Conv1d(inputs, outputs, 3, padding=dilation, dilation=dilation)
        self.second = nn.Conv1d(outputs, outputs, 3, padding=dilation, dilation=dilation)
        self.skip = nn.Linear(inputs, outputs) if last else nn.Identity()

    def forward(self, h):
        return self.skip(h.mT).mT + self.second(F.gelu(self.first(F.gelu(h))))


class PlainEncoder(Encoder):
    """TS2Vec's encoder, or with `trend` CoST's. It draws its weights in the order ours do."""

    def __init__(self, inputs, *, trend, width=64, features=320, **options):
        super().__init__(features, **options)
        self.input = nn.Linear(inputs, width)
        self.blocks = nn.Sequential(
            *(PlainBlock(width, features if i == 10 else width, 2**i, i == 10) for i in range(11))
        )
        kernels = [2**i for i in range(8)] if trend else []
        self.experts = nn.ModuleList(nn.Conv1d(features, features, k) for k in kernels)

    def trunk(self, x, lengths, generator=None):
        h = self._dropout(self.blocks(self.input(x).mT), generator)
        if self.experts:
            outputs = [conv(F.pad(h, (conv.kernel_size[0] - 1, 0))) for conv in self.experts]
            h = torch.stack(outputs).mean(dim=0)
        return h.mT

    def pool(self, trunk, lengths):
        return take_steps(trunk, lengths[:, None] - 1)[:, 0] if self.experts else trunk.amax(dim=1)
