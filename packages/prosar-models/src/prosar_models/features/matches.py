"""How closely a series comes to each of many short prototypes, anywhere along it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_proto import ShortBank, doubling_lengths

_TAPS = 16  # the points of a prototype, to which longer windows are averaged down
_LONGEST_SHARE = 0.75  # of the series; a longer prototype has too few places to match at
_MOST_PER_LENGTH = 192
_PLACES_PER_TAP = 8  # closer windows are nearly the same after averaging
_MOST_PLACES = 1024  # so that the cost stops growing with the series' length
_LEAST_OBSERVED = 0.75  # a window with fewer values is no match
_CLOSEST = 3e-4  # below it, differences between matches are noise


class PrototypeMatches(nn.Module):
    """For each short prototype, the log of the distance to the series' best window.

    This is a shapelet transform (Lines et al., 2012) with k-means prototypes as shapelets.
    Unlike a proportion of time, a best match does not depend on how often a shape occurs, and so
    not on where a recording was cut.
    """

    def __init__(self, features: int, channels: int, time: int) -> None:
        super().__init__()
        lengths = doubling_lengths(min(_TAPS, max(2, time // 2)), int(_LONGEST_SHARE * time))
        count = max(1, min(_MOST_PER_LENGTH, features // len(lengths)) // channels)
        self.bank = ShortBank(lengths, channels, count=count, taps=_TAPS)
        self.channels, self.features = channels, len(lengths) * channels * count
        self.least_stride = 1 << max(0, (time // _MOST_PLACES).bit_length() - 1)

    def forward(self, x: Tensor) -> Tensor:
        """Map (series, time, inputs) to (series, features)."""
        best = []
        for scale in self.bank:
            stride = max(self.least_stride, scale.spacing // _PLACES_PER_TAP)
            points, observed = scale.windows(x[..., : self.channels], stride=stride)
            shapes = F.normalize(scale.prototypes, dim=2).mT / scale.taps**0.5
            correlations = points * (observed > _LEAST_OBSERVED)[..., None] @ shapes
            best.append(correlations.amax(dim=2).flatten(1))
        return (1 + _CLOSEST - torch.cat(best, dim=1).clamp(0, 1)).log()
