"""The paper's encoders: TS2Vec's, and CoST's without its seasonal module."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import series_lengths, take_steps
from prosar_models.encoders.base import Defaults, Encoder, Pooling, convolve

_DEPTH = 10
_KERNELS = (1, 2, 4, 8, 16, 32, 64, 128)


class _Block(nn.Module):
    """Twice GELU and a dilated convolution, with a residual path."""

    def __init__(self, inputs: int, outputs: int, dilation: int, *, last: bool) -> None:
        super().__init__()
        self.dilation = dilation
        self.first = nn.Conv1d(inputs, outputs, 3)
        self.second = nn.Conv1d(outputs, outputs, 3)
        self.skip = nn.Linear(inputs, outputs) if last else nn.Identity()

    def forward(self, h: Tensor, inside: Tensor) -> Tensor:
        inner = self._convolve(self.first, F.gelu(h), inside)
        out: Tensor = self.skip(h) + self._convolve(self.second, F.gelu(inner), inside)
        return out

    def _convolve(self, layer: nn.Conv1d, h: Tensor, inside: Tensor) -> Tensor:
        if not torch.compiler.is_exporting() and self.dilation >= h.shape[1]:
            return F.linear(h, layer.weight[:, :, 1], layer.bias)  # the outer taps see only padding
        # Beyond a short series' end lie zeros, just as if it were alone in the batch.
        h = h * inside
        return convolve(h, layer.weight, layer.bias, dilation=self.dilation, padding=self.dilation)


class TS2VecEncoder(Encoder):
    """Eleven residual blocks with dilations 1 to 1024 (Yue et al., 2022). Not causal."""

    masks_steps = True
    defaults = Defaults(latent_prototypes=128, anchors=16, learning_rate=5e-4)

    def __init__(
        self,
        inputs: int,
        *,
        width: int = 64,
        features: int = 320,
        dropout: float = 0.1,
        pooling: Pooling = "max",
    ) -> None:
        super().__init__(features, dropout=dropout, pooling=pooling)
        self.input = nn.Linear(inputs, width)
        widths = [width] * (_DEPTH + 1) + [features]
        self.blocks = nn.ModuleList(
            _Block(before, after, 2**level, last=level == _DEPTH)
            for level, (before, after) in enumerate(itertools.pairwise(widths))
        )

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        kept = ~x.isnan().all(dim=2, keepdim=True)
        if generator is not None and self.masks_steps:
            kept &= torch.rand(kept.shape, generator=generator, device=x.device) < 0.5
        h = self.input(x.nan_to_num()) * kept
        inside = (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[..., None].to(
            h.dtype
        )
        for block in self.blocks:
            h = block(h, inside)
        return self._dropout(h, generator)


class CoSTEncoder(TS2VecEncoder):
    """That backbone, then the mean of eight causal convolutions (Woo et al., 2022).

    The eight are held as one kernel. A tap stores the mean of the kernels that reach it and is
    scaled by their share, which gives the same outputs and, under Adam, the same updates.
    """

    masks_steps = False
    defaults = Defaults(anchors=3, learning_rate=5e-5)  # an anchor takes 13 million products
    share: Tensor

    def __init__(self, inputs: int, **sizes: Any) -> None:
        super().__init__(inputs, **sizes)
        size = self.features
        total, count = torch.zeros(size, _KERNELS[-1], size), torch.zeros(_KERNELS[-1], 1)
        bias = torch.zeros(size)
        for kernel in _KERNELS:
            expert = nn.Conv1d(size, size, kernel).requires_grad_(False)
            total[:, -kernel:] += expert.weight.transpose(1, 2)
            count[-kernel:] += 1
            bias += expert.get_parameter("bias") / len(_KERNELS)
        self.trend = nn.Parameter(total / count)
        self.trend_bias = nn.Parameter(bias)
        self.register_buffer("share", count / len(_KERNELS))

    @property
    def pooled_features(self) -> int:
        return self.features

    def read(self, trunk: Tensor, index: Tensor) -> Tensor:
        taps = len(self.share)
        steps = index[..., None] + torch.arange(1 - taps, 1, device=index.device)
        past = take_steps(trunk, steps.flatten(1).clamp(min=0)).unflatten(1, (-1, taps))
        past = past * (self.share * (steps >= 0)[..., None])
        return F.linear(past.flatten(2), self.trend.flatten(1), self.trend_bias)

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(self.trunk(x, series_lengths(x)), (0, 0, len(self.share) - 1, 0))
        return convolve(padded, (self.trend * self.share).transpose(1, 2), self.trend_bias)

    def pool(self, trunk: Tensor, lengths: Tensor) -> Tensor:
        """The last step stands for the series, as it does in forecasting."""
        return self.read(trunk, lengths[:, None] - 1)[:, 0]
