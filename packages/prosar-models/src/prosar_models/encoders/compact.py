"""The default encoder: causal, and evaluated at a few dozen tokens however long the series."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_models.config import EncoderConfig
from prosar_models.encoders.base import Encoder, convolve

_DILATIONS = (1, 2, 4, 4)
_PATCH_STRIDES = 3


class CompactEncoder(Encoder):
    """A linear patch layer, residual dilated convolutions, and a linear read-out.

    Every dilation is a multiple of `stride`. Training and pooling can therefore skip all but
    each `stride`-th step, and `every_step` runs the very same function at all of them.
    """

    def __init__(self, inputs: int, config: EncoderConfig, *, stride: int, reach: int) -> None:
        super().__init__(config)
        self.stride = stride
        patch = min(reach, _PATCH_STRIDES * stride + 1)
        self.patches = nn.Conv1d(inputs, config.width, patch)
        self.blocks = nn.ModuleList()
        self.dilations = []
        seen = patch
        for dilation in _DILATIONS:
            dilation = max(1, min(dilation, (reach - seen) // (2 * stride)))
            seen += 2 * stride * dilation
            self.dilations.append(dilation)
            self.blocks.append(nn.Conv1d(config.width, config.width, 3))
        self.reach = seen
        self.out = nn.Linear(config.width, config.features)

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        padded = F.pad(x, (0, 0, 0, self.stride - 1))  # so that a token sees the last step
        return self._dropout(self._run(padded, stride=self.stride), generator)

    def every_step(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self._run(x, stride=1)

    def _run(self, x: Tensor, *, stride: int) -> Tensor:
        h = _causal(self.patches, x.nan_to_num(), stride=stride)
        for block, dilation in zip(self.blocks, self.dilations, strict=True):
            h = h + _causal(block, F.gelu(h), dilation=dilation * self.stride // stride)
        out: Tensor = self.out(h)
        return out


def _causal(layer: nn.Conv1d, x: Tensor, *, stride: int = 1, dilation: int = 1) -> Tensor:
    padded = F.pad(x, (0, 0, (layer.kernel_size[0] - 1) * dilation, 0))
    return convolve(padded, layer.weight, layer.bias, stride=stride, dilation=dilation)
