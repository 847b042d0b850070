"""The part of a series' vector that fine-tuning learns from labels."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

OUTPUTS = 32  # as many as the neighbour head has
_WIDTH = 128
_DROPOUT = 0.3  # the inputs outnumber the labelled series
_RELATIVE_LENGTH = 0.5  # the features learned without labels keep the larger weight


class LabelHead(nn.Module):
    """Two layers from a vector to a direction, which training turns towards that of its class."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(()))
        self.hidden, self.output = nn.Linear(features, _WIDTH), nn.Linear(_WIDTH, OUTPUTS)

    def standardise_by(self, vectors: Tensor) -> None:
        self.mean.copy_(vectors.mean(dim=0))
        self.spread.copy_(vectors.var(dim=0, correction=0).mean().sqrt().clamp(min=1e-6))

    def forward(self, vectors: Tensor) -> Tensor:
        """Map (series, features) to (series, 32), half as long as the centred vectors."""
        z = F.dropout((vectors - self.mean) / self.spread, _DROPOUT, self.training)
        direction = F.normalize(self.output(F.gelu(self.hidden(z))), dim=1)
        return direction * self.spread * (_RELATIVE_LENGTH * math.sqrt(len(self.mean)))
