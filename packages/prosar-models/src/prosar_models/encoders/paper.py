"""The paper's encoders: TS2Vec's, and CoST's without its seasonal module, as AutoTCL has it."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import series_lengths, take_steps
from prosar_models.encoders.base import Defaults, Encoder, Pooling, convolve

_DEPTH = 10  # as in TS2Vec
_KERNELS = (1, 2, 4, 8, 16, 32, 64, 128)  # as in CoST
_SPECTRAL_STEPS = 512  # the spectrum of the trend kernel grows with the series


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
    defaults = Defaults(anchors=16, learning_rate=5e-4, crop=3000)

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
        return self.read_all(self.trunk(x, series_lengths(x)))

    def read_all(self, trunk: Tensor) -> Tensor:
        """Return the embeddings of all steps, (series, time, features)."""
        kernel = self.trend * self.share
        if not torch.compiler.is_exporting() and trunk.shape[1] <= _SPECTRAL_STEPS:
            return _convolve_by_spectrum(trunk, kernel) + self.trend_bias
        padded = F.pad(trunk, (0, 0, len(self.share) - 1, 0))
        return convolve(padded, kernel.transpose(1, 2), self.trend_bias)

    def pool(self, trunk: Tensor, lengths: Tensor) -> Tensor:
        """The last step stands for the series, as it does in forecasting."""
        return self.read(trunk, lengths[:, None] - 1)[:, 0]


class AutoTCLEncoder(Encoder):
    """CoST's, with half of the steps masked in training, pooled over all (Zheng et al., 2024)."""

    defaults = Defaults(anchors=16, learning_rate=5e-5, crop=3000)

    def __init__(self, inputs: int, **sizes: Any) -> None:
        cost = CoSTEncoder(inputs, **sizes)
        cost.masks_steps = True
        super().__init__(cost.features, pooling=cost.pooling)
        self.cost = cost

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self.cost.read_all(self.cost.trunk(x, lengths, generator))

    def last_step(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.cost.pool(self.cost.trunk(x, lengths), lengths)


def _convolve_by_spectrum(h: Tensor, kernel: Tensor) -> Tensor:
    """Convolve (series, time, inputs) causally with (outputs, taps, inputs), oldest tap first.

    At 128 taps this is seven times faster on a CPU than a convolution. The Fourier transforms are
    products of real matrices, which beat `torch.fft` at these sizes and also run in bfloat16.
    """
    (series, time, inputs), (outputs, taps, _) = h.shape, kernel.shape
    size = (time + taps) // 2 * 2  # even, and long enough that nothing wraps round
    frequency = torch.arange(size // 2 + 1, device=h.device)[:, None]
    turns = (frequency * torch.arange(max(time, taps), device=h.device) % size).to(kernel.dtype)
    angle = turns * (2 * torch.pi / size)
    waves = torch.stack([angle.cos(), angle.sin()], dim=1)  # (frequencies, 2, steps)

    signal = waves[..., :time].flatten(0, 1) @ h.transpose(0, 1).flatten(1)
    response = waves[..., :taps].flip(2).flatten(0, 1) @ kernel.transpose(0, 1).flatten(1)
    products = signal.view(-1, 2 * series, inputs) @ response.view(-1, 2 * outputs, inputs).mT
    (cc, cs), (sc, ss) = (p.unbind(2) for p in products.view(-1, 2, series, 2, outputs).unbind(1))
    spectrum = torch.stack([cc - ss, cs + sc], dim=1).view(-1, series * outputs)
    mirrored = 1 + (2 * frequency[..., None] % size > 0)  # all but the first and last count twice
    inverse = (waves[..., :time] * mirrored / size).flatten(0, 1).T
    return (inverse @ spectrum).view(time, series, outputs).transpose(0, 1)
