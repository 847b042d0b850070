"""Augmentations that need no prototypes: the parts of the view, and its ablations."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from prosar_dtw import without_autocast

_SUB_SEGMENTS = 16


def normal(like: Tensor, *shape: int, generator: torch.Generator | None) -> Tensor:
    """Draw standard normal noise of the type and on the device of `like`."""
    device = like.device if generator is None else generator.device
    return torch.randn(shape, generator=generator, device=device, dtype=like.dtype).to(like.device)


def uniform(like: Tensor, *shape: int, generator: torch.Generator | None) -> Tensor:
    """Draw from (0, 1), of the type and on the device of `like`."""
    return torch.special.ndtr(normal(like, *shape, generator=generator))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Centred:
    """A batch as `values + base`, so that changing `values` leaves missing values missing.

    Attributes
    ----------
    values : (series, time, channels)
        Each channel around its own mean, with 0 where it is missing.
    base : (series, time, channels)
        That mean, with NaN where the channel is missing.
    spread : (series, 1, channels)
    """

    values: Tensor
    base: Tensor
    spread: Tensor

    @classmethod
    def of(cls, x: Tensor) -> Self:
        gaps = 0 * x
        ones = x.new_ones(1, x.shape[1])  # torch multiplies by it faster than it sums over time
        count = (ones @ (gaps + 1).nan_to_num_()).clamp(min=1)
        base = gaps.add_(ones @ x.nan_to_num() / count)
        values = (x - base).nan_to_num_()
        return cls(values, base, (ones @ values.square() / count).sqrt())

    def noised(self, strength: float, generator: torch.Generator | None) -> Tensor:
        noise = normal(self.values, *self.values.shape, generator=generator)
        return self.values.addcmul(noise, strength * self.spread)


def blanked(values: Tensor, ratio: float, generator: torch.Generator | None) -> Tensor:
    """Zero about `ratio` of `values` (series, time, channels), in sub-segments."""
    series, time, _ = values.shape
    kept = uniform(values, series, _SUB_SEGMENTS, generator=generator) >= ratio
    part = torch.arange(time, device=values.device) * _SUB_SEGMENTS // time
    return values * kept.to(values.dtype).index_select(1, part)[..., None]


@without_autocast()
def jitter(x: Tensor, strength: float, *, generator: torch.Generator | None = None) -> Tensor:
    """Add noise of `strength` times each channel's spread to `x` (series, time, channels)."""
    centred = Centred.of(x)
    return centred.noised(strength, generator) + centred.base


@without_autocast()
def cutout(x: Tensor, ratio: float, *, generator: torch.Generator | None = None) -> Tensor:
    """Replace about `ratio` of each series, in sub-segments, with its channels' means."""
    centred = Centred.of(x)
    return blanked(centred.values, ratio, generator) + centred.base


@without_autocast()
def random_policy(
    x: Tensor, strength: float, ratio: float, *, generator: torch.Generator | None = None
) -> Tensor:
    """Give each series one of jitter, cutout and scaling, drawn at random."""
    series, _, channels = x.shape
    choice = uniform(x, series, 1, 1, generator=generator)
    gain = (strength * normal(x, series, 1, channels, generator=generator)).exp()
    centred = Centred.of(x)
    view = torch.where(choice < 1 / 3, centred.noised(strength, generator), centred.values * gain)
    return (
        torch.where(choice > 2 / 3, blanked(centred.values, ratio, generator), view) + centred.base
    )
