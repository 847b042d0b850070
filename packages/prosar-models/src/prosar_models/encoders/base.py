"""What all encoders share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import take_steps
from prosar_models.config import EncoderConfig

_PARTS = 4


class Encoder(nn.Module):
    """A trunk that runs over all tokens, and a head that is read only where it is needed.

    Token i stands at step i * stride. `reach` is the number of steps that a token sees, its own
    and earlier ones, or None if it also sees later ones. `memory` is for prediction to train.
    """

    stride: int = 1
    reach: int | None = None
    memory: nn.Conv1d | None

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.features = config.features
        self.memory = None

    @property
    def pooled_features(self) -> int:
        return self.features * (1 if self.config.pooling == "max" else 2 + _PARTS)

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Map (series, time, channels) to (series, tokens, features). A generator adds noise."""
        raise NotImplementedError

    def read(self, trunk: Tensor, index: Tensor) -> Tensor:
        """Return the embeddings (series, n, features) of the tokens `index` (series, n)."""
        return take_steps(trunk, index)

    def every_step(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Return an embedding for each step, (series, time, features)."""
        return self.trunk(x, lengths)

    def token_counts(self, lengths: Tensor) -> Tensor:
        """Count the tokens up to the first that has seen a series' last step."""
        return (lengths + 2 * self.stride - 2) // self.stride

    def pool(self, trunk: Tensor, lengths: Tensor) -> Tensor:
        """Return one vector a series, (series, pooled_features), whatever pads the batch."""
        counts = self.token_counts(lengths)[:, None, None]
        token = torch.arange(trunk.shape[1], device=trunk.device)
        outside = torch.where(token[:, None] < counts, 0, -torch.inf).to(trunk.dtype)
        peak = (trunk + outside).max(dim=1).values
        if self.config.pooling == "max":
            return peak
        # The maximum forgets where things happen; the means of the quarters keep it.
        part = torch.arange(_PARTS, device=trunk.device)[:, None]
        inside = ((token + 1) * _PARTS > part * counts) & (token * _PARTS < (part + 1) * counts)
        means = (inside / inside.sum(dim=2, keepdim=True)).to(trunk.dtype) @ trunk
        return torch.cat([peak, means.mean(dim=1), means.flatten(1)], dim=1)

    def _dropout(self, h: Tensor, generator: torch.Generator | None) -> Tensor:
        rate = self.config.dropout
        if generator is None or not rate:
            return h
        kept = torch.rand(h.shape, generator=generator, device=h.device) >= rate
        return h * (kept / (1 - rate))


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
    out = F.conv2d(image, weight.unsqueeze(2), bias, (1, stride), (0, padding), (1, dilation))
    return out.squeeze(2).transpose(1, 2)
