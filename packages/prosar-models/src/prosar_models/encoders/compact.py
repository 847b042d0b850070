"""The default encoder: causal, and evaluated at a few dozen tokens however long the series."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_models.encoders.base import Defaults, Encoder, Pooling, convolve

_DILATIONS = (1, 2, 4)
_STREAM_DILATIONS = (1, 3, 7)  # so that the last of a window's 26 tokens sees all of it
_PATCH_STRIDES = 3  # patches overlap, so that no shape falls only between two
_MEMORY_FILTERS = 24  # for each channel
_MEMORY_FEATURES = 256  # for all channels together; the ridge probe is cubic in the features
_STREAM_SCALE = 0.1  # makes the probe's usual range of penalties strong enough


class CompactEncoder(Encoder):
    """A patch layer and three residual dilated convolutions, whose outputs stand side by side.

    Every dilation is a multiple of `stride`. Training and pooling can therefore skip all but
    each `stride`-th step, and `forward` runs the very same function at all of them.

    Covariates bypass the convolutions: a series and its view share them, so they would solve
    the contrastive losses unaided. When prediction is trained, `memory` holds linear filters
    over each channel's window, which keep the past linearly readable.
    """

    defaults = Defaults(learning_rate=3e-3, crop=1280)

    def __init__(
        self,
        channels: int,
        *,
        window: int,
        stride: int = 1,
        width: int = 64,
        stream: bool = False,
        memory: bool = False,
        dropout: float = 0.0,
        pooling: Pooling = "max",
    ) -> None:
        dilations = _STREAM_DILATIONS if stream else _DILATIONS
        super().__init__(width * (1 + len(dilations)), dropout=dropout, pooling=pooling)
        self.stride, self.channels, self.width, self.dilations = stride, channels, width, dilations
        patch = min(window, _PATCH_STRIDES * stride + 1)
        self.patches = _layer(channels, width, patch)
        self.blocks = nn.ModuleList(_layer(width, width, 3) for _ in dilations)
        filters = max(1, min(_MEMORY_FILTERS, _MEMORY_FEATURES // channels))
        self.memory = nn.Conv1d(1, filters, window, bias=False) if memory else None
        self.reach = max(window, patch + 2 * stride * sum(dilations))

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        values = x[..., : self.channels].nan_to_num()
        padded = F.pad(values, (0, 0, 0, self.stride - 1))  # so that a token sees the last step
        return self._dropout(self._run(padded, stride=self.stride), generator)

    def forward(self, x: Tensor) -> Tensor:
        x = x.nan_to_num()
        values = x[..., : self.channels]
        features = self._run(values, stride=1)
        if self.memory is None:
            return torch.cat([features, x[..., self.channels :]], dim=2)
        alone = values.mT.reshape(-1, x.shape[1], 1)
        past = _causal(alone, self.memory.weight, None).unflatten(0, (len(x), -1)).transpose(1, 2)
        # Ridge has one penalty for all features, so smaller ones are regularised more. The
        # nonlinear features overfit most easily.
        parts = [features / self.width**0.5, past.flatten(2), x]
        return torch.cat(parts, dim=2).mul_(_STREAM_SCALE)

    def _run(self, x: Tensor, *, stride: int) -> Tensor:
        # Half of the filters sum to zero, and so see shape whatever the level.
        weight, half = self.patches.weight, len(self.patches.weight) // 2
        weight = torch.cat([weight[:half] - weight[:half].mean(dim=2, keepdim=True), weight[half:]])
        h = _causal(x, weight, self.patches.bias, stride=stride)
        levels = [F.gelu(h)]
        for block, dilation in zip(self.blocks, self.dilations, strict=True):
            assert isinstance(block, nn.Conv1d)
            spacing = dilation * self.stride // stride
            h = h + _causal(levels[-1], block.weight, block.bias, dilation=spacing)
            levels.append(F.gelu(h))
        return torch.cat(levels, dim=2)


def _layer(inputs: int, outputs: int, kernel: int) -> nn.Conv1d:
    layer = nn.Conv1d(inputs, outputs, kernel)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return layer


def _causal(
    x: Tensor, weight: Tensor, bias: Tensor | None, *, stride: int = 1, dilation: int = 1
) -> Tensor:
    padded = F.pad(x, (0, 0, (weight.shape[2] - 1) * dilation, 0))
    return convolve(padded, weight, bias, stride=stride, dilation=dilation)
