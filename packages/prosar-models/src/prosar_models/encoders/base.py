"""What all encoders share."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import series_lengths, take_steps

Pooling = Literal["pyramid", "max"]
_PARTS = 4  # pyramid pooling takes the mean of each quarter


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """What suits an encoder where the settings say "auto". Longer series than `crop` are cut."""

    latent_prototypes: int = 32
    anchors: int = 12
    learning_rate: float = 1e-3
    crop: int = 400


class Encoder(nn.Module):
    """A trunk that runs over all tokens, and a head that is read only where it is needed.

    Token i stands at step i * `stride`. If the encoder is causal, `reach` is its receptive field
    in steps, and otherwise None. `max_steps` is the most steps that it can relate to each other,
    if there is a limit. Inputs are NaN where missing.
    """

    stride: int = 1
    reach: int | None = None
    max_steps: int | None = None
    defaults: ClassVar = Defaults()

    def __init__(self, features: int, *, dropout: float = 0.0, pooling: Pooling = "max") -> None:
        super().__init__()
        self.features, self.dropout, self.pooling = features, dropout, pooling

    @property
    def pooled_features(self) -> int:
        return self.features * (1 if self.pooling == "max" else 2 + _PARTS)

    def forward(self, x: Tensor) -> Tensor:
        """Return an embedding for each step, (series, time, features)."""
        return self.trunk(x, series_lengths(x))

    def embed(self, x: Tensor) -> Tensor:
        """Return an embedding for each series, (series, pooled_features)."""
        lengths = series_lengths(x)
        return self.pool(self.trunk(x, lengths), lengths)

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Map (series, time, channels) to (series, tokens, features). A generator adds noise."""
        raise NotImplementedError

    def read(self, trunk: Tensor, index: Tensor) -> Tensor:
        """Return the embeddings (series, n, features) of the tokens `index` (series, n)."""
        return take_steps(trunk, index)

    def last_step(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Return the embedding of each series' last step, (series, features)."""
        return self.read(self.trunk(x, lengths), lengths[:, None] - 1)[:, 0]

    def token_counts(self, lengths: Tensor) -> Tensor:
        """Count the tokens up to the first that has seen a series' last step."""
        return (lengths + 2 * self.stride - 2) // self.stride

    def pool(self, trunk: Tensor, lengths: Tensor) -> Tensor:
        """Return one vector a series, (series, pooled_features), whatever pads the batch."""
        counts = self.token_counts(lengths)[:, None, None]
        token = torch.arange(trunk.shape[1], device=trunk.device)
        outside = torch.where(token[:, None] < counts, 0, -torch.inf).to(trunk.dtype)
        peak = _peak(trunk + outside)
        if self.pooling == "max":
            return peak
        # The maximum forgets where things happen; the means of the quarters keep it.
        part = torch.arange(_PARTS, device=trunk.device)[:, None]
        inside = ((token + 1) * _PARTS > part * counts) & (token * _PARTS < (part + 1) * counts)
        means = (inside / inside.sum(dim=2, keepdim=True)).to(trunk.dtype) @ trunk
        return torch.cat([peak, means.mean(dim=1), means.flatten(1)], dim=1)

    def _dropout(self, h: Tensor, generator: torch.Generator | None) -> Tensor:
        rate = self.dropout
        if generator is None or not rate:
            return h
        kept = torch.rand(h.shape, generator=generator, device=h.device) >= rate
        return h * (kept / (1 - rate))


def _peak(x: Tensor) -> Tensor:
    """The maximum of (series, time, features) over time, which a CPU pools five times faster."""
    if x.is_cpu and not torch.compiler.is_exporting():
        return F.adaptive_max_pool2d(x.mT.unsqueeze(2), 1).flatten(1)
    return x.max(dim=1).values


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    stride: int = 1,
    dilation: int = 1,
    padding: int = 0,
) -> Tensor:
    """Apply a `Conv1d`'s weight to (series, time, channels) without moving the channels.

    As a 2-D convolution in channels-last order it runs up to 1.5 times faster on a CPU.
    """
    image = x.transpose(1, 2).unsqueeze(2)
    kernel = weight.contiguous().unsqueeze(2)  # MPS on macOS 15 misreads any other layout
    out = F.conv2d(image, kernel, bias, (1, stride), (0, padding), (1, dilation))
    return out.squeeze(2).transpose(1, 2)
