"""Any module from (series, time, inputs) to (series, time, features), as an encoder."""

import copy
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_models.encoders.base import Encoder, Pooling


class _PlainEncoder(Encoder):
    """The module sees 0 where a value is missing. A causal one has its receptive field as `reach`.

    A module with a positional table may take only the length that it is trained on. It then gets
    shorter series padded with zeros, and longer ones in consecutive windows.
    """

    def __init__(self, module: nn.Module, shape: tuple[int, int], pooling: Pooling) -> None:
        super().__init__(_count_features(module, shape), pooling=pooling)
        self.module, self.reach = module, getattr(module, "reach", None)
        window, inputs = shape
        self.min_steps = 1 if _accepts(module, (max(1, window - 1), inputs)) else window
        self.max_steps = None if _accepts(module, (window + 1, inputs)) else window

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        self.module.train(self.training and generator is not None)
        x = x.nan_to_num()
        if generator is not None or self.reach is not None or torch.compiler.is_exporting():
            return self._run(x)
        # The module would read padding as data, so that a result depended on its batch.
        tokens = x.new_zeros(*x.shape[:2], self.features)
        for length in lengths.unique().tolist():
            tokens[lengths == length, :length] = self._run(x[lengths == length, :length])
        return tokens

    def _run(self, x: Tensor) -> Tensor:
        """Apply the module to series of any length."""
        series, time, inputs = x.shape
        if self.max_steps is not None and (torch.compiler.is_exporting() or time > self.max_steps):
            windows = F.pad(x, (0, 0, 0, -time % self.max_steps)).reshape(
                -1, self.max_steps, inputs
            )
            tokens = self.module(windows).reshape(series, -1, self.features)
        elif self.min_steps > 1:
            padded = F.pad(x, (0, 0, 0, self.min_steps))
            tokens = self.module(padded[:, : max(time, self.min_steps)])
        else:
            tokens = self.module(x)
        return cast(Tensor, tokens[:, :time])


def _count_features(module: nn.Module, shape: tuple[int, int]) -> int:
    """Try `module` on series of `shape` (time, inputs), and say in one line if it fails."""
    device = next(module.parameters(), torch.empty(0)).device
    example = torch.zeros(2, *shape, device=device)
    try:
        with torch.no_grad():
            output = module.eval()(example)
    except (RuntimeError, IndexError, AssertionError, ValueError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ValueError(
            f"the encoder failed on {tuple(example.shape)}, as (series, time, channels): {cause}. "
            "If it takes one length only, give that as the setting data.window"
        ) from error
    if not isinstance(output, Tensor) or output.shape[:-1] != example.shape[:2]:
        raise ValueError(
            f"the encoder must map {tuple(example.shape)} to (2, {shape[0]}, features), "
            f"got {getattr(output, 'shape', type(output).__name__)}"
        )
    return output.shape[2]


def _accepts(module: nn.Module, shape: tuple[int, int]) -> bool:
    try:
        _count_features(module, shape)
    except ValueError:
        return False
    return True


def needs_whole_series(module: object, shape: tuple[int, int]) -> bool:
    """Whether a plain `module` takes series of `shape` (time, inputs), but not crops of them."""
    time, inputs = shape
    crop = Encoder.defaults.crop
    if not isinstance(module, nn.Module) or isinstance(module, Encoder) or time <= crop:
        return False
    module = copy.deepcopy(module).float()
    return not _accepts(module, (crop, inputs)) and _accepts(module, shape)


def unwrapped(encoder: Encoder) -> nn.Module:
    """Undo `as_encoder`."""
    return encoder.module if isinstance(encoder, _PlainEncoder) else encoder


def as_encoder(module: nn.Module, shape: tuple[int, int], *, pooling: Pooling = "max") -> Encoder:
    """Return `module` as an `Encoder`. A plain one is tried on series of `shape` (time, inputs)."""
    if not isinstance(module, nn.Module):
        raise ValueError(
            f"the encoder must be a torch.nn.Module, got {module!r}: "
            "the built-in ones are chosen by the setting encoder.kind"
        )
    return module if isinstance(module, Encoder) else _PlainEncoder(module, shape, pooling)
