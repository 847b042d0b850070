"""Any module from (series, time, inputs) to (series, time, features), as an encoder."""

import torch
from torch import Tensor, nn

from prosar_models.encoders.base import Encoder, Pooling


class _PlainEncoder(Encoder):
    """The module sees 0 where a value is missing. It declares itself causal by a `reach`."""

    def __init__(self, module: nn.Module, shape: tuple[int, int], pooling: Pooling) -> None:
        device = next(module.parameters(), torch.empty(0)).device
        example = torch.zeros(2, *shape, device=device)
        try:
            with torch.no_grad():
                output = module.eval()(example)
        except RuntimeError as error:
            raise ValueError(
                f"the encoder failed on {tuple(example.shape)}, as (series, time, channels): "
                + str(error).splitlines()[0]
            ) from error
        if not isinstance(output, Tensor) or output.shape[:-1] != example.shape[:2]:
            raise ValueError(
                f"the encoder must map {tuple(example.shape)} to (2, {shape[0]}, features), "
                f"got {getattr(output, 'shape', type(output).__name__)}"
            )
        super().__init__(output.shape[2], pooling=pooling)
        self.module, self.reach = module, getattr(module, "reach", None)

    def trunk(self, x: Tensor, lengths: Tensor, generator: torch.Generator | None = None) -> Tensor:
        self.module.train(self.training and generator is not None)
        x = x.nan_to_num()
        if generator is not None or self.reach is not None or torch.compiler.is_exporting():
            tokens: Tensor = self.module(x)
            return tokens
        # The module would read padding as data, so that a result depended on its batch.
        tokens = x.new_zeros(*x.shape[:2], self.features)
        for length in lengths.unique().tolist():
            tokens[lengths == length, :length] = self.module(x[lengths == length, :length])
        return tokens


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
