"""A series as a short sequence of unit vectors, which DTW compares."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import resample, series_lengths
from prosar_models.encoders import Encoder

_STEPS = 40  # as many as the compact encoder has tokens; DTW is quadratic in them
_AXES = 32  # an eighth of that encoder's features


class Outlines(nn.Module):
    """The encoder's tokens, standardised, on the principal components of reference series.

    Comparing steps by direction along those axes alone makes DTW several times cheaper.
    """

    mean: Tensor
    axes: Tensor

    def __init__(self, encoder: Encoder, window: int) -> None:
        super().__init__()
        self.encoder, self.steps = encoder, min(_STEPS, math.ceil(window / encoder.stride))

    def tokens(self, x: Tensor, axes: Tensor | None = None) -> Tensor:
        """Map (series, time, inputs) to (series, steps, features), or to places along `axes`."""
        lengths, encoder = series_lengths(x), self.encoder
        trunk = encoder.trunk(x, lengths)
        trunk = trunk if axes is None else trunk @ axes  # first, so that there is less to average
        return resample(trunk, self.steps, encoder.token_counts(lengths))

    def fit(self, tokens: Tensor) -> None:
        rows = tokens.flatten(0, 1).double()
        spread, mean = torch.std_mean(rows, dim=0, correction=0)
        scaled = (rows - mean) / (spread + 1e-4)
        axes = torch.linalg.eigh(scaled.T @ scaled).eigenvectors[:, -_AXES:]
        self.register_buffer("mean", mean.float())
        self.register_buffer("axes", (axes / (spread[:, None] + 1e-4)).float())

    def forward(self, x: Tensor) -> Tensor:
        """Map (series, time, inputs) to unit vectors (series, steps, axes)."""
        return F.normalize(self.tokens(x, self.axes) - self.mean @ self.axes, dim=2)
