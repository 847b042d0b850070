"""`prosar_eval.data.scaling` applied to tensors, in operations that ONNX has."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from prosar_eval.data import absurd, scaling
from prosar_eval.data.blocks import Floats, blocks

# So that a value of a later file cannot overflow the network.
_SCALED_LIMIT = 1e6


@dataclass(frozen=True)
class Scaling:
    """Each channel's mean, spread and plausible limits in the training data, in float64."""

    mean: Floats
    spread: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def fit(cls, array: Floats) -> Self:
        """Measure (series, time, channels)."""
        measured = scaling.Scaling.fit(array)
        assert measured.limits is not None
        return cls(measured.mean, measured.spread, *measured.limits)

    def for_training(self, array: Floats) -> Scaling:
        """Return a scaling that also winsorises the outliers of `array`."""
        usual = scaling.usual_range(array)
        return _Winsorising(self.mean, self.spread, self.lower, self.upper, usual)

    def notes(self, array: Floats) -> tuple[str, ...]:
        """Name the absurd readings of the training data."""
        return tuple(absurd.absurd_notes(array, (self.lower, self.upper)))

    def __call__(self, x: Tensor) -> Tensor:
        """Standardise in float64, so that a large offset costs no precision; return float32.

        Absurd readings become NaN.
        """
        x = x.double()
        scaled = (self._bounded(x) - torch.from_numpy(self.mean)) / torch.from_numpy(self.spread)
        scaled = scaled.clamp(-_SCALED_LIMIT, _SCALED_LIMIT).float()
        outside = (x < torch.from_numpy(self.lower)) | (x > torch.from_numpy(self.upper))
        if not torch.compiler.is_exporting() and not outside.any():
            return scaled
        size = x.abs()
        listed = (size[..., None] == torch.from_numpy(absurd.FILL_VALUES)).any(dim=-1)
        return scaled.masked_fill(outside & (listed | (size > absurd.HUGE)) | x.isnan(), torch.nan)

    def _bounded(self, x: Tensor) -> Tensor:
        return x

    def apply(self, array: Floats, device: torch.device) -> Tensor:
        """Standardise an array of any size, and put it on `device`."""
        scaled = torch.empty(array.shape, dtype=torch.float32)
        for block in blocks(array):
            scaled[block] = self(torch.from_numpy(np.array(array[block], dtype=float)))
        return scaled.to(device)

    def undo(self, scaled: Tensor) -> Tensor:
        """Return the leading channels that `scaled` holds in the data's units, on the CPU."""
        mean, spread = (torch.from_numpy(v[: scaled.shape[-1]]) for v in (self.mean, self.spread))
        return scaled.cpu() * spread + mean


@dataclass(frozen=True)
class _Winsorising(Scaling):
    """Moves a reading beyond the fences to the nearer end of the `usual` range."""

    usual: absurd.Limits

    def _bounded(self, x: Tensor) -> Tensor:
        lower, upper = map(torch.from_numpy, scaling.fences(self.usual))
        return torch.where(
            (x < lower) | (x > upper), x.clamp(*map(torch.from_numpy, self.usual)), x
        )
