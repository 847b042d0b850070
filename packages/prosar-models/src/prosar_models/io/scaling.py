"""From the data's own units to standardised values, and back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from prosar_models.io.absurd import is_absurd, plausible_limits
from prosar_models.io.inputs import Array, blocks

# So that a value of a later file cannot overflow the network.
_SCALED_LIMIT = 1e6


@dataclass(frozen=True)
class Scaling:
    """Each channel's mean, spread and believable range in the training data, in float64."""

    mean: Array
    spread: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, array: Array) -> Self:
        """Measure (series, time, channels) as if its absurd readings were missing."""
        lower, upper = plausible_limits(array)

        def parts() -> Iterator[Array]:
            for _, _, block in blocks(array):
                yield np.where((block < lower) | (block > upper), np.nan, block)

        count = np.maximum(sum((~np.isnan(part)).sum(axis=(0, 1)) for part in parts()), 1)
        mean = sum(np.nansum(part, axis=(0, 1), dtype=float) for part in parts()) / count
        with np.errstate(over="ignore"):
            squares = sum(np.nansum(np.square(part - mean), axis=(0, 1)) for part in parts())
        if not np.isfinite(squares).all():
            raise ValueError(
                f"channel {np.argmin(np.isfinite(squares))} has values too large to scale"
            )
        spread = np.sqrt(squares / count)
        # Rounding gives a constant channel a tiny spread, which must not be blown up.
        return cls(mean, np.where(spread > 1e-13 * np.abs(mean), spread, 1.0), lower, upper)

    def notes(self, array: Array) -> tuple[str, ...]:
        """Name the channels of the training data that hold absurd readings."""
        least, most = (end.reduce(array, axis=(0, 1)) for end in (np.fmin, np.fmax))
        return tuple(
            f"channel {channel} has readings such as {extreme[channel]:g}, taken as missing"
            for extreme, absurd in ((least, least < self.lower), (most, most > self.upper))
            for channel in np.flatnonzero(absurd)
        )

    def __call__(self, x: Tensor) -> Tensor:
        """Standardise in float64, so that a large offset costs no precision; return float32."""
        mean, spread, lower, upper = map(torch.from_numpy, vars(self).values())
        x = x.double()
        scaled = ((x - mean) / spread).clamp(-_SCALED_LIMIT, _SCALED_LIMIT).float()
        outside = (x < lower) | (x > upper)
        if torch.compiler.is_exporting() or outside.any():
            return scaled.masked_fill(is_absurd(x, outside) | x.isnan(), torch.nan)
        return scaled

    def apply(self, array: Array, device: torch.device) -> Tensor:
        """Standardise an array of any size, and put it on `device`."""
        scaled = torch.empty(array.shape, dtype=torch.float32)
        for rows, start, block in blocks(array):
            values = torch.from_numpy(np.array(block, dtype=float))
            scaled[rows, start : start + block.shape[1]] = self(values)
        return scaled.to(device)

    def undo(self, scaled: Tensor) -> Tensor:
        """Return the leading channels that `scaled` holds in the data's units, on the CPU."""
        mean, spread = (torch.from_numpy(v[: scaled.shape[-1]]) for v in (self.mean, self.spread))
        return scaled.cpu() * spread + mean
