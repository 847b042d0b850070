"""Contrast between a series and the view of one of its nearest neighbours."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_models.features.scaling import principal_axes
from prosar_models.losses.base import Loss
from prosar_models.losses.batch import Batch

_OUTPUTS = 32
_MOST_NEIGHBOURS = 10
_SERIES_PER_NEIGHBOUR = 80  # in a small pool, further neighbours are often of another class
_FURTHER_HOPS = 3  # each is taken with probability one half
_PAIRS = 256  # the head is small, so it affords more negatives than a batch has
_TEMPERATURE = 0.35  # softer than the encoder's, as some positives are of another class
_INPUT_NOISE = 0.6  # of the inputs' spread; it keeps the head from memorising the pool
_WHITENING_POWER = 0.5  # halfway between plain and whitened principal components
_RATE_GAIN = 12.0  # under Adam, scaling a layer's output scales its learning rate
_HALF_SHARE_SERIES = 650  # the pool at which the head has half its full weight


class NeighbourHead(nn.Module):
    """Two layers over the principal components of the fixed features. Untrained, it gives zeros.

    `share` is its output's squared size beside the rest of the vector. It grows with the number of
    series, as a few series' neighbours are often of another class.
    """

    mean: Tensor
    axes: Tensor
    share: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("axes", torch.zeros(features, width))
        self.register_buffer("share", torch.zeros(()))
        self.hidden, self.output = nn.Linear(width, width), nn.Linear(width, _OUTPUTS, bias=False)
        nn.init.normal_(self.hidden.weight, std=3 / _RATE_GAIN / width**0.5)
        nn.init.zeros_(self.hidden.bias)
        nn.init.normal_(self.output.weight, std=5e-6 / _RATE_GAIN)

    @torch.no_grad()
    def fit_axes(self, features: Tensor, scale: Tensor) -> None:
        """Find the principal axes of `features` (series, features) times `scale`, on the CPU."""
        mean = features.mean(dim=0)
        axes, scores = principal_axes((features - mean) * scale, self.axes.shape[1])
        gain = scores.norm(dim=0) ** -_WHITENING_POWER
        gain /= (scores * gain).square().mean().sqrt()
        self.axes[:, : len(gain)] = axes * scale[:, None] * gain
        self.mean.copy_(mean)

    def reduce(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.axes

    def forward(self, reduced: Tensor) -> Tensor:
        """Map what `reduce` gave to vectors whose length nears 1 as the head learns."""
        h = _RATE_GAIN * self.output(F.gelu(_RATE_GAIN * self.hidden(reduced)))
        directions: Tensor = h * (h.square().sum(dim=1, keepdim=True) + 1).rsqrt()
        return directions


class NeighbourLoss(Loss):
    """Trains a `NeighbourHead`: a series is like the view of a neighbour, and unlike other views.

    As in NNCLR (Dwibedi et al., 2021), since a series' own view is too easy a positive. The
    neighbour is a short random walk away on the nearest-neighbour graph, which links the small
    clusters of one class. The head reads only features that training leaves alone, so the loss
    draws its pairs from a pool that `set_pool` is given once.
    """

    name = "neighbour"

    def __init__(self, weight: float, *, features: int, width: int) -> None:
        super().__init__(weight)
        self.head = NeighbourHead(features, width)

    def set_pool(self, series: Tensor, views: Tensor) -> None:
        """Take the reduced features of a pool (series, width) and of its views (copies, ...)."""
        count = max(1, min(_MOST_NEIGHBOURS, len(series) // _SERIES_PER_NEIGHBOUR))
        unit = F.normalize(series)
        self.neighbours = (unit @ unit.T).fill_diagonal_(-torch.inf).topk(count).indices
        self.series, self.views = series, views
        self.head.share.fill_(len(series) / (len(series) + _HALF_SHARE_SERIES))

    def forward(self, batch: Batch) -> Tensor:
        if not torch.is_grad_enabled():  # the pool says nothing about a validation batch
            return batch.z.new_zeros(())
        device = self.series.device
        rows = torch.randperm(len(self.series), device=device)[:_PAIRS]
        others = self._hop(rows)
        for _ in range(_FURTHER_HOPS):
            others = torch.where(torch.randint_like(rows, 2) > 0, self._hop(others), others)
        views = self.views[torch.randint_like(rows, len(self.views)), others]
        pairs = torch.cat([self.series[rows], views])
        ours, theirs = self.head(pairs + _INPUT_NOISE * torch.randn_like(pairs)).chunk(2)
        return F.cross_entropy(
            ours @ theirs.T / _TEMPERATURE, torch.arange(len(rows), device=device)
        )

    def _hop(self, rows: Tensor) -> Tensor:
        return self.neighbours[rows, torch.randint_like(rows, self.neighbours.shape[1])]
